"""RULER in a text report."""

from collections.abc import Iterator

from leadline.core.sections import Section, grid, show_effective, show_figure
from leadline.core.shapes import show_length
from leadline.evaluations.base.evaluation import Notes, Part
from leadline.evaluations.ruler.fast.course import baseline_warnings, cache_warnings, skipped_lengths
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.shapes import FEW_CUT_OFF, RulerChange, RulerPlan, RulerResult
from ruler.aggregates import FLOOR


def ruler_sections(ruler: RulerResult) -> Iterator[Section]:
    columns = {
        show_length(row.length): {"score": row.score, "strict score": row.strict}
        | row.tasks
        | {f"depth: {zone}": figure for zone, figure in row.depth.items()}
        | {f"two steps less one: {family}": figure for family, figure in row.contrast.items()}
        for row in ruler.lengths
    }
    effective = show_effective(ruler.effective_length, {row.length: row.is_measured for row in ruler.lengths})
    notes = [f"Effective length (above {ruler.floor:g}): {effective}."]
    if len(ruler.lengths) > 1:
        names = {"avg": "Avg", "wavg_inc": "wAvg (inc)", "wavg_dec": "wAvg (dec)"}
        notes.append("; ".join(f"{names[key]} {show_figure(f, 'ruler')}" for key, f in ruler.averages.items()) + ".")
    mode = ", fast mode" if ruler.mode == "fast" else ""
    notes += filter(None, (ruler.standing, *ruler.labels))
    yield Section(f"RULER, {ruler.suite} suite{mode} (0 to 100, with 95% intervals)", grid(columns), notes)


def change_sections(title: str, changes: list[RulerChange]) -> Iterator[Section]:
    columns = {
        show_length(row.length): {"score": row.score} | row.tasks | {f"depth: {z}": f for z, f in row.depth.items()}
        for row in changes
    }
    yield Section(f"{title}: RULER", grid(columns))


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
