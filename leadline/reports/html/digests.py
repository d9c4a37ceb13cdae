"""What a page picks out of a result, and in what order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from leadline.core.results import WORDS, Check, worst_first
from leadline.core.samples import SampleFilter
from leadline.core.sections import plural
from leadline.core.stats import Figure
from leadline.engine.jobs.shapes import JobView, SampleView
from leadline.evaluations.rag.shapes import RagResult
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.sweep.shapes import RETAINED, SweepResult

_USUALLY_LEADING = ("faithfulness", "citation_miss_rate", "span_recall", "correctness")
_ORDERED = ("first", "middle", "last", "short", "medium", "long")
_T = TypeVar("_T")


def tally(checks: Sequence[Check]) -> str:
    counts = Counter(check.word for check in worst_first(checks))
    blocking = ", ".join(f"{word}: {count}" for word, count in counts.items() if word != WORDS["pass"])
    return f"{plural(len(checks), 'check')}; {blocking or 'all pass'}"


def leading_metrics(rag: RagResult, checks: Iterable[Check]) -> list[str]:
    """Choose two metrics to stand beside the verdict, beginning with any that held the release back."""
    names = dict.fromkeys([*(check.name for check in checks if check.outcome != "pass"), *_USUALLY_LEADING])
    return [name for name in names if name in rag.metrics][:2]


def main_reason(job: JobView) -> Check | None:
    """Return the worst check of the weaker axis, if it did not pass."""
    wanting = (check for check in worst_first(job.checks) if check.outcome != "pass")
    return next((check for check in wanting if check.axis == job.weaker_axis), None)


def in_order(values: Mapping[str, _T]) -> list[tuple[str, _T]]:
    """Sort the values of a stratum, with positions and sizes in their natural order."""
    return sorted(values.items(), key=lambda item: _ORDERED.index(item[0]) if item[0] in _ORDERED else len(_ORDERED))


def score_at_depth(sample: SampleView, wanted: SampleFilter) -> float:
    """Return what a RULER sample adds to the cell of a zone or a decile, in points."""
    facts = RulerSample.model_validate(sample.facts)
    return 100 * (facts.zone_scores()[wanted.zone] if wanted.zone else facts.decile_scores()[wanted.decile or 0])


def score_to_keep(sweep: SweepResult) -> dict[str, float]:
    alone = sweep.gold_alone.value
    return {f"{RETAINED:.0%} of gold alone": RETAINED * alone} if alone else {}


def measured_metrics(strata: Mapping[str, Mapping[str, Mapping[str, Figure]]]) -> list[str]:
    cells = [item for values in strata.values() for figures in values.values() for item in figures.items()]
    measured = {metric for metric, figure in cells if figure.n}
    return [metric for metric in dict(cells) if metric in measured]
