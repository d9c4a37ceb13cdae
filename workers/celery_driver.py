"""The driver for many machines: Redis carries units' ids to Celery workers, and nothing else."""

import logging
from collections.abc import Sequence

from celery import signals

from leadline.engine.driver import Driver
from leadline.engine.loops import start_beating, start_quick_work, start_ticking
from leadline.engine.units.runner import run_unit
from leadline.service import Service
from leadline.store.tables import Unit
from workers.broker import check_broker, make_app
from workers.drivers import start_ops
from workers.monitors import start_tasks

log = logging.getLogger(__name__)
_TASK = "leadline.run_unit"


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
