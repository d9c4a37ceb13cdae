"""Whole systems as the local judge sees them: its best threshold, its error, and the default gate's outcome."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.judge.data import Judged
from leadline.core import stats
from leadline.core.results import Check
from leadline.gate.checks import Criterion, check
from rag_eval.judges.local.fitted import UNSEEN, UNSEEN_RATE, MeasuredError
from rag_eval.metrics import METRICS

_THRESHOLDS = np.arange(0.3, 0.81, 0.05).round(2).tolist()
# ExpertQA's labels say only whether the cited passage supports a claim, and so hold against a system what another
# passage does support. It sets no constant. MEMERAG's licence allows no fitting, so it counts only in the error.
_NOT_IN_ERROR, _NOT_IN_THRESHOLD = {"ExpertQA"}, {"ExpertQA", "MEMERAG"}
# The share of systems that the error covers, on the sides that count against a system.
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
        return fmean(each.case.share < 1 or not each.case.faithful for each in self.answers)

    def scores(self, threshold: float) -> list[float]:
        return [fmean(claim.probability >= threshold for claim in each.judgement.claims) for each in self.answers]


def gather(judged: Mapping[str, Sequence[Judged]]) -> list[System]:
    answers = defaultdict(list)
    for data_set, listed in judged.items():
        for each in listed:
            answers[data_set, each.case.system].append(each)
    return [System(data_set, name, listed) for (data_set, name), listed in answers.items() if name]


def gaps(system: System, threshold: float) -> MeasuredError:
    """Return how far this one system is from its labels, in the units of the error. One side of each pair is 0."""
    scores = system.scores(threshold)
    ours, flagged = fmean(scores), fmean(score < 1 for score in scores)
    too_high = (ours - system.share) / (1 - ours + UNSEEN)
    sides = -too_high, too_high, (system.rate - flagged) / (flagged + UNSEEN_RATE), flagged - system.rate
    return MeasuredError(*(max(side, 0) for side in sides))


def best_threshold(systems: Sequence[System]) -> float:
    """Return the threshold that puts the systems closest to their labels. Squared gaps would let one system decide."""
    fitted = [each for each in systems if each.data_set not in _NOT_IN_THRESHOLD]
    return min(_THRESHOLDS, key=lambda at: sum(abs(fmean(each.scores(at)) - each.share) for each in fitted))


def measure_error(systems: Sequence[System], threshold: float) -> MeasuredError:
    """A false pass is the worse mistake, so the two sides that flatter a system cover every one."""
    sides = np.array([gaps(each, threshold) for each in systems if each.data_set not in _NOT_IN_ERROR]).T
    return rounded(map(np.quantile, sides, (_COVERED, 1, 1, _COVERED)))


def rounded(sides: Iterable[float]) -> MeasuredError:
    return MeasuredError(*(round(float(side), 2) for side in sides))


def gate(scores: Sequence[float], error: MeasuredError) -> list[Check]:
    """Return the default gate's checks of faithfulness and of the share of unfaithful answers."""
    checks, flagged = [], [float(score < 1) for score in scores]
    for metric, values, (too_low, too_high) in (
        (METRICS["faithfulness"], scores, error.of_share(fmean(scores))),
        (METRICS["unfaithful_rate"], flagged, error.of_rate(fmean(flagged))),
    ):
        figure = stats.mean(values).widened(too_low, too_high)
        target = metric.name, "rag", "target", metric.side, metric.target, metric.title
        checks.append(check(Criterion(*target, figure, None, too_low=too_low, too_high=too_high), strict=False))
    return checks


def left_out(system: System, systems: Sequence[System]) -> tuple[float, MeasuredError]:
    """Return the threshold and the error that the other data sets give."""
    others = [each for each in systems if each.data_set != system.data_set]
    return (threshold := best_threshold(others)), measure_error(others, threshold)


def report(rows: Iterable[tuple[System, float, MeasuredError]]) -> None:
    """Print each system with its threshold and error, and then how many meet each target."""
    print("| Data set | System | n | Threshold | Labels | Ours | Unfaithful: labels, ours | Gate |")
    held, bad, good = [], Counter[str](), Counter[str]()
    for system, threshold, error in rows:
        share, rate = checks = gate(system.scores(threshold), error)
        outcome = min((each.outcome for each in checks), key=("fail", "unclear", "pass").index)
        held.append(share.low <= system.share <= share.high)
        bad[outcome] += system.share < 0.87 or system.rate >= 0.25
        good[outcome] += system.rate <= 0.05
        print(
            f"| {system.data_set} | {system.name} | {share.n} | {threshold} | {system.share:.2f} | {share.value:.2f} "
            f"({share.low:.2f} to {share.high:.2f}) | {system.rate:.0%}, {rate.value:.0%} | {outcome} |"
        )
    print(f"The interval holds the labels' figure for {sum(held)} of {len(held)} systems.")
    print(f"Under 0.87, or with a quarter of their answers unfaithful: {dict(+bad)}")
    print(f"With at most 5% of their answers unfaithful: {dict(+good)}")
