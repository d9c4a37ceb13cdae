"""What was fitted on labelled systems: the head that gives a claim its probability, and the judge's error."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rag_eval.judges.base import JudgeError
from rag_eval.judges.local.entailment import ADAPTER


@dataclass(frozen=True)
class Weights:
    """A logistic regression for the chance that a claim is supported, and the chance from which it counts as such."""

    linear: tuple[float, ...]
    bias: float
    threshold: float

    def support(self, signals: Sequence[float]) -> float:
        return 0.5 + math.tanh((np.dot(signals, self.linear) + self.bias) / 2) / 2

    def at(self, threshold: float | None) -> Self:
        return self if threshold is None else replace(self, threshold=threshold)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.linear, self.bias)).encode() + ADAPTER.read_bytes()).hexdigest()[:8]


class MeasuredError(NamedTuple):
    """How far from people's figures the judge may put a whole system.

    It errs most on the systems in which it finds most fault, so the first three are multiples of what it finds.
    """

    too_low: float
    too_high: float
    rate_too_low: float
    rate_too_high: float

    def or_wider(self, other: "MeasuredError") -> "MeasuredError":
        return MeasuredError(*map(max, self, other))

    def of_share(self, faithfulness: float) -> JudgeError:
        return JudgeError(*(round(each * (1 - faithfulness + UNSEEN), 4) for each in (self.too_low, self.too_high)))

    def of_rate(self, flagged: float) -> JudgeError:
        """Return the error of the share of answers that have an unsupported claim."""
        return JudgeError(round(self.rate_too_low * (flagged + UNSEEN_RATE), 4), self.rate_too_high)


UNSEEN, UNSEEN_RATE = 0.01, 0.03
"""Added to the shares of claims and of answers that the judge flags, since even a perfect score may be wrong."""

# `python -m benchmarks.judge.accuracy` works out these three, and fails if they are not what it finds.
SHIPPED = Weights((0.68, -3.92, -0.73), 1.83, 0.55)
ERRORS = {
    "English": MeasuredError(0.59, 1.6, 1.28, 0.13),
    "Spanish": MeasuredError(0.59, 1.61, 1.32, 0.13),
    "French": MeasuredError(0.59, 2.04, 1.6, 0.13),
    "German": MeasuredError(0.59, 1.61, 1.28, 0.13),
    "Hindi": MeasuredError(0.69, 1.6, 1.28, 0.21),
}
"""The languages in which faithfulness is scored. In these, the judge's AUC on real answers is 0.72 or more."""
RECORDS_ERROR = MeasuredError(0.86, 0, 0, 0.47)
"""On answers that describe records in JSON, the judge flags many true claims."""

UNFITTED, UNKNOWN_ERROR = Weights((1, 0, 0), 0, 0.5), MeasuredError(1, 2, 2, 0.2)
"""For a model of the user's own. Its probability is taken as it is, and its error is a cautious guess."""


def lowest_score(faithfulness: float) -> float:
    """Return the lowest score that the judge may give an English system whose true faithfulness is this."""
    too_low = ERRORS["English"].too_low
    return round((faithfulness - too_low * (1 + UNSEEN)) / (1 - too_low), 2)
