"""Sees one job through from this process."""

import signal
from pathlib import Path
from typing import Protocol

import typer
from sqlmodel import Session

from leadline.cli.jobs import stored_failing, stored_reports
from leadline.cli.output import Output
from leadline.cli.progress import watch
from leadline.cli.service_parts import import_service_part
from leadline.config.logs import set_up_logs
from leadline.config.settings import load_settings
from leadline.engine.delivery import flush
from leadline.engine.driver import Driver
from leadline.engine.embedded import EmbeddedDriver
from leadline.engine.jobs.views import view_job
from leadline.service import Service, open_service
from leadline.store.tables import Job

_INTERRUPTED = 130


class _Restart(Protocol):
    def __call__(self, session: Session, job_id: str, *, foreground: bool) -> Job: ...


def open_here(job_file: Path | None = None) -> Service:
    set_up_logs(service=False)
    service = open_service(load_settings(job_file))
    _open_driver(service).check()
    return service


def restart(job_id: str, change: _Restart, output: Output) -> None:
    service = open_here()
    with service.db.write() as session:
        file = change(session, job_id, foreground=not service.settings.broker_url).plan.get("endpoints_file")
    if file and Path(file).exists() and "endpoints" not in service.settings.model_fields_set:
        service.settings.endpoints = Path(file)
    see_through(service, job_id, output)


def see_through(service: Service, job_id: str, output: Output) -> None:
    driver = _open_driver(service, job_id)
    for line in service.destinations():
        typer.echo(line, err=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        driver.start()
        said = watch(lambda: service.db.look(lambda session: view_job(session, job_id)), every=0.2)
    except KeyboardInterrupt:
        driver.stop(abort=True)
        if service.settings.broker_url:
            advice = f"The workers go on; watch with `leadline resume {job_id}`, or stop it with `leadline cancel`."
        else:
            advice = f"What was scored is kept; go on with `leadline resume {job_id}`."
        typer.echo(f"Interrupted. {advice}", err=True)
        raise typer.Exit(_INTERRUPTED) from None
    driver.stop()
    if left := flush(service, job_id):
        typer.echo(f"Warning: {left}", err=True)
    job = service.db.look(lambda session: view_job(session, job_id, scores=True))
    output.conclude(job, stored_reports(service), stored_failing(service), said)


def _open_driver(service: Service, job_id: str | None = None) -> Driver:
    if not service.settings.broker_url:
        return EmbeddedDriver(service, job_id)
    driver: Driver = import_service_part("workers.celery_driver").CeleryDriver(service)
    return driver
