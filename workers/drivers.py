"""Picks the driver that a service's settings call for."""

from leadline.engine.driver import Driver
from leadline.engine.embedded import EmbeddedDriver
from leadline.engine.loops import start_beating
from leadline.service import Service
from leadline.store.presence import EVERY_QUEUE
from workers.ops import start_ops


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
