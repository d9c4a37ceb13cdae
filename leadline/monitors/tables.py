"""The tables of monitors and their alerts. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index, LargeBinary
from sqlmodel import Field, Session, SQLModel

from leadline.errors import NotFoundError
from leadline.store.columns import Moment, Serial, new_id, now


def _monitor_key() -> Any:
    return Field(foreign_key="monitor.id", primary_key=True, ondelete="CASCADE")


class Monitor(SQLModel, table=True):
    """Whatever changes a monitor's other rows locks this one first."""

    id: str = Field(default_factory=lambda: new_id("mon"), primary_key=True)
    name: str
    settings: dict[str, Any] = Field(sa_type=JSON, repr=False)
    """An inline judge's secrets are among them."""
    answers: int = Field(default=0, sa_type=Serial)
    """How many it has taken, and so the position of the latest."""
    judged: int = Field(default=0, sa_type=Serial)
    """How many have a faithfulness score."""
    answers_evaluated: int = Field(default=0, sa_type=Serial)
    judged_evaluated: int = Field(default=0, sa_type=Serial)
    rates: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    """As of the last evaluation."""
    problems: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    mutes: dict[str, str] = Field(default_factory=dict, sa_type=JSON)
    """Until when, by rule."""
    judge: dict[str, str] | None = Field(default=None, sa_type=JSON)
    """The label and identity of the judge that gave the scores in the window."""
    budget_day: str = ""
    budget_used: int = 0
    created_at: datetime = Field(default_factory=now, sa_type=Moment)
    last_answer_at: datetime | None = Field(default=None, sa_type=Moment)
    check_at: datetime | None = Field(default=None, sa_type=Moment)
    """When it needs evaluating even with no new answer: a silence grows too long, or a mute ends."""

    def note_problem(self, kind: str, message: str, count: int = 1) -> None:
        before = self.problems.get(kind, {}).get("count", 0)
        self.problems = self.problems | {kind: {"count": before + count, "message": message[:500]}}


class DriftState(SQLModel, table=True):
    """The windows and the sequential tests, which is all that an evaluation needs of earlier answers."""

    __tablename__ = "monitor_drift"

    monitor_id: str = _monitor_key()
    data: bytes = Field(sa_type=LargeBinary)


class Duty(SQLModel, table=True):
    """What a monitor does on its schedule: `pull` or `judge`. Apart, so that a slow judge delays no answer."""

    __tablename__ = "monitor_duty"

    monitor_id: str = _monitor_key()
    kind: str = Field(primary_key=True)
    due_at: datetime = Field(default_factory=now, sa_type=Moment)
    held_until: datetime | None = Field(default=None, sa_type=Moment)
    holder: str | None = None
    """New at each claim. Only the run that has it may write."""
    state: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    failures: int = 0
    """In a row."""
    error: str | None = None
    ran_at: datetime | None = Field(default=None, sa_type=Moment)


class Watched(SQLModel, table=True):
    """What was found in one production answer. It holds none of its text."""

    __tablename__ = "monitor_answer"
    __table_args__ = (
        Index("ix_monitor_answer_id", "monitor_id", "id", unique=True),
        Index("ix_monitor_answer_fault", "monitor_id", "fault", "position"),
        Index("ix_monitor_answer_judging", "monitor_id", "judging", "position"),
        Index("ix_monitor_answer_judged", "monitor_id", "judged_position"),
    )

    monitor_id: str = _monitor_key()
    position: int = Field(primary_key=True, sa_type=Serial)
    """In order of arrival, from 1."""
    id: str
    at: datetime = Field(sa_type=Moment)
    release: str | None = None
    trace_id: str | None = None
    strata: list[str] = Field(sa_type=JSON)
    counts: dict[str, list[int]] = Field(sa_type=JSON)
    """Hits and total, for each rate that applies to it."""
    fault: str | None = None
    judging: str | None = None
    """None outside the sample."""
    faithfulness: float | None = None
    judged_position: int | None = Field(default=None, sa_type=Serial)


class Text(SQLModel, table=True):
    """All that is kept of an answer's words, so that retention has one place to clear."""

    __tablename__ = "monitor_text"
    __table_args__ = (Index("ix_monitor_text_age", "monitor_id", "received_at"),)

    monitor_id: str = _monitor_key()
    position: int = Field(primary_key=True, sa_type=Serial)
    received_at: datetime = Field(sa_type=Moment)
    answer: dict[str, Any] = Field(sa_type=JSON)
    citations: dict[str, Any] = Field(sa_type=JSON)
    judgement: dict[str, Any] | None = Field(default=None, sa_type=JSON)


class Block(SQLModel, table=True):
    """The sums of a run of answers, from which trends are drawn."""

    __tablename__ = "monitor_block"

    monitor_id: str = _monitor_key()
    number: int = Field(primary_key=True, sa_type=Serial)
    start: datetime = Field(sa_type=Moment)
    end: datetime = Field(sa_type=Moment)
    answers: int = 0
    tallies: dict[str, dict[str, int]] = Field(default_factory=dict, sa_type=JSON)
    """For each rate, how many answers had each "hits/total"."""


class Promoted(SQLModel, table=True):
    """A production question that a person chose for the domain set."""

    __tablename__ = "monitor_question"

    monitor_id: str = _monitor_key()
    position: int = Field(primary_key=True, sa_type=Serial)
    question: dict[str, Any] = Field(sa_type=JSON)


class Alert(SQLModel, table=True):
    __tablename__ = "monitor_alert"
    __table_args__ = (Index("ix_monitor_alert_open", "monitor_id", "resolved_at"),)

    id: str = Field(default_factory=lambda: new_id("alert"), primary_key=True)
    monitor_id: str = Field(foreign_key="monitor.id", ondelete="CASCADE")
    rule: str
    severity: str
    finding: dict[str, Any] = Field(sa_type=JSON)
    resolution: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    announced: bool = False
    """False while it has only ever been muted."""
    fired_at: datetime = Field(default_factory=now, sa_type=Moment, index=True)
    resolved_at: datetime | None = Field(default=None, sa_type=Moment)


def get_monitor(session: Session, monitor_id: str, *, lock: bool = False) -> Monitor:
    held = {"key_share": True} if lock else None
    found = None
    if monitor_id.isprintable():
        found = session.get(Monitor, monitor_id, with_for_update=held, populate_existing=lock)
    if found is None:
        raise NotFoundError(f"There is no monitor with the id {monitor_id[:80]!r}; GET /v1/monitors lists them")
    return found
