"""How often the judge's test turns the local judge away: python -m benchmarks.judge.planted DATA [--jobs N]

Each job is 12 real answers, drawn with a seed, from RAGTruth QA, MTRAG or MEMERAG's English part. A judge passes as
soon as it has the first 8 right, so few jobs plant all 20. The chance of being turned away follows from its error rate.
"""

import argparse
import random
from collections import Counter
from math import comb
from pathlib import Path

from benchmarks.judge import data
from rag_eval.judges import planted
from rag_eval.judges.local import LocalJudge
from rag_eval.records import Answer


def _systems(folder: Path) -> dict[str, list[Answer]]:
    english = [case for case in data.memerag(folder) if case.system == "en"]
    sets = {"RAGTruth QA": data.ragtruth(folder, "qa"), "MTRAG": data.mtrag(folder), "MEMERAG": english}
    return {name: [case.answer for case in cases] for name, cases in sets.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", type=int, default=5, help="for each set")
    given, judge, chance, tests = parser.parse_args(), LocalJudge(), random.Random(0), []
    for name, answers in _systems(given.data).items():
        own = [planted.examine(judge, chance.sample(answers, planted.MOST_ANSWERS)) for _ in range(given.jobs)]
        wrong = Counter(each.kind for test in own for each in test.wrong)
        print(f"{name}: {sum(test.passed for test in own)} of {len(own)} passed; errors: {dict(wrong)}", flush=True)
        tests += own
    errors, count = sum(len(test.wrong) for test in tests), sum(test.faults.of + test.copies.of for test in tests)
    rate, most = errors / count, planted.MOST
    away = sum(comb(most, n) * rate**n * (1 - rate) ** (most - n) for n in range(planted.MOST_WRONG + 1, most + 1))
    worst = max(len(test.wrong) for test in tests)
    print(f"{errors} errors in {count}, at most {worst} in one job. At that rate, {away:.3%} of jobs turn it away.")


if __name__ == "__main__":
    main()
