"""A suite's plan, samples and result. Scores run from 0 to 1."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from leadline.core.samples import Columns, SampleResult
from leadline.core.stats import Figure
from rag_eval.judges.base import Failure
from rag_eval.records import Usage

ASKING = "suite_reply"
"""A unit of this kind only asks the model. It is used when a judge scores the replies later."""
ASKED = "asked"
MEASURE = "measure"
"""The breakdown of this name splits a score into its measures. The others split the samples into groups."""
_OFF_FORMAT = Failure(
    kind="off_format", message="The reply was not in the form asked for. It was scored by the suite's own rule."
)


class SuitePlan(BaseModel):
    name: str
    title: str
    min_score: float | None
    seed: int
    temperature: float
    max_tokens: int
    labels: list[str]
    method: dict[str, Any]
    part_limits: dict[str, int] = {}
    data_length: int | None = None
    """The suite's data is meant for this length. It is set only when that is shorter than the job's."""
    entailment: str | None = None
    """This names the local model that judges the suite's replies."""

    def limit_for(self, part: str) -> int:
        return self.part_limits.get(part, self.max_tokens)

    def seed_for(self, sample: "SuiteSample") -> int:
        return (self.seed + sample.index) % 2**31


class SuiteSample(SampleResult):
    suite: str
    index: int
    question_id: str
    """The samples that share a question are one cluster."""
    question: str
    part: str = ""
    """The suite's score is the mean of its parts' means."""
    groups: dict[str, str] = Field({})
    score: float | None = None
    measures: dict[str, float] = Field({})
    """These are the separate measures that make up the score."""
    off_format: bool = False
    judge_usage: Usage | None = None

    def columns(self) -> Columns:
        return Columns(self.index, self.score, None if self.score is None else self.score == 1, self.suite)

    def faults(self) -> Iterator[Failure]:
        yield from super().faults()
        if self.off_format:
            yield _OFF_FORMAT


class BesideRuler(BaseModel):
    """RULER at the length of one of HELMET's categories, from 0 to 1."""

    title: str
    score: Figure
    gap: Figure
    """This is RULER's score minus the category's."""
    flatters: bool


class SuiteResult(BaseModel):
    name: str
    title: str
    score: Figure
    scored: int
    planned: int
    breakdowns: dict[str, dict[str, Figure]]
    """Each group's score is listed by dimension, such as difficulty, and then by that dimension's value."""
    labels: list[str]
    """Each label names one way in which the run departs from the official protocol."""
    method: dict[str, Any]
    length: int | None = None
    """This is the context length, in tokens, that the suite tested."""
    ruler: BesideRuler | None = None
