"""A sweep's plan, samples and result. Scores run from 0 to 1."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from leadline.core.samples import Columns, SampleResult
from leadline.core.stats import Figure

RIGHT = 0.5
"""From this score up, a reply counts as right."""
RETAINED = 0.85
"""A length is effective while its score is at least this share of the score with the gold passage alone."""


class Trial(NamedTuple):
    """One way of asking a question. The two controls have no length."""

    kind: Literal["no_context", "gold_alone", "placed"]
    length: int | None = None
    depth: int | None = None
    distractors: int = 0


class SweepPlan(BaseModel):
    lengths: list[int]
    depths: list[int]
    distractors: list[int]
    """Every depth is tried with the first count of near misses. Each other count is tried at one depth a question."""
    chunk_size: int
    embedder: str
    max_tokens: int
    seed: int
    chunk_tokens: int
    cache_bytes_a_token: int | None
    method: dict[str, Any]


class SweepSample(SampleResult):
    question: int
    fingerprint: str | None = None
    """This hash of the question tells whether another job asked the same one."""
    trial: Trial
    echo: bool = False
    score: float | None = None

    def columns(self) -> Columns:
        trial = self.trial
        task = f"depth_{trial.depth}_distractors_{trial.distractors}" if trial.kind == "placed" else trial.kind
        passed = None if self.score is None else self.score >= RIGHT
        return Columns(self.question, self.score, passed, task, trial.length)


class SweepLength(BaseModel):
    length: int
    score: Figure
    depth: dict[str, Figure]
    grid: dict[int, Figure]
    """The score is given for each depth of the gold passage, in percent."""
    margin: Figure
    """This is how far the score is above the least that keeps the length effective."""
    distractor_loss: dict[int, Figure]
    """For each count of near misses, this is the score lost against the same question and depth in the grid."""
    wording: dict[str, Figure]
    """The score is given apart for questions that echo their passage and for those in other words."""
    scored: int
    planned: int


class SweepResult(BaseModel):
    questions: int
    known: int
    """The model answered this many with no context. They are left out of every figure but `no_context`."""
    no_context: Figure
    gold_alone: Figure
    effective_length: int | None
    effective_length_range: tuple[int | None, int | None]
    """These are the effective lengths by the pessimistic and by the optimistic end of each interval."""
    lengths: list[SweepLength]
    advice: list[str]
    method: dict[str, Any]
