"""Fits and measures the local judge on labelled systems: python -m benchmarks.judge.accuracy DATA

Each answer is judged by a head that was fitted without its source. Each system is held against the gate twice: with the
shipped threshold and error, and with those fitted without its data set. It also prints the head and the error.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from benchmarks.judge import cascade, sets, systems
from benchmarks.judge.baselines import word_overlap
from benchmarks.judge.cache import CachedEncoder, arguments
from benchmarks.judge.data import Judged
from benchmarks.judge.fit import cross_validate, examples, fit
from rag_eval.judges.calibration import auc
from rag_eval.judges.local.fitted import ERRORS, SHIPPED


def report_set(name: str, results: Sequence[Judged], threshold: float) -> None:
    bad, sources = np.array([not each.case.faithful for each in results]), [each.case.source for each in results]
    flagged = np.less(systems.System(name, "", list(results)).scores(threshold), 1)
    ours = auc(bad, np.array([each.judgement.risk for each in results]), sources)
    overlap = auc(bad, np.array([word_overlap(each.case.answer)[1] for each in results]), sources).value
    print(
        f"| {name} | {len(results)} ({bad.sum()}) | {ours.value:.2f} ({ours.low:.2f} to {ours.high:.2f}) "
        f"| {flagged[~bad].mean():.0%} | {flagged[bad].mean():.0%} | {overlap:.2f} |"
    )


def main() -> None:
    options = arguments(__doc__).parse_args()
    cases, encoder = sets.load(options.data), CachedEncoder(options.cache)
    rows = examples(cases, encoder)
    judged = cross_validate(cases, rows, encoder)
    found = systems.gather(judged)
    threshold = SHIPPED.threshold
    print(f"The systems alone would put the threshold at {systems.best_threshold(found)}.")
    print(fit(rows, threshold), systems.measure_error(found, threshold), sep="\n")
    systems.report(found, (threshold, ERRORS["English"]))
    systems.report(found)
    print("| Set | Answers (unfaithful) | AUC | Flagged: clean | unfaithful | Word overlap's AUC |")
    planted = judged.pop("planted")
    for name, results in judged.items():
        report_set(name, results, threshold)
    for kind in sorted({each.case.planted for each in planted}):
        caught = [each.faithfulness < 1 for each in planted if each.case.planted == kind]
        print(f"Planted faults caught, {kind}: {fmean(caught):.0%} of {len(caught)}")
    cascade.report("RAGTruth QA", judged["RAGTruth QA"])


if __name__ == "__main__":
    main()
