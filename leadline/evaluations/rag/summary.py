"""Works out the RAG checks' figures, and withholds any that the answers together show to be misread.

A conversation, a question's repeats and an answer's citations are each one cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Part, Spent
from leadline.evaluations.rag.labelling import judges_error
from leadline.evaluations.rag.shapes import RagPlan, RagResult, RagSample
from leadline.labels.audit import FEWEST
from rag_eval.citations.plausibility import FROM_MARKERS, weigh_signs
from rag_eval.judges.base import Failure
from rag_eval.metrics import Metric, metric_named
from rag_eval.metrics.metric import SPANS
from rag_eval.reading.importing import SPAN_DROPPED

_MOST_STRATA = 50
_LATENCIES = {"latency_p50_ms": 0.5, "latency_p95_ms": 0.95}
_PER_QUERY = {"latency_ms_p50": "latency_p50_ms", "latency_ms_p95": "latency_p95_ms"}
_PER_QUERY |= {key: key for key in ("prompt_tokens", "completion_tokens", "cost", "steps")}


def summarise_rag(part: Part[RagPlan, RagSample]) -> RagResult:
    plan, facts = part.plan, part.samples
    return RagResult(
        judge=plan.judge_label,
        judge_test=part.job.judge_tests.get("judge"),
        questions=len({fact.question_id for fact in facts}),
        read=plan.read,
        metrics={metric: figure_of(metric, facts) for metric in plan.metrics},
        coverage={metric: coverage_of(metric, facts) for metric in plan.metrics},
        strata=_strata([metric.name for metric in judged_first(plan.metrics) if metric.headline], facts),
        causes=dict(Counter(fact.cause for fact in facts if fact.cause).most_common()),
        per_query=_per_query(facts),
        method=plan.method | ({"also_answered_by": others} if (others := part.job.also_answered) else {}),
    )


def judged_first(names: Iterable[str]) -> list[Metric]:
    """Return the metrics in the order in which they are checked and shown."""
    return sorted(map(metric_named, names), key=lambda metric: not metric.judged)


def spent_on(part: Part[RagPlan, RagSample]) -> Spent:
    """List what the job spent. Recorded answers were paid for earlier, so they are no part of it."""
    asked = [] if part.plan.source == "recorded" else [sample.usage for sample in part.samples]
    return Spent(asked, [usage for sample in part.samples for usage in (sample.judge_usage, sample.audit_usage)])


def figure_of(metric: str, facts: Sequence[RagSample]) -> Figure:
    """Return the metric's figure, with an interval that allows both for chance and for its judge's error."""
    return _by_chance(metric, facts).widened(*judges_error(metric, facts) or (0, 0))


def _by_chance(metric: str, facts: Sequence[RagSample]) -> Figure:
    corrected = stats.corrected([(fact.cluster, *fact.paired[metric]) for fact in facts if metric in fact.paired])
    if corrected.n >= FEWEST:
        return corrected
    if metric == "faithfulness" and any(fact.unaudited is not None for fact in facts):
        return stats.screened_mean([(f.cluster, f.scores[metric], f.unaudited) for f in facts if metric in f.scores])
    sums: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    for fact in facts:
        score, count = (fact.scores[metric], 1) if metric in fact.scores else fact.ratios.get(metric, (0, 0))
        sums[fact.cluster][0] += score
        sums[fact.cluster][1] += count
    return stats.ratio((score for score, _ in sums.values()), (count for _, count in sums.values()))


def coverage_of(metric: str, facts: Sequence[RagSample]) -> Coverage:
    scored = sum(metric in fact.scores or metric in fact.ratios for fact in facts)
    lost = sum(fact.problem is not None or metric in fact.failures for fact in facts)
    return Coverage(scored=scored, planned=scored + lost)


def _strata(metrics: Sequence[str], facts: Sequence[RagSample]) -> dict[str, dict[str, dict[str, Figure]]]:
    groups: dict[str, dict[str, list[RagSample]]] = defaultdict(lambda: defaultdict(list))
    for fact in facts:
        for dimension, values in fact.strata.items():
            for value in values:
                groups[dimension][value].append(fact)
    return {
        dimension: {
            value: {metric: figure_of(metric, members) for metric in metrics}
            for value, members in sorted(sorted(strata.items(), key=lambda item: -len(item[1]))[:_MOST_STRATA])
        }
        for dimension, strata in groups.items()
    }


def _per_query(facts: Sequence[RagSample]) -> dict[str, Figure]:
    figures = {name: amount_of(key, facts) for name, key in _PER_QUERY.items()}
    figures["context_characters"] = stats.mean_amount([n for fact in facts if (n := fact.context_characters)])
    return {name: figure for name, figure in figures.items() if figure.n}


def amount_of(key: str, facts: Sequence[RagSample]) -> Figure:
    """Return what an answer takes, by its key in the gate, over the answers that record it."""
    if key in _LATENCIES:
        return stats.quantile((fact.latency_ms for fact in facts if fact.latency_ms is not None), _LATENCIES[key])
    if key == "steps":
        return stats.mean_amount([fact.steps for fact in facts if fact.steps is not None])
    fields = ("prompt_tokens", "completion_tokens") if key == "tokens" else (key,)
    amounts: list[list[Any]] = [[getattr(fact.usage, field, None) for field in fields] for fact in facts]
    return stats.mean_amount([sum(parts) for parts in amounts if None not in parts])


def withhold_misread(part: Part[RagPlan, RagSample]) -> None:
    answered = [sample for sample in part.samples if sample.signs is not None]
    if doubt := weigh_signs([sample.signs or [] for sample in answered]):
        _withhold(part.samples, set(FROM_MARKERS) & set(part.plan.metrics), f"{doubt.message}.")
        for sample in answered:
            sample.cause = None if sample.cause == "cited_wrongly" else sample.cause
    lost = [sample for sample in part.samples if SPAN_DROPPED in sample.strata.get("tag", ())]
    if 2 * len(lost) > len(part.samples):
        message = (
            f"{len(lost):,} of {len(part.samples):,} questions, such as '{lost[0].question_id}', lost a span when the "
            "set was imported. Import it again with the documents that its spans were taken from."
        )
        _withhold(part.samples, [name for name in part.plan.metrics if SPANS in metric_named(name).needs], message)


def _withhold(samples: Sequence[RagSample], names: Collection[str], message: str) -> None:
    failures = dict.fromkeys(sorted(names), Failure(kind="misread", message=message))
    for sample in samples:
        sample.scores = {name: score for name, score in sample.scores.items() if name not in names}
        sample.ratios = {name: ratio for name, ratio in sample.ratios.items() if name not in names}
        sample.failures = sample.failures | failures
