"""The driver for one machine: each unit runs on a thread of this process."""

import logging
import threading

from leadline.engine.driver import Driver
from leadline.engine.loops import start_delivering, start_planning, start_ticking
from leadline.engine.runner import run_unit
from leadline.service import Service
from leadline.store.tables import Unit

log = logging.getLogger(__name__)
_ABORT_SECONDS = 5


class EmbeddedDriver(Driver):
    # The local judge uses every core by itself.
    default_cap = 1

    def __init__(self, service: Service, job_id: str | None = None) -> None:
        super().__init__(service, job_id)
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()

    def start(self) -> None:
        start_ticking(self)
        start_planning(self)
        start_delivering(self)

    def send(self, unit: Unit) -> None:
        thread = threading.Thread(target=self._run, args=(unit.id,), name=f"unit-{unit.id}", daemon=True)
        with self._lock:
            thread.start()
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def stop(self, *, abort: bool = False) -> None:
        super().stop(abort=abort)
        for thread in self._threads:
            thread.join(_ABORT_SECONDS if abort else None)

    def _run(self, unit_id: int) -> None:
        try:
            run_unit(self, unit_id)
        except Exception:
            log.exception("Unit %s was dropped, and will be sent again", unit_id)
