"""A worker's lease on one run of a monitor's pull or judge. Transactions lock the monitor's row before the task's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import bindparam
from sqlmodel import Session, and_, col, exists, or_, select, update
from sqlmodel.sql.expression import SelectOfScalar

from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import Monitor, MonitorAnswer, MonitorTask
from leadline.net.retry import back_off
from leadline.service import Service
from leadline.store.columns import new_id, now
from leadline.store.leases import LeaseLostError

_LONGEST_RETRY_SECONDS = 3600
_IS_DUE = and_(col(MonitorTask.held_until).is_(None), col(MonitorTask.due_at) <= bindparam("now"))
_IS_ABANDONED = col(MonitorTask.held_until) < bindparam("now")
_HAS_WORK = or_(
    col(MonitorTask.kind) != "judge",
    exists().where(col(MonitorAnswer.monitor_id) == MonitorTask.monitor_id, col(MonitorAnswer.judging) == "waiting"),
)


@dataclass(frozen=True)
class TaskResult:
    """How a run went."""

    more: bool = False
    """Work is left, as the run stopped to give other monitors a turn."""
    error: str | None = None
    retry_after: float | None = None


@dataclass(frozen=True)
class TaskLease:
    service: Service
    monitor_id: str
    kind: str
    holder: str
    settings: MonitorSettings

    def renew(self, session: Session) -> None:
        """Extend the lease and lock the task for this transaction, or raise if it is no longer ours."""
        ours = update(MonitorTask).filter_by(monitor_id=self.monitor_id, kind=self.kind, holder=self.holder)
        until = now() + timedelta(seconds=self.service.settings.lease_seconds)
        if not session.exec(ours.values(held_until=until)).rowcount:
            raise LeaseLostError

    @contextmanager
    def writing(self) -> Iterator[tuple[Session, Monitor, MonitorTask]]:
        with self.service.db.write() as session:
            monitor = session.get(Monitor, self.monitor_id, with_for_update={"key_share": True})
            if monitor is None:
                raise LeaseLostError
            self.renew(session)
            yield session, monitor, session.get_one(MonitorTask, (self.monitor_id, self.kind))

    def end(self, result: TaskResult) -> None:
        with self.writing() as (_, monitor, task):
            task.holder, task.held_until, task.ran_at, monitor.check_at = None, None, now(), now()
            if result.more:
                task.due_at = now()
            if result.error:
                task.failures, task.error = task.failures + 1, result.error[:500]
                wait = back_off(task.failures, 1, _LONGEST_RETRY_SECONDS)
                asked = min(result.retry_after or 0, _LONGEST_RETRY_SECONDS)
                retry = min(task.due_at, now() + timedelta(seconds=wait))
                task.due_at = max(retry, now() + timedelta(seconds=asked))


def claimable(kind: str) -> SelectOfScalar[MonitorTask]:
    """Select the tasks of this kind that can be claimed at the parameter `now`."""
    return select(MonitorTask).where(MonitorTask.kind == kind, or_(_IS_DUE & _HAS_WORK, _IS_ABANDONED))


def claim(service: Service, kind: str) -> TaskLease | None:
    """Take the task that has waited longest, and move it on to its next firing. Missed firings make one run."""
    first = claimable(kind).order_by(col(MonitorTask.due_at)).limit(1).with_for_update(skip_locked=True)
    with service.db.write() as session:
        task = session.exec(first, params={"now": now()}).first()
        if task is None:
            return None
        settings = settings_of(session.get_one(Monitor, task.monitor_id))
        task.holder, task.due_at = new_id("run"), settings.schedule.next_after(now())
        task.held_until = now() + timedelta(seconds=service.settings.lease_seconds)
        return TaskLease(service, task.monitor_id, kind, task.holder, settings)


def wake_judge(session: Session, monitor: Monitor, settings: MonitorSettings) -> None:
    """Skip the firings that had nothing to judge. Call it before storing a sampled answer."""
    task = session.get(MonitorTask, (monitor.id, "judge"), with_for_update=True)
    waiting = select(MonitorAnswer.position).where(*monitor.waiting_for_judge).limit(1)
    if task and task.due_at < now() and not session.exec(waiting).first():
        task.due_at = settings.schedule.next_after(now())
