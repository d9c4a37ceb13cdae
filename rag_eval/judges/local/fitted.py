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


SHIPPED = Weights((0.694, -4.014, -0.865), 1.841, 0.55)
"""`python -m benchmarks.judge.accuracy` fits the head, and measures the errors below."""
UNFITTED = Weights((1, 0, 0), 0, 0.5)
"""For a model of the user's own, whose probability is taken as it is."""


class MeasuredError(NamedTuple):
    """How far from people's figures the judge may put a whole system."""

    too_low: float
    too_high: float
    """Both are multiples of `doubt`, since the judge errs most on the systems in which it finds most fault."""
    of_rate: JudgeError
    """The error of the share of answers that have an unsupported claim."""

    def of_share(self, faithfulness: float) -> JudgeError:
        return JudgeError(*(round(each * doubt(faithfulness), 4) for each in (self.too_low, self.too_high)))


def doubt(faithfulness: float) -> float:
    """Return the share of claims that were found unsupported, and a little more, since a perfect score may be wrong."""
    return 1.02 - faithfulness


WIDEST_ERROR = MeasuredError(1, 1, JudgeError(0.2, 0.2))
"""A cautious bound for a language with only one labelled set, and for a model of the user's own."""
ERRORS = {"English": MeasuredError(0.55, 0.86, JudgeError(0.15, 0.13)), "Spanish": WIDEST_ERROR, "French": WIDEST_ERROR}
"""The languages in which faithfulness is scored. In these, the judge's AUC on real answers is 0.72 or more."""
