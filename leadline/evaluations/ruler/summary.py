"""RULER's figures, by length and by where the evidence stood. A length's score is the plain mean of its tasks'."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import TypeVar

from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.ruler.fast.paired import sharpen
from leadline.evaluations.ruler.samples import RulerSample, by_task, clusters_of, points_cut_off
from leadline.evaluations.ruler.shapes import FEW_CUT_OFF, Depth, RulerLength, RulerPlan, RulerResult
from ruler import ZONES, aggregates

_Cells = Mapping[str, Sequence[RulerSample]]
_Bin = TypeVar("_Bin", bound=Hashable)


def summarise_ruler(part: Part[RulerPlan, RulerSample]) -> RulerResult:
    plan, facts, floor = part.plan, part.samples, part.job.gate.ruler_floor
    floor = aggregates.FLOOR if floor is None else floor
    lengths = sorted({fact.length for fact in facts}) if plan.schedule and facts else plan.lengths
    unasked: dict[str, list[RulerSample]] = {task.name: [] for task in plan.tasks}
    by_length = {length: unasked | by_task(facts, length) for length in lengths}
    rows = [_row(plan, length, cells) for length, cells in by_length.items()]
    earlier = part.baseline.scores if part.baseline and plan.schedule and plan.schedule.paired else ()
    for row in rows:
        if sharpened := sharpen(by_task(earlier, row.length), by_length[row.length], _z(plan, facts, row.length)):
            row.score = sharpened.score
        score, high = row.score.value or 0, row.score.high or 0
        row.lacks_room = row.cut_off > FEW_CUT_OFF and score <= floor < high + row.cut_off
    # A length that was not measured cannot vouch for itself, or for any longer one.
    measured = takewhile(lambda row: row.is_measured, rows)
    scores = {row.length: row.score.value or 0.0 for row in measured}
    substitutes = {*plan.method["substitutes"], *(name for fact in facts for name in fact.substitutes)}
    labels = [*plan.labels, *(f"Stand-in data: {name}." for name in sorted(substitutes))]
    return RulerResult(
        suite=plan.suite,
        mode=plan.mode,
        effective_length=aggregates.effective_length(scores, floor),
        floor=floor,
        lengths=rows,
        averages=_averages(list(by_length.values()), max(_z(plan, facts, length) for length in lengths)),
        standing=_standing(plan, scores) if not labels and len(scores) == len(rows) else None,
        labels=labels,
        method=plan.method,
    )


def gate_zones(facts: Iterable[RulerSample], length: int | None, looks: int = 1) -> dict[str, Figure]:
    """Give the depth zones at one length, with intervals wide enough to compare all three. Empty with no depth."""
    pooled = _pooled(by_task(facts, length))
    return zone_figures(pooled, stats.z_for(3 * looks)) if pooled else {}


def _row(plan: RulerPlan, length: int, cells: _Cells) -> RulerLength:
    z = _z(plan, (fact for cell in cells.values() for fact in cell), length)
    official = {task: clusters_of(cell) for task, cell in cells.items()}
    strict = {task: clusters_of(cell, "strict") for task, cell in cells.items()}
    categories = stats.grouped((task.category, official[task.name]) for task in plan.tasks)
    score, depth = _points(official.values(), z), _depth(_pooled(cells))
    return RulerLength(
        length=length,
        score=score,
        strict=_points(strict.values(), z),
        coverage=Coverage(scored=score.n, planned=sum(map(len, cells.values()))),
        tasks={task: _points([clusters], z) for task, clusters in official.items()},
        strict_tasks={task: _points([clusters], z) for task, clusters in strict.items()},
        categories={category: _points(tasks, z) for category, tasks in categories.items()},
        depth=depth.zones,
        deciles=depth.deciles,
        task_depth={task.name: _depth(cells[task.name]) for task in plan.tasks if task.has_depth},
        contrast=_contrast(cells, z),
        cut_off=points_cut_off(cells.values()),
    )


def _z(plan: RulerPlan, facts: Iterable[RulerSample], length: int) -> float:
    return plan.schedule.z_at(length, facts) if plan.schedule else stats.Z95


def _points(strata: Iterable[Sequence[stats.Cluster]], z: float, weights: Sequence[float] | None = None) -> Figure:
    return stats.stratified(list(strata), z, weights).scaled(100)


def _pooled(cells: _Cells) -> list[RulerSample]:
    return [fact for task in depth_tasks(cells) for fact in cells[task]]


def _contrast(cells: _Cells, z: float) -> dict[str, Figure]:
    return {
        family: stats.difference(*(_points([clusters_of(cells[task])], z) for task in pair))
        for family, pair in aggregates.STEP_PAIRS.items()
        if all(task in cells for task in pair)
    }


def _averages(lengths: Sequence[_Cells], z: float) -> dict[str, Figure]:
    strata = [clusters_of(cell) for cells in lengths for cell in cells.values()]
    return {
        name: _points(strata, z, [weight for weight, cells in zip(weights, lengths, strict=True) for _ in cells])
        for name, weights in aggregates.length_weights(len(lengths)).items()
    }


def _standing(plan: RulerPlan, scores: Mapping[int, float]) -> str | None:
    standing = aggregates.standing(scores, plan.suite)
    if standing is None:
        return None
    neighbours = standing.published[max(standing.rank - 2, 0) : standing.rank]
    return (
        f"Its mean over {', '.join(map(show_length, standing.lengths))} is {standing.average:.1f}, which ranks "
        f"{standing.rank} of {len(standing.published) + 1} among a selection of published results; nearest: "
        + " and ".join(f"{model} ({average:.1f})" for model, average in neighbours)
        + f". It rests on {plan.samples} samples a task."
    )


def depth_tasks(cells: Mapping[str, Sequence[RulerSample]]) -> list[str]:
    """Name the tasks that are pooled into a length's depth figures.

    In a chain of variables the later hops are both deeper and harder, so a model that is merely weak at hops would
    seem blind to the end of its context. Chains therefore count only when no other task has a depth.
    """
    deep = [task for task, cell in cells.items() if any(facts.found for facts in cell)]
    return [task for task in deep if not any(facts.chained for facts in cells[task])] or deep


def zone_figures(samples: Iterable[RulerSample], z: float = stats.Z95) -> dict[str, Figure]:
    return _by_bin(samples, RulerSample.zone_scores, ZONES, z)


def _depth(samples: Sequence[RulerSample]) -> Depth:
    deciles = _by_bin(samples, RulerSample.decile_scores, range(10), stats.Z95)
    return Depth(zones=zone_figures(samples), deciles=list(deciles.values()))


def _by_bin(
    samples: Iterable[RulerSample], scores: Callable[[RulerSample], dict[_Bin, float]], bins: Iterable[_Bin], z: float
) -> dict[_Bin, Figure]:
    binned = stats.grouped((key, (each.cluster, score)) for each in samples for key, score in scores(each).items())
    return {key: _points([stats.clustered(binned.get(key, ()))], z) for key in bins}
