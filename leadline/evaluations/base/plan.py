"""A plan: everything about a job that is settled before it runs, so that every worker does the same."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from leadline.config.endpoints import Price
from leadline.core.shapes import Shape
from leadline.gate.thresholds import Gate
from leadline.models.base import ModelInfo
from rag_eval.judges.planted import JudgeTest
from rag_eval.records import Usage

Role = Literal["model", "judge", "rag.endpoint", "rag.audit.judge"]


class Binding(BaseModel):
    """How a job reaches one endpoint. It holds no secret."""

    name: str | None
    """Its name in endpoints.yaml, or None for one written in the job."""
    lane: str
    cap: int
    workers: str | None = None
    price: Price | None = None
    info: ModelInfo | None = None

    def queue(self, usual: str) -> str:
        return f"{usual}.{self.workers}" if self.workers else usual

    def priced(self, usage: Usage) -> Usage:
        """Add the cost, if the endpoint has a price and did not state one."""
        price = self.price
        if price is None or usage.cost is not None or usage.prompt_tokens is None:
            return usage
        cached = usage.cached_tokens or 0
        cost = (usage.prompt_tokens - cached) * price.input + (usage.completion_tokens or 0) * price.output
        cost += cached * (price.input if price.cached is None else price.cached)
        return usage.model_copy(update={"cost": cost / 1e6})


class Budget(Shape):
    """The most that a job may spend, over all its endpoints."""

    tokens: int | None = Field(None, ge=1)
    cost: float | None = Field(None, gt=0)

    @field_validator("*", mode="before")
    @classmethod
    def _is_no_switch(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("give a number, or leave this key out")
        return value

    @model_validator(mode="after")
    def _sets_a_limit(self) -> Self:
        if not self.tokens and not self.cost:
            raise ValueError("give `tokens`, `cost` or both")
        return self


class BaselinePlan(BaseModel):
    label: str
    scores_id: str
    job_id: str | None = None
    """The job that it came from, whose answers may still be stored."""
    judged: Literal["kept", "again", "left_out"] = "kept"
    """What becomes of its judge's scores."""


class Estimate(BaseModel):
    """What the model under test will be asked, at most."""

    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    seconds: int | None = None
    at_least: "Estimate | None" = None
    """For a fast run that ends after its first round."""
    judge: "Estimate | None" = None
    """What LLM judges will be asked, at most. Its `at_least` is for a job whose every answer is sound."""

    def add(self, requests: int, prompt_tokens: int = 0, completion_tokens: int = 0) -> None:
        self.requests += requests
        self.prompt_tokens += prompt_tokens
        self.completion_tokens += completion_tokens

    @classmethod
    def total(cls, estimates: "Sequence[Estimate]") -> "Estimate":
        """Add them up. A cost or a time is known only if all of them know it."""
        columns = {name: [getattr(each, name) for each in estimates] for name in cls.model_fields}
        parts = {name: [each for each in columns.pop(name) if each] for name in ("at_least", "judge")}
        whole = cls(**{name: sum(values) for name, values in columns.items() if None not in values})
        whole.at_least = cls.total(parts["at_least"]) if len(parts["at_least"]) == len(estimates) else None
        whole.judge = cls.total(parts["judge"]) if parts["judge"] else None
        return whole


class Plan(BaseModel):
    """Each evaluation's own plan is kept as further keys, at its `path`."""

    model_config = ConfigDict(extra="allow")

    trusted: bool
    """It came from the operator's own command line, not through the API."""
    names_variables: bool = False
    """The job's inline endpoints are stored with each `${VAR}` as it was written."""
    context_length: int | None
    gate: Gate
    gate_written: list[str] = []
    """The thresholds that the user set, each of which must be checked."""
    bindings: dict[Role, Binding] = {}
    endpoints_file: str | None = None
    """Where `leadline run` found the named endpoints, for `resume` and `retry`."""
    baseline: BaselinePlan | None = None
    screen: bool = False
    """The local judge goes before the LLM that is bound as `judge`."""
    tracing: bool = False
    budget: Budget | None = None
    keeps_replies: bool = False
    """The model's revision is declared, so a later job may reuse them."""
    reuse: bool = False
    left_early: str | None = None
    """Why a variant of a fast job was not run to its end."""
    estimate: Estimate = Estimate()
    traits: list[str] = []
    """Jobs on one model that have the same take about as long for a token."""
    warnings: list[str] = []
    not_tested: list[str] = []
    # These three are filled in while the job runs.
    judge_tests: dict[Role, JudgeTest] = {}
    judge_test_usage: list[Usage] = []
    also_answered: dict[Role, list[str]] = {}
    """The models that gave some of the replies, other than the one that answered the probe."""


@dataclass
class Work:
    """A unit before it is stored. `then` waits until it is done."""

    kind: str
    queue: str
    lane: str
    cap: int | None
    samples: list[str]
    payload: dict[str, Any] = field(default_factory=dict)
    then: "Work | None" = None

    @classmethod
    def asking(cls, binding: Binding, kind: str, samples: list[str], payload: dict[str, Any]) -> Self:
        """Make a unit that puts its samples to the system under test."""
        return cls(kind, binding.queue("gpu"), binding.lane, binding.cap, samples, payload)
