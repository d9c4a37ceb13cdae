"""The background loops that jobs need: the tick, the heartbeat and the outbox, each on a thread of its own."""

from collections.abc import Sequence
from functools import partial

from sqlmodel import col, exists, select

from leadline import outbox
from leadline.engine.agenda import AT_LEAST_EVERY
from leadline.engine.background import run_background_task, waiting_tasks
from leadline.engine.delivery import HANDLERS, deliver
from leadline.engine.driver import Driver
from leadline.engine.jobs.drafting import PLAN
from leadline.engine.jobs.finish import SUMMARY
from leadline.engine.tick import HAS_OPEN_JOBS, QueueWatcher, Ticker
from leadline.engine.units.runner import run_unit
from leadline.store.presence import Presence
from leadline.store.tables import QUICK, Unit
from leadline.webhooks.delivering import ANY_DUE, send_due

_PLANNED_AT_ONCE = 2
_WATCH_SECONDS = _PRESENCE_SECONDS = 5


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
