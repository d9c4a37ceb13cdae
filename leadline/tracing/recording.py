"""Notes in the outbox that a job's sample is to be traced. The trace is made from the sample when it is sent."""

from datetime import timedelta

from sqlalchemy import bindparam
from sqlmodel import Session, col, exists, select

from leadline import outbox
from leadline.config.settings import Settings
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.tables import Job, Outbox, Sample
from leadline.tracing.links import link_job
from leadline.tracing.trace import make_id

RECORD_KEPT = timedelta(days=7)
_UNTOLD = select(Job.id).where(
    Job.status == "finished",
    col(Job.finished_at) > bindparam("lately", callable_=lambda: now() - RECORD_KEPT / 2),
    col(Job.langfuse_url).is_not(None),
    ~exists().where(
        col(Outbox.subject) == Job.id, col(Outbox.kind) == "verdict", col(Outbox.created_at) >= Job.finished_at
    ),
)
ANY_UNTOLD = _UNTOLD.exists()


def sample_trace_id(sample: Sample) -> str:
    """Return the id of a sample's trace. It follows the time of storing, so a sample that is redone gets another."""
    return make_id(sample.job_id, sample.key, f"{sample.created_at.timestamp():.6f}")


def record_sample(session: Session, settings: Settings, job: Job, sample: Sample) -> None:
    payload = {"key": sample.key, "trace": sample_trace_id(sample)}
    if settings.otlp_endpoint:
        outbox.add(session, "otlp_trace", job.id, payload)
    if not job.plan["tracing"]:
        return
    outbox.add(session, "trace", job.id, payload)
    if sample.axis == "rag" and sample.position == 0:
        outbox.add(session, "dataset", job.id, {"questions": job.plan["rag"]["questions_id"], "from": 0})
    # RULER is scored by matching strings, which leaves a reviewer nothing to judge.
    if sample.axis == "rag" and sample.passed is False and settings.reviews:
        outbox.add(session, "review", job.id, payload)
    if not job.langfuse_url:
        link_job(session, job.id)


def recorded_sample(session: Session, message: Outbox) -> Sample | None:
    """Return the sample that a message tells of; None if `leadline retry` has since dropped it or redone it."""
    sample = session.get(Sample, (message.subject, message.payload["key"]))
    return sample if sample and sample.done and sample_trace_id(sample) == message.payload.get("trace") else None


def record_verdicts(service: Service) -> None:
    """Note the traced jobs that have finished. If two workers both do, their scores replace each other."""
    if not service.settings.langfuse.on:
        return
    with service.db.read() as session:
        job_ids = session.exec(_UNTOLD).all()
    for job_id in job_ids:
        with service.db.write() as session:
            outbox.add(session, "verdict", job_id, {})
