"""The one loop over a unit's samples, whatever their kind, and what becomes of a unit that keeps crashing."""

import time
from collections.abc import Sequence
from typing import Any

from sqlmodel import Session

from leadline.core.samples import SampleResult
from leadline.engine.jobs.create import PLAN
from leadline.engine.jobs.finish import SUMMARY, end_unit, fail_job
from leadline.engine.jobs.samples import save_samples, stored_samples
from leadline.evaluations import BY_STAGE, AnyEvaluation
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.plan import Plan
from leadline.evaluations.base.retry_policy import as_failure
from leadline.models.base import ModelError
from leadline.service import Service
from leadline.store.database import Database
from leadline.store.tables import BACKGROUND, QUICK, Job, Unit
from rag_eval.judges.base import Failure

_UNSAVED_CPU_SECONDS = 1
MOST_CRASHES = 4
_TASK_FAILED = {
    PLAN: "Planning failed ({cause}); see the service's log. `leadline retry` tries again.",
    SUMMARY: "Summing up failed ({cause}). The samples are kept: `leadline retry` tries again.",
}


def run_samples(context: Context) -> None:
    """Run and store each sample that an earlier try has not, for as long as the worker may go on."""
    unit, evaluation = context.unit, BY_STAGE[context.unit.kind]
    plan = evaluation.plan_of(context.plan)
    stored = context.stored = context.service.db.look(
        lambda session: stored_samples(session, unit.job_id, unit.samples)
    )
    passed = {key for key, sample in stored.items() if evaluation.has_passed(unit.kind, sample.done)}
    context.pending = [each for each in evaluation.blanks(plan, unit, context.service.db) if each.key not in passed]
    # A reply that was paid for is stored before the next is asked. Other samples cost less to make than to store.
    save_every = _UNSAVED_CPU_SECONDS if unit.lane == QUICK else 0
    unsaved: list[SampleResult] = []
    save_at = time.thread_time() + save_every

    def store(batch: Sequence[SampleResult]) -> None:
        evaluation.before_storing(plan, batch, context)
        save(context, batch)

    try:
        with context.resources:
            for sample in context.pending:
                context.check_may_go_on()
                _run(evaluation, plan, sample, context)
                unsaved.append(sample)
                if time.thread_time() >= save_at:
                    batch, unsaved, save_at = unsaved, [], time.thread_time() + save_every
                    store(batch)
    finally:
        if unsaved:
            store(unsaved)


def _run(evaluation: AnyEvaluation, plan: object, sample: SampleResult, context: Context) -> None:
    context.took_shared = False
    try:
        evaluation.run(plan, sample, context)
    except ModelError as error:
        sample.problem = as_failure(error)
    sample.detail |= {"shared": True} if context.took_shared else {}
    sample.done = sample.problem is not None or context.unit.kind not in evaluation.earlier_stages


def save(context: Context, samples: Sequence[SampleResult]) -> None:
    def change(session: Session) -> None:
        context.lease.renew(session, crashes=0)
        save_samples(session, context.service.settings, context.job, context.unit.kind, samples)

    context.service.db.persist(change)


def lost_samples(db: Database, job: Plan, unit: Unit, problem: Failure) -> list[Any]:
    """Give each sample of a unit that cannot be run its problem, so that none is silently dropped."""
    evaluation = BY_STAGE[unit.kind]
    blanks = evaluation.blanks(evaluation.plan_of(job), unit, db)
    return [sample.model_copy(update={"problem": problem}) for sample in blanks]


def count_crash(service: Service, session: Session, job: Job, unit_id: int, cause: str) -> None:
    """Queue it again or, after a few tries that stored nothing, report its samples as lost. Lock the job first."""
    unit = session.get_one(Unit, unit_id, populate_existing=True)
    unit.crashes += 1
    if unit.crashes < MOST_CRASHES:
        unit.state, unit.deadline = "waiting", None
        return
    if unit.queue == BACKGROUND:
        give_up_task(session, job, unit.kind, cause)
        return
    problem = Failure(kind="unit_failed", message=f"A unit was given up after {MOST_CRASHES} tries: {cause}.")
    lost = lost_samples(service.db, Plan.model_validate(job.plan), unit, problem)
    save_samples(session, service.settings, job, unit.kind, lost)
    end_unit(session, job, unit_id)


def give_up_task(session: Session, job: Job, kind: str, cause: str) -> None:
    fail_job(session, job, _TASK_FAILED[kind].format(cause=cause))
