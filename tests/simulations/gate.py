"""Draws a job's samples from a profile, with no model, and puts them through the product's own summary and gate."""

import random
from dataclasses import dataclass
from functools import partial

import ruler
from leadline.evaluations.base.evaluation import Brief, Part
from leadline.evaluations.base.plan import BaselinePlan, Plan
from leadline.evaluations.rag.compare import question_scores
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
        plan.samples, groups = 100, baseline and group_sizes(baseline.scores)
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
