"""Each sample's scores in brief, by which a job serves as a baseline, and the difference between two jobs."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from pydantic import BaseModel

from leadline.core.compact import Compactor
from leadline.core.results import Method, method_warnings
from leadline.evaluations import EVALUATIONS
from leadline.evaluations.base.evaluation import Brief
from leadline.evaluations.base.series import Series
from leadline.evaluations.rag.compare import QuestionScores
from leadline.evaluations.ruler.samples import RulerSample
from leadline.results.shapes import Comparison


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause the garbage collector. Scores hold no cycles, and searching a large job's would take half of the time."""
    if was_on := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Scores(BaseModel):
    ruler_method: Method | None = None
    rag_method: Method | None = None
    ruler: list[RulerSample] = []
    rag: dict[str, QuestionScores] = {}
    series: dict[str, list[Series]] = {}
    """For every other evaluation, by its name."""
    gated: list[str] = []

    @classmethod
    def of(cls, briefs: Mapping[str, Brief]) -> Self:
        scores = cls()
        for name, brief in briefs.items():
            scores.gated += brief.gated
            if name in cls.model_fields:
                setattr(scores, name, brief.scores)
                setattr(scores, f"{name}_method", brief.method)
            else:
                scores.series[name] = brief.scores
        return scores

    @classmethod
    @without_collecting()
    def compactly(cls, stored: dict[str, Any]) -> Self:
        """Read stored scores in little memory, for comparing. It takes `stored` apart."""
        questions, compact = stored.get("rag", {}), Compactor()
        for key, question in questions.items():
            questions[key] = compact(QuestionScores.model_validate(question))
        return cls.model_validate(stored)

    def briefs(self) -> dict[str, Brief]:
        """Return them by evaluation."""
        own = {"ruler": Brief(self.ruler, self.ruler_method), "rag": Brief(self.rag, self.rag_method, gated=self.gated)}
        every = own | {name: Brief(series) for name, series in self.series.items()}
        return {name: brief for name, brief in every.items() if brief.scores}


def compare(before: Scores, after: Scores, baseline: str) -> Comparison:
    """Compare every evaluation that both have. `baseline` is what to call the first."""
    return compare_briefs(before.briefs(), after.briefs(), baseline)


def compare_briefs(before: Mapping[str, Brief], after: Mapping[str, Brief], baseline: str) -> Comparison:
    comparison = Comparison(baseline=baseline, warnings=[], ruler=[], rag=None)
    for name, evaluation in EVALUATIONS.items():
        if name in before and name in after:
            comparison.warnings += method_warnings(evaluation.title, before[name].method, after[name].method)
            change = evaluation.baselines.compare(before[name], after[name], comparison.warnings)
            if name in Comparison.model_fields:
                setattr(comparison, name, change)
            elif change:
                comparison.series[name] = change
    return comparison
