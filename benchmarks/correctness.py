"""The local judge's correctness, completeness and relevance beside people's labels.

    python -m benchmarks.correctness DATA [PART ...] [--half first|second]

Each set's questions are split in two by a hash. Changes are developed on the first half and measured on the second.
"""

import argparse
import hashlib
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import yaml
from scipy.stats import spearmanr

from rag_eval.judges.local import LocalJudge
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer, Question
from rag_eval.score import score
from tests.simulations.items import rows

JUDGE = LocalJudge()
LARGEST_GAP, ACCURACY, CORRELATION = 0.04, 0.86, 0.5


def half_of(question, byte=0):
    return "second" if hashlib.sha256(question.encode()).digest()[byte] % 2 else "first"


def case_of(question, reply, gold=None, others=()):
    return Case(Question(id="q", question=question, answer=gold, other_answers=others), Answer(id="q", answer=reply))


def is_right(*case, metric="correctness"):
    return score([case_of(*case)], [METRICS[metric]], JUDGE)[0].scores.get(metric, 0) >= 0.5


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.items()


def evouna(read):
    """Each system's share of right answers, beside people's."""
    gaps = []
    for system, own in grouped(read("evouna_tq"), lambda row: row["system"]):
        ours = [is_right(row["question"], row["response"], row["reference"], row["other_answers"]) for row in own]
        people = [row["people"] for row in own]
        agreed = fmean(a == b for a, b in zip(ours, people, strict=True))
        print(f"EVOUNA {system}: {fmean(ours):.3f}, people {fmean(people):.3f}, agreed on {agreed:.3f} of {len(own)}")
        gaps.append(abs(fmean(ours) - fmean(people)))
    return max(gaps) <= LARGEST_GAP


def financebench(read):
    """The balanced accuracy on the answers that are no refusal."""
    answered = [row for row in read("financebench") if row["judged"] != "Refusal"]
    for metric in ("word_match", "correctness"):
        agreed = {
            label: [is_right(row["question"], row["response"], row["reference"], metric=metric) == label for row in own]
            for label, own in grouped(answered, lambda row: row["judged"] == "Correct Answer")
        }
        accuracy = fmean(map(fmean, agreed.values()))
        counts = " and ".join(f"{sum(agreed[label])} of {len(agreed[label])}" for label in (True, False))
        print(f"FinanceBench {metric}: balanced accuracy {accuracy:.3f} ({counts} right and wrong)")
    return accuracy >= ACCURACY


def ragchecker(read):
    """Spearman's correlation of the difference in completeness with people's preference, over pairs of answers."""

    def completeness(row, side):
        exchange = replace(case_of(row["question"], row[side], row["reference"]).exchange, facts=[])
        return fmean(fact.given for fact in JUDGE.complete(exchange))

    # The first byte of the hash does not divide this file.
    pairs = read("ragchecker_pairs", byte=1)
    for name, value in (("length", lambda row, side: len(row[side])), ("completeness", completeness)):
        ours = [value(row, "second") - value(row, "first") for row in pairs]
        correlation = spearmanr(ours, [row["completeness"] for row in pairs]).statistic
        print(f"RAGChecker {name}: {correlation:.3f} over {len(pairs)} pairs")
    return correlation >= CORRELATION


def relevance(read):
    """The share called relevant of real answers, and of the same answers under other questions."""
    right = [row | {"answer": row["response"]} for row in read("evouna_tq") if row["people"]]
    supported = [row | {"system": row["id"][:2]} for row in read("memerag") if row["people"] == 1]
    for system, own in grouped(right + supported, lambda row: row["system"]):
        own = own[:60]
        shares = [
            fmean(bool(JUDGE.relevant(case_of(row["question"], other["answer"]).exchange)) for row, other in pairs)
            for pairs in (zip(own, own, strict=True), zip(own[:30], own[7:], strict=False))
        ]
        print(f"Relevance {system}: {shares[0]:.2f} of {len(own)} answers, and {shares[1]:.2f} of misplaced ones")
    return True


def written(_):
    """The model-written cases on which the rules were developed."""
    for kind, cases in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text()).items():
        right, wrong = (
            [is_right(case["q"], reply, case["gold"]) for case in cases for reply in case[side]]
            for side in ("right", "wrong")
        )
        print(f"{kind}: passed {sum(right)} of {len(right)} right replies, and {sum(wrong)} of {len(wrong)} wrong ones")
    return True


PARTS = {part.__name__: part for part in (evouna, financebench, ragchecker, relevance, written)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--half", choices=("first", "second"))
    options = parser.parse_args()

    def read(name, byte=0):
        found = rows(options.data / f"{name}.jsonl")
        return [row for row in found if options.half in (None, half_of(row["question"], byte))]

    met = [PARTS[name](read) for name in options.parts or PARTS]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
