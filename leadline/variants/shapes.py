"""What a job with variants plans, and what its result says of them."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel

from leadline.core.results import Verdict
from leadline.core.stats import Figure
from leadline.variants.spec import Cheapest, Recommend


class Exit(BaseModel):
    """Why a variant left a fast job early."""

    reason: str
    beaten_by: str | None = None


class VariantPlan(BaseModel):
    name: str
    job_id: str
    settings: dict[str, Any] = {}
    rounds: list[int] = []
    """How many of its units may have started by the end of each round. After the last, all may."""
    round: int = 0
    exit: Exit | None = None


class VariantsPlan(BaseModel):
    recommend: Recommend
    variants: list[VariantPlan]

    @classmethod
    def of(cls, plan: Mapping[str, Any]) -> Self:
        """Read it from a job's stored plan."""
        return cls.model_validate(plan["variants"])

    def stored(self) -> dict[str, Any]:
        return {"variants": self.model_dump(mode="json")}


class VariantView(BaseModel):
    name: str
    job_id: str | None = None
    status: str = "finished"
    verdict: Verdict | None = None
    held_by: list[str] = []
    """These are the checks that the variant does not pass."""
    left_early: str | None = None
    settings: dict[str, Any] = {}
    quality: Figure = Figure()
    against_best: Figure = Figure()
    """Its quality less the best's, sample by sample. All the intervals hold together 95% of the time."""
    cost: Figure = Figure()
    tokens: Figure = Figure()
    context: Figure = Figure()
    """The characters of context that an answer was given."""
    latency_ms: Figure = Figure()
    """This is the median latency. Like cost, tokens and context, it is for one query."""

    def price(self, measure: Cheapest) -> Figure:
        figure: Figure = getattr(self, "latency_ms" if measure == "latency" else measure)
        return figure


class EnoughContext(BaseModel):
    """The point past which more context stops helping."""

    setting: str
    steps: list[str]
    """The variants that differ only in that setting, from the least context to the most."""
    variant: str | None
    """This variant has enough context. It is None if the most context was still best by more than the margin."""
    decided: bool
    message: str


class Recommendation(BaseModel):
    variant: str | None
    decided: bool
    reason: str
    metric: str | None = None
    margin: float = 0.03
    cheapest: Cheapest | None = None
    best: str | None = None
    more_samples: int | None = None
    """About how many more questions would decide it, if the differences held."""
    context: EnoughContext | None = None
