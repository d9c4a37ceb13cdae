"""Works out the local judge's constants, and measures it on labelled systems: python -m benchmarks.judge.accuracy DATA

It fits the head, picks the threshold, and measures the error in each language. It fails if these are not the ones in
rag_eval/judges/local/fitted.py. The targets are reported with each data set left out of the threshold and the error.
"""

import sys
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from benchmarks.judge import cascade, sets, systems
from benchmarks.judge.baselines import word_overlap
from benchmarks.judge.cache import CachedEncoder, arguments
from benchmarks.judge.data import Judged
from benchmarks.judge.fit import fit, judge
from benchmarks.judge.systems import System
from rag_eval.judges.calibration import Estimate, auc
from rag_eval.judges.local import fitted
from rag_eval.judges.local.fitted import MeasuredError

_LEAST_AUC = 0.72


def auc_of(results: Sequence[Judged], risks: Sequence[float] | None = None) -> Estimate:
    bad, sources = np.array([not each.case.faithful for each in results]), [each.case.source for each in results]
    return auc(bad, np.array(risks or [each.judgement.risk for each in results]), sources)


def report_sets(judged: Mapping[str, Sequence[Judged]], threshold: float) -> None:
    print("| Set | Answers (unfaithful) | AUC | Flagged: clean | unfaithful | Word overlap's AUC |")
    for name, results in judged.items():
        bad = np.array([not each.case.faithful for each in results])
        flagged = np.less(System(name, "", list(results)).scores(threshold), 1)
        ours, overlap = auc_of(results), auc_of(results, [word_overlap(each.case.answer)[1] for each in results])
        print(
            f"| {name} | {len(results)} ({bad.sum()}) | {ours.value:.2f} ({ours.low:.2f} to {ours.high:.2f}) "
            f"| {flagged[~bad].mean():.0%} | {flagged[bad].mean():.0%} | {overlap.value:.2f} |"
        )


def errors_by_language(english: MeasuredError, others: Sequence[System], threshold: float) -> dict[str, MeasuredError]:
    """One system cannot show how systems differ, so a language's own gap is added to the error of English."""
    scored = [each for each in others if auc_of(each.answers).value >= _LEAST_AUC]
    own = {each.name: systems.rounded(np.add(english, systems.gaps(each, threshold))) for each in scored}
    return {"English": english} | own


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--without-adapter", action="store_true", help="fit and measure the model as it is published")
    options = parser.parse_args()
    cases, languages = sets.load(options.data), sets.languages(options.data)
    encoder = CachedEncoder(options.cache, adapted=not options.without_adapter)
    shipped = fitted.SHIPPED, dict(fitted.ERRORS), fitted.RECORDS_ERROR
    # Or a language that is not scored today could never be measured.
    fitted.ERRORS.update(dict.fromkeys(languages, fitted.UNKNOWN_ERROR))
    head = fit(cases, encoder)
    judged = {name: judge(listed, head, encoder) for name, listed in cases.items()}
    english, *others = (System("MEMERAG", name, judge(listed, head, encoder)) for name, listed in languages.items())
    found = [*systems.gather(judged), english]
    threshold = systems.best_threshold(found)
    errors = errors_by_language(systems.measure_error(found, threshold), others, threshold)
    describers = [each for each in found if all(answer.judgement.on_records for answer in each.answers)]
    on_records = systems.rounded(np.max([systems.gaps(each, threshold) for each in describers], axis=0))
    print(head.at(threshold), errors, on_records, "\nWith each data set left out:", sep="\n")
    systems.report((each, *systems.left_out(each, found)) for each in found)
    print("\nWith the constants above:")
    wider = errors["English"].or_wider(on_records)
    systems.report((each, threshold, wider if each in describers else errors["English"]) for each in found)
    systems.report((each, threshold, errors.get(each.name, fitted.UNKNOWN_ERROR)) for each in others)
    planted = judged.pop("planted")
    # The first half of the English answers was read to find the judge's faults.
    unread = {"English, second half": [each for each in english.answers if each.case.source % 2]}
    report_sets(judged | unread | {each.name: each.answers for each in (english, *others)}, threshold)
    for kind in sorted({each.case.planted for each in planted}):
        caught = [each.faithfulness < 1 for each in planted if each.case.planted == kind]
        print(f"Planted faults caught, {kind}: {fmean(caught):.0%} of {len(caught)}")
    cascade.report("RAGTruth QA", judged["RAGTruth QA"])
    return int(not options.without_adapter and (head.at(threshold), errors, on_records) != shipped)


if __name__ == "__main__":
    sys.exit(main())
