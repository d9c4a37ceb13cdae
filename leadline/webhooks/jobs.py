"""The event that a job's end sends."""

from sqlmodel import Session

from leadline.store.tables import Job
from leadline.webhooks.events import Event, JobData, Severity
from leadline.webhooks.queue import announce

_SEVERITIES: dict[str, Severity] = {"ship": "info", "inconclusive": "warning", "cancelled": "warning"}


def announce_job_end(session: Session, job: Job) -> None:
    result = job.result or {}
    data = JobData(
        job_id=job.id,
        name=job.name,
        status=job.status,
        verdict=job.verdict,
        severity=_SEVERITIES.get(job.verdict or job.status, "critical"),
        message=result.get("summary") or job.error or f"The job is {job.status}.",
        failed_checks=[check["name"] for check in result.get("checks", ()) if check["outcome"] == "fail"],
        link=f"/jobs/{job.id}",
    )
    announce(session, job.id, Event("job.finished", data))
