"""RULER's figures. A length's score is the plain mean of its tasks' scores."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from leadline import stats
from leadline.planning.shapes import RulerPlan
from leadline.results.depth import depth_of, depth_tasks, zone_figures
from leadline.results.facts import RulerFacts
from leadline.results.shapes import Coverage, RulerLength, RulerResult
from leadline.shapes import show_length
from leadline.stats import Figure
from ruler import aggregates

_Cells = Mapping[str, Sequence[RulerFacts]]


def summarise_ruler(plan: RulerPlan, facts: Sequence[RulerFacts], floor: float | None) -> RulerResult:
    by_length = {length: _cells(plan, facts, length) for length in plan.lengths}
    rows = [_row(plan, length, cells) for length, cells in by_length.items()]
    # A length that was not measured cannot vouch for itself, or for any longer one.
    measured = takewhile(lambda row: row.coverage.enough and row.score.value is not None, rows)
    scores = {row.length: row.score.value or 0.0 for row in measured}
    floor = aggregates.FLOOR if floor is None else floor
    substitutes = {*plan.method["substitutes"], *(name for fact in facts for name in fact.substitutes)}
    labels = [*plan.labels, *(f"Stand-in data: {name}." for name in sorted(substitutes))]
    return RulerResult(
        suite=plan.suite,
        mode=plan.mode,
        effective_length=aggregates.effective_length(scores, floor),
        floor=floor,
        lengths=rows,
        averages=_averages(list(by_length.values())),
        standing=_standing(plan, scores) if not labels and len(scores) == len(rows) else None,
        labels=labels,
        method=plan.method,
    )


def gate_zones(facts: Iterable[RulerFacts], length: int | None) -> dict[str, Figure]:
    """The depth zones at one length, with intervals wide enough to compare all three. Empty with no depth."""
    cells: dict[str, list[RulerFacts]] = defaultdict(list)
    for fact in facts:
        if fact.length == length:
            cells[fact.task].append(fact)
    pooled = _pooled(cells)
    return zone_figures(pooled, stats.z_for(3)) if pooled else {}


def _cells(plan: RulerPlan, facts: Iterable[RulerFacts], length: int) -> _Cells:
    cells: dict[str, list[RulerFacts]] = {task.name: [] for task in plan.tasks}
    for fact in facts:
        if fact.length == length:
            cells[fact.task].append(fact)
    return cells


def _row(plan: RulerPlan, length: int, cells: _Cells) -> RulerLength:
    official = {task: _clusters(cell, "official") for task, cell in cells.items()}
    strict = {task: _clusters(cell, "strict") for task, cell in cells.items()}
    categories: dict[str, list[list[stats.Cluster]]] = defaultdict(list)
    for task in plan.tasks:
        categories[task.category].append(official[task.name])
    score, depth = _points(official.values()), depth_of(_pooled(cells))
    return RulerLength(
        length=length,
        score=score,
        strict=_points(strict.values()),
        coverage=Coverage(scored=score.n, planned=sum(map(len, cells.values()))),
        tasks={task: _points([clusters]) for task, clusters in official.items()},
        strict_tasks={task: _points([clusters]) for task, clusters in strict.items()},
        categories={category: _points(tasks) for category, tasks in categories.items()},
        depth=depth.zones,
        deciles=depth.deciles,
        task_depth={task.name: depth_of(cells[task.name]) for task in plan.tasks if task.has_depth},
        contrast=_contrast(cells),
    )


def _clusters(cell: Iterable[RulerFacts], metric: str) -> list[stats.Cluster]:
    return stats.clustered((fact.cluster, score) for fact in cell if (score := getattr(fact, metric)) is not None)


def _points(strata: Iterable[Sequence[stats.Cluster]], weights: Sequence[float] | None = None) -> Figure:
    return stats.stratified(list(strata), weights=weights).scaled(100)


def _pooled(cells: _Cells) -> list[RulerFacts]:
    return [fact for task in depth_tasks(cells) for fact in cells[task]]


def _contrast(cells: _Cells) -> dict[str, Figure]:
    return {
        family: stats.difference(*(_points([_clusters(cells[task], "official")]) for task in pair))
        for family, pair in aggregates.STEP_PAIRS.items()
        if all(task in cells for task in pair)
    }


def _averages(lengths: Sequence[_Cells]) -> dict[str, Figure]:
    strata = [_clusters(cell, "official") for cells in lengths for cell in cells.values()]
    rising = [rank for rank, cells in enumerate(lengths, 1) for _ in cells]
    return {"avg": _points(strata), "wavg_inc": _points(strata, rising), "wavg_dec": _points(strata, rising[::-1])}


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
