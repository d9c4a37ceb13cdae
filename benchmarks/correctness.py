"""How well correctness tells FinanceBench's right answers from its wrong ones: python -m benchmarks.correctness DATA

Its questions are split in two by a hash, so that a change can be developed on one half and measured on the other.
"""

import argparse
import hashlib
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from rag_eval.judges.local import LocalJudge
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer, Question
from rag_eval.score import score
from tests.simulations.items import rows

TARGET = 0.86
SCORERS = ("correctness", "word_match")


def half_of(question):
    return "second half" if hashlib.sha256(question.encode()).digest()[0] % 2 else "first half"


def scores_of(row):
    case = Case(
        Question(id="q", question=row["question"], answer=row["reference"]), Answer(id="q", answer=row["response"])
    )
    return score([case], [METRICS[name] for name in SCORERS], LocalJudge())[0].scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    agreed = defaultdict(lambda: {True: [], False: []})
    for row in rows(parser.parse_args().data / "financebench.jsonl"):
        if row["judged"] != "Refusal":
            is_right, scores = row["judged"] == "Correct Answer", scores_of(row)
            for name in SCORERS:
                for part in (half_of(row["question"]), "all"):
                    agreed[name, part][is_right].append((scores.get(name, 0) >= 0.5) == is_right)
    for (name, part), by_label in sorted(agreed.items()):
        counts = " and ".join(f"{sum(each)} of {len(each)}" for each in by_label.values())
        print(
            f"{name}, {part}: balanced accuracy {fmean(map(fmean, by_label.values())):.3f} ({counts} right and wrong)"
        )
    return int(fmean(map(fmean, agreed["correctness", "all"].values())) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
