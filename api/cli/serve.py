"""`leadline serve` and `leadline worker`."""

import gc
import re
import signal
import socket
from typing import Annotated

import typer

from leadline.errors import InputError

_QUEUE = re.compile(r"(gpu|score)(\.[a-z0-9_-]+)?|ops")
_THREADS = {"gpu": 16, "score": 8, "ops": 1}


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8080,
) -> None:
    """Serve the API. Without LEADLINE_BROKER_URL it also does the work."""
    import uvicorn

    from api.app import create_app
    from leadline.logs import set_up_logs
    from leadline.service import open_service
    from leadline.store.keys import first_key
    from workers.drivers import open_driver

    set_up_logs(service=True)
    listener, service = _listen(host, port), open_service()
    app = create_app(open_driver(service))
    with service.db.write() as session:
        key = first_key(session, service.settings)
    if key:
        typer.echo(f"This admin key is shown once; keep it:\nLEADLINE_API_KEY={key}")
    typer.echo(f"Leadline is at http://{host}:{listener.getsockname()[1]}", err=True)
    config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=10)
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has drained, which would make a clean stop look like a crash.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    # A full collection would walk all that was imported, and hold up every request while it did.
    gc.freeze()
    server.run([listener])


def worker(
    queue: Annotated[list[str], typer.Option(help="gpu, score, ops, or gpu.NAME. Repeat it for several.")],
    concurrency: Annotated[int | None, typer.Option(min=1, help="Units at once. Default: gpu 16, score 8.")] = None,
) -> None:
    """Take units from Redis (LEADLINE_BROKER_URL). SIGTERM stops it after the samples in hand."""
    from leadline.logs import set_up_logs
    from leadline.service import open_service
    from leadline.settings import load_settings
    from workers.celery_driver import CeleryDriver

    queues = [name.strip() for names in queue for name in names.split(",")]
    if wrong := [name for name in queues if not _QUEUE.fullmatch(name)]:
        raise InputError(f"--queue: '{wrong[0]}' is no queue; choose from gpu, score, ops and gpu.NAME")
    settings = load_settings()
    if not settings.broker_url:
        raise InputError("LEADLINE_BROKER_URL is not set; set it to your Redis, or let `leadline serve` do the work")
    set_up_logs(service=True)
    driver = CeleryDriver(open_service(settings))
    driver.check()
    driver.work(queues, concurrency or sum(_THREADS[name.partition(".")[0]] for name in queues))


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error.strerror}); choose another --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
