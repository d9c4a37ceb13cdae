"""Does the periodic work of monitors. Any number of processes may do it side by side."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from sqlmodel import Session

from leadline.engine.agenda import AT_LEAST_EVERY
from leadline.engine.driver import Driver
from leadline.errors import NotFoundError
from leadline.monitors import traces
from leadline.monitors.erasing import default_retention_days, expire_text
from leadline.monitors.evaluate import ANY_DUE, catch_up, due_monitors
from leadline.monitors.judging import judge_sample
from leadline.monitors.pulling import pull_answers
from leadline.monitors.tasks import TaskLease, TaskResult, any_due, claim, is_due
from leadline.service import Service
from leadline.store.database import UNREACHABLE
from leadline.store.leases import LeaseLostError
from leadline.store.presence import without_worker
from leadline.store.renewing import renewing

log = logging.getLogger(__name__)
_RETENTION_SECONDS = 60
_THREADS = 3
_TASKS: dict[str, Callable[[TaskLease, threading.Event], TaskResult]] = {"pull": pull_answers, "judge": judge_sample}


def start(driver: Driver) -> None:
    """Start what an `ops` worker does for monitors. It judges only while no `score` worker is alive."""
    service = driver.service
    driver.every(_RETENTION_SECONDS, partial(expire_text, service, default_retention_days()), "retention")
    driver.every(AT_LEAST_EVERY, partial(_evaluate_due, service), "monitors' rules", ANY_DUE)
    read_traces = partial(_for_each, service, traces.monitors_with_traces, traces.read_due_traces)
    driver.every(AT_LEAST_EVERY, read_traces, "monitors' traces", traces.ANY_DUE)
    start_tasks(driver, "pull")
    start_tasks(driver, "judge", lambda: not service.settings.broker_url or _has_no_score_worker(service))


def _has_no_score_worker(service: Service) -> bool:
    with service.db.read() as session:
        return bool(without_worker(session, ["score"]))


def _for_each(service: Service, find: Callable[[Session], Sequence[str]], work: Callable[[Service, str], None]) -> bool:
    """Do the work for each monitor that is due. Return whether any was done, in which case more may be left."""
    with service.db.read() as session:
        due = find(session)
    is_done = False
    for monitor_id in due:
        try:
            with suppress(NotFoundError):
                work(service, monitor_id)
                is_done = True
        except UNREACHABLE:
            raise
        except Exception:
            log.exception("Work on the monitor %s failed, and will be tried again", monitor_id)
    return is_done


def _evaluate_due(service: Service) -> None:
    _for_each(service, due_monitors, catch_up)


def start_tasks(driver: Driver, kind: str, is_ours: Callable[[], bool] = lambda: True) -> None:
    """Run the tasks of one kind on a few threads, so that one monitor's slow endpoint holds up no other."""
    busy: set[int] = set()

    def take_turn(thread: int) -> bool:
        # Only the first free thread asks the database.
        if not busy.issuperset(range(thread)):
            return False
        busy.add(thread)
        try:
            return is_due(driver.service, kind) and is_ours() and run_due(driver, kind)
        finally:
            busy.discard(thread)

    when = any_due(kind)
    for thread in range(_THREADS):
        driver.every(AT_LEAST_EVERY, partial(take_turn, thread), f"monitors' {kind}", when)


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
