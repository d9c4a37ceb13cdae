"""The record of one sample, whatever its kind of evaluation."""

from collections.abc import Iterator
from typing import Annotated, Any, Final, Literal, NamedTuple

from pydantic import BaseModel, Field

from rag_eval.judges.base import Failure
from rag_eval.records import Usage

OVER_BUDGET: Final = "over_budget"
"""A sample has this kind of problem when the job's budget ran out before it was asked."""
_CUT_OFF = Failure(kind="cut_off", message="The reply reached its output limit. It was scored as it stood.")
_Text = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=500)] | None


class SampleFilter(BaseModel):
    """Selects the samples behind any figure."""

    axis: _Text = None
    task: _Text = None
    length: int | None = Field(None, ge=0, lt=2**31)
    passed: bool | None = None
    problem: _Text = None
    zone: Literal["first", "middle", "last"] | None = None
    decile: int | None = Field(None, ge=0, le=9)
    metric: _Text = None
    cause: _Text = None
    stratum: _Text = Field(None, description="As dimension:value, such as type:multi_hop")

    def by_facts(self) -> bool:
        return any(value is not None for value in (self.zone, self.decile, self.metric, self.cause, self.stratum))


class Columns(NamedTuple):
    """What samples are sorted and filtered by."""

    position: int
    score: float | None
    passed: bool | None
    task: str | None = None
    length: int | None = None


class SampleResult(BaseModel):
    """What is recorded of one sample. If it has a `problem`, it has no scores.

    Figures are made from these fields, so they are kept small.
    """

    key: str = Field("", exclude=True)
    detail: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """This holds what a reader wants to see, such as the reply. Summing up does not load it."""
    done: bool = Field(True, exclude=True)
    """This is False while the sample waits for a later stage, such as its judge."""
    problem: Failure | None = None
    cut_off: bool = False
    usage: Usage | None = None
    latency_ms: float | None = None

    def columns(self) -> Columns:
        raise NotImplementedError

    def fault(self) -> Failure | None:
        """Return what kept it, or a part of it, from being scored."""
        return self.problem

    def faults(self) -> Iterator[Failure]:
        """Yield each kind of thing that went wrong, once."""
        yield from filter(None, (self.problem, _CUT_OFF if self.cut_off else None))

    def matches(self, wanted: SampleFilter) -> bool:
        """Tell whether it meets those conditions of a filter that no column holds."""
        return False
