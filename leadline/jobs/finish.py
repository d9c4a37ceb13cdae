"""Ends units and, with the last of them, the job."""

import logging
from collections.abc import Sequence

from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, col, select, update

from leadline.planning.shapes import Plan
from leadline.results.compare import compare
from leadline.results.facts import RagFacts, RulerFacts
from leadline.results.scores import Scores, brief_rag, brief_ruler
from leadline.results.shapes import Result
from leadline.results.summary import summarise
from leadline.store import blobs
from leadline.store.columns import now
from leadline.store.tables import OPEN, Job, Sample, Unit
from leadline.suites.shapes import SuiteFacts
from leadline.sweep.shapes import SweepFacts
from leadline.webhooks.jobs import announce_job_end

log = logging.getLogger(__name__)
UNFINISHED = ("blocked", "waiting", "sent", "running")


def end_unit(session: Session, job: Job, unit_id: int) -> None:
    """The job's row must be locked, so that exactly one transaction sees its last unit end."""
    session.exec(update(Unit).where(col(Unit.id) == unit_id).values(state="done", deadline=None))
    session.exec(
        update(Unit).where(col(Unit.after_id) == unit_id, col(Unit.state) == "blocked").values(state="waiting")
    )
    finish_if_done(session, job)


def finish_if_done(session: Session, job: Job) -> None:
    unfinished = select(Unit.id).where(Unit.job_id == job.id, col(Unit.state).in_(UNFINISHED)).limit(1)
    if job.status not in OPEN or session.exec(unfinished).first():
        return
    job.finished_at = now()
    _record_result(session, job)
    announce_job_end(session, job)


def _record_result(session: Session, job: Job) -> None:
    try:
        result, scores = _conclude(session, job)
    except DBAPIError:
        raise
    except Exception as error:
        log.exception("The job could not be summed up", extra={"job": job.id})
        job.status = "failed"
        job.error = f"Summing up failed ({type(error).__name__}). The samples are kept: `leadline retry` tries again."
        return
    job.status, job.verdict, job.result = "finished", result.verdict, result.model_dump(mode="json")
    job.scores_id = blobs.put_json(session, scores.model_dump(mode="json", exclude_defaults=True))
    log.info("The job finished: %s", job.verdict, extra={"job": job.id})


def facts_of(session: Session, job_id: str, axis: str) -> Sequence[object]:
    """In the order of the plan, whatever the order of completion."""
    samples = select(Sample.facts).where(Sample.job_id == job_id, Sample.axis == axis, col(Sample.done))
    return session.exec(samples.order_by(col(Sample.position), col(Sample.key))).all()


def _conclude(session: Session, job: Job) -> tuple[Result, Scores]:
    plan = Plan.model_validate(job.plan)
    ruler = [RulerFacts.model_validate(facts) for facts in facts_of(session, job.id, "ruler")]
    rag = [RagFacts.model_validate(facts) for facts in facts_of(session, job.id, "rag")]
    scores = Scores(
        ruler_method=plan.ruler.method if plan.ruler else None,
        rag_method=plan.rag.method if plan.rag else None,
        ruler=brief_ruler(ruler),
        rag=brief_rag(rag),
    )
    comparison = None
    if plan.baseline:
        earlier = Scores.model_validate(blobs.get_json(session, plan.baseline.scores_id))
        comparison = compare(earlier, scores, plan.baseline.label)
    sweep = [SweepFacts.model_validate(facts) for facts in facts_of(session, job.id, "sweep")]
    suites = [SuiteFacts.model_validate(facts) for facts in facts_of(session, job.id, "suite")]
    result = summarise(plan, ruler, rag, comparison, sweep, suites)
    result.usage.seconds = round((now() - (job.started_at or job.created_at)).total_seconds(), 1)
    return result, scores
