"""Serves the API and the pages until the process is told to stop."""

import gc
import logging
import signal
import socket

import typer
import uvicorn

from api.app import create_app
from leadline.config.logs import set_up_logs
from leadline.errors import InputError
from leadline.service import open_service
from leadline.store.keys import first_key
from workers.drivers import open_driver

log = logging.getLogger(__name__)


def serve(host: str, port: int) -> None:
    set_up_logs(service=True)
    listener, service = _listen(host, port), open_service()
    address = _address(host, listener.getsockname()[1])
    if "url" not in service.settings.model_fields_set:
        service.settings.url = address
    app = create_app(open_driver(service))
    with service.db.write() as session:
        key = first_key(session, service.settings)
    if key:
        typer.echo(f"This admin key is shown once; keep it:\nLEADLINE_API_KEY={key}")
    for line in service.destinations():
        log.info(line)
    typer.echo(f"Leadline is at {address}", err=True)
    config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=10)
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has drained, which would make a clean stop look like a crash.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    # A full collection would walk all that was imported, and hold up every request while it did.
    gc.freeze()
    server.run([listener])


def _address(host: str, port: int) -> str:
    """Return where a browser on this machine finds the service. It cannot open "every address"."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error.strerror}); choose another --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
