"""RULER's scores from a real server, three ways: python -m benchmarks.real_server URL MODEL NLTK_DATA FOLDER

It runs the same tasks as a canonical job, as a fast job whose questions share haystacks, and with NVIDIA's harness.
Each run draws its own samples, so the scores should agree within their intervals. MODEL is a Hugging Face name. The
harness sends the answer prefix in the user's message, so both jobs do that too. FOLDER keeps each run that finishes,
and a run that is already there is not repeated.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean, quantiles

from long_context_eval.eval.synthetic.constants import TASKS as SCORERS

from benchmarks.commands import run_job
from benchmarks.harness import run_harness
from leadline.core import stats

QUESTIONS_OF_A_HAYSTACK = 3


def job_result(arguments, mode, samples):
    folder = arguments.folder / mode
    if not (kept := folder / "result.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        ruler = {"tasks": arguments.tasks, "lengths": [arguments.length], "samples": samples, "mode": mode}
        model = {"url": arguments.url, "name": arguments.model, "concurrency": 1}
        # With no check to decide, a fast job runs one round.
        gate = {"ruler_floor": "off", "depth_gap": "off"}
        kept.write_text(run_job({"model": model, "ruler": ruler | {"prefix": "in-user"}, "gate": gate}, folder).output)
    return json.loads(kept.read_text())


def haystacks(result, task):
    """Return the scores of each haystack's questions."""
    found = defaultdict(list)
    for sample in result["scores"]["ruler"]:
        if sample["task"] == task:
            shared = sample.get("haystack")
            found[sample["index"] if shared is None else shared].append(sample["official"])
    return list(found.values())


def harness_scores(arguments):
    """Score the harness's predictions one at a time with its own scorer, as it reports no interval."""
    folder = arguments.folder / "harness"
    if not any(folder.rglob("summary*.csv")):
        run_harness(arguments, arguments.url, arguments.model, folder, "--tasks", ",".join(arguments.tasks))
    scores = {}
    for task in arguments.tasks:
        rows = map(json.loads, next(folder.rglob(f"pred/{task}.jsonl")).read_text().splitlines())
        scorer = SCORERS["qa" if task.startswith("qa") else "niah"]["metric_fn"]
        scores[task] = [[scorer([row["pred"]], [row["outputs"]]) / 100] for row in rows]
    return scores


def correlation(tasks):
    """Return the correlation between two questions of one haystack, each taken from its own task's mean."""
    products, squares = [], []
    for groups in tasks:
        mean = fmean(score for group in groups for score in group)
        for group in groups:
            gaps = [score - mean for score in group]
            products += [first * second for at, first in enumerate(gaps) for second in gaps[:at]]
            squares += [gap * gap for gap in gaps]
    return fmean(products) / fmean(squares) if any(squares) else 0


def figure(tasks):
    return stats.stratified([[(sum(group), len(group)) for group in groups] for groups in tasks]).scaled(100)


def shown(score):
    return f"{score.value:5.1f} ({score.low:.0f} to {score.high:.0f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("nltk_data", type=Path)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--tasks", nargs="+", default=["niah_multikey_2", "qa_1"], help="niah_multikey_* or qa_*")
    parser.add_argument("--length", type=int, default=3072)
    parser.add_argument("--samples", type=int, default=16, help="haystacks for each task; 13 or more")
    arguments = parser.parse_args()
    results = {
        "alone": job_result(arguments, "canonical", arguments.samples),
        "shared": job_result(arguments, "fast", arguments.samples * QUESTIONS_OF_A_HAYSTACK),
    }
    runs = {name: {task: haystacks(result, task) for task in arguments.tasks} for name, result in results.items()}
    runs["harness"] = harness_scores(arguments)
    for tasks in [[task] for task in arguments.tasks] + [arguments.tasks]:
        print(" and ".join(tasks))
        scores = {name: figure([run[task] for task in tasks]) for name, run in runs.items()}
        for name, score in scores.items():
            gap = "" if name == "alone" else f", less alone {shown(stats.difference(score, scores['alone']))}"
            print(f"  {name:8}{shown(score)} of {score.n}{gap}")
    shared, random = list(runs["shared"].values()), Random(0)
    redrawn = [correlation([random.choices(groups, k=len(groups)) for groups in shared]) for _ in range(2000)]
    low, *_, high = quantiles(redrawn, n=40)
    print(f"Correlation within a haystack: {correlation(shared):.2f} ({low:.2f} to {high:.2f}, by the bootstrap)")
    for name, result in results.items():
        print(f"Usage, {name}: {result['usage']}")


if __name__ == "__main__":
    main()
