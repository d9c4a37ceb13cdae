"""A job as it is shown: by `--json`, by the API and in reports."""

from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, field_serializer

from leadline.evaluations.rag.shapes import stored_answer
from leadline.results.scores import Scores
from leadline.results.shapes import Comparison, Result, Verdict
from rag_eval.score import ScoredAnswer

Status = Literal["queued", "running", "finished", "failed", "cancelled"]


class Progress(BaseModel):
    done: int
    total: int


class JobBrief(BaseModel):
    id: str
    name: str
    status: Status
    verdict: Verdict | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def is_open(self) -> bool:
        return self.status in ("queued", "running")


class JobView(Result, JobBrief):
    parent_id: str | None = None
    """The job of which this is one variant."""
    error: str | None = None
    context_length: int | None = None
    progress: dict[str, Progress] = {}
    """In samples, for each kind of unit."""
    seconds_left: float | None = None
    waiting: str | None = None
    """What an open job is waiting for, such as a rate limit."""
    estimate: dict[str, Any] = {}
    langfuse_url: str | None = None
    spec: dict[str, Any] = {}
    scores: Scores | None = None
    """Each sample's scores, which let this result serve as a baseline."""

    @field_serializer("scores")
    def _scores_without_questions(self, scores: Scores | None) -> dict[str, Any] | None:
        """A baseline gets committed, and users' questions may hold anything. It pairs by their hashes."""
        texts = {"rag": {"__all__": {"question"}}}
        return scores.model_dump(mode="json", exclude_defaults=True, exclude=texts) if scores else None

    @field_serializer("comparison")
    def _comparison_without_questions(self, comparison: Comparison | None) -> Comparison | None:
        """With its scores, a result that was compared with a baseline may become the next one."""
        if not (self.scores and comparison and comparison.rag):
            return comparison
        change = comparison.rag.model_copy(deep=True)
        change.lost = dict.fromkeys(change.lost, "")
        for move in (*change.worse, *change.better):
            move.question = ""
        return comparison.model_copy(update={"rag": change})


class SampleView(BaseModel):
    key: str
    axis: str
    task: str | None
    length: int | None
    done: bool
    score: float | None
    passed: bool | None
    problem: str | None
    facts: dict[str, Any]
    detail: dict[str, Any]
    langfuse_url: str | None = None
    variant: str | None = None

    @cached_property
    def scored(self) -> ScoredAnswer | None:
        """The RAG answer that it holds, if it holds one."""
        return stored_answer(self.facts, self.detail)
