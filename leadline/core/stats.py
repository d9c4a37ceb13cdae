"""Figures with 95% intervals, for scores between 0 and 1 that may come in clusters.

The interval is Wilson's, at the effective sample size that the cluster-robust variance implies. That variance includes
a few imaginary clusters at both extremes, so agreement among the samples never passes for certainty. For independent
yes-or-no samples it is exactly Wilson's interval.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from statistics import NormalDist, fmean, stdev
from typing import TypeVar

from pydantic import BaseModel

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Z95 = NormalDist().inv_cdf(0.975)
Cluster = tuple[float, float]
"""The sum and the count of scores that are not independent of one another."""
Audited = tuple[Hashable, float, float | None]
"""A sample's cluster, a cheap judge's score for it and, if it was drawn at random for one, an auditor's."""


class Figure(BaseModel):
    """`value` is None when nothing could be measured. `n` counts samples."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0

    def scaled(self, factor: float) -> "Figure":
        if self.value is None or self.low is None or self.high is None:
            return self
        low, high = sorted((self.low * factor, self.high * factor))
        return _figure(self.value * factor, low, high, self.n)

    def widened(self, too_low: float, too_high: float) -> "Figure":
        """Return a share whose interval also allows for a measure that may put it this much too low or too high."""
        if self.value is None or self.low is None or self.high is None:
            return self
        return _figure(self.value, max(self.low - too_high, 0), min(self.high + too_low, 1), self.n)


def z_for(comparisons: int) -> float:
    """Return the width, in standard errors, that keeps this many intervals right together 95% of the time."""
    return NormalDist().inv_cdf(1 - 0.025 / max(comparisons, 1))


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Collect the values that share a key, in the order in which they come."""
    groups: dict[K, list[V]] = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def clustered(scores: Iterable[tuple[Hashable, float]]) -> list[Cluster]:
    """Add up the scores that share a key."""
    return [(math.fsum(group), len(group)) for group in grouped(scores).values()]


def weighted(scores: Iterable[tuple[Hashable, float, float]]) -> list[Cluster]:
    """Add up the scores that share a key, each with its weight."""
    sums: dict[Hashable, Cluster] = {}
    for key, score, weight in scores:
        total, size = sums.get(key, (0, 0))
        sums[key] = total + score * weight, size + weight
    return list(sums.values())


def mean(values: Iterable[float]) -> Figure:
    """Return the mean of independent scores."""
    return stratified([[(value, 1) for value in values]])


def ratio(hits: Iterable[float], totals: Iterable[float]) -> Figure:
    """Return all hits over all totals, given one of each for each cluster."""
    return stratified([[(hit, total) for hit, total in zip(hits, totals, strict=True) if total]])


def pooled(counts: Iterable[tuple[Hashable, tuple[float, float]]]) -> Figure:
    """Return all hits over all totals. The counts that share a key are one cluster."""
    return stratified([weighted((key, hits / total, total) for key, (hits, total) in counts if total)])


def stratified(strata: Sequence[Sequence[Cluster]], z: float = Z95, weights: Sequence[float] | None = None) -> Figure:
    """Return the mean of the strata's means. With a stratum empty there is no value: it would be another mean."""
    if not strata or not all(strata):
        return Figure(n=_count(strata))
    value, centre, variance = _moments(strata, extremes=(0, 1), padding=z * z / 2, weights=weights)
    return _figure(value, *_wilson(value, _effective_size(centre, variance, z), z), _count(strata))


def corrected(samples: Sequence[Audited]) -> Figure:
    """Estimate the mean that the auditor would give all samples, by prediction-powered inference (PPI++).

    The labels' mean is moved by how far the judge's scores of the drawn samples lie from its scores of all, weighted by
    how well it tracks the labels. A useless judge has no weight, which leaves the labels' own figure. The interval is
    Wilson's, at the labels' effective size divided by the share of their variance that is left. `n` counts labels.
    """
    labels = clustered((key, label) for key, _, label in samples if label is not None)
    alone = stratified([labels])
    if alone.value is None or alone.low is None or alone.high is None:
        return alone
    shift, left = _judges_help(samples)
    value = min(max(alone.value + shift, 0), 1)
    _, centre, variance = _moments([labels], extremes=(0, 1), padding=Z95 * Z95 / 2)
    low, high = _wilson(value, _effective_size(centre, variance, Z95) / left, Z95)
    # Wilson's interval widens towards one half, but an estimate with less variance needs no more room than the labels'.
    scale = min((alone.high - alone.low) / (high - low), 1)
    return _figure(value, value - (value - low) * scale, value + (high - value) * scale, alone.n)


def paired(strata: Sequence[Sequence[Cluster]], z: float = Z95, padding: float = 0.5) -> Figure:
    """Return the mean of differences from -1 to 1, with half an imaginary pair at each end (after Agresti and Min)."""
    if not strata or not all(strata):
        return Figure(n=_count(strata))
    value, centre, variance = _moments(strata, extremes=(-1, 1), padding=padding)
    half = z * math.sqrt(variance)
    return _figure(value, max(centre - half, -1), min(centre + half, 1), _count(strata))


def difference(first: Figure, second: Figure) -> Figure:
    """Return `first` less `second`, for figures from separate samples (Newcombe's method)."""
    n = min(first.n, second.n)
    if first.value is None or first.low is None or first.high is None:
        return Figure(n=n)
    if second.value is None or second.low is None or second.high is None:
        return Figure(n=n)
    value = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return _figure(value, value - below, value + above, n)


def quantile(values: Iterable[float], share: float) -> Figure:
    """Return a quantile with an interval from order statistics. An end that the samples cannot bound is None."""
    ordered = sorted(values)
    n = len(ordered)
    if not n:
        return Figure()
    reach = Z95 * math.sqrt(n * share * (1 - share))
    low, high = math.floor(n * share - reach) - 1, math.ceil(n * share + reach)
    return Figure(
        value=ordered[max(math.ceil(n * share) - 1, 0)],
        low=ordered[low] if low >= 0 else None,
        high=ordered[high] if high < n else None,
        n=n,
    )


def mean_amount(amounts: Sequence[float]) -> Figure:
    """Return the mean of tokens or costs. These have no upper bound, so equal amounts get no interval."""
    n = len(amounts)
    if len(set(amounts)) < 2:
        return Figure(value=amounts[0] if amounts else None, n=n)
    value, half = fmean(amounts), t95(n - 1) * stdev(amounts) / math.sqrt(n)
    return Figure(value=value, low=max(value - half, 0), high=value + half, n=n)


def total(amounts: Sequence[Figure]) -> Figure:
    """Add up amounts from the same samples. Adding the intervals' ends errs on the wide side."""
    known = [(f.value, f.value if f.low is None else f.low, f.high or f.value) for f in amounts if f.value is not None]
    if not known:
        return Figure()
    value, low, high = map(sum, zip(*known, strict=True))
    n = min(each.n for each in amounts)
    return Figure(value=value, low=low, high=high, n=n) if low < high else Figure(value=value, n=n)


def sign_test(worse: int, better: int) -> float:
    """Return the exact chance that at least `worse` of these changes go one way, if each is as likely to go either."""
    n = worse + better
    scale = math.lgamma(n + 1) - n * math.log(2)
    return math.fsum(math.exp(scale - math.lgamma(k + 1) - math.lgamma(n - k + 1)) for k in range(better + 1))


def samples_to_decide(figure: Figure, line: float, *, is_difference: bool = False) -> int | None:
    """Return about how many more samples would put the interval on one side of the line, if the value held."""
    if figure.value is None or figure.low is None or figure.high is None or math.isclose(figure.value, line):
        return None
    end = figure.high if line > figure.value else figure.low
    growth = ((end - figure.value) / (line - figure.value)) ** 2
    if not is_difference and 0 < end < 1:
        # Wilson's interval takes its variance at its own end, which will then be the line.
        growth *= line * (1 - line) / (end * (1 - end))
    return max(math.ceil(figure.n * growth * 1.05) - figure.n, 1)


def _effective_size(centre: float, variance: float, z: float) -> float:
    return max(centre * (1 - centre) / variance - z * z, 1)


def _wilson(value: float, size: float, z: float) -> tuple[float, float]:
    share = min(max(value, 0), 1)
    middle = (share * size + z * z / 2) / (size + z * z)
    half = z * math.sqrt(size * share * (1 - share) + z * z / 4) / (size + z * z)
    return max(middle - half, 0), min(middle + half, 1)


def _judges_help(samples: Sequence[Audited]) -> tuple[float, float]:
    """Return what the judge's scores add to the labels' mean, and the share of its variance that they leave."""
    drawn = [(key, score, label) for key, score, label in samples if label is not None]
    scores = [score for _, score, _ in samples]
    n, everywhere = len(drawn), fmean(scores)
    judged, labelled = fmean(score for _, score, _ in drawn), fmean(label for _, _, label in drawn)
    # Imaginary samples, with each label at each end of the judge's range: a short run of agreement proves little.
    corners = [(score - judged, label - labelled) for score in (min(scores), max(scores)) for label in (0, 1)]
    points = [(1.0, score - judged, label - labelled) for _, score, label in drawn] + [(0.5, *at) for at in corners]
    spread = math.fsum(weight * x * x for weight, x, _ in points)
    if n == len(samples) or spread < 1e-12:
        return 0, 1
    # PPI++ keeps its weight on the undrawn scores from 0 to 1. That weight is this slope times their share.
    slope = math.fsum(weight * x * y for weight, x, y in points) / spread
    slope = min(max(slope, 0), len(samples) / (len(samples) - n))

    def variance(slope: float) -> float:
        errors = [(key, (label - labelled - slope * (score - judged)) / n) for key, score, label in drawn]
        errors += [(key, slope * (score - everywhere) / len(samples)) for key, score, _ in samples]
        imaginary = math.fsum(0.5 * ((y - slope * x) / n) ** 2 for x, y in corners)
        return math.fsum(total * total for total, _ in clustered(errors)) + imaginary

    # The slope was fitted to these labels, which flatters the errors by one part in n and adds as much of its own.
    left = variance(slope) / variance(0) * (n + 2) / n
    return (slope * (everywhere - judged), left) if left < 1 else (0, 1)


def _moments(
    strata: Sequence[Sequence[Cluster]],
    extremes: tuple[float, float],
    padding: float,
    weights: Sequence[float] | None = None,
) -> tuple[float, float, float]:
    """Return the plain mean, then the mean and its variance with `padding` imaginary clusters at each extreme."""
    weights = weights or [1] * len(strata)
    padding /= len(strata)
    value = centre = variance = 0.0
    for clusters, weight in zip(strata, weights, strict=True):
        total = math.fsum(score for score, _ in clusters)
        count = math.fsum(size for _, size in clusters)
        typical = math.fsum(size * size for _, size in clusters) / count
        padded = count + 2 * padding * typical
        middle = (total + padding * typical * sum(extremes)) / padded
        squares = math.fsum((score - middle * size) ** 2 for score, size in clusters)
        squares += padding * typical**2 * sum((extreme - middle) ** 2 for extreme in extremes)
        share = weight / sum(weights)
        value += share * total / count
        centre += share * middle
        variance += share**2 * squares / padded**2
    return value, centre, variance


def _count(strata: Sequence[Sequence[Cluster]]) -> int:
    return round(sum(size for clusters in strata for _, size in clusters))


def _figure(value: float, low: float, high: float, n: int) -> Figure:
    # Rounding keeps float dust from putting a value on the wrong side of a threshold; adding 0.0 drops a minus zero.
    value, low, high = (round(number, 10) + 0.0 for number in (value, low, high))
    return Figure(value=value, low=min(low, value), high=max(high, value), n=n)


Screened = tuple[Hashable, float, float | None]
"""An answer's cluster, its faithfulness and, if it was drawn for the audit, its faithfulness without that."""


def screened_mean(answers: Sequence[Screened]) -> Figure:
    """Estimate the faithfulness that the LLM would give if it read every claim.

    This is prediction-powered inference with the screened scores at full weight: their mean, less the mean of what the
    audit took off. `corrected` fits that weight, which suits a judge of unknown worth. Here it would let a few
    audited answers outvote the LLM's own verdicts on all the rest.
    """
    screen = [(key, score if unaudited is None else unaudited) for key, score, unaudited in answers]
    missed = [(key, unaudited - score) for key, score, unaudited in answers if unaudited is not None]
    if len(missed) in (0, len(answers)):
        return stratified([clustered((key, score) for key, score, _ in answers)])
    figure = difference(*(stratified([clustered(each)]) for each in (screen, missed)))
    ends = {name: max(getattr(figure, name), 0) for name in ("value", "low", "high")}
    return Figure(**ends, n=len(answers))


@lru_cache(maxsize=256)
def t95(freedom: int) -> float:
    """Return the half-width, in standard errors, of a 95% interval with so many degrees of freedom.

    SciPy has Student's t too, but would add 140 MB to the light distribution.
    """
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(freedom * math.pi)
    t, step = 1.959, 1.0
    # From below, Newton's method never overshoots a concave curve.
    while step > 1e-9:
        step = (0.95 - _within(t, freedom)) / (2 * scale * (1 + t * t / freedom) ** (-(freedom + 1) / 2))
        t += step
    return t


def _within(t: float, freedom: int) -> float:
    """Return the chance of a value between -t and t (Abramowitz and Stegun, 26.7.3 and 26.7.4)."""
    angle, is_odd = math.atan(t / math.sqrt(freedom)), freedom % 2
    squared = math.cos(angle) ** 2
    total, term = 0.0, math.cos(angle) if is_odd else 1.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= squared * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total
