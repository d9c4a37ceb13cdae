"""Picks the driver that the settings call for."""

from leadline.service import Service
from workers.driver import Driver
from workers.embedded import EmbeddedDriver


def open_driver(service: Service, job_id: str | None = None) -> Driver:
    """`job_id` confines an embedded driver to one job. Celery's workers serve all jobs."""
    if not service.settings.broker_url:
        return EmbeddedDriver(service, job_id)
    from workers.celery_driver import CeleryDriver

    return CeleryDriver(service)
