"""Runs one monitor's pull or judge under its lease."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from leadline.monitors.duties import Ending, Hold, claim
from leadline.store.database import UNREACHABLE
from leadline.store.leases import LeaseLostError
from workers.driver import Driver
from workers.monitors.judge import judge_sample
from workers.monitors.pull import pull_answers

log = logging.getLogger(__name__)
_DUTIES: dict[str, Callable[[Hold, threading.Event], Ending]] = {"pull": pull_answers, "judge": judge_sample}


def run_due(driver: Driver, kind: str) -> bool:
    """True if there was one to run."""
    hold = claim(driver.service, kind)
    if hold is None:
        return False
    with _renewed(hold, driver.draining) as stop, suppress(LeaseLostError):
        hold.end(_run(hold, stop))
    return True


def _run(hold: Hold, stop: threading.Event) -> Ending:
    try:
        return _DUTIES[hold.kind](hold, stop)
    except (LeaseLostError, *UNREACHABLE):
        raise
    except Exception as error:
        log.exception("The %s of the monitor %s crashed", hold.kind, hold.monitor_id)
        return Ending(error=f"Leadline failed with {type(error).__name__}; the ops worker's log has the details.")


@contextmanager
def _renewed(hold: Hold, draining: threading.Event) -> Iterator[threading.Event]:
    """Keep the lease alive. The event is set once it is lost, or the worker is stopping."""
    over, stop = threading.Event(), threading.Event()

    def renew() -> None:
        renewed = time.monotonic()
        with suppress(LeaseLostError):
            while not over.wait(0.25) and not draining.is_set():
                if time.monotonic() - renewed >= hold.service.settings.lease_seconds / 4:
                    with suppress(*UNREACHABLE), hold.service.db.write() as session:
                        hold.renew(session)
                    renewed = time.monotonic()
        stop.set()

    threading.Thread(target=renew, name=f"lease-{hold.monitor_id}-{hold.kind}", daemon=True).start()
    try:
        yield stop
    finally:
        over.set()
