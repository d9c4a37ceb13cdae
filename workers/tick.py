"""Housekeeping, about once a second. Any number of processes may do it side by side."""

import logging
from collections.abc import Iterable

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, exists, select

from leadline.jobs.finish import UNFINISHED, finish_if_done
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import insert
from leadline.store.leases import lock_job
from leadline.store.tables import OPEN, Heartbeat, Job, Unit
from workers.driver import Driver
from workers.units.strikes import strike

log = logging.getLogger(__name__)
TICK_SECONDS = 1


def tick(driver: Driver) -> None:
    service = driver.service
    with service.db.read() as session:
        overdue = session.exec(select(Unit).where(col(Unit.state).in_(("sent", "running")), _is_overdue())).all()
        has_units = exists().where(col(Unit.job_id) == Job.id, col(Unit.state).in_(UNFINISHED))
        stranded = session.exec(select(Job.id).where(col(Job.status).in_(OPEN), ~has_units)).all()
    for unit in overdue:
        with service.db.write() as session:
            _take_back(service, session, unit)
    for job_id in stranded:
        with service.db.write() as session:
            finish_if_done(session, lock_job(session, job_id))
    driver.dispatch()


def beat(service: Service, queues: Iterable[str]) -> None:
    """Say that these queues have a worker."""
    with service.db.write() as session:
        for queue in sorted(queues):
            row = insert(session, Heartbeat).values(queue=queue, seen_at=now())
            session.exec(row.on_conflict_do_update(index_elements=["queue"], set_={"seen_at": now()}))


def _is_overdue() -> ColumnElement[bool]:
    return col(Unit.deadline) < now()


def _take_back(service: Service, session: Session, seen: Unit) -> None:
    job = lock_job(session, seen.job_id)
    unit = session.exec(select(Unit).where(Unit.id == seen.id, _is_overdue()).with_for_update()).first()
    if unit and unit.state == "sent":
        # Its message was lost, or no worker is free. Sending it twice does no harm.
        unit.state = "waiting"
    elif unit and unit.id and unit.state == "running":
        log.warning("The worker of unit %s went silent", unit.id, extra={"job": job.id})
        strike(service.db, session, job, unit.id, "its worker died each time, perhaps for lack of memory")
