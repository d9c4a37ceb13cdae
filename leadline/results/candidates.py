"""Reads finished jobs as candidates, and recommends one of them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from leadline.core import stats
from leadline.core.sections import show_effective
from leadline.core.stats import Figure
from leadline.evaluations import planned
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.plan import Plan
from leadline.evaluations.base.series import Entry
from leadline.evaluations.sweep.report import show_sweep_length
from leadline.results.scores import Scores
from leadline.results.shapes import Result
from leadline.variants.choosing import RESERVE, Candidate, Quality, allow_for_tries, by_key, choose, make_rule
from leadline.variants.context import enough_context
from leadline.variants.shapes import Recommendation, VariantView
from leadline.variants.spec import Recommend
from rag_eval.metrics import metric_named

# Faithfulness alone rewards saying little, so whether the answer is right comes first.
_USUAL_QUALITY = ("correctness", "faithfulness", "answer_relevance")


def recommend(candidates: Sequence[Candidate], wanted: Recommend) -> Recommendation:
    """Choose one, and fill in each candidate's view."""
    allow_for_tries(candidates)
    rule = make_rule(wanted, candidates)
    if any(each.view.left_early for each in candidates):
        rule = replace(rule, reserve=RESERVE)
    made = choose(candidates, rule)
    made.context = enough_context(candidates, made.variant or made.best, rule)
    return made


def make_candidate(view: VariantView, result: Result, scores: Scores, length: int | None) -> Candidate:
    """Complete a view from its job's result. `length` is the job's production length."""
    view.verdict = result.verdict
    view.held_by = [check.name for check in result.checks if check.outcome != "pass"]
    _add_prices(view, result)
    qualities = dict([*_of_rag(result, scores), *_of_ruler(result, scores, length), *_of_series(scores)])
    return Candidate(
        view,
        {name: qualities[name] for name in _in_usual_order(list(qualities), result.rag.metrics if result.rag else ())},
        list(result.checks),
        list(_lengths(result)),
    )


def qualities_planned(job: Plan) -> dict[str, str]:
    """Name what a job's quality could mean, the default first, each with its evaluation."""
    names: dict[str, str] = {}
    for evaluation, plan in planned(job):
        if evaluation.name in Scores.model_fields:
            names |= dict.fromkeys(getattr(plan, "metrics", [evaluation.name]), evaluation.name)
        else:
            series = evaluation.baselines.brief(Part(job, plan, [])).scores
            names |= {each.check.removesuffix("_drop"): evaluation.name for each in series if each.check}
    return {name: names[name] for name in _in_usual_order(list(names), [n for n in names if names[n] == "rag"])}


def _in_usual_order(names: Sequence[str], of_rag: Collection[str]) -> list[str]:
    """Put first the most telling of the RAG checks, then the other evaluations, and last the other RAG checks."""
    rest = sorted((name for name in names if name not in _USUAL_QUALITY), key=lambda name: name in of_rag)
    return [*(name for name in _USUAL_QUALITY if name in names), *rest]


def _add_prices(view: VariantView, result: Result) -> None:
    if result.rag:
        each = result.rag.per_query
        view.tokens = stats.total([each[name] for name in ("prompt_tokens", "completion_tokens") if name in each])
        view.cost, view.context = each.get("cost", Figure()), each.get("context_characters", Figure())
        view.latency_ms = each.get("latency_ms_p50", Figure())
        return
    usage, view.latency_ms = result.usage, result.usage.latency_ms or Figure()
    if asked := view.latency_ms.n:
        view.tokens, view.cost = (Figure(value=n and n / asked, n=asked) for n in (usage.tokens, usage.cost))


def _of_rag(result: Result, scores: Scores) -> Iterator[tuple[str, Quality]]:
    seen: Counter[str] = Counter()
    keys = []
    for question in scores.rag.values():
        seen[question.fingerprint] += 1
        keys.append(f"{question.fingerprint}:{seen[question.fingerprint]}")
    for name, figure in result.rag.metrics.items() if result.rag else ():
        entries = (
            Entry(key, question.value(name), question.conversation or key)
            for key, question in zip(keys, scores.rag.values(), strict=True)
        )
        if figure.value is not None:
            yield name, Quality(figure, by_key(entries), 1 if metric_named(name).better == "higher" else -1)


def _of_ruler(result: Result, scores: Scores, length: int | None) -> Iterator[tuple[str, Quality]]:
    row = result.ruler and (result.ruler.at(length) or result.ruler.lengths[-1])
    if row and row.score.value is not None:
        ours = (sample for sample in scores.ruler if sample.length == row.length)
        entries = (Entry(f"{each.task}:{each.index}", each.official, str(each.cluster), each.task) for each in ours)
        yield "ruler", Quality(row.score.scaled(0.01), by_key(entries), unit="samples")


def _of_series(scores: Scores) -> Iterator[tuple[str, Quality]]:
    for series in (series for each in scores.series.values() for series in each):
        scored = [entry for entry in series.entries if entry.score is not None]
        parts = sorted({entry.part for entry in scored})
        strata = [stats.clustered((e.cluster, e.score or 0) for e in scored if e.part == part) for part in parts]
        if series.check and scored:
            yield series.check.removesuffix("_drop"), Quality(stats.stratified(strata), by_key(scored), unit="samples")


def _lengths(result: Result) -> Iterator[str]:
    if ruler := result.ruler:
        measured = {row.length: row.is_measured for row in ruler.lengths}
        yield f"RULER's effective length: {show_effective(ruler.effective_length, measured)}."
    if result.rag and result.rag.sweep:
        yield f"The sweep's effective length: {show_sweep_length(result.rag.sweep)}."
