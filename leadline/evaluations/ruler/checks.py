"""RULER's checks, and what to try when one does not pass."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.ruler.samples import RulerSample, by_task
from leadline.evaluations.ruler.shapes import FEW_CUT_OFF, ROOM_ENOUGH, RulerChange, RulerLength, RulerPlan, RulerResult
from leadline.evaluations.ruler.summary import gate_zones
from leadline.gate.checks import Criterion

_ADVICE = {
    "ruler_headroom": "Quality falls off just past the production length: cap prompts there, so that none drifts over.",
    "depth_gap": "Where the evidence stands matters: put the best passages in the strongest zone, and send fewer.",
    "ruler_drop": "Look at what changed in serving since the baseline: weights, quantisation, KV cache type, template.",
}
_MORE_ROOM = f"Set `ruler.output_tokens` to {ROOM_ENOUGH} or more, so that replies can reach their answer."
_SAMPLES_FOR_DEPTH = 100
_MORE_DEPTH = f"Set `ruler.samples` to {_SAMPLES_FOR_DEPTH}, with `mode: fast`, which stops once the gap is clear."
_READ_REPLIES = (
    "Read some replies: the server may be echoing the prompt, or the model listing every candidate. "
    "If they are sound, set `gate.strict_gap: off`."
)


def ruler_criteria(part: Part[RulerPlan, RulerSample], ruler: RulerResult) -> Iterator[Criterion]:
    gate, production = part.job.gate, part.job.context_length
    assert production
    row, at = ruler.at(production), f"at {show_length(production)}"
    if gate.ruler_floor is not None:
        figure, coverage = (row.score, row.coverage) if row else (Figure(), None)
        why = "a task has no scored sample" if row else f"add {show_length(production)} to ruler.lengths"
        held = (f"RULER {at}", figure, coverage, why, _floor_advice(ruler))
        floor = Criterion("ruler_floor", "ruler", "target", "above", gate.ruler_floor, *held)
        yield _cut_off(floor, row.cut_off) if row and row.lacks_room else floor
    if not row:
        return
    past = next((longer for longer in ruler.lengths if longer.length > production), None)
    if past and gate.ruler_headroom is not None:
        subject = f"The loss from {show_length(production)} to {show_length(past.length)}"
        loss, coverage = stats.difference(row.score, past.score), _worse_covered(row, past)
        yield _loss("ruler_headroom", gate.ruler_headroom, subject, loss, coverage, past.cut_off)
    # A fast run looks at the gap after every round.
    looks = len(part.plan.schedule.rounds) if part.plan.schedule else 1
    zones = gate_zones(part.samples, production, looks)
    if gate.depth_gap is not None and (found := _depth_gap(zones, gate.depth_gap)):
        gap = _loss("depth_gap", gate.depth_gap, f"{found[0]} {at}", found[1], row.coverage, row.cut_off)
        # The outer zones have so few samples that the interval nearly always allows for no gap.
        yield replace(gap, kind="target", to_decide=_MORE_DEPTH if part.plan.samples < _SAMPLES_FOR_DEPTH else None)
    if gate.strict_gap is not None:
        yield from _strict_gap(part, row, gate.strict_gap)


def drop_criteria(part: Part[RulerPlan, RulerSample], changes: list[RulerChange]) -> Iterator[Criterion]:
    job = part.job
    for change in changes:
        if change.length == job.context_length and job.gate.ruler_drop is not None:
            subject, drop = f"RULER's drop from the baseline at {show_length(change.length)}", change.score.scaled(-1)
            yield _loss("ruler_drop", job.gate.ruler_drop, subject, drop, change.coverage, change.cut_off)


def _loss(name: str, limit: float, subject: str, loss: Figure, coverage: Coverage, cut_off: float) -> Criterion:
    why = "there are too few samples to compare; raise ruler.samples"
    criterion = Criterion(name, "ruler", "comparison", "at_most", limit, subject, loss, coverage, why, _ADVICE[name])
    is_explained = cut_off > FEW_CUT_OFF and (loss.low or 0) - cut_off <= limit < (loss.value or 0)
    return _cut_off(criterion, cut_off) if is_explained else criterion


def _cut_off(criterion: Criterion, points: float) -> Criterion:
    why = f"up to {points:.0f} points were lost to replies that reached the output limit before they had answered"
    return replace(criterion, figure=Figure(n=criterion.figure.n), why_empty=why, to_measure=_MORE_ROOM)


def _strict_gap(part: Part[RulerPlan, RulerSample], row: RulerLength, limit: float) -> Iterator[Criterion]:
    """Hold a release whose official score comes from replies that merely contain the answer among much else."""
    gaps = [
        stats.weighted((s.cluster, s.official - (s.strict or 0), s.weight) for s in cell if s.official is not None)
        for cell in by_task(part.samples, row.length).values()
    ]
    gap, is_written = stats.stratified(gaps).scaled(100), "strict_gap" in part.job.gate_written
    if is_written or (gap.value or 0) > limit:
        subject = f"The strict score's gap to the official one at {show_length(row.length)}"
        criterion = Criterion("strict_gap", "ruler", "target", "at_most", limit, subject, gap, row.coverage)
        yield replace(criterion, to_decide=_READ_REPLIES, may_fail=is_written)


def _worse_covered(*rows: RulerLength) -> Coverage:
    return min((row.coverage for row in rows), key=lambda coverage: coverage.scored / max(coverage.planned, 1))


def _depth_gap(zones: dict[str, Figure], threshold: float) -> tuple[str, Figure] | None:
    """Find the widest gap, unless a narrower one is the one that is clearly over the limit. None with one zone."""
    measured = [zone for zone, figure in zones.items() if figure.value is not None]
    gaps = {(best, worst): stats.difference(zones[best], zones[worst]) for best, worst in permutations(measured, 2)}
    if not gaps:
        return None
    best, worst = max(gaps, key=lambda pair: ((gaps[pair].low or 0) > threshold, gaps[pair].value))
    # The gate is clear only when every gap is, and a zone with no samples could hide any.
    high = max(gap.high or 0 for gap in gaps.values()) if len(measured) == len(zones) else 100
    return f"The {worst} zone's gap to the {best}", gaps[best, worst].model_copy(update={"high": high})


def _floor_advice(ruler: RulerResult) -> str:
    if ruler.effective_length:
        longest = show_length(ruler.effective_length)
        return f"Keep prompts within {longest}, the longest length that cleared the floor, or serve a stronger model."
    shortest = ruler.lengths[0]
    if not shortest.is_measured:
        return f"Shorten prompts, or serve a stronger model. Whether {show_length(shortest.length)} holds is not known."
    weakest = min(shortest.tasks, key=lambda task: shortest.tasks[task].value or 0)
    return (
        f"No tested length clears the floor, not even {show_length(shortest.length)}, where {weakest} is weakest: "
        "try a stronger model, and check its chat template and RoPE settings."
    )
