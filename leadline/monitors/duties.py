"""A worker's hold on one run of a monitor's pull or judge. Transactions lock the monitor's row before the duty's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement
from sqlmodel import Session, and_, col, or_, select, update

from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import Duty, Monitor
from leadline.service import Service
from leadline.store.columns import new_id, now
from leadline.store.leases import LeaseLostError

_LONGEST_RETRY_SECONDS = 3600


@dataclass(frozen=True)
class Ending:
    """How a run went."""

    more: bool = False
    """It stopped to give others a turn."""
    error: str | None = None
    retry_after: float | None = None


@dataclass(frozen=True)
class Hold:
    service: Service
    monitor_id: str
    kind: str
    holder: str
    settings: MonitorSettings

    def renew(self, session: Session) -> None:
        """Extend the lease and lock the duty for this transaction, or raise if it is no longer ours."""
        ours = (col(Duty.monitor_id) == self.monitor_id, col(Duty.kind) == self.kind, col(Duty.holder) == self.holder)
        until = now() + timedelta(seconds=self.service.settings.lease_seconds)
        if not session.exec(update(Duty).where(*ours).values(held_until=until)).rowcount:
            raise LeaseLostError

    @contextmanager
    def writing(self) -> Iterator[tuple[Session, Monitor, Duty]]:
        with self.service.db.write() as session:
            monitor = session.get(Monitor, self.monitor_id, with_for_update={"key_share": True})
            if monitor is None:
                raise LeaseLostError
            self.renew(session)
            yield session, monitor, session.get_one(Duty, (self.monitor_id, self.kind))

    def end(self, ending: Ending) -> None:
        with self.writing() as (_, monitor, duty):
            duty.holder, duty.held_until, duty.ran_at, monitor.check_at = None, None, now(), now()
            if ending.more:
                duty.due_at = now()
            if ending.error:
                duty.failures, duty.error = duty.failures + 1, ending.error[:500]
                wait = min(2 ** min(duty.failures - 1, 12), _LONGEST_RETRY_SECONDS)
                asked = min(ending.retry_after or 0, _LONGEST_RETRY_SECONDS)
                retry = min(duty.due_at, now() + timedelta(seconds=wait))
                duty.due_at = max(retry, now() + timedelta(seconds=asked))


def claim(service: Service, kind: str) -> Hold | None:
    """Take the duty that has waited longest, and move it on to its next firing. Missed firings make one run."""
    with service.db.read() as session:
        if session.exec(select(Duty.monitor_id).where(_is_free(kind)).limit(1)).first() is None:
            return None
    with service.db.write() as session:
        free = select(Duty).where(_is_free(kind)).order_by(col(Duty.due_at)).limit(1)
        duty = session.exec(free.with_for_update(skip_locked=True)).first()
        if duty is None:
            return None
        settings = settings_of(session.get_one(Monitor, duty.monitor_id))
        duty.holder, duty.due_at = new_id("run"), settings.schedule.next_after(now())
        duty.held_until = now() + timedelta(seconds=service.settings.lease_seconds)
        return Hold(service, duty.monitor_id, kind, duty.holder, settings)


def _is_free(kind: str) -> ColumnElement[bool]:
    """Due and not under way, or left unfinished by a worker that died."""
    is_due = and_(col(Duty.held_until).is_(None), col(Duty.due_at) <= now())
    return and_(col(Duty.kind) == kind, or_(is_due, col(Duty.held_until) < now()))
