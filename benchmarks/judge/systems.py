"""Whole systems as the local judge sees them: its best threshold, its error, and the default gate's outcome."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.judge.data import Judged
from leadline.core import stats
from leadline.core.results import Check
from leadline.gate.checks import Criterion, check
from rag_eval.judges.base import JudgeError
from rag_eval.judges.local.fitted import MeasuredError, doubt
from rag_eval.metrics import METRICS

_THRESHOLDS = np.arange(0.3, 0.81, 0.05).round(2).tolist()
# The share of systems that each side of the error covers.
_COVERED = 0.95


class System(NamedTuple):
    data_set: str
    name: str
    answers: list[Judged]

    @property
    def share(self) -> float:
        """The labels' share of supported sentences."""
        return fmean(each.case.share for each in self.answers)

    @property
    def rate(self) -> float:
        """The labels' share of unfaithful answers."""
        return fmean(not each.case.faithful for each in self.answers)

    def scores(self, threshold: float) -> list[float]:
        return [fmean(claim.probability >= threshold for claim in each.judgement.claims) for each in self.answers]


def gather(judged: Mapping[str, Sequence[Judged]]) -> list[System]:
    answers = defaultdict(list)
    for data_set, listed in judged.items():
        for each in listed:
            answers[data_set, each.case.system].append(each)
    return [System(data_set, name, listed) for (data_set, name), listed in answers.items() if name]


def best_threshold(systems: Sequence[System]) -> float:
    """Return the threshold that puts the systems closest to their labels, by the mean square of the gaps."""
    return min(_THRESHOLDS, key=lambda at: sum((fmean(each.scores(at)) - each.share) ** 2 for each in systems))


def measure_error(systems: Sequence[System], threshold: float) -> MeasuredError:
    scores = [each.scores(threshold) for each in systems]
    gaps = np.array([(fmean(own) - each.share) / doubt(fmean(own)) for each, own in zip(systems, scores, strict=True)])
    rates = np.array([np.mean(np.less(own, 1)) - each.rate for each, own in zip(systems, scores, strict=True)])
    sides = [round(max(float(np.quantile(each, _COVERED)), 0), 2) for each in (-gaps, gaps, -rates, rates)]
    return MeasuredError(*sides[:2], JudgeError(*sides[2:]))


def gate(scores: Sequence[float], error: MeasuredError) -> list[Check]:
    """Return the default gate's checks of faithfulness and of the share of unfaithful answers."""
    checks = []
    for metric, values, (too_low, too_high) in (
        (METRICS["faithfulness"], scores, error.of_share(fmean(scores))),
        (METRICS["unfaithful_rate"], [float(score < 1) for score in scores], error.of_rate),
    ):
        figure = stats.mean(values).widened(too_low, too_high)
        target = metric.name, "rag", "target", metric.side, metric.target, metric.title
        checks.append(check(Criterion(*target, figure, None, too_low=too_low, too_high=too_high), strict=False))
    return checks


def report(systems: Sequence[System], shipped: tuple[float, MeasuredError] | None = None) -> None:
    """Print each system with the shipped threshold and error, or else with those that the other data sets give."""
    print("| Data set | System | n | Threshold | Labels | Ours | Unfaithful: labels | ours | Gate |")
    held = 0
    for system in systems:
        others = [each for each in systems if each.data_set != system.data_set]
        threshold, error = shipped or (best := best_threshold(others), measure_error(others, best))
        share, rate = checks = gate(system.scores(threshold), error)
        outcome = min((each.outcome for each in checks), key=("fail", "unclear", "pass").index)
        held += share.low <= system.share <= share.high
        print(
            f"| {system.data_set} | {system.name} | {share.n} | {threshold} | {system.share:.2f} | {share.value:.3f} "
            f"({share.low:.2f} to {share.high:.2f}) | {system.rate:.0%} | {rate.value:.0%} | {outcome} |"
        )
    print(f"The interval holds the labels' figure for {held} of {len(systems)} systems.")
