"""The work of an `ops` worker: the tick, the outbox, schedules and monitors, each on a thread of its own."""

from collections.abc import Sequence
from functools import partial

from workers import monitors, outbox, schedules
from workers.driver import Driver
from workers.tick import TICK_SECONDS, Lookout, Ticker, beat


def start_ticking(driver: Driver) -> None:
    driver.every(TICK_SECONDS, Ticker(driver).tick, "tick")
    if driver.job_id is None and driver.service.settings.broker_url:
        driver.every(2 * TICK_SECONDS, Lookout(driver.service).look, "lookout")


def start_beating(driver: Driver, queues: Sequence[str]) -> None:
    driver.every(3 * TICK_SECONDS, partial(beat, driver.service, queues), "heartbeat")


def start_ops(driver: Driver) -> None:
    start_ticking(driver)
    for kind in outbox.COURIERS:
        driver.every(TICK_SECONDS, partial(outbox.deliver, driver.service, kind), f"{kind} outbox")
    # A process that is there for one job does not take on the service's standing duties.
    if driver.job_id is None:
        schedules.start(driver)
        monitors.start(driver)
