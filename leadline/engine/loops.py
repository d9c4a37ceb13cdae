"""The background loops that jobs need: the tick, the heartbeat and the outbox, each on a thread of its own."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from sqlmodel import Session, col, exists, select

from leadline import outbox
from leadline.engine.delivery import HANDLERS, deliver
from leadline.engine.driver import AT_LEAST_EVERY, TICK_SECONDS, Driver
from leadline.engine.jobs.create import PLAN
from leadline.engine.jobs.finish import SUMMARY, UNFINISHED, finish_if_done
from leadline.engine.jobs.views import no_worker_warning, wanted_queues
from leadline.engine.runner import run_background_task, run_unit, waiting_tasks
from leadline.engine.units import count_crash
from leadline.engine.variants.advancing import advance
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import UNREACHABLE
from leadline.store.faults import sparing_the_rest
from leadline.store.leases import lock_job
from leadline.store.presence import WORKER_SILENCE, Presence, without_worker
from leadline.store.tables import OPEN, QUICK, Job, Unit
from leadline.webhooks.delivering import ANY_DUE, send_due

_PLANNED_AT_ONCE = 2
_WATCH_SECONDS = _PRESENCE_SECONDS = 5
log = logging.getLogger(__name__)
HAS_OPEN_JOBS = exists().where(col(Job.status).in_(OPEN))
_SECONDS_BETWEEN_WARNINGS = 300
_TICK_FAILED = "The tick failed on this job; `leadline cancel` ends it"


def start_ticking(driver: Driver) -> None:
    driver.every(AT_LEAST_EVERY, Ticker(driver).tick, "tick", HAS_OPEN_JOBS)
    # The worker that ends a job's last unit sums it up at once. This is for when it could not.
    _start_background_tasks(driver, SUMMARY, "summing up", 1)
    if driver.job_id is None and driver.service.settings.broker_url:
        driver.every(_WATCH_SECONDS, QueueWatcher(driver.service).look, "queue watcher")


def start_planning(driver: Driver) -> None:
    _start_background_tasks(driver, PLAN, "planning", _PLANNED_AT_ONCE)


def _start_background_tasks(driver: Driver, kind: str, name: str, threads: int) -> None:
    is_waiting = exists().where(*waiting_tasks(kind, driver.job_id))
    for _ in range(threads):
        driver.every(AT_LEAST_EVERY, partial(run_background_task, driver, kind), name, is_waiting)


def start_quick_work(driver: Driver, queue: str) -> None:
    """Keep a thread for the units that need no judge, which would otherwise wait for one that a judge has."""
    sent = select(Unit.id).where(Unit.state == "sent", Unit.lane == QUICK, Unit.queue == queue)

    def run_next() -> bool:
        with driver.service.db.read() as session:
            unit_id = session.exec(sent.order_by(col(Unit.deadline)).limit(1)).first()
        if unit_id:
            run_unit(driver, unit_id)
        return bool(unit_id)

    driver.every(AT_LEAST_EVERY, run_next, "quick work", sent.exists())


def start_beating(driver: Driver, queues: Sequence[str]) -> None:
    presence = Presence(driver.service.db, queues)
    driver.resources.callback(presence.leave)
    driver.every(_PRESENCE_SECONDS, presence.show, "heartbeat")


def start_delivering(driver: Driver) -> None:
    service = driver.service
    for kind, handler in HANDLERS.items():
        is_due = outbox.is_due(kind)
        if handler.to_prepare is not None and service.settings.langfuse.on:
            is_due |= handler.to_prepare
        driver.every(AT_LEAST_EVERY, partial(deliver, service, kind), f"{kind} outbox", is_due)
    driver.every(AT_LEAST_EVERY, partial(send_due, service), "webhooks", ANY_DUE)


class Ticker:
    """Repairs and dispatches jobs about once a second. Any number of processes may do it side by side."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._service = driver, driver.service
        self._reclaim_from = 0.0

    def tick(self) -> None:
        try:
            if time.monotonic() >= self._reclaim_from:
                self._take_back_overdue()
            self._finish_stranded()
        except UNREACHABLE:
            # Give the workers time to renew their leases, which none could while the database was away.
            self._reclaim_from = time.monotonic() + TICK_SECONDS + self._service.settings.lease_seconds / 2
            raise
        self._driver.dispatch()

    def _take_back_overdue(self) -> None:
        overdue = select(Unit).where(col(Unit.state).in_(("sent", "running")), col(Unit.deadline) < now())
        with self._service.db.read() as session:
            units = session.exec(overdue).all()
        for unit in units:
            with sparing_the_rest(log, _TICK_FAILED, job=unit.job_id), self._service.db.write() as session:
                _take_back(self._service, session, unit)

    def _finish_stranded(self) -> None:
        has_units = exists().where(col(Unit.job_id) == Job.id, col(Unit.state).in_(UNFINISHED))
        with self._service.db.read() as session:
            stranded = session.exec(select(Job).where(col(Job.status).in_(OPEN), ~has_units)).all()
        for job in stranded:
            with sparing_the_rest(log, _TICK_FAILED, job=job.id):
                if job.has_variants:
                    advance(self._service.db, job.id)
                    continue
                with self._service.db.write() as session:
                    finish_if_done(session, lock_job(session, job.id))


class QueueWatcher:
    """Logs a warning for each queue that has work and no worker, and for `ops`, which always has work."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._warn_at: dict[str, float] = {}

    def look(self) -> None:
        with self._service.db.read() as session:
            idle = without_worker(session, {"ops", *wanted_queues(session)})
        moment = time.monotonic()
        # Its worker may be starting just now.
        first = moment + WORKER_SILENCE.total_seconds() / 4
        self._warn_at = {queue: self._warn_at.get(queue, first) for queue in idle}
        for queue in idle:
            if moment >= self._warn_at[queue]:
                log.warning(no_worker_warning(queue))
                self._warn_at[queue] = moment + _SECONDS_BETWEEN_WARNINGS


def _take_back(service: Service, session: Session, seen: Unit) -> None:
    job = lock_job(session, seen.job_id)
    unit = session.exec(select(Unit).where(Unit.id == seen.id, col(Unit.deadline) < now()).with_for_update()).first()
    if unit and unit.state == "sent":
        # Its message was lost, or no worker is free. Sending it twice does no harm.
        unit.state = "waiting"
    elif unit and unit.id and unit.state == "running":
        log.warning("The unit's worker went silent", extra={"job": job.id, "unit": unit.id})
        count_crash(service, session, job, unit.id, "its worker died each time, perhaps for lack of memory")
