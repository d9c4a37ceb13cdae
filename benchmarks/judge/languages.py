"""Measures the local judge on MEMERAG's five languages: python -m benchmarks.judge.languages DATA

Nothing was fitted on these answers. A language is scored only if its AUC here is 0.72 or more.
"""

from statistics import fmean

from benchmarks.judge import data, systems
from benchmarks.judge.accuracy import report_set
from benchmarks.judge.cache import CachedEncoder, arguments
from benchmarks.judge.data import Judged
from rag_eval.judges.local.fitted import ERRORS, SHIPPED, WIDEST_ERROR
from rag_eval.judges.local.judge import judge_claims
from tests.judging import split_claims


def main() -> None:
    options = arguments(__doc__).parse_args()
    encoder = CachedEncoder(options.cache)
    # Or the languages that are not scored today could never be measured.
    ERRORS.update({name: WIDEST_ERROR for name in ("German", "Spanish", "French", "Hindi") if name not in ERRORS})
    judged = (
        Judged(case, judge_claims(case.answer, split_claims(case.answer), ["faithfulness"], SHIPPED, encoder=encoder))
        for case in data.memerag(options.data)
    )
    print("| Language | Answers (unfaithful) | AUC | Flagged: clean | unfaithful | Word overlap's AUC |")
    for system in systems.gather({"MEMERAG": [each for each in judged if each.judgement.scores]}):
        report_set(system.name, system.answers, SHIPPED.threshold)
        print(f"  People's share is {system.share:.2f}, and ours {fmean(system.scores(SHIPPED.threshold)):.2f}.")


if __name__ == "__main__":
    main()
