"""How often the default gate is wrong: python -m benchmarks.gate [--trials 1000] [--sizes]

Seeded samples are drawn from a profile, with no model, and then go through the product's own rounds, summary,
comparison and gate. `--sizes` also finds how many samples each check needs to fail a fault.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from statistics import fmean

from tests.simulations.gate import DEFAULT, HEALTHY, LENGTHS, Profile, simulate

MARGINAL = Profile(ruler=0.88, faithfulness=0.92, misses=0.015, uncited=0.07, abstains=0.07)
MARGINAL = replace(MARGINAL, recall=0.78, correct=0.78, relevant=0.78, declines=0.7)
FAULTS = {
    "ruler_floor": ("RULER 78", {"ruler": 0.78}),
    "ruler_headroom": ("15 points lower past production", {"past_production": 0.15}),
    "depth_gap": ("30 points lower mid-context", {"mid_context": 0.3}),
    "ruler_drop": ("15 points under the baseline", {"ruler": 0.78}),
    "faithfulness": ("0.80", {"faithfulness": 0.8}),
    "faithfulness_drop": ("0.10 under the baseline", {"faithfulness": 0.86}),
    "citation_miss_rate": ("0.05", {"misses": 0.05}),
    "uncited_rate": ("0.20", {"uncited": 0.2}),
    "wrong_abstention_rate": ("0.20", {"abstains": 0.2}),
    "span_recall": ("0.50", {"recall": 0.5}),
    "correctness": ("0.50", {"correct": 0.5}),
    "answer_relevance": ("0.50", {"relevant": 0.5}),
    "right_abstention_rate": ("0.20", {"declines": 0.2}),
    "abstention_rate": ("0.50", {"abstains": 0.5}),
    "answer_relevance_drop": ("0.25 under the baseline", {"relevant": 0.67}),
    "span_recall_drop": ("0.15 under the baseline", {"recall": 0.75}),
    "correctness_drop": ("0.15 under the baseline", {"correct": 0.7}),
}


def _size_that_catches(check, fault, trials):
    """The least size at which the check fails decidedly four times in five."""
    is_ruler = check.startswith(("ruler", "depth"))
    for size in (10, 20, 50, 100, 200, 400) if is_ruler else (25, 50, 100, 200, 400, 800):
        sizes = (0, size) if is_ruler else (size, 0)
        results = (simulate(HEALTHY, replace(HEALTHY, **fault), *sizes, trial) for trial in range(trials))
        outcomes = [next(c.outcome for c in result.checks if c.name == check) for result in results]
        if outcomes.count("fail") >= 0.8 * trials:
            return f"{size} {'samples a task' if is_ruler else 'questions'}"
    return f"over {size}"


def _cases():
    """Yield each case's name, its profiles and sizes, and the least and the most of its jobs that should ship."""
    yield "healthy, 50 questions", (HEALTHY, HEALTHY, 50, 0), 0.85, 1
    yield "healthy, 200 questions", (HEALTHY, HEALTHY, 200, 0), 0.95, 1
    yield "healthy, 50 questions, no baseline", (None, HEALTHY, 50, 0), 0.85, 1
    yield "healthy, 50 questions, 90% repeat", (HEALTHY, replace(HEALTHY, repeatable=0.9), 50, 0), 0.85, 1
    yield "just inside the thresholds, 50 questions", (MARGINAL, MARGINAL, 50, 0), 0, 1
    for field in ("correct", "recall", "relevant", "faithfulness"):
        worse = replace(HEALTHY, **{field: getattr(HEALTHY, field) - 0.15})
        yield f"{field} 15 points down, 50 questions", (HEALTHY, worse, 50, 0), 0, 0.1
    yield "15 points more refusals, 50 questions", (HEALTHY, replace(HEALTHY, abstains=0.18), 50, 0), 0, 0.1
    for samples, name in ((DEFAULT, "ruler: {}"), (20, "quick")):
        yield f"healthy, {name}", (HEALTHY, HEALTHY, 0, samples), 0.85 * (samples == DEFAULT), 1
        yield f"15 points down, {name}", (HEALTHY, replace(HEALTHY, ruler=0.78), 0, samples), 0, 0.1
        for score in (0.93, 0.99):
            blind = replace(HEALTHY, ruler=score, mid_context=0.2)
            yield f"{score:.0%}, and 20 points less mid-context, {name}", (None, blind, 0, samples), 0, 0.1


def _show(name, case, least, most, trials):
    """Print the case's row, and tell whether it breaks a promise: that faults do not ship, nor health get `fix`."""
    results = [simulate(*case, trial) for trial in range(trials)]
    share = {word: fmean(each.verdict == word for each in results) for word in ("ship", "inconclusive", "fix")}
    held = Counter(check.name for each in results for check in each.checks if check.outcome != "pass")
    is_broken = share["ship"] > most or (least and share["fix"] >= 0.01)
    line = f"{name}, {trials} trials: " + ", ".join(f"{word} {value:.1%}" for word, value in share.items())
    line += "; held by " + ", ".join(f"{check} {count / trials:.1%}" for check, count in held.most_common(5))
    if case[3]:
        line += f"; {fmean(each.ruler.at(LENGTHS[1]).score.n for each in results):.0f} samples at the production length"
    print(line + ("  BROKEN" if is_broken else f"  (the aim is {least:.0%})" * (share["ship"] < least)), flush=True)
    return is_broken


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000, help="RULER's cases get a fifth as many")
    parser.add_argument("--only", default="", help="words that the names of the cases to run hold")
    parser.add_argument("--sizes", action="store_true")
    arguments = parser.parse_args()
    trials, cases = arguments.trials, [case for case in _cases() if arguments.only in case[0]]
    broken = [_show(*case, trials // 5 if case[1][3] else trials) for case in cases]
    for check, (words, fault) in FAULTS.items() if arguments.sizes else ():
        print(f"{check} ({words}): {_size_that_catches(check, fault, trials // 10)}", flush=True)
    return int(any(broken))


if __name__ == "__main__":
    sys.exit(main())
