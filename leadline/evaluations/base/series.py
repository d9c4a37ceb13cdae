"""Baselines for any evaluation whose samples have one score from 0 to 1."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pydantic import BaseModel

from leadline.core import stats
from leadline.core.results import Axis, Coverage, Method, method_warnings
from leadline.core.sections import Cell, Section, listing
from leadline.core.stats import Figure
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Baselines, Brief, Part, PlanT, SampleT
from leadline.gate.checks import Criterion, unless_few_pair


class Entry(NamedTuple):
    """One sample. `key` is the same in any job that asked the same."""

    key: str
    score: float | None
    cluster: str
    part: str = ""
    """A series' score is the mean of its parts' means."""


class Series(BaseModel):
    """The samples behind one figure."""

    title: str
    check: str | None
    """The name of the check on its drop, if it has one."""
    method: Method
    entries: list[Entry]


class SeriesChange(BaseModel):
    title: str
    check: str | None
    score: Figure
    coverage: Coverage
    unpaired: int = 0
    """The later job's samples that the baseline did not ask."""


def by_series(
    series: Callable[[Part[PlanT, SampleT]], Iterable[Series]], axis: Axis, gate_key: str
) -> Baselines[PlanT, SampleT]:
    """Compare each series, sample by sample, with the baseline's of the same title.

    `series` is also called with no samples, to learn a job's titles before it runs.
    """

    def obstacle(plan: PlanT, baseline: Brief, draft: Draft) -> str | None:
        titles = [each.title for each in series(Part(draft.plan, plan, []))]
        if any(each.title in titles for each in baseline.scores):
            return None
        return f"it has no scores for {', '.join(titles)}, so nothing could be held against it; choose another"

    def wanted(part: Part[PlanT, SampleT]) -> list[str]:
        is_on = part.job.gate.threshold(gate_key) is not None
        return [each.check for each in series(part) if each.check and is_on]

    def criteria(part: Part[PlanT, SampleT], changes: list[SeriesChange]) -> Iterator[Criterion]:
        limit = part.job.gate.threshold(gate_key)
        for change in changes:
            if change.check and limit is not None:
                subject, drop = f"The drop from the baseline in {change.title}", change.score.scaled(-1)
                why = "too few samples have a score in both jobs"
                advice = f"{change.title} fell: look at what changed in the model or its serving since the baseline."
                held = (subject, drop, change.coverage, why, advice)
                criterion = Criterion(change.check, axis, "comparison", "at_most", limit, *held, key=gate_key)
                paired = change.coverage.planned
                yield unless_few_pair(criterion, paired, paired + change.unpaired, "samples")

    def sections(title: str, changes: list[SeriesChange]) -> Iterator[Section]:
        cells = {change.title: Cell(change.score, axis, is_change=True) for change in changes}
        yield Section(title, listing("change", cells), aside="sample by sample", form="list")

    return Baselines(
        brief=lambda part: Brief(list(series(part))),
        obstacle=obstacle,
        compare=_compare,
        criteria=criteria,
        wanted=wanted,
        sections=sections,
    )


def _compare(before: Brief, after: Brief, warnings: list[str]) -> list[SeriesChange]:
    earlier: dict[str, Series] = {series.title: series for series in before.scores}
    changes = []
    for series in (series for series in after.scores if series.title in earlier):
        warnings += method_warnings(series.title, earlier[series.title].method, series.method)
        changes.append(_change(earlier[series.title], series))
    return changes


def _change(before: Series, after: Series) -> SeriesChange:
    earlier = {entry.key: entry.score for entry in before.entries}
    paired = [entry for entry in after.entries if entry.key in earlier]
    parts: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for entry in paired:
        old = earlier[entry.key]
        parts[entry.part] += [] if old is None or entry.score is None else [(entry.cluster, entry.score - old)]
    score = stats.paired([stats.clustered(members) for members in parts.values()])
    coverage = Coverage(scored=score.n, planned=len(paired))
    unpaired = len(after.entries) - len(paired)
    return SeriesChange(title=after.title, check=after.check, score=score, coverage=coverage, unpaired=unpaired)
