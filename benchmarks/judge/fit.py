"""Fits the local judge's head, and judges answers with heads that have not seen their sources."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.judge import sets
from benchmarks.judge.data import Case, Judged, has_fault
from rag_eval.judges.citation_support import cited_contexts
from rag_eval.judges.local import DEFAULT_MODEL
from rag_eval.judges.local.fitted import SHIPPED, Weights
from rag_eval.judges.local.judge import Encoder, judge_claims
from rag_eval.judges.local.verdicts import Checker
from tests.judging import split_claims

_FOLDS = 3
# The weight of the squared coefficients in the loss.
_DECAY = 5


class Example(NamedTuple):
    """One labelled claim."""

    fold: int
    weight: float
    signals: list[float]
    supported: bool


def fold_of(case: Case) -> int:
    # Some sets are sampled by the remainder of their source, so that cannot be the fold.
    return case.source // _FOLDS % _FOLDS


def examples(cases: Mapping[str, Sequence[Case]], encoder: Encoder) -> list[Example]:
    found, encode = [], partial(encoder, DEFAULT_MODEL)
    for name, weight in sets.WEIGHTS.items():
        for case in cases[name]:
            claims, checker = split_claims(case.answer), Checker(case.answer, encode, SHIPPED)
            for claim, cited in cited_contexts(case.answer, claims).items():
                reading, fault = checker.read(claim, cited or case.answer.contexts), has_fault(case, claim)
                if reading and reading.odds is not None and (fault is not None or len(claims) == 1):
                    found.append(Example(fold_of(case), weight, reading.signals, fault is False))
    return found


def fit(rows: Sequence[Example], threshold: float) -> Weights:
    _, weights, inputs, labels = map(np.array, zip(*rows, strict=True))
    centre, spread = inputs.mean(0), inputs.std(0)
    line = LogisticRegression(C=1 / _DECAY).fit((inputs - centre) / spread, labels, weights)
    linear = line.coef_[0] / spread
    return Weights(tuple(linear.round(3).tolist()), round(float(line.intercept_[0] - centre @ linear), 3), threshold)


def cross_validate(
    cases: Mapping[str, Sequence[Case]], rows: Sequence[Example], encoder: Encoder
) -> dict[str, list[Judged]]:
    """Judge each answer with a head that has not seen its source. Refusals have no score, and are left out."""
    heads = [fit([row for row in rows if row.fold != fold], SHIPPED.threshold) for fold in range(_FOLDS)]

    def judge(case: Case) -> Judged:
        claims, head = split_claims(case.answer), heads[fold_of(case)]
        return Judged(case, judge_claims(case.answer, claims, ["faithfulness"], head, encoder=encoder))

    return {name: [each for each in map(judge, listed) if each.judgement.scores] for name, listed in cases.items()}
