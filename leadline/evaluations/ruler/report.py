"""RULER's sections of a report, and its warnings."""

from collections.abc import Iterator

from leadline.core.sections import Cell, Section, grid, show_effective, show_figure
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Notes, Part
from leadline.evaluations.ruler.fast.course import baseline_warnings, cache_warnings, skipped_lengths
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.shapes import FEW_CUT_OFF, RulerChange, RulerLength, RulerPlan, RulerResult
from ruler.aggregates import FLOOR

_ZONES = {"first": "first 10%", "middle": "middle 80%", "last": "last 10%"}


def ruler_sections(ruler: RulerResult) -> Iterator[Section]:
    is_stricter = any(row.strict != row.score for row in ruler.lengths)
    columns = {}
    for row in ruler.lengths:
        cells, at = _cells(row, is_change=False), {"axis": "ruler", "length": row.length}
        cells |= {"all tasks, scored strictly": Cell(row.strict, "ruler", at)} if is_stricter else {}
        columns[show_length(row.length)] = cells | {
            f"two steps less one: {family}": Cell(figure, "ruler", at, is_change=True)
            for family, figure in row.contrast.items()
        }
    notes = [f"Effective length (above {ruler.floor:g}): {effective_length(ruler)}."]
    if len(ruler.lengths) > 1:
        names = {"avg": "Avg", "wavg_inc": "wAvg (inc)", "wavg_dec": "wAvg (dec)"}
        notes.append("; ".join(f"{names[key]} {show_figure(f, 'ruler')}" for key, f in ruler.averages.items()) + ".")
    mode = ", fast mode" if ruler.mode == "fast" else ""
    notes += filter(None, (ruler.standing, *ruler.labels))
    yield Section(f"RULER, {ruler.suite} suite{mode}", grid(columns), notes, "0 to 100, with 95% intervals", "grid")


def effective_length(ruler: RulerResult) -> str:
    return show_effective(ruler.effective_length, {row.length: row.is_measured for row in ruler.lengths})


def change_sections(title: str, changes: list[RulerChange]) -> Iterator[Section]:
    columns = {show_length(row.length): _cells(row, is_change=True) for row in changes}
    pairing = "sample by sample" if all(row.paired for row in changes) else "not all paired"
    yield Section(f"{title}: RULER", grid(columns), aside=f"in points, {pairing}", form="grid")


def _cells(row: RulerLength | RulerChange, *, is_change: bool) -> dict[str, Cell]:
    def cell(figure: Figure, **samples: str) -> Cell:
        return Cell(figure, "ruler", {"axis": "ruler", "length": row.length, **samples}, is_change=is_change)

    return (
        {"all tasks": cell(row.score)}
        | {task: cell(figure, task=task) for task, figure in row.tasks.items()}
        | {f"depth: {_ZONES[zone]}": cell(figure, zone=zone) for zone, figure in row.depth.items()}
    )


def ruler_notes(part: Part[RulerPlan, RulerSample], result: RulerResult) -> Notes:
    plan, gate = part.plan, part.job.gate
    warnings = [*cache_warnings(plan.schedule, part.samples), *baseline_warnings(part)] if plan.schedule else []
    not_tested = skipped_lengths(plan.lengths, part.samples) if plan.schedule else []
    if result.suite != "v1" and gate.ruler_floor == FLOOR:
        warnings.append(
            f"The floor of {FLOOR} was drawn for the mean of RULER's 13 v1 tasks; here it is applied to "
            f"the {result.suite} suite, which may be harder or easier."
        )
    row = result.at(part.job.context_length)
    if gate.depth_gap is not None and row and sum(bool(zone.n) for zone in row.depth.values()) < 2:
        why = "too few samples were scored to compare zones" if row.task_depth else "none of the tasks has a depth"
        not_tested.append(f"depth_gap: {why}.")
    warnings += [
        f"At {show_length(each.length)}, replies that reached the output limit before they had answered cost up to "
        f"{each.cut_off:.0f} points. Raise ruler.output_tokens to learn what the model can do."
        for each in result.lengths
        if each.cut_off > FEW_CUT_OFF
    ]
    return Notes(warnings, not_tested)
