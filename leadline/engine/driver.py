"""What the embedded and the Celery driver have in common: they differ only in how a unit's id reaches a worker."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack

from sqlalchemy import ColumnElement, Executable, select

from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import UNREACHABLE, Database, first_line
from leadline.store.dispatch import choose_units
from leadline.store.faults import is_disk_full
from leadline.store.tables import Unit

TICK_SECONDS = 1
AT_LEAST_EVERY = 60
"""Seconds, for a loop that the agenda wakes when it has work."""
log = logging.getLogger(__name__)


class Agenda:
    """Wakes the background loops that have work. One query asks for them all, so an idle service costs little."""

    def __init__(self, db: Database) -> None:
        self._db, self._lock = db, threading.Lock()
        self._alarms: dict[ColumnElement[bool], list[threading.Event]] = {}
        self._query: Executable | None = None

    def add(self, condition: ColumnElement[bool], alarm: threading.Event) -> None:
        """Set the alarm at each look that finds the condition true. It may use the parameter `now`."""
        with self._lock:
            self._alarms.setdefault(condition, []).append(alarm)
            self._query = select(*(each.label(f"due_{place}") for place, each in enumerate(self._alarms)))

    def look(self) -> None:
        with self._lock:
            query, alarms = self._query, list(self._alarms.values())
        if query is None:
            return
        try:
            with self._db.engine.connect() as connection:
                due = tuple(connection.execute(query, {"now": now()}).one())
        except UNREACHABLE:
            # Each loop is to meet the fault itself: the tick must know that no lease could be renewed.
            due = (True,) * len(alarms)
        for is_due, waiting in zip(due, alarms, strict=True):
            for alarm in waiting if is_due else ():
                alarm.set()


class Driver(ABC):
    default_cap: int | None = None
    """This many units that call no endpoint may run at once."""

    def __init__(self, service: Service, job_id: str | None = None) -> None:
        """Make a driver for the whole service or, with `job_id`, for that job alone."""
        self.service, self.job_id = service, job_id
        self.draining = threading.Event()
        """Setting this stops the workers once they have finished their present samples."""
        self.aborting = threading.Event()
        """Setting this makes them drop those samples too."""
        self._loops: list[threading.Thread] = []
        self._alarms: list[threading.Event] = []
        self._agenda: Agenda | None = None
        self.resources = ExitStack()
        """These are closed once the driver has stopped."""
        self._dispatching, self._is_wanted = threading.Lock(), False

    @abstractmethod
    def send(self, unit: Unit) -> None: ...

    @abstractmethod
    def start(self) -> None:
        """Begin the background work that a process which makes jobs owes them."""

    def check(self) -> None:  # noqa: B027 - only a driver with a broker has anything to check
        """Raise an InputError if units could not be sent just now."""

    def drain(self) -> None:
        if not self.draining.is_set():
            self.draining.set()
            log.info("Stopping once the samples that are being worked on are done")
        for alarm in self._alarms:
            alarm.set()

    def stop(self, *, abort: bool = False) -> None:
        self.drain()
        if abort:
            self.aborting.set()
        for loop in self._loops:
            loop.join(timeout=1 if abort else 30)
        self.resources.close()

    def dispatch(self) -> None:
        """Send the units that there is room for. It never raises: the next tick makes up for a failure."""
        # One thread dispatches for all, so that however long it waits for the lock, it takes one connection.
        self._is_wanted = True
        while self._is_wanted and not self.draining.is_set() and self._dispatching.acquire(blocking=False):
            try:
                self._is_wanted = False
                self._send_chosen()
            finally:
                self._dispatching.release()

    def _send_chosen(self) -> None:
        try:
            with self.service.db.write() as session:
                units = choose_units(session, self.service.settings.lease_seconds, self.job_id, self.default_cap)
            for unit in units:
                self.send(unit)
        except Exception as error:
            log.warning("Units could not be sent, and will be shortly: %s", first_line(error))

    def every(
        self, seconds: float, work: Callable[[], object], name: str, when: ColumnElement[bool] | None = None
    ) -> None:
        """Run `work` on a thread until the driver stops; at once again while it returns true.

        It also runs each second while the SQL condition `when` holds, which costs far less than asking for itself.
        """
        alarm = threading.Event()
        self._alarms.append(alarm)

        def loop() -> None:
            while not self.draining.is_set():
                alarm.clear()
                if not _is_busy(work, name) and not self.draining.is_set():
                    alarm.wait(seconds)

        self._loops.append(threading.Thread(target=loop, name=name, daemon=True))
        self._loops[-1].start()
        if when is not None:
            if self._agenda is None:
                self._agenda = Agenda(self.service.db)
                self.every(TICK_SECONDS, self._agenda.look, "agenda")
            self._agenda.add(when, alarm)


def _is_busy(work: Callable[[], object], name: str) -> bool:
    try:
        return bool(work())
    except UNREACHABLE as error:
        log.warning(
            "%s the %s: %s",
            "A full disk stopped" if is_disk_full(error) else "The database did not answer",
            name,
            first_line(error),
        )
    except Exception:
        log.exception("The %s failed, and will run again", name)
    return False
