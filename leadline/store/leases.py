"""A worker's hold on a unit. A transaction locks a job's row before its variants', and theirs before a unit's."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlmodel import Session, col, func, select, update

from leadline.errors import NotFoundError
from leadline.store.columns import now
from leadline.store.database import UNREACHABLE, Database
from leadline.store.tables import BACKGROUND, Job, Unit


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

    def lock_job(self, session: Session, job_id: str) -> Job:
        """Lock the unit's job, and then renew."""
        try:
            job = lock_job(session, job_id)
        except NotFoundError:
            raise LeaseLostError from None
        self.renew(session)
        return job


def lock_job(session: Session, job_id: str) -> Job:
    # FOR NO KEY UPDATE: other workers can go on storing samples that refer to the job.
    job = session.get(Job, job_id, with_for_update={"key_share": True}, populate_existing=True)
    if job is None:
        raise no_such_job(job_id)
    return job


def no_such_job(job_id: str) -> NotFoundError:
    return NotFoundError(f"There is no job with the id '{job_id}'; `leadline jobs` lists them")


def claim(session: Session, unit_id: int, seconds: float, state: str = "sent") -> tuple[Job, Unit, Lease] | None:
    """Take a unit that was sent. A second delivery of the same message gets None."""
    owner = select(Job.id, Job.parent_id).join(Unit).where(Unit.id == unit_id, Unit.state == state)
    job_id, parent_id = session.exec(owner).first() or (None, None)
    if job_id is None:
        return None
    if parent_id:
        queued = update(Job).where(col(Job.id) == parent_id, col(Job.status) == "queued")
        session.exec(queued.values(status="running", started_at=func.coalesce(Job.started_at, now())))
    job = session.get(Job, job_id, with_for_update={"key_share": True})
    unit = session.get(Unit, unit_id, with_for_update=True)
    if job is None or unit is None or unit.state != state:
        return None
    # Not a count: SQLite gives a deleted unit's id to a new one, which an old lease must not fit.
    unit.state, unit.fence, unit.deadline = "running", secrets.randbits(31), now() + timedelta(seconds=seconds)
    if unit.queue != BACKGROUND:
        job.status, job.started_at = "running", job.started_at or now()
    return job, unit, Lease(unit_id, unit.fence, seconds)


@contextmanager
def renewing(
    db: Database,
    renew: Callable[[Session], object],
    *,
    every: float,
    leaving: threading.Event,
    stop: threading.Event,
    name: str,
) -> Iterator[None]:
    """Keep renewing a lease.

    `stop` is set as soon as the lease is lost or the worker is `leaving`, so that the work drops its requests.
    """
    over = threading.Event()

    def keep_alive() -> None:
        renewed = time.monotonic()
        with suppress(LeaseLostError):
            while not over.wait(0.25) and not leaving.is_set():
                if time.monotonic() - renewed >= every:
                    with suppress(*UNREACHABLE), db.write() as session:
                        renew(session)
                    renewed = time.monotonic()
        stop.set()

    threading.Thread(target=keep_alive, name=f"lease-{name}", daemon=True).start()
    try:
        yield
    finally:
        over.set()
