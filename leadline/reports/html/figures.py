"""Places figures in gauges, heat maps and charts. Positions are in percent, so they take any width."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from leadline.core.results import Check
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.ruler.shapes import RulerLength
from leadline.evaluations.sweep.shapes import SweepLength
from leadline.reports.html.wording import is_fault_rate
from leadline.reports.variants import scale
from leadline.variants.shapes import Recommendation, VariantView
from rag_eval.metrics import metric_named

HEAT_STEPS = (0.2, 0.4, 0.6, 0.75, 0.856, 0.95)
"""Where the shade changes. It turns from orange to blue at RULER's floor."""
_MOST_TICKS = 8
_CAPTION_WIDTH = 14


@dataclass(frozen=True)
class Gauge:
    value: float
    low: float
    high: float
    line: float


def on_scale(figure: Figure | Check, start: float, end: float, line: float = 0) -> Gauge | None:
    if not (ends := _ends(figure)):
        return None
    places = (100 * (number - start) / (end - start) for number in (*ends, line))
    return Gauge(*(round(min(max(place, 0), 100), 2) for place in places))


def against_threshold(check: Check) -> Gauge | None:
    """Draw a figure with its threshold in the middle, so that the checks of a table line up."""
    reach = max((abs(end - check.threshold) for end in (check.low, check.high) if end is not None), default=0)
    reach = 1.1 * reach or 1
    return on_scale(check, check.threshold - reach, check.threshold + reach, check.threshold)


def around_zero(change: Figure, others: list[Figure]) -> Gauge | None:
    reach = max((abs(end) for figure in others for end in (figure.low, figure.high) if end is not None), default=0)
    return on_scale(change, -(1.05 * reach or 1), 1.05 * reach or 1)


def direction(change: Figure, metric: str = "") -> str:
    """Return `fail` or `pass` only where the interval leaves out zero."""
    if change.low is None or change.high is None or change.low <= 0 <= change.high:
        return "none"
    if metric == "abstention_rate":  # Neither way is better as such.
        return "unclear"
    return "fail" if (change.low > 0) == is_fault_rate(metric) else "pass"


def heat(figure: Figure, top: float) -> str:
    return "blank" if figure.value is None else f"heat-{bisect_right(HEAT_STEPS, round(figure.value / top, 9))}"


def tone(figure: Figure, check: Check | None) -> str:
    """Return `fail` if all of the interval is on the wrong side of the check's line, and `unclear` if the value is."""
    return tone_against(figure, check.threshold, check.side == "at_most") if check else ""


def tone_against(figure: Figure, threshold: float, more_is_worse: bool) -> str:
    if not (ends := _ends(figure)):
        return ""
    sign = 1 if more_is_worse else -1
    value, low, high = (sign * (number - threshold) > 0 for number in ends)
    return "fail" if low and high else "unclear" if value else ""


@dataclass(frozen=True)
class ChartStep:
    """One place along the x axis. Steps are evenly spaced."""

    label: str
    figure: Figure
    link: str | None = None
    mark: str | None = None
    """The caption of an upright line through it."""


@dataclass(frozen=True)
class Dot:
    step: ChartStep
    x: float
    y: float
    y_low: float
    y_high: float


@dataclass(frozen=True)
class Chart:
    steps: int
    dots: list[Dot]
    paths: list[str]
    bands: list[str]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, float]]
    thresholds: list[tuple[float, str]]
    marks: list[tuple[float, str]]
    """An upright line has no caption where that would run into the one before."""


def line_chart(
    steps: Sequence[ChartStep], thresholds: Mapping[str, float], top: float | None = None, ticks: int = _MOST_TICKS
) -> Chart:
    """Draw a line chart from 0 to `top`, or else over the data's range. The line breaks where nothing was measured."""
    values = [*thresholds.values(), *(end for step in steps for end in _ends(step.figure) or ())]
    levels = [0, *(top * n / 4 for n in range(1, 5))] if top else round_levels(values or [0, 1])
    height = partial(_height, levels)
    places = [(round(100 * (index + 0.5) / len(steps), 2), step) for index, step in enumerate(steps)]
    dots = [Dot(step, x, *map(height, ends)) if (ends := _ends(step.figure)) else None for x, step in places]
    runs = [list(filter(None, run)) for measured, run in groupby(dots, bool) if measured]
    every = math.ceil(len(steps) / ticks) or 1
    return Chart(
        steps=len(steps),
        dots=[dot for run in runs for dot in run],
        paths=[" ".join(f"{dot.x},{dot.y}" for dot in run) for run in runs],
        bands=[_band(run) for run in runs],
        x_ticks=[(x, step.label) for x, step in places[(len(steps) - 1) % every // 2 :: every]],
        y_ticks=[(height(level), level) for level in levels],
        thresholds=[(height(value), caption) for caption, value in thresholds.items()],
        marks=_uncrowded([(x, step.mark) for x, step in places if step.mark]),
    )


def by_length(rows: Sequence[RulerLength | SweepLength], production: int | None, samples: str) -> list[ChartStep]:
    """Chart figures by context length.

    `samples` is a link with a query, to which a length is added. The production length is there even untested.
    """
    scores = ({production: Figure()} if production else {}) | {row.length: row.score for row in rows}
    return [
        ChartStep(
            show_length(length), score, f"{samples}&length={length}", "production" if length == production else None
        )
        for length, score in sorted(scores.items())
    ]


def _ends(figure: Figure | Check) -> tuple[float, float, float] | None:
    if figure.value is None or figure.low is None or figure.high is None:
        return None
    return figure.value, figure.low, figure.high


def _uncrowded(marks: Sequence[tuple[float, str]]) -> list[tuple[float, str]]:
    return [(x, "" if any(x - _CAPTION_WIDTH < other < x for other, _ in marks) else caption) for x, caption in marks]


def _band(run: Sequence[Dot]) -> str:
    return " ".join([*(f"{dot.x},{dot.y_high}" for dot in run), *(f"{dot.x},{dot.y_low}" for dot in reversed(run))])


def _height(levels: Sequence[float], value: float) -> float:
    return round(100 * (levels[-1] - value) / (levels[-1] - levels[0]), 2)


def round_levels(values: Sequence[float]) -> list[float]:
    """Choose about five evenly spaced round numbers that enclose the values."""
    low, high = min(values), max(values)
    rough = (high - low) / 4 or 0.01
    power = 10.0 ** math.floor(math.log10(rough))
    size = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first, last = math.floor(round(low / size, 6)), math.ceil(round(high / size, 6))
    return [round(size * n, 10) for n in range(first, max(last, first + 1) + 1)]


@dataclass(frozen=True)
class Point:
    variant: VariantView
    number: int
    """The point is labelled with its row in the table, since names are too long to stand beside close points."""
    x: float
    y: float
    y_low: float
    y_high: float


@dataclass(frozen=True)
class Plot:
    points: list[Point]
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]
    margin: float | None
    """The height of the worst quality that is within the margin of the best."""


def plot(variants: Sequence[VariantView], made: Recommendation) -> Plot | None:
    rows = [
        (variant, number, price, quality.value, quality.low or 0, quality.high or 0)
        for number, variant in enumerate(variants, 1)
        if made.cheapest and (price := variant.price(made.cheapest).value) is not None
        if (quality := variant.quality.scaled(scale(made))).value is not None
    ]
    if len(rows) < 2:
        return None
    step = made.margin * scale(made) * (1 if metric_named(made.metric or "").better == "lower" else -1)
    line = next((value + step for variant, _, _, value, _, _ in rows if variant.name == made.best), None)
    across = round_levels([0, *(1.05 * row[2] for row in rows)])
    up = round_levels([*(end for row in rows for end in row[4:]), *filter(None, [line])])
    y = partial(_height, up)

    def x(value: float) -> float:
        return round(100 * value / across[-1], 2)

    points = [Point(variant, number, x(price), *map(y, quality)) for variant, number, price, *quality in rows]
    return Plot(points, [(x(n), n) for n in across], [(y(n), n) for n in up], None if line is None else y(line))
