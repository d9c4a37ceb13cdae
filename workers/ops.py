"""The periodic work of an `ops` worker. Any number of processes may do it side by side."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial

from sqlmodel.sql.expression import SelectOfScalar

from leadline.engine.driver import AT_LEAST_EVERY, Driver
from leadline.engine.loops import start_delivering, start_planning, start_ticking
from leadline.errors import NotFoundError
from leadline.monitors import evaluate, traces
from leadline.monitors.erasing import expire_text
from leadline.monitors.judging import judge_sample
from leadline.monitors.tasks import TaskLease, TaskResult, claim, claimable
from leadline.pruning.old import apply_retention
from leadline.schedules.control import MAY_NEED_WORK, advance, claim_runs, needing_work, start_run
from leadline.schedules.tables import Run
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import UNREACHABLE
from leadline.store.faults import sparing_the_rest
from leadline.store.leases import LeaseLostError, renewing
from leadline.store.presence import without_worker

log = logging.getLogger(__name__)
_RETENTION_SECONDS, _PRUNE_SECONDS = 60, 3600
_THREADS = 3
_TASKS = {"pull": traces.pull_answers, "judge": judge_sample}
_MOST_STARTING = 16


def start_ops(driver: Driver) -> None:
    """Start the work of an `ops` worker: the tick, the outbox, schedules, monitors and pruning."""
    service, scheduler = driver.service, Scheduler(driver)
    start_ticking(driver)
    start_planning(driver)
    start_delivering(driver)
    driver.every(AT_LEAST_EVERY, lambda: scheduler.tick(now()), "scheduler", MAY_NEED_WORK)
    driver.every(_RETENTION_SECONDS, partial(expire_text, service, service.settings.retention_days), "retention")
    driver.every(AT_LEAST_EVERY, partial(_evaluate_due, service), "monitors' rules", evaluate.DUE.exists())
    read_traces = partial(_for_each, service, traces.DUE, traces.read_due_traces)
    driver.every(AT_LEAST_EVERY, read_traces, "monitors' traces", traces.DUE.exists())
    start_tasks(driver, "pull")
    # It judges only while no `score` worker is alive.
    start_tasks(driver, "judge", lambda: not service.settings.broker_url or _has_no_score_worker(service))
    driver.every(_PRUNE_SECONDS, partial(apply_retention, service, driver.draining.is_set), "pruning")


def _has_no_score_worker(service: Service) -> bool:
    with service.db.read() as session:
        return bool(without_worker(session, ["score"]))


def _for_each(service: Service, due: SelectOfScalar[str], work: Callable[[Service, str], None]) -> bool:
    """Do the work for each monitor that is due. Return whether any was done, in which case more may be left."""
    with service.db.read() as session:
        monitor_ids = session.exec(due.distinct(), params={"now": now()}).all()
    is_done = False
    for monitor_id in monitor_ids:
        failed = f"Work on the monitor {monitor_id} failed, and will be tried again"
        with sparing_the_rest(log, failed), suppress(NotFoundError):
            work(service, monitor_id)
            is_done = True
    return is_done


def _evaluate_due(service: Service) -> None:
    _for_each(service, evaluate.DUE, evaluate.catch_up)


def start_tasks(driver: Driver, kind: str, is_ours: Callable[[], bool] = lambda: True) -> None:
    """Run the tasks of one kind on a few threads, so that one monitor's slow endpoint holds up no other."""
    when = claimable(kind).exists()
    for _ in range(_THREADS):
        driver.every(AT_LEAST_EVERY, lambda: is_ours() and run_due(driver, kind), f"monitors' {kind}", when)


def run_due(driver: Driver, kind: str) -> bool:
    """Run one monitor's pull or judge under its lease, and return whether any was due."""
    lease = claim(driver.service, kind)
    if lease is None:
        return False
    stop, every, name = threading.Event(), lease.service.settings.lease_seconds / 4, f"{lease.monitor_id}-{kind}"
    with (
        renewing(lease.service.db, lease.renew, every=every, leaving=driver.draining, stop=stop, name=name),
        suppress(LeaseLostError),
    ):
        lease.end(_run(lease, stop))
    return True


def _run(lease: TaskLease, stop: threading.Event) -> TaskResult:
    try:
        return _TASKS[lease.kind](lease, stop)
    except (LeaseLostError, *UNREACHABLE):
        raise
    except Exception as error:
        log.exception("The %s of the monitor %s crashed", lease.kind, lease.monitor_id)
        return TaskResult(error=f"Leadline failed with {type(error).__name__}; the worker's log has the details.")


class Scheduler:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._starting: dict[str, threading.Thread] = {}

    def tick(self, moment: datetime) -> None:
        service = self._driver.service
        with service.db.read() as session:
            schedule_ids = needing_work(session, moment)
        for schedule_id in schedule_ids:
            failed = f"The schedule {schedule_id} failed; the others go on"
            with sparing_the_rest(log, failed), service.db.write() as session:
                advance(session, schedule_id, moment)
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
