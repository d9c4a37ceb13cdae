"""Holds one figure against one threshold. `benchmarks/gate.py` measures how often these rules are wrong."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from leadline.core.results import Axis, Check, Coverage, Outcome
from leadline.core.sections import plural, show_number
from leadline.core.stats import Z95, Figure, samples_to_decide
from leadline.gate.thresholds import is_change

_SIDES = {"above": "above", "at_least": "at least", "at_most": "at most"}
_PERFECT: dict[Axis, float] = {"ruler": 100, "rag": 1, "suite": 1}
# Fewer samples say too little of the value to plan from, and nobody grows a test set by more than this factor.
_ENOUGH_TO_PLAN, _MOST_GROWTH = 10, 10
MOST_QUESTIONS_ADVISED = 1000
# A comparison over its limit passes only if its interval ends under this many times the limit. With the usual limit
# of 5 points, that keeps nine in ten losses of 15 from passing at 50 questions.
_LARGE_LOSS = 3.5
_RETRY = "Fix the problems listed, then score what was missed with `leadline retry ID`."
_BETTER_JUDGE = "An LLM `judge`, or a few labels (`rag.audit: {labels: 60}`), would decide it."


class Size(NamedTuple):
    """What the user would have to raise for more samples, how many there are now, and the most to ask for."""

    now: int
    unit: str
    most: float = math.inf


@dataclass(frozen=True)
class Criterion:
    """A figure and the threshold that it must meet.

    A target must be met by its value. A comparison measures a loss, and may be a little over its limit if its interval
    allows for no loss at all and rules out a large one.
    """

    name: str
    axis: Axis
    kind: Literal["target", "comparison"]
    side: Literal["above", "at_least", "at_most"]
    threshold: float
    subject: str
    """What the figure is, to open a sentence."""
    figure: Figure
    coverage: Coverage | None
    """None when there was nothing to score."""
    why_empty: str = "there was nothing to measure"
    advice: str | None = None
    """What to try if the value is on the wrong side."""
    show: Callable[[float], str] | None = None
    """For a figure that is not a score on its axis, such as a length."""
    to_decide: str | None = None
    """What would decide it, where that is not a number of samples."""
    to_measure: str | None = None
    """What would give it a figure, if it has none."""
    size: Size | None = None
    too_low: float = 0
    too_high: float = 0
    """How far off its judge may put the value. The figure's interval has been widened by as much."""
    may_fail: bool = True
    """False where a bad value may be the measure's own fault, so that it can only hold a release."""
    is_sample_count: bool = False
    """The value is itself the number of samples, which its finding then need not repeat."""
    key: str | None = None
    """Its key in the gate, where that is not its name."""

    @property
    def asks_perfection(self) -> bool:
        return self.threshold <= 0 if self.side == "at_most" else self.threshold == _PERFECT[self.axis]

    def is_met_by(self, value: float) -> bool:
        if self.side == "at_most":
            return value <= self.threshold
        # Nothing is above a perfect score, so a threshold there asks for exactly that.
        return value >= self.threshold if self.side == "at_least" or self.asks_perfection else value > self.threshold

    def at_worst(self, value: float) -> float:
        """Return the value without what its judge may have added in the system's favour."""
        return round(value + self.too_low if self.side == "at_most" else value - self.too_high, 10)

    def at_best(self, value: float) -> float:
        """Return the value without what its judge may have wrongly held against the system."""
        return round(value - self.too_high if self.side == "at_most" else value + self.too_low, 10)


def unless_few_pair(criterion: Criterion, paired: int, whole: int, unit: str) -> Criterion:
    """Leave a change from a baseline unmeasured if under half pair, since they do not stand for the rest."""
    if 2 * paired >= whole:
        return criterion
    why = f"only {paired:,} of {whole:,} {unit} are the same in this job and its baseline, and half must be"
    remedy = f"Run the baseline and this job on the same {unit}."
    return replace(criterion, figure=Figure(n=paired), coverage=None, why_empty=why, to_measure=remedy)


class _Judged(NamedTuple):
    outcome: Outcome
    decided: bool
    finding: str
    remedy: str | None = None


def check(criterion: Criterion, strict: bool) -> Check:
    """Hold the figure against the threshold. Under `strict`, only an interval on the right side passes."""
    judged = _judge(criterion, strict)
    return Check(
        name=criterion.name,
        axis=criterion.axis,
        threshold=criterion.threshold,
        side=criterion.side,
        message=" ".join(filter(None, (judged.finding, judged.remedy))),
        clearance=_clearance(criterion) if judged.outcome == "pass" else None,
        **judged._asdict(),
        **criterion.figure.model_dump(),
    )


def _judge(criterion: Criterion, strict: bool) -> _Judged:
    value, coverage, unmeasured = criterion.figure.value, criterion.coverage, f"{criterion.subject} was not measured"
    if coverage and not coverage.enough:
        why = f"only {coverage.scored} of {coverage.planned} samples were scored, and 95% must be"
        return _Judged("unmeasured", False, f"{unmeasured}: {why}.", criterion.to_measure or _RETRY)
    if value is None:
        return _Judged("unmeasured", False, f"{unmeasured}: {criterion.why_empty}.", criterion.to_measure)
    (low, high), finding = _ends(criterion.figure, value), _describe(criterion, value)
    is_met = criterion.is_met_by(criterion.at_worst(value))
    # No number of samples proves perfection, so a value that has it is all the evidence there can be.
    is_decided = criterion.is_met_by(low) == criterion.is_met_by(high) or (is_met and criterion.asks_perfection)
    if is_met and (is_decided or not strict):
        return _Judged("pass", is_decided, finding)
    if is_decided and criterion.may_fail:
        return _Judged("fail", True, finding)
    if criterion.kind == "comparison" and not strict and low <= 0 and high <= _LARGE_LOSS * criterion.threshold:
        return _Judged("pass", False, f"{finding} That is within chance, and a large loss is ruled out.")
    finding += " The gate is strict, so its whole interval must be." if is_met else _judges_error(criterion, value)
    return _Judged("unclear", False, finding, _shortest_way(criterion, value))


def _ends(figure: Figure, value: float) -> tuple[float, float]:
    """Return the interval. An amount's is open where the samples cannot bound it, or absent if all are the same."""
    if figure.low is None and figure.high is None and figure.n >= _ENOUGH_TO_PLAN:
        return value, value
    return -math.inf if figure.low is None else figure.low, math.inf if figure.high is None else figure.high


def _clearance(criterion: Criterion) -> float | None:
    """Count the standard errors between the value and the threshold. None if the samples left luck no room."""
    value, low, high = criterion.figure.value, criterion.figure.low, criterion.figure.high
    if value is None or low is None or high is None:
        return None
    arms = [value - low - criterion.too_high * (low > 0), high - value - criterion.too_low * (high < 1)]
    inside = (criterion.at_worst(value) - criterion.threshold) * (-1 if criterion.side == "at_most" else 1)
    return round(Z95 * inside / min(arms), 3) if min(arms) > 1e-9 else None


def _describe(criterion: Criterion, value: float) -> str:
    figure, threshold = criterion.figure, criterion.threshold
    show = criterion.show or (lambda number: show_number(number, criterion.axis, threshold))
    interval = ""
    if figure.low is not None and figure.high is not None and figure.low < figure.high:
        interval = f"{show(figure.low)} to {show(figure.high)}, "
    wanted = f"{_SIDES[criterion.side]} {show(threshold) if criterion.show else format(threshold, 'g')}"
    evidence = "" if criterion.is_sample_count else f" ({interval}n={figure.n})"
    return f"{criterion.subject} is {show(value)}{evidence}; it should be {wanted}."


def _is_within_error(criterion: Criterion, value: float) -> bool:
    """Tell whether the judge's error alone leaves it open, so that no number of samples would decide it."""
    return criterion.is_met_by(criterion.at_best(value)) != criterion.is_met_by(criterion.at_worst(value))


def _judges_error(criterion: Criterion, value: float) -> str:
    if not _is_within_error(criterion, value):
        return ""
    is_too_high = criterion.is_met_by(value) != (criterion.side == "at_most")
    error, side = (criterion.too_high, "high") if is_too_high else (criterion.too_low, "low")
    return f" The judge's own error may make this figure up to {error:.2f} too {side}."


def _shortest_way(criterion: Criterion, value: float) -> str:
    if criterion.to_decide:
        return criterion.to_decide
    if _is_within_error(criterion, value):
        return _BETTER_JUDGE
    size = criterion.size or Size(criterion.figure.n, "samples")
    if more := _more_needed(criterion, value, size):
        return f"About {more:,} more {size.unit} would decide it."
    if criterion.figure.n < _ENOUGH_TO_PLAN:
        few = plural(criterion.figure.n, "sample")
        return f"A figure from only {few} is too uncertain to decide on. Add {size.unit} that count towards it."
    if criterion.too_low or criterion.too_high:
        return _BETTER_JUDGE
    return f"It is too near its threshold for more {size.unit} to decide it: improve it, or change the threshold."


def _more_needed(criterion: Criterion, value: float, size: Size) -> int | None:
    """Count the samples that would decide it if the value held, where anyone could be asked for so many."""
    figure, scale = criterion.figure, 1 / _PERFECT[criterion.axis]
    if figure.n < _ENOUGH_TO_PLAN or figure.low is None or figure.high is None:
        return None
    # More samples narrow the part of the interval that is chance, and never the judge's error.
    shift = (criterion.at_worst(value) if criterion.is_met_by(value) else criterion.at_best(value)) - value
    is_difference = criterion.kind == "comparison" or is_change(criterion.name)
    moved = figure.model_copy(update={"value": value + shift}).scaled(scale)
    more = samples_to_decide(moved, criterion.threshold * scale, is_difference=is_difference)
    if more is None or more > _MOST_GROWTH * figure.n:
        return None
    more = max(math.ceil(more * size.now / figure.n), 2)
    return round(more, 2 - len(str(more))) if more <= size.most else None
