"""What a page picks out of a result, and in what order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from leadline.core.results import WORDS, Check, Coverage, worst_first
from leadline.core.samples import SampleFilter
from leadline.core.sections import Section, plural
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.engine.jobs.shapes import JobView, SampleView
from leadline.evaluations import EVALUATIONS
from leadline.evaluations.rag.shapes import RagResult
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.shapes import RulerChange, RulerLength
from leadline.evaluations.sweep.shapes import RETAINED, SweepResult
from leadline.reports.html.wording import ZONES, is_fault_rate, words
from leadline.reports.outline import sections_of

_USUALLY_LEADING = ("faithfulness", "citation_miss_rate", "span_recall", "correctness")
_ORDERED = ("first", "middle", "last", "short", "medium", "long")
_T = TypeVar("_T")
_PARTS = {"tasks": "{}", "depth": "Depth: {}", "contrast": "Two steps less one: {}"}
_SWEEP_PARTS = {"grid": "{}%", "wording": "Wording: {}", "distractor_loss": "Loss to near misses: {}"}


def tally(checks: Sequence[Check]) -> str:
    counts = Counter(check.word for check in worst_first(checks))
    blocking = ", ".join(f"{word}: {count}" for word, count in counts.items() if word != WORDS["pass"])
    return f"{plural(len(checks), 'check')}; {blocking or 'all pass'}"


def leading_metrics(rag: RagResult, checks: Iterable[Check]) -> list[str]:
    """Two to stand beside the verdict, and first those that held it back."""
    names = dict.fromkeys([*(check.name for check in checks if check.outcome != "pass"), *_USUALLY_LEADING])
    return [name for name in names if name in rag.metrics][:2]


def main_reason(job: JobView) -> Check | None:
    """The worst check of the weaker axis, if it did not pass."""
    wanting = (check for check in worst_first(job.checks) if check.outcome != "pass")
    return next((check for check in wanting if check.axis == job.weaker_axis), None)


def by_loss(changes: Mapping[str, Figure]) -> list[tuple[str, Figure]]:
    """Those with a value, from the largest loss to the largest gain."""
    gains = {name: -f.value if is_fault_rate(name) else f.value for name, f in changes.items() if f.value is not None}
    return [(name, changes[name]) for name in sorted(gains, key=gains.__getitem__)]


def in_order(values: Mapping[str, _T]) -> list[tuple[str, _T]]:
    """The values of a stratum, with positions and sizes in their natural order."""
    return sorted(values.items(), key=lambda item: _ORDERED.index(item[0]) if item[0] in _ORDERED else len(_ORDERED))


def ruler_rows(lengths: Sequence[RulerLength | RulerChange]) -> list[tuple[tuple[str, str | None], str]]:
    """The rows of a table by length. Each is a field, a key in it or None, and a label."""
    rows: dict[tuple[str, str | None], str] = {("score", None): "All tasks"}
    if any(isinstance(at, RulerLength) and at.strict != at.score for at in lengths):
        rows["strict", None] = "All tasks, scored strictly"
    for part, label in _PARTS.items():
        columns = [getattr(at, part, {}) for at in lengths]
        for name in (name for column in columns for name in column):
            if part == "tasks" or any(name in column and column[name].n for column in columns):
                rows[part, name] = label.format(ZONES[name].lower() if part == "depth" else name)
    return list(rows.items())


def score_at_depth(sample: SampleView, wanted: SampleFilter) -> float:
    """Return what a RULER sample adds to the cell of a zone or a decile, in points."""
    facts = RulerSample.model_validate(sample.facts)
    return 100 * (facts.zone_scores()[wanted.zone] if wanted.zone else facts.decile_scores()[wanted.decile or 0])


def sweep_rows(sweep: SweepResult) -> list[tuple[tuple[str, int | str], str]]:
    """The same, for a sweep."""
    rows = {
        (part, name): label.format(name)
        for part, label in _SWEEP_PARTS.items()
        for at in sweep.lengths
        for name, figure in getattr(at, part).items()
        if figure.n or part == "grid"
    }
    return [(key, label.replace("_", " ")) for key, label in rows.items()]


def score_to_keep(sweep: SweepResult) -> dict[str, float]:
    alone = sweep.gold_alone.value
    return {f"{RETAINED:.0%} of gold alone": RETAINED * alone} if alone else {}


def measured_metrics(strata: Mapping[str, Mapping[str, Mapping[str, Figure]]]) -> list[str]:
    cells = [item for values in strata.values() for figures in values.values() for item in figures.items()]
    measured = {metric for metric, figure in cells if figure.n}
    return [metric for metric in dict(cells) if metric in measured]


def plain_sections(job: JobView) -> list[Section]:
    """List the tables of the evaluations that have no charts of their own."""
    return [section for each in EVALUATIONS.values() if not each.has_page for section in sections_of(job, each)]


def short_coverage(job: JobView) -> dict[str, Coverage]:
    """The figures that lack some of their samples."""
    every = {f"RULER at {show_length(at.length)}": at.coverage for at in job.ruler.lengths} if job.ruler else {}
    every |= {words(metric): coverage for metric, coverage in job.rag.coverage.items()} if job.rag else {}
    swept = job.rag.sweep.lengths if job.rag and job.rag.sweep else []
    counted = {f"Sweep at {show_length(at.length)}": (at.scored, at.planned) for at in swept}
    counted |= {suite.title: (suite.scored, suite.planned) for suite in job.suites}
    every |= {name: Coverage(scored=scored, planned=planned) for name, (scored, planned) in counted.items()}
    return {name: coverage for name, coverage in every.items() if coverage.scored < coverage.planned}
