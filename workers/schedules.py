"""The periodic work of schedules. Any number of processes may do it side by side."""

import logging
import threading
from datetime import datetime

from leadline.engine.agenda import AT_LEAST_EVERY
from leadline.engine.driver import Driver
from leadline.schedules.runs import MAY_NEED_WORK, advance, claim_runs, needing_work, start_run
from leadline.schedules.tables import Run
from leadline.store.columns import now
from leadline.store.database import UNREACHABLE

log = logging.getLogger(__name__)
_MOST_STARTING = 16


def start(driver: Driver) -> None:
    scheduler = Scheduler(driver)
    driver.every(AT_LEAST_EVERY, lambda: scheduler.tick(now()), "scheduler", MAY_NEED_WORK)


class Scheduler:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._starting: dict[str, threading.Thread] = {}

    def tick(self, moment: datetime) -> None:
        service = self._driver.service
        with service.db.read() as session:
            schedule_ids = needing_work(session, moment)
        for schedule_id in schedule_ids:
            try:
                with service.db.write() as session:
                    advance(session, schedule_id, moment)
            except UNREACHABLE:
                raise
            except Exception:
                log.exception("The schedule %s failed; the others go on", schedule_id)
        self._starting = {run_id: thread for run_id, thread in self._starting.items() if thread.is_alive()}
        for run in claim_runs(service, list(self._starting), _MOST_STARTING - len(self._starting), moment):
            # On a thread, since a model that is slow to answer the preflight must not hold up other schedules.
            self._starting[run.id] = threading.Thread(target=self._start, args=(run,), name=run.id, daemon=True)
            self._starting[run.id].start()

    def _start(self, run: Run) -> None:
        try:
            start_run(self._driver.service, run)
        except Exception:
            log.exception("A run of %s was dropped, and will be started again", run.schedule_id)
        self._driver.dispatch()
