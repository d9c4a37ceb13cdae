"""Chooses which waiting units are sent to workers next.

Only a few units are in the queue at a time. The choice is therefore made here, late, where it can honour each
endpoint's cap across all workers and let a short job pass a long one.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

from sqlmodel import Session, col, func, select

from leadline.store.columns import now
from leadline.store.database import lock
from leadline.store.tables import BACKGROUND, Job, Unit, with_variants

IN_FLIGHT = ("sent", "running")
_MOST_UNCLAIMED = 4
# A unit that may be killing its workers takes its neighbours with it. From here on such units run one at a time.
_SUSPECT_CRASHES = 2


@dataclass
class _Line:
    """One job's waiting units in one lane and queue."""

    job_id: str
    lane: str
    queue: str
    cap: int | None
    waiting: int


class _Load:
    """What is in flight."""

    def __init__(self, session: Session) -> None:
        self.lanes: Counter[str] = Counter()
        self.jobs: Counter[tuple[str, str]] = Counter()
        self.unclaimed: Counter[tuple[str, str]] = Counter()
        self.caps: dict[str, int] = {}
        self.suspect_queues: set[str] = set()
        for unit in session.exec(select(Unit).where(col(Unit.state).in_(IN_FLIGHT))):
            self.add(unit)

    def add(self, unit: Unit) -> None:
        self.lanes[unit.lane] += 1
        self.jobs[unit.lane, unit.job_id] += 1
        self.unclaimed[unit.lane, unit.queue] += unit.state == "sent"
        self.limit(unit.lane, unit.cap)
        if unit.crashes >= _SUSPECT_CRASHES:
            self.suspect_queues.add(unit.queue)

    def limit(self, lane: str, cap: int | None) -> None:
        """Where jobs disagree on an endpoint's cap, the lowest holds."""
        if cap is not None:
            self.caps[lane] = min(cap, self.caps.get(lane, cap))

    def has_room(self, line: _Line) -> bool:
        under_cap = line.lane not in self.caps or self.lanes[line.lane] < self.caps[line.lane]
        return under_cap and self.unclaimed[line.lane, line.queue] < _MOST_UNCLAIMED


def choose_units(
    session: Session, seconds: float, job_id: str | None = None, default_cap: int | None = None
) -> list[Unit]:
    """Mark units as sent, for the caller to deliver. One that nobody claims within `seconds` waits again.

    With `job_id` only that job is served; without it, every job that has no process of its own.
    """
    lock(session, "dispatch")
    load = _Load(session)
    lines = _lines(session, job_id)
    for line in lines:
        load.limit(line.lane, line.cap or default_cap)
    chosen = []
    while lines := [line for line in lines if line.waiting and load.has_room(line)]:
        line = min(lines, key=lambda line: (load.jobs[line.lane, line.job_id], line.waiting))
        unit = _next_unit(session, line, load)
        line.waiting = line.waiting - 1 if unit else 0
        if unit:
            unit.state, unit.deadline = "sent", now() + timedelta(seconds=seconds)
            load.add(unit)
            chosen.append(unit)
    return chosen


def _lines(session: Session, job_id: str | None) -> list[_Line]:
    unit_job, foreground = col(Unit.job_id), select(Job.id).where(col(Job.foreground))
    ours = unit_job.in_(with_variants(job_id)) if job_id else unit_job.not_in(foreground)
    keys = (col(Unit.job_id), col(Unit.lane), col(Unit.queue), col(Unit.cap))
    ready = (Unit.state == "waiting", Unit.queue != BACKGROUND, ours)
    query = select(*keys).add_columns(func.count()).where(*ready).group_by(*keys)  # type: ignore[arg-type]
    return [_Line(*row) for row in session.connection().execute(query.order_by(func.min(Unit.id)))]


def _next_unit(session: Session, line: _Line, load: _Load) -> Unit | None:
    query = select(Unit).where(
        Unit.state == "waiting", Unit.job_id == line.job_id, Unit.lane == line.lane, Unit.queue == line.queue
    )
    if line.queue in load.suspect_queues:
        query = query.where(Unit.crashes < _SUSPECT_CRASHES)
    return session.exec(query.order_by(col(Unit.id)).limit(1).with_for_update(skip_locked=True)).first()
