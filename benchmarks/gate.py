"""How often the default gate is wrong: python -m benchmarks.gate [--trials 1000] [--sizes]

Seeded samples are drawn from a profile, with no model, and then go through the product's own rounds, summary,
comparison and gate. `--sizes` also finds how many samples each check needs to fail a fault.
"""

import argparse
import random
import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import ruler
from leadline.evaluations.base.evaluation import Brief, Part
from leadline.evaluations.base.plan import BaselinePlan, Plan
from leadline.evaluations.rag.baseline import question_scores
from leadline.evaluations.rag.shapes import RagPlan, RagSample
from leadline.evaluations.ruler.fast.course import holds_open
from leadline.evaluations.ruler.fast.paired import group_sizes
from leadline.evaluations.ruler.fast.rounds import run_rounds
from leadline.evaluations.ruler.fast.schedule import make_schedule
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.shapes import RulerPlan
from leadline.gate.thresholds import Gate
from leadline.results.summary import summarise
from rag_eval.metrics import JOB_METRICS

LENGTHS = [4096, 32768, 40960]
REFERENCES = {"niah_multivalue": 4, "niah_multiquery": 4, "vt": 5, "cwe": 10, "fwe": 3}
DEFAULT = "default"
"""In place of a number of samples: `ruler: {}`, which is v1 in fast mode. A number runs `quick` with that many."""
METHOD = {"by_meaning": {"correctness": 1, "answer_relevance": 1}}


@dataclass(frozen=True)
class Profile:
    ruler: float = 0.93
    past_production: float = 0.0
    mid_context: float = 0.0
    faithfulness: float = 0.96
    misses: float = 0.005
    uncited: float = 0.03
    abstains: float = 0.03
    recall: float = 0.9
    correct: float = 0.85
    relevant: float = 0.92
    declines: float = 0.9
    """The share of unanswerable questions that it refuses."""
    repeatable: float = 0.7
    """The share of samples that come out the same in a job and in its baseline. The rest are drawn afresh."""


HEALTHY = Profile()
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


def _hits(rng, chance, count):
    """Outcomes within one answer or haystack go together: their correlation is 0.25."""
    own = rng.betavariate(3 * chance, 3 * (1 - chance))
    return [float(rng.random() < own) for _ in range(count)]


def _answer(rng, profile, index):
    answerable = index % 10 > 0
    abstains = rng.random() < (profile.abstains if answerable else profile.declines)
    uncited, ratios = rng.random() < profile.uncited, {}
    scores = {"abstention_rate": abstains, f"{'wrong' if answerable else 'right'}_abstention_rate": abstains}
    if answerable:
        scores |= {"span_recall": rng.random() < profile.recall, "correctness": rng.random() < profile.correct}
    claims, citations = rng.randint(1, 8), 0 if uncited else rng.randint(1, 5)
    if not abstains:
        scores |= {"uncited_rate": uncited, "faithfulness": sum(_hits(rng, profile.faithfulness, claims)) / claims}
        scores["unfaithful_rate"] = scores["faithfulness"] < 1
        scores["answer_relevance"] = rng.random() < profile.relevant
        ratios["citation_miss_rate"] = (int(sum(_hits(rng, profile.misses, citations))), citations)
    return RagSample(question_id=str(index), question="", fingerprint=str(index), scores=scores, ratios=ratios)


def _sample(rng, profile, task, length, index, haystack=None):
    depths = random.Random(f"{task}{length}{index}")
    chance = profile.ruler - profile.past_production * (length > LENGTHS[1])
    found = [(depths.random(), hit) for hit in _hits(rng, chance, REFERENCES.get(task, 1))]
    if has_depth := ruler.TASKS[task].has_depth:
        lost = rng.random() < profile.mid_context / chance
        found = [(depth, hit * (not lost or ruler.zone(depth) != "middle")) for depth, hit in found]
    score = sum(hit for _, hit in found) / len(found)
    cell = {"task": task, "length": length, "index": index, "haystack": haystack, "chained": task == "vt"}
    return RulerSample(**cell, official=score, strict=score, found=found if has_depth else [])


def _luck(profile, trial, run, key):
    shared = random.Random(f"repeat {trial} {key}").random() < profile.repeatable
    return random.Random(f"{trial} {key} {shared or run}")


def _questions(job, profile, luck, size, baseline):
    metrics = [metric.name for metric in JOB_METRICS if metric.target is not None]
    judged = {"judged": list(METHOD["by_meaning"]), "judge_label": None, "method": METHOD}
    plan = RagPlan.model_construct(source="recorded", metrics=metrics, **judged)
    return Part(job, plan, [_answer(luck(index), profile, index) for index in range(size)], baseline)


def _long_context(job, profile, luck, samples, baseline):
    suite, mode = ("v1", "fast") if samples == DEFAULT else ("quick", "canonical")
    tasks, method = [ruler.TASKS[name] for name in ruler.SUITES[suite]], {"substitutes": [], "mode": mode}
    plan = RulerPlan.model_construct(suite=suite, mode=mode, tasks=tasks, lengths=LENGTHS, method=method, labels=[""])
    part = Part(job, plan, [], baseline)

    def draw(*cell, haystack=None):
        return _sample(luck(cell), profile, *cell, haystack)

    def ask(haystacks):
        return [draw(each.task, each.length, n, haystack=each.number) for each in haystacks for n in each.indices]

    if mode == "fast":
        groups = baseline and group_sizes(baseline.scores)
        plan.schedule = make_schedule(tasks, LENGTHS, 100, opening=LENGTHS[1:], repeated=LENGTHS[1:2], groups=groups)
        part.samples = run_rounds(plan.schedule, job.gate.ruler_floor, ask, partial(holds_open, part))
    else:
        plan.samples = samples
        part.samples = [draw(task.name, length, n) for task in tasks for length in LENGTHS for n in range(samples)]
    return part


def simulate(before, now, questions, samples, trial):
    """The result of a job with the profile `now`, held against any baseline with the profile `before`."""
    job = Plan(trusted=True, context_length=LENGTHS[1], gate=Gate())
    job.baseline, parts = before and BaselinePlan(label="baseline", scores_id=""), {}
    for name, run, size in (("ruler", _long_context, samples), ("rag", _questions, questions)):
        if size:
            old = before and run(job, before, partial(_luck, now, trial, "baseline"), size, None).samples
            earlier = old and (Brief(question_scores(old), METHOD) if name == "rag" else Brief(old))
            parts[name] = run(job, now, partial(_luck, now, trial, "job"), size, earlier)
    return summarise(job, parts)[0]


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
