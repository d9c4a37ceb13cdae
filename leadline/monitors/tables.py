"""The tables of monitors. A change here needs a migration."""

import json
from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, ColumnElement, ForeignKeyConstraint, Index, LargeBinary, String, cast, func
from sqlmodel import Field, Session, SQLModel, col

from leadline.errors import NotFoundError
from leadline.store.columns import Moment, Serial, new_id, now


def _monitor_key() -> Any:
    return Field(foreign_key="monitor.id", primary_key=True, ondelete="CASCADE")


class Monitor(SQLModel, table=True):
    """Whatever changes a monitor's other rows locks this one first."""

    kind: ClassVar[str] = "monitor"

    id: str = Field(default_factory=lambda: new_id("mon"), primary_key=True)
    name: str
    settings: dict[str, Any] = Field(sa_type=JSON, repr=False)
    """The settings are never shown as they are, since they may hold a judge's secrets."""
    answers: int = Field(default=0, sa_type=Serial)
    """How many it has taken, and so the position of the latest."""
    judged: int = Field(default=0, sa_type=Serial)
    """The judge has scored this many answers."""
    answers_evaluated: int = Field(default=0, sa_type=Serial)
    judged_evaluated: int = Field(default=0, sa_type=Serial)
    rates: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    """These are the figures as the last evaluation left them."""
    problems: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    recent: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    """This holds the fields of a `traffic.Recent`."""
    judge: dict[str, str] | None = Field(default=None, sa_type=JSON)
    """The label and identity of the judge that gave the scores in the window."""
    budget_day: str = ""
    budget_used: int = 0
    created_at: datetime = Field(default_factory=now, sa_type=Moment)
    last_answer_at: datetime | None = Field(default=None, sa_type=Moment)
    check_at: datetime | None = Field(default=None, sa_type=Moment)
    """When it needs evaluating even with no new answer: a silence grows too long, or a mute ends."""

    @property
    def waiting_for_judge(self) -> list[ColumnElement[bool]]:
        """The conditions that its answers meet while they wait to be judged."""
        return [col(MonitorAnswer.monitor_id) == self.id, col(MonitorAnswer.judging) == "waiting"]

    def note_problem(self, kind: str, message: str, count: int = 1) -> None:
        before = self.problems.get(kind, {}).get("count", 0)
        latest = {"count": before + count, "message": message[:500], "at": now().isoformat()}
        self.problems = self.problems | {kind: latest}


class DriftState(SQLModel, table=True):
    """The windows and the sequential tests, which is all that an evaluation needs of earlier answers."""

    __tablename__ = "monitor_drift"

    monitor_id: str = _monitor_key()
    data: bytes = Field(sa_type=LargeBinary)


class MonitorTask(SQLModel, table=True):
    """What a monitor does on its schedule: `pull` or `judge`. Apart, so that a slow judge delays no answer."""

    __tablename__ = "monitor_duty"

    monitor_id: str = _monitor_key()
    kind: str = Field(primary_key=True)
    due_at: datetime = Field(default_factory=now, sa_type=Moment)
    held_until: datetime | None = Field(default=None, sa_type=Moment)
    holder: str | None = None
    """Each claim sets a new holder, and only the run that knows it may write."""
    state: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    failures: int = 0
    """This many runs in a row have failed."""
    error: str | None = None
    ran_at: datetime | None = Field(default=None, sa_type=Moment)


class MonitorAnswer(SQLModel, table=True):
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
    """Answers are numbered from 1, in the order in which they arrive."""
    id: str
    at: datetime = Field(sa_type=Moment)
    release: str | None = None
    trace_id: str | None = None
    strata: list[str] = Field(sa_type=JSON)
    counts: dict[str, list[float]] = Field(sa_type=JSON)
    """The sum and the count, for each metric that applies to it and needs no judge."""
    fault: str | None = None
    judging: str | None = None
    """This is None for an answer that is not in the judge's sample."""
    scores: dict[str, float] | None = Field(default=None, sa_type=JSON)
    """These are the scores of the judged metrics."""
    judged_position: int | None = Field(default=None, sa_type=Serial)


class AnswerText(SQLModel, table=True):
    """All that is kept of an answer's words, so that retention has one place to clear."""

    __tablename__ = "monitor_text"
    __table_args__ = (Index("ix_monitor_text_age", "monitor_id", "received_at"),)

    monitor_id: str = _monitor_key()
    position: int = Field(primary_key=True, sa_type=Serial)
    received_at: datetime = Field(sa_type=Moment)
    answer: dict[str, Any] = Field(sa_type=JSON)
    citations: dict[str, Any] = Field(sa_type=JSON)
    judgement: dict[str, Any] | None = Field(default=None, sa_type=JSON)


class TrendBlock(SQLModel, table=True):
    """The sums of a run of answers, from which trends are drawn."""

    __tablename__ = "monitor_block"

    monitor_id: str = _monitor_key()
    number: int = Field(primary_key=True, sa_type=Serial)
    start: datetime = Field(sa_type=Moment)
    end: datetime = Field(sa_type=Moment)
    answers: int = 0
    tallies: dict[str, dict[str, int]] = Field(default_factory=dict, sa_type=JSON)
    """For each rate, how many answers had each "hits/total"."""


class PromotedQuestion(SQLModel, table=True):
    """A production question that a person chose as a test question."""

    __tablename__ = "monitor_question"

    monitor_id: str = _monitor_key()
    position: int = Field(primary_key=True, sa_type=Serial)
    question: dict[str, Any] = Field(sa_type=JSON)


class ErasedAnswer(SQLModel, table=True):
    """A hash of an erased answer's id, which keeps a late copy or a pull from bringing it back."""

    __tablename__ = "monitor_erased"

    monitor_id: str = _monitor_key()
    digest: str = Field(primary_key=True)


class WaitingSpans(SQLModel, table=True):
    """The spans of one trace that came in one request. They wait here for the rest."""

    __tablename__ = "monitor_spans"
    __table_args__ = (Index("ix_monitor_spans_trace", "monitor_id", "trace_id"),)

    id: int | None = Field(default=None, primary_key=True, sa_type=Serial)
    monitor_id: str = Field(foreign_key="monitor.id", ondelete="CASCADE")
    trace_id: str
    received_at: datetime = Field(sa_type=Moment)
    due_at: datetime = Field(sa_type=Moment, index=True)
    """The trace is next looked at then."""
    data: bytes = Field(sa_type=LargeBinary)


def in_stratum(stratum: str) -> ColumnElement[bool]:
    """Return the condition that an answer is in this stratum. SQLite's LIKE would ignore case."""
    stored = cast(col(MonitorAnswer.strata), String)
    return func.replace(stored, json.dumps(stratum), "") != stored


def get_monitor(session: Session, monitor_id: str, *, lock: bool = False) -> Monitor:
    held = {"key_share": True} if lock else None
    found = None
    if monitor_id.isprintable():
        found = session.get(Monitor, monitor_id, with_for_update=held, populate_existing=lock)
    if found is None:
        raise NotFoundError(f"There is no monitor with the id {monitor_id[:80]!r}; GET /v1/monitors lists them")
    return found


class JudgedAnswer(SQLModel, table=True):
    """The judge's own faithfulness score for a production answer, and what an audit made of it."""

    __tablename__ = "monitor_judged"
    __table_args__ = (
        ForeignKeyConstraint(
            ["monitor_id", "position"], ["monitor_answer.monitor_id", "monitor_answer.position"], ondelete="CASCADE"
        ),
    )

    monitor_id: str = Field(primary_key=True)
    position: int = Field(primary_key=True, sa_type=Serial)
    digest: str
    """The answer's `faithful` label is stored under this hash."""
    score: float
    label: bool | None = None
    """This is the label that came with the answer, if one did."""
    auditor: str | None = None
    """A hash of the settings under which a stronger judge could have drawn it."""
    drawn: bool = False
    audited: float | None = None
    """This is the auditor's score, or None if the answer was not drawn or could not be scored."""
    in_pool: bool = False
    """The answer is among those from which the present draw for people was made."""
