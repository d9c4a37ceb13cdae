"""Picks the driver that a service's settings call for, and starts its periodic work."""

from functools import partial

from leadline.engine.driver import Driver
from leadline.engine.embedded import EmbeddedDriver
from leadline.engine.loops import start_beating, start_delivering, start_planning, start_ticking
from leadline.pruning.old import apply_retention
from leadline.service import Service
from leadline.store.presence import EVERY_QUEUE
from workers import monitors, schedules

_PRUNE_SECONDS = 3600


def start_ops(driver: Driver) -> None:
    """Start the work of an `ops` worker: the tick, the outbox, schedules, monitors and pruning."""
    start_ticking(driver)
    start_planning(driver)
    start_delivering(driver)
    schedules.start(driver)
    monitors.start(driver)
    driver.every(_PRUNE_SECONDS, partial(apply_retention, driver.service, driver.draining.is_set), "pruning")


class StandaloneDriver(EmbeddedDriver):
    """Runs the whole service in one process, which takes every queue, including `ops`."""

    def start(self) -> None:
        start_ops(self)
        start_beating(self, [EVERY_QUEUE])


def open_driver(service: Service) -> Driver:
    if not service.settings.broker_url:
        return StandaloneDriver(service)
    from workers.celery_driver import CeleryDriver

    return CeleryDriver(service)
