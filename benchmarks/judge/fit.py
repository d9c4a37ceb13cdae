"""Fits the local judge's head, and judges labelled answers with it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.judge.data import Case, Judged, has_fault
from rag_eval.judges.citation_support import cited_contexts
from rag_eval.judges.local import DEFAULT_MODEL
from rag_eval.judges.local.fitted import SHIPPED, Weights
from rag_eval.judges.local.judge import Encoder, judge_claims
from rag_eval.judges.local.verdicts import Checker

WEIGHTS = {"RAGTruth QA": 1.0, "ExpertQA": 0.15, "manuals": 1.0, "everyday": 0.6}
"""The sets that the head is fitted on, and what one label counts for. ExpertQA's are noisy.

The later models' labels state no licence, and MEMERAG's allows only measuring.
"""
# The weight of the squared coefficients in the loss.
_DECAY = 5


def fit(cases: Mapping[str, Sequence[Case]], encoder: Encoder) -> Weights:
    """Return the head for those of these sets that it may be fitted on, with the shipped threshold."""
    rows = []
    for name in (name for name in WEIGHTS if name in cases):
        for case in cases[name]:
            checker = Checker(case.answer, partial(encoder, DEFAULT_MODEL), SHIPPED)
            for claim, cited in cited_contexts(case.answer, case.claims).items():
                reading, fault = checker.read(claim, cited or case.answer.contexts), has_fault(case, claim)
                if reading and reading.odds is not None and (fault is not None or len(case.claims) == 1):
                    rows.append((WEIGHTS[name], reading.signals, fault is False))
    weights, inputs, labels = map(np.array, zip(*rows, strict=True))
    centre, spread = inputs.mean(0), inputs.std(0)
    line = LogisticRegression(C=1 / _DECAY).fit((inputs - centre) / spread, labels, weights)
    linear = line.coef_[0] / spread
    bias = float(line.intercept_[0] - centre @ linear)
    return Weights(tuple(linear.round(2).tolist()), round(bias, 2), SHIPPED.threshold)


def judge(cases: Iterable[Case], head: Weights, encoder: Encoder) -> list[Judged]:
    """Refusals have no score, and are left out."""
    judged = (
        Judged(case, judge_claims(case.answer, case.claims, ["faithfulness"], head, encoder=encoder)) for case in cases
    )
    return [each for each in judged if each.judgement.scores]
