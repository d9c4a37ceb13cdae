"""A worker's hold on a unit. Transactions that touch both lock the job's row before the unit's."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlmodel import Session, col, select, update

from leadline.errors import NotFoundError
from leadline.store.columns import now
from leadline.store.tables import Job, Unit


class LeaseLostError(Exception):
    """The unit was cancelled, or has gone to another worker."""


@dataclass(frozen=True)
class Lease:
    unit_id: int
    fence: int
    seconds: float

    def renew(self, session: Session, **changes: Any) -> None:
        """Extend the lease and lock the unit for this transaction, or raise if it is no longer ours."""
        ours = update(Unit).where(col(Unit.id) == self.unit_id, col(Unit.fence) == self.fence)
        values = {"deadline": now() + timedelta(seconds=self.seconds), **changes}
        if not session.exec(ours.where(col(Unit.state) == "running").values(values)).rowcount:
            raise LeaseLostError


def lock_job(session: Session, job_id: str) -> Job:
    # FOR NO KEY UPDATE: other workers can go on storing samples that refer to the job.
    job = session.get(Job, job_id, with_for_update={"key_share": True}, populate_existing=True)
    if job is None:
        raise no_such_job(job_id)
    return job


def no_such_job(job_id: str) -> NotFoundError:
    return NotFoundError(f"There is no job with the id '{job_id}'; `leadline jobs` lists them")


def claim(session: Session, unit_id: int, seconds: float) -> tuple[Job, Unit, Lease] | None:
    """Take a unit that was sent. A second delivery of the same message gets None."""
    job_id = session.exec(select(Unit.job_id).where(Unit.id == unit_id, Unit.state == "sent")).first()
    if job_id is None:
        return None
    job = lock_job(session, job_id)
    unit = session.get_one(Unit, unit_id, with_for_update=True)
    if unit.state != "sent":
        return None
    unit.state, unit.fence, unit.deadline = "running", unit.fence + 1, now() + timedelta(seconds=seconds)
    job.status, job.started_at = "running", job.started_at or now()
    return job, unit, Lease(unit_id, unit.fence, seconds)
