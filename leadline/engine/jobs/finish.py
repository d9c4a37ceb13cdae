"""Ends units and, with the last of them, the job."""

import logging
import re
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, col, delete, func, select, update

from leadline.engine.jobs.create import add_units
from leadline.engine.jobs.samples import load_samples
from leadline.engine.jobs.views import seconds_worked
from leadline.evaluations import BY_STAGE, EVALUATIONS, AnyEvaluation
from leadline.evaluations.base.asking import has_ended
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.plan import Plan, Work
from leadline.evaluations.base.sharing import forget_shared
from leadline.results.scores import Scores
from leadline.results.shapes import Result
from leadline.results.summary import make_parts, summarise
from leadline.service import Service
from leadline.store import blobs
from leadline.store.columns import now
from leadline.store.database import Database
from leadline.store.tables import BACKGROUND, OPEN, Job, Sample, Unit
from leadline.webhooks.queue import announce_job_end

log = logging.getLogger(__name__)
UNFINISHED = ("blocked", "waiting", "sent", "running")
SUMMARY = "summary"
_ID_IN_A_COMMAND = re.compile(r"(?<= )ID(?=( [^`]*)?`)")


class Summary(NamedTuple):
    result: dict[str, Any]
    scores: dict[str, bytes]
    """The one blob that holds each sample's scores."""


def end_unit(session: Session, job: Job, unit_id: int) -> bool:
    """Mark the unit done, and tell whether it was the last. Lock the job first, so that only one can be."""
    session.exec(update(Unit).where(col(Unit.id) == unit_id).values(state="done", deadline=None))
    session.exec(
        update(Unit).where(col(Unit.after_id) == unit_id, col(Unit.state) == "blocked").values(state="waiting")
    )
    # The next round starts at once, while another evaluation may still be scoring.
    if evaluation := BY_STAGE.get(session.exec(select(Unit.kind).where(Unit.id == unit_id)).one()):
        _add_round(session, job, evaluation)
    return finish_if_done(session, job)


def finish_if_done(session: Session, job: Job) -> bool:
    """If the job has no work left, add the background task of summing it up. Tell whether it did."""
    unfinished = select(Unit.id).where(Unit.job_id == job.id, col(Unit.state).in_(UNFINISHED)).limit(1)
    if job.status not in OPEN or job.has_variants or session.exec(unfinished).first():
        return False
    if any(_add_round(session, job, evaluation) for evaluation in EVALUATIONS.values()):
        return False
    samples = session.exec(select(func.sum(Unit.size)).where(Unit.job_id == job.id)).one()
    add_units(session, job.id, [Work(SUMMARY, BACKGROUND, BACKGROUND, None, [], {"samples": samples or 0})])
    return True


def sum_up(service: Service, job_id: str) -> Summary:
    """Make a job's result from its stored samples. It writes nothing, and holds no lock."""
    result, scores = conclude(service.db, job_id)
    return Summary(result.model_dump(mode="json"), blobs.pack([scores.model_dump_json(exclude_defaults=True).encode()]))


def conclude(db: Database, job_id: str) -> tuple[Result, Scores]:
    """Sum up the samples that a job has so far."""
    with db.read() as session:
        job = session.get_one(Job, job_id)
        plan = Plan.model_validate(job.plan)
        parts = make_parts(plan, partial(load_samples, session, job.id), _baseline(session, plan))
        over_budget, reused = has_ended(session, job.root_id), _reused(session, job) if plan.reuse else 0
    result, scores = summarise(plan, parts, over_budget=over_budget)
    _note_reuse(result, reused)
    result.advice = [_ID_IN_A_COMMAND.sub(job.root_id, line) for line in result.advice]
    result.usage.seconds = round(seconds_worked(job), 1)
    return result, scores


def record_summary(session: Session, job: Job, summary: Summary) -> None:
    job.result, job.verdict = summary.result, summary.result["verdict"]
    blobs.put_packed(session, summary.scores, job.id)
    [job.scores_id] = summary.scores
    close_job(session, job, "finished")
    log.info("The job finished: %s", job.verdict, extra={"job": job.id})


def fail_job(session: Session, job: Job, error: str) -> None:
    job.error = error.replace("\0", "")
    close_job(session, job, "failed")


def close_job(session: Session, job: Job, status: str) -> None:
    """End a job whose row is locked. Workers find their leases gone at the next renewal."""
    job.status, job.finished_at = status, now()
    unfinished = (col(Unit.job_id) == job.id, col(Unit.state).in_(UNFINISHED))
    session.exec(delete(Unit).where(*unfinished, col(Unit.kind) == SUMMARY))
    session.exec(update(Unit).where(*unfinished).values(state="cancelled", deadline=None))
    if not job.parent_id:
        forget_shared(session, job.id)
    announce_job_end(session, job)


def _add_round(session: Session, job: Job, evaluation: AnyEvaluation) -> bool:
    """Add the units that the scores so far call for, once the evaluation's earlier ones are done."""
    ours = select(Unit.samples).where(Unit.job_id == job.id, col(Unit.kind).in_(evaluation.stages))
    if not evaluation.rounds or job.status not in OPEN:
        return False
    if session.exec(ours.where(col(Unit.state).in_(UNFINISHED)).limit(1)).first():
        return False
    try:
        plan = Plan.model_validate(job.plan)
        own = evaluation.plan_of(plan)
        if not own or not evaluation.rounds.applies(own):
            return False
        earlier = (_baseline(session, plan) or Scores()).briefs().get(evaluation.name)
        wanted = list(evaluation.rounds.more_work(Part(plan, own, load_samples(session, job.id, evaluation), earlier)))
    except DBAPIError:
        raise
    except Exception:  # summing up meets the same fault, and reports it
        return False
    known = {key for keys in session.exec(ours) for key in keys}
    work = [unit for unit in wanted if unit.samples[0] not in known]
    add_units(session, job.id, work)
    return bool(work)


def _baseline(session: Session, plan: Plan) -> Scores | None:
    return Scores.compactly(blobs.get_json(session, plan.baseline.scores_id)) if plan.baseline else None


def _reused(session: Session, job: Job) -> int:
    reused = select(func.count()).where(Sample.job_id == job.id, col(Sample.detail)["reused"].as_boolean())
    return session.exec(reused).one()


def _note_reuse(result: Result, count: int) -> None:
    if count:
        result.usage.reused_replies = count
        result.warnings.append(
            f"{count:,} replies were reused from earlier jobs on the same declared revision, so they say nothing "
            "of how the server behaves today."
        )
