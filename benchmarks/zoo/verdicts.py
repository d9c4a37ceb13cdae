"""The default gate's verdict on good and bad systems: python -m benchmarks.zoo.verdicts DATA_FOLDER

Each system answers a pool of real questions in a real job. Sets of 50 and 200 are then drawn from its scored samples,
with replacement, and each is summed up and gated by the product.
"""

import argparse
import random
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from leadline.results.summary import summarise
from tests.simulations import items
from tests.simulations.systems import BAD, GOOD, job_of, scored

SIZES = (50, 200)
SHOWN = ("correctness", "answer_relevance", "faithfulness")
DATA = {
    "xquad.en": lambda folder: items.squad(folder / "xquad" / "xquad.en.json"),
    "xquad.de": lambda folder: items.squad(folder / "xquad" / "xquad.de.json"),
    "xquad.zh": lambda folder: items.squad(folder / "xquad" / "xquad.zh.json"),
    "covidqa": lambda folder: items.squad(folder / "covidqa" / "covidqa_ccby.json"),
    "chroma": lambda folder: items.chroma(folder / "chroma"),
    "mtrag": lambda folder: items.mtrag(folder / "mtrag.jsonl"),
    "financebench.right": lambda folder: items.financebench(folder / "financebench.jsonl", "Correct Answer"),
    "financebench.wrong": lambda folder: items.financebench(folder / "financebench.jsonl", "Incorrect Answer"),
}


def verdicts(plan, part, size, draws):
    found = Counter()
    for draw in range(draws):
        chosen = random.Random(draw).choices(part.samples, k=size)
        samples = [each.model_copy(update={"question_id": str(n)}) for n, each in enumerate(chosen)]
        found[summarise(plan, {"rag": replace(part, samples=samples)})[0].verdict] += 1
    return found


def show(system, is_good, arguments):
    """Print the system's row, and tell whether it meets the targets."""
    found, corpus = DATA[system.data](arguments.data)
    result, plan, part = scored(job_of(system, items.drawn(found, arguments.pool, arguments.seed), corpus))
    counts = [verdicts(plan, part, size, arguments.draws) for size in SIZES]
    shares = [[count[word] / arguments.draws for word in ("ship", "inconclusive", "fix")] for count in counts]
    values = [result.rag.metrics[name].value if name in result.rag.metrics else None for name in SHOWN]
    is_met = all(ship >= 0.85 and fix <= 0.02 if is_good else not ship for ship, _, fix in shares)
    cells = [
        f"{(*GOOD, *BAD).index(system)} {system.name}",
        result.verdict + "".join(f", {check.name}" for check in result.checks if check.outcome != "pass"),
        *("–" if value is None else f"{value:.2f}" for value in values),
        *("/".join(f"{100 * share:.0f}" for share in each) for each in shares),
    ]
    print(" | ".join(cells) + ("" if is_met else " | MISSED"), flush=True)
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pool", type=int, default=200, help="how many questions each system answers")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1, help="of the pool; the rules were developed on 0")
    parser.add_argument("--only", type=int, nargs="*", help="the systems' places in the table, from 0")
    arguments = parser.parse_args()
    print("system | verdict on the pool", *SHOWN, *(f"% ship/inconclusive/fix at {n}" for n in SIZES), sep=" | ")
    systems = [system for n, system in enumerate((*GOOD, *BAD)) if not arguments.only or n in arguments.only]
    met = [show(system, system in GOOD, arguments) for system in systems]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
