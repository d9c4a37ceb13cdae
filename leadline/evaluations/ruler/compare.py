"""RULER against a baseline, sample by sample wherever the prompts were the same."""

from collections.abc import Iterable, Mapping, Sequence

from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Brief, Part
from leadline.evaluations.ruler.fast.paired import sharpen
from leadline.evaluations.ruler.samples import RulerSample, by_task, clusters_of, points_cut_off
from leadline.evaluations.ruler.shapes import RulerChange, RulerPlan
from leadline.evaluations.ruler.summary import depth_tasks, zone_figures
from ruler import ZONES

_Cell = Sequence[RulerSample]
_Pair = tuple[RulerSample, RulerSample]
_KEPT = {"task", "length", "index", "haystack", "digest", "official", "found", "chained", "weight", "unfinished"}


def brief_ruler(part: Part[RulerPlan, RulerSample]) -> Brief:
    kept = [RulerSample(**sample.model_dump(include=_KEPT, exclude_defaults=True)) for sample in part.samples]
    schedule = part.plan.schedule
    if schedule and (schedule.paired or part.job.gate.strict):
        return Brief(kept, part.plan.method, schedule.z_at(part.job.context_length, part.samples))
    return Brief(kept, part.plan.method)


def baseline_obstacle(plan: RulerPlan, baseline: Brief, draft: Draft) -> str | None:
    cells = {(sample.task, sample.length) for sample in baseline.scores if sample.official is not None}
    if not cells:
        return "none of its RULER samples was scored; choose another"
    is_gated = draft.plan.gate.ruler_drop is not None
    lengths = [n for n in plan.lengths if is_gated and n == draft.plan.context_length] or plan.lengths
    if any((task.name, length) in cells for task in plan.tasks for length in lengths):
        return None
    tasks, run = sorted({task for task, _ in cells}), sorted({length for _, length in cells})
    return (
        f"it has none of this job's RULER tasks at {_show_lengths(lengths)}, so nothing could be held against it "
        f"(it has {', '.join(tasks)} at {_show_lengths(run)}); choose another"
    )


def compare_ruler(before: Brief, after: Brief, warnings: list[str]) -> list[RulerChange]:
    changes = []
    for length in sorted({each.length for each in after.scores}):
        old, new = by_task(before.scores, length), by_task(after.scores, length)
        shared = {task: (old[task], cell) for task, cell in new.items() if task in old}
        if not shared:
            continue
        if old.keys() != new.keys():
            warnings.append(f"At {show_length(length)} only the tasks in both jobs are compared: {', '.join(shared)}.")
        same_prompts = all(_same_prompts(*cells) for cells in shared.values())
        if not same_prompts:
            warnings.append(f"At {show_length(length)} the prompts differ, so the samples are compared unpaired.")
        change = (_paired_change if same_prompts else _unpaired_change)(length, shared, after.z)
        is_fast = (after.method or {}).get("mode") == "fast"
        if sharpened := is_fast and sharpen(old, {task: new[task] for task in shared}, after.z):
            change.score = sharpened.change
        change.cut_off = points_cut_off(cell for _, cell in shared.values())
        changes.append(change)
    return changes


def _pairs(old: _Cell, new: _Cell) -> list[_Pair]:
    earlier = {fact.index: fact for fact in old}
    return [(earlier[fact.index], fact) for fact in new if fact.index in earlier]


def _same_prompts(old: _Cell, new: _Cell) -> bool:
    return all(a.digest == b.digest for a, b in _pairs(old, new) if a.digest and b.digest)


def _paired_change(length: int, cells: Mapping[str, tuple[_Cell, _Cell]], z: float) -> RulerChange:
    pairs = {task: _pairs(*both) for task, both in cells.items()}
    tasks = {task: _weighted_differences(members, *cells[task]) for task, members in pairs.items()}
    deep = [pair for task in depth_tasks({task: new for task, (_, new) in cells.items()}) for pair in pairs[task]]
    by_zone = [(new.cluster, old.zone_scores(), new.zone_scores()) for old, new in deep]
    zones = {
        zone: stats.clustered((cluster, b[zone] - a[zone]) for cluster, a, b in by_zone if zone in a and zone in b)
        for zone in ZONES
    }
    score = stats.paired(list(tasks.values()), z).scaled(100)
    return RulerChange(
        length=length,
        paired=True,
        score=score,
        coverage=Coverage(scored=score.n, planned=sum(map(len, pairs.values()))),
        tasks={task: stats.paired([clusters]).scaled(100) for task, clusters in tasks.items()},
        depth={zone: stats.paired([clusters]).scaled(100) for zone, clusters in zones.items()},
    )


def _weighted_differences(pairs: Iterable[_Pair], old: _Cell, new: _Cell) -> list[stats.Cluster]:
    """Return each pair's change, by the weights of the run that stopped first, as it decided which samples pair."""
    chooser = int(len(new) <= len(old))
    return stats.weighted(
        (b.cluster, b.official - a.official, (a, b)[chooser].weight)
        for a, b in pairs
        if a.official is not None and b.official is not None
    )


def _unpaired_change(length: int, cells: Mapping[str, tuple[_Cell, _Cell]], z: float) -> RulerChange:
    def change(tasks: Iterable[str]) -> Figure:
        old, new = (stats.stratified([clusters_of(cells[task][side]) for task in tasks], z) for side in (0, 1))
        return stats.difference(new, old).scaled(100)

    deep = depth_tasks({task: new for task, (_, new) in cells.items()})
    before, after = (zone_figures(fact for task in deep for fact in cells[task][side]) for side in (0, 1))
    everything = [fact for both in cells.values() for cell in both for fact in cell]
    return RulerChange(
        length=length,
        paired=False,
        score=change(cells),
        coverage=Coverage(scored=sum(fact.official is not None for fact in everything), planned=len(everything)),
        tasks={task: change([task]) for task in cells},
        depth={zone: stats.difference(after[zone], before[zone]) for zone in ZONES},
    )


def _show_lengths(lengths: Iterable[int]) -> str:
    return ", ".join(map(show_length, lengths))
