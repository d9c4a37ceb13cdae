"""Notes in the outbox that a job's sample is to be traced. The trace is made from the sample when it is sent."""

from sqlmodel import Session

from leadline.settings import Settings
from leadline.store import outbox
from leadline.store.tables import Job, Sample
from leadline.tracing.links import link_job
from leadline.tracing.trace import make_id


def sample_trace_id(sample: Sample) -> str:
    """A sample that is redone is stored at another time, and so has another trace."""
    return make_id(sample.job_id, sample.key, f"{sample.created_at.timestamp():.6f}")


def record_sample(session: Session, settings: Settings, job: Job, sample: Sample) -> None:
    payload = {"key": sample.key, "trace": sample_trace_id(sample)}
    if settings.otlp_endpoint:
        outbox.add(session, "otlp_trace", job.id, payload)
    if not job.plan["tracing"]:
        return
    outbox.add(session, "trace", job.id, payload)
    if sample.axis == "rag" and sample.position == 0:
        outbox.add(session, "dataset", job.id, {"from": 0})
    # RULER is scored by matching strings, which leaves a reviewer nothing to judge.
    if sample.axis == "rag" and sample.passed is False and settings.reviews:
        outbox.add(session, "review", job.id, payload)
    if not job.langfuse_url:
        link_job(session, job.id)
