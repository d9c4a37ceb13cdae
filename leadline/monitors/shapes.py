"""Monitors and their answers, as they are shown."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from leadline.alerts import AlertView, Severity
from leadline.core.stats import Figure
from leadline.labels.audit import Audit
from rag_eval.citations import CitationReport
from rag_eval.judges.base import Judgement
from rag_eval.records import Answer, Question
from rag_eval.score import ScoredAnswer

Status = Literal["critical", "warning", "warming_up", "unmeasured", "ok"]
"""With no alert open: `warming_up` has too few answers to warn on; `unmeasured` has, but too few cite or are judged."""
Judging = Literal["waiting", "scored", "not_applicable", "failed", "over_budget", "expired"]


class Threshold(BaseModel):
    threshold: float | None
    """None while its baseline is being learned."""
    baseline: Figure | None = None


class Rate(BaseModel):
    """Over the window: the latest answers that this rate applies to."""

    figure: Figure = Figure()
    answers: int = 0
    latest: int | None = None
    """The position, from 1, of the newest of them among all the monitor's answers."""
    stale_at: int | None = None
    """The count of answers from which the window is too old to stand for the present, if nothing is added to it."""
    stale: bool = False
    """That count has been reached, so there is no figure."""
    lines: dict[str, Threshold] = {}
    """By rule."""


class MonitorProblem(BaseModel):
    kind: str
    count: int
    message: str
    """Of the latest."""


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
    """Until when, by rule."""
    failing_webhooks: int
    """Those that are disabled, or whose latest attempt failed."""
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
    """The one that gave the judged scores."""
    audit: Audit | None = None
    judged_today: int
    waiting_for_judge: int
    waiting_for_evaluation: int
    waiting_traces: int = 0
    """Those whose spans may not all have come."""
    strata: dict[str, dict[str, dict[str, Figure]]]
    """Over the windows: by dimension, value and metric."""
    alerts: list[AlertView]
    """The open ones."""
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
    """The first of its faults."""
    faults: list[str]
    flags: list[str]
    """The metrics on which it did badly."""
    scores: dict[str, float]
    """Its own value for each rate that applies to it."""
    judging: Judging | None
    trace_url: str | None
    promoted: bool
    answer: Answer | None
    """None, like the next two, once retention has removed the text."""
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


class CurrentRates(BaseModel):
    id: str
    name: str
    answers: int
    last_answer_at: datetime | None
    rates: dict[str, Figure]
    open_alerts: dict[Severity, int]
