"""Commands that run a service and look after it: its processes, their health and its API keys."""

import re
from pathlib import Path
from typing import Annotated

import typer

from leadline.cli.service_parts import import_service_part, open_service
from leadline.errors import InputError

_QUEUE = re.compile(r"(gpu|score)(\.[a-z0-9_-]+)?|ops")
_THREADS = {"gpu": 16, "score": 8, "ops": 1}
keys_app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8080,
) -> None:
    """Serve the API. Without LEADLINE_BROKER_URL it also does the work."""
    import_service_part("api.server").serve(host, port)


def worker(
    queue: Annotated[list[str], typer.Option(help="gpu, score, ops, or gpu.NAME. Repeat it for several.")],
    concurrency: Annotated[int | None, typer.Option(min=1, help="Units at once. Default: gpu 16, score 8.")] = None,
) -> None:
    """Take units from Redis (LEADLINE_BROKER_URL). SIGTERM stops it after the samples in hand."""
    from leadline.config.logs import set_up_logs
    from leadline.config.settings import load_settings

    queues = [name.strip() for names in queue for name in names.split(",")]
    if wrong := [name for name in queues if not _QUEUE.fullmatch(name)]:
        raise InputError(f"--queue: '{wrong[0]}' is no queue; choose from gpu, score, ops and gpu.NAME")
    settings = load_settings()
    if not settings.broker_url:
        raise InputError("LEADLINE_BROKER_URL is not set; set it to your Redis, or let `leadline serve` do the work")
    set_up_logs(service=True)
    driver = import_service_part("workers.celery_driver").CeleryDriver(open_service(settings))
    driver.check()
    driver.work(queues, concurrency or sum(_THREADS[name.partition(".")[0]] for name in queues))


def doctor(
    job: Annotated[Path | None, typer.Argument(help="A job file. Without one, all of endpoints.yaml is tried.")] = None,
    question: Annotated[
        str | None, typer.Option(help="What to ask a RAG system. The default is the job's first question.")
    ] = None,
) -> None:
    """Probe the models, RAG systems, database, broker, Langfuse and OTLP. Exits with 1 if any has a fault."""
    from leadline.cli.doctor import count_faults

    faults = count_faults(job, question)
    typer.echo(f"Faults to fix: {faults}." if faults else "No faults found.")
    raise typer.Exit(1 if faults else 0)


def ping(queues: Annotated[list[str], typer.Argument(help="Such as gpu, score or ops.")]) -> None:
    """Exit with 0 if each of these queues has a live worker, and with 1 if not."""
    from leadline.store.presence import without_worker

    with open_service().db.read() as session:
        idle = without_worker(session, queues)
    typer.echo(f"No worker is taking {', '.join(idle)}." if idle else "Every queue has a worker.")
    raise typer.Exit(bool(idle))


@keys_app.command("create")
def add_key(
    name: str, scope: Annotated[list[str], typer.Option(help="admin, submit, ingest or read. Repeat it for several.")]
) -> None:
    """Print a new key. It is stored only as a hash, so it cannot be shown again."""
    from leadline.store.keys import create_key

    with open_service().db.write() as session:
        _, secret = create_key(session, name, scope)
    typer.echo(secret)


@keys_app.command("list")
def show_keys() -> None:
    """List the keys."""
    from leadline.store.keys import list_keys

    with open_service().db.read() as session:
        for key in list_keys(session):
            typer.echo(f"{key.id}\t{key.name}\t{','.join(key.scopes)}\t{'revoked' if key.revoked_at else 'live'}")


@keys_app.command("revoke")
def remove_key(key_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Revoke a key, at once and for good."""
    from leadline.store.keys import revoke_key

    with open_service().db.write() as session:
        revoke_key(session, key_id)
    typer.echo(f"{key_id} is revoked.")
