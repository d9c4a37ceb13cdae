"""Monitors and their answers, as they are shown."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from leadline.alerts import AlertView
from leadline.core.stats import Figure
from leadline.labels.audit import Audit
from rag_eval.citations.report import CitationReport
from rag_eval.judges.base import Judgement
from rag_eval.records import Answer, Question
from rag_eval.score import ScoredAnswer

Status = Literal["critical", "warning", "warming_up", "unmeasured", "ok"]
"""A monitor's status is the severity of its worst open alert, if it has one.

Otherwise it is `warming_up` while too few answers have come, and `unmeasured` if too few of them cite or are judged.
"""
Judging = Literal["waiting", "scored", "not_applicable", "failed", "over_budget", "expired"]


class Threshold(BaseModel):
    threshold: float | None
    """This is None while the rule's baseline is being learned."""
    baseline: Figure | None = None


class Rate(BaseModel):
    """A rate over its window, which is the latest answers that the rate applies to."""

    figure: Figure = Figure()
    answers: int = 0
    latest: int | None = None
    """The position, from 1, of the newest of them among all the monitor's answers."""
    stale_at: int | None = None
    """The count of answers from which the window is too old to stand for the present, if nothing is added to it."""
    stale: bool = False
    """A rate is stale once the monitor has `stale_at` answers, and then it has no figure."""
    lines: dict[str, Threshold] = {}
    """Each of the rate's rules has its threshold here."""


class MonitorProblem(BaseModel):
    kind: str
    count: int
    message: str
    """This is the message of the latest such problem."""


class MonitorBrief(BaseModel):
    id: str
    name: str
    status: Status
    created_at: datetime
    last_answer_at: datetime | None
    answers: int
    judged: int
    open_alerts: int
    mutes: dict[str, datetime]
    """This says when the mute of each rule ends."""
    failing_webhooks: int
    """This counts the webhooks that are disabled, or whose latest attempt failed."""
    rates: dict[str, Rate]


class TaskView(BaseModel):
    due_at: datetime
    ran_at: datetime | None
    running: bool
    failures: int
    error: str | None


class MonitorView(MonitorBrief):
    settings: dict[str, Any]
    judge: str | None
    """This names the judge that gave the judged scores."""
    audit: Audit | None = None
    judged_today: int
    waiting_for_judge: int
    waiting_for_evaluation: int
    waiting_traces: int = 0
    """This counts the traces whose spans may not all have come."""
    strata: dict[str, dict[str, dict[str, Figure]]]
    """These are the figures over the windows, by dimension, then by value, then by metric."""
    alerts: list[AlertView]
    """Only the open alerts are listed."""
    problems: list[MonitorProblem]
    duties: dict[str, TaskView]


class TrendPoint(BaseModel):
    start: datetime
    end: datetime
    answers: int
    positions: tuple[int, int]
    """The stretch of the monitor's answers that it is drawn from, counted from 1 in the order in which they came."""
    rates: dict[str, Figure]


class AnswerView(BaseModel):
    id: str
    monitor_id: str
    at: datetime
    release: str | None
    strata: list[str]
    fault: str | None
    """This is the first of the answer's `faults`."""
    faults: list[str]
    flags: list[str]
    """These are the metrics on which the answer did badly."""
    scores: dict[str, float]
    """The answer has its own value here for each rate that applies to it."""
    judging: Judging | None
    trace_url: str | None
    promoted: bool
    answer: Answer | None
    """The answer, its citations and its judgement are None once retention has removed the text."""
    citations: CitationReport | None
    judgement: Judgement | None

    @property
    def scored(self) -> ScoredAnswer | None:
        """The answer with all that was found about it, while its text is kept."""
        if not (self.answer and self.citations):
            return None
        question = Question(id=self.id, question=self.answer.question or "")
        # A person's label may have changed the score since the answer came.
        citations = self.citations.as_refusal(bool(self.scores.get("abstention_rate", self.citations.abstained)))
        found = vars(self.judgement or Judgement()) | {"abstained": citations.abstained, "scores": self.scores}
        return ScoredAnswer(**found, question=question, answer=self.answer, citations=citations)
