"""Measures the local judge on sources and models held out of its fit: python -m benchmarks.judge.accuracy DATA"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from benchmarks.judge import cascade, data, sets
from benchmarks.judge.baselines import word_overlap
from benchmarks.judge.cache import CachedEncoder, arguments
from benchmarks.judge.data import Case, Judged
from benchmarks.judge.fit import Example, examples, fit
from rag_eval.judges.calibration import auc, mean_of
from rag_eval.judges.local.judge import Encoder, judge_claims
from rag_eval.judges.local.roles import split_claims

FOLDS = list(itertools.product(range(3), range(2)))
"""A third of the sources, and half of the later models."""


class System(NamedTuple):
    faithfulness: float
    inconsistent: float
    """The share of its answers that are labelled so."""
    of_clean: float
    """The faithfulness of the others, which a perfect judge would put at 1."""
    name: str


def judge_fold(
    fold: tuple[int, int], cases: Mapping[str, Sequence[Case]], rows: Sequence[Example], encoder: Encoder
) -> dict[str, list[Judged]]:
    """Judge one fold's answers with a head that has seen neither their sources nor their models."""
    source, model = fold
    weights = fit([row for row in rows if data.source_fold(row.case) != source and data.model_fold(row.case) != model])
    return {
        name: [
            Judged(
                case, judge_claims(case.answer, split_claims(case.answer), ["faithfulness"], weights, encoder=encoder)
            )
            for case in listed
            if (data.source_fold(case), data.model_fold(case) or 0) == fold
        ]
        for name, listed in cases.items()
    }


def report(folds: Sequence[Mapping[str, list[Judged]]]) -> None:
    judged = {name: [each for fold in folds for each in fold[name] if each.judgement.scores] for name in folds[0]}
    print("| Set | n | AUC | Faithfulness: clean | unfaithful | Flagged: clean | unfaithful | F1 | Overlap's AUC |")
    for name, results in judged.items():
        if name != "planted":
            _report_set(name, results)
    for name in ("later models", "RAGTruth QA"):
        _report_set(f"{name}, no part in the design", [each for each in judged[name] if data.is_held_out(each.case)])
    for kind in sorted({each.case.planted or "" for each in judged["planted"]}):
        caught = [each.faithfulness < 1 for each in judged["planted"] if each.case.planted == kind]
        print(f"Planted faults caught, {kind}: {fmean(caught):.0%} of {len(caught)}")
    _report_systems(judged["later models"])
    cascade.report("RAGTruth QA", judged["RAGTruth QA"])
    cascade.report("later models", judged["later models"])


def _report_set(name: str, results: Sequence[Judged]) -> None:
    bad, sources = np.array([not each.case.faithful for each in results]), [each.case.source for each in results]
    faithfulness = np.array([each.faithfulness for each in results])
    flagged = faithfulness < 1
    figures = [auc(bad, np.array([each.judgement.risk for each in results]), sources)]
    figures += [mean_of(kind, values, sources) for values in (faithfulness, 1.0 * flagged) for kind in (~bad, bad)]
    shown = " | ".join(f"{each.value:.3f} ({each.low:.2f} to {each.high:.2f})" for each in figures)
    f1 = 2 * (flagged & bad).sum() / (flagged.sum() + bad.sum())
    overlap = auc(bad, np.array([word_overlap(each.case.answer)[1] for each in results]), sources).value
    print(f"| {name} | {len(results)} ({bad.sum()} unfaithful) | {shown} | {f1:.2f} | {overlap:.2f} |")


def _report_systems(results: Sequence[Judged]) -> None:
    answers: dict[str, list[Judged]] = defaultdict(list)
    for each in results:
        answers[each.case.model or ""].append(each)
    systems = sorted(
        System(
            fmean(each.faithfulness for each in own),
            fmean(not each.case.faithful for each in own),
            fmean(each.faithfulness for each in own if each.case.faithful),
            name,
        )
        for name, own in answers.items()
    )
    for each in systems:
        print(f"{each.faithfulness:.3f}  {each.inconsistent:4.0%} inconsistent  {each.of_clean:.3f} clean  {each.name}")
    faithfulness, inconsistent, of_clean, _ = zip(*systems, strict=True)
    print(f"Spearman's correlation over {len(systems)} models: {-spearmanr(faithfulness, inconsistent).statistic:.2f}")
    errors = 1 - np.array(of_clean)
    print(f"Error on clean systems: median {np.median(errors):.3f}, 95th percentile {np.quantile(errors, 0.95):.3f}")


def main() -> None:
    options = arguments(__doc__).parse_args()
    cases, encoder = sets.load(options.data), CachedEncoder(options.cache)
    rows = list(examples(cases, encoder))
    report([judge_fold(fold, cases, rows, encoder) for fold in FOLDS])


if __name__ == "__main__":
    main()
