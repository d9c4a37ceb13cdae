"""Tries a unit again after it crashed or lost its worker, and gives it up if that keeps happening."""

from sqlmodel import Session

from leadline.engine.jobs.drafting import PLAN
from leadline.engine.jobs.finish import SUMMARY, end_unit, fail_job
from leadline.engine.jobs.samples import save_samples
from leadline.engine.units.loop import lost_samples
from leadline.evaluations.base.plan import Plan
from leadline.service import Service
from leadline.store.tables import BACKGROUND, Job, Unit
from rag_eval.judges.base import Failure

MOST_CRASHES = 4
_TASK_FAILED = {
    PLAN: "Planning failed ({cause}); see the service's log. `leadline retry` tries again.",
    SUMMARY: "Summing up failed ({cause}). The samples are kept: `leadline retry` tries again.",
}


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
