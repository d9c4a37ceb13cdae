"""The driver for many machines: Redis carries units' ids to Celery workers, and nothing else."""

import logging
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from celery import Celery, signals

from leadline.engine.driver import Driver
from leadline.engine.loops import start_beating, start_quick_work, start_ticking
from leadline.engine.runner import run_unit
from leadline.errors import InputError
from leadline.service import Service
from leadline.store.database import first_line
from leadline.store.tables import Unit
from workers.ops import start_ops, start_tasks

log = logging.getLogger(__name__)
_TASK = "leadline.run_unit"
_SETTING = "LEADLINE_BROKER_URL"
_LIMITS = {"socket_timeout": 5, "socket_connect_timeout": 5}


class CeleryDriver(Driver):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self.app = make_app(service.settings.broker_url or "")

    def start(self) -> None:
        # So that lost work is sent again even where nobody started an `ops` worker.
        start_ticking(self)

    def send(self, unit: Unit) -> None:
        self.app.send_task(_TASK, args=[unit.id], queue=unit.queue, retry=False)

    def check(self) -> None:
        check_broker(self.service.settings.broker_url or "")

    def work(self, queues: Sequence[str], concurrency: int) -> None:
        """Be a worker, until told to stop."""

        def run(unit_id: int) -> None:
            run_unit(self, unit_id)

        def ready(**_: object) -> None:
            start_beating(self, queues)
            if "ops" in queues:
                start_ops(self)
            if "score" in queues:
                start_quick_work(self, "score")
                start_tasks(self, "judge")
            log.info("Taking units from %s, %s at a time", ", ".join(queues), concurrency)

        self.app.task(name=_TASK, shared=False)(run)
        signals.setup_logging.connect(lambda **_: None, weak=False)
        signals.worker_ready.connect(ready, weak=False)
        signals.worker_shutting_down.connect(lambda **_: self.drain(), weak=False)
        # Threads, since units mostly wait on HTTP, share one copy of any local model, and CUDA does not survive a fork.
        options = {"pool": "threads", "without_gossip": True, "without_mingle": True, "without_heartbeat": True}
        self.app.Worker(queues=list(queues), concurrency=concurrency, quiet=True, **options).start()
        self.stop()


def check_broker(url: str) -> None:
    """Raise an InputError unless Redis answers."""
    app = make_app(url)
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0).default_channel.client.ping()
    except Exception as error:  # kombu lets through the errors of redis and of its URL parser
        # The parser's may quote the password.
        cause = "it is not a valid URL" if isinstance(error, ValueError | KeyError) else first_line(error)
        raise InputError(f"{_SETTING}: Redis does not answer ({cause}); check it") from None


def make_app(url: str) -> Celery:
    url, options = _read_url(url.strip())
    app = Celery("leadline", broker=url, set_as_current=False)
    # A message is acknowledged as its task starts. What survives a crash is the lease in the database, not the message.
    app.conf.update(
        task_ignore_result=True,
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "global_keyprefix": "leadline:",
            "socket_keepalive": True,
            "health_check_interval": 10,
            **_LIMITS,
            **options,
        },
    )
    return app


def _read_url(url: str) -> tuple[str, dict[str, Any]]:
    """Return the URL as kombu must be given it, and the options that kombu does not read from one."""
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    if url.startswith("rediss://"):
        # Left to itself, kombu checks no certificate.
        options.setdefault("ssl_cert_reqs", "required")
        return f"{address}?{urlencode(options, quote_via=quote)}", {}
    if url.startswith("sentinel://"):
        master, password = options.pop("master_name", None), options.pop("sentinel_password", None)
        if not master or options:
            raise InputError(
                f"{_SETTING}: write Sentinel as sentinel://HOST:26379/0;sentinel://OTHER:26379/0?master_name=NAME, "
                "with no other option than sentinel_password"
            )
        return address, {"master_name": master, "sentinel_kwargs": {"password": password, **_LIMITS}}
    if not url.startswith(("redis://", "redis+socket://")):
        raise InputError(f"{_SETTING}: write it as redis://HOST:6379/0, or unset it to work in one process")
    return url, {}
