"""A job's result. RULER scores run from 0 to 100, and all else from 0 to 1."""

from typing import Any

from pydantic import BaseModel

from leadline.core.results import Axis, Check, Problem
from leadline.core.results import Verdict as Verdict
from leadline.core.stats import Figure
from leadline.evaluations.base.series import SeriesChange
from leadline.evaluations.rag.shapes import RagChange, RagResult
from leadline.evaluations.ruler.shapes import RulerChange, RulerResult
from leadline.evaluations.suites.shapes import SuiteResult
from leadline.variants.shapes import Recommendation, VariantView
from rag_eval.findings import Finding


class Comparison(BaseModel):
    """Each figure is the later job's less the baseline's."""

    baseline: str
    warnings: list[str]
    ruler: list[RulerChange]
    rag: RagChange | None
    series: dict[str, list[SeriesChange]] = {}
    """For every other evaluation, by its name."""

    def change_in(self, evaluation: str) -> Any:
        return getattr(self, evaluation, None) or self.series.get(evaluation)


class JobUsage(BaseModel):
    """What the job itself spent. A count that no server reported is None."""

    tokens: int | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    judge_tokens: int | None = None
    seconds: float | None = None
    cost: float | None = None
    reused_replies: int = 0
    """Taken from earlier jobs. They add no tokens and no cost."""
    shared_replies: int = 0
    """Asked by one variant and used by another. They add none either."""
    latency_ms: Figure | None = None
    """The median of a request to the system under test."""


class Result(BaseModel):
    verdict: Verdict | None = None
    summary: str | None = None
    weaker_axis: Axis | None = None
    advice: list[str] = []
    findings: list[Finding] = []
    """Why answers fail, the strongest first. Their messages are in `advice` too."""
    not_gated: list[str] = []
    """The default checks that were turned off, or that the job's inputs did not allow."""
    not_tested: list[str] = []
    warnings: list[str] = []
    checks: list[Check] = []
    ruler: RulerResult | None = None
    rag: RagResult | None = None
    suites: list[SuiteResult] = []
    comparison: Comparison | None = None
    variants: list[VariantView] = []
    recommendation: Recommendation | None = None
    problems: list[Problem] = []
    usage: JobUsage = JobUsage()
