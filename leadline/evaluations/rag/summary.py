"""Works out the RAG checks' figures, withholds any that seem misread, and says which default checks do not apply.

A conversation, a question's repeats and an answer's citations are each one cluster. A system need not cite, and one
with gold answers need not show its passages.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import Any

from leadline.core import stats
from leadline.core.results import ENOUGH_COVERAGE, Coverage
from leadline.core.stats import Figure
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Part, Spent
from leadline.evaluations.rag.shapes import RagPlan, RagResult, RagSample
from leadline.evaluations.rag.spec import METRIC_GROUPS, OF_RETRIEVAL, RagSpec
from leadline.labels.audit import FEWEST
from leadline.labels.kinds import KINDS, LabelKind, said
from rag_eval.citations.check import check_citations
from rag_eval.citations.plausibility import FROM_MARKERS, weigh_signs
from rag_eval.judges.base import Failure, JudgeError
from rag_eval.metrics import Metric, metric_named
from rag_eval.metrics.metric import SPANS
from rag_eval.reading.checking import SPAN_DROPPED
from rag_eval.records import Answer

_MOST_STRATA = 50
_LATENCIES = {"latency_p50_ms": 0.5, "latency_p95_ms": 0.95}
_PER_QUERY = {"latency_ms_p50": "latency_p50_ms", "latency_ms_p95": "latency_p95_ms"}
_PER_QUERY |= {key: key for key in ("prompt_tokens", "completion_tokens", "cost", "steps")}
_Part = Part[RagPlan, RagSample]
_OF_CITATIONS = (*METRIC_GROUPS["citations"], *METRIC_GROUPS["citation_support"])
_OF_PASSAGES = [
    name for names in METRIC_GROUPS.values() for name in names if name not in ("uncited_rate", "completeness")
]
# On RAGTruth, models that were never asked to cite name a passage in words in up to 58% of their answers.
_ON_PURPOSE, _AT_ALL = 0.2, 0.75
_READ_AHEAD = 50
_NO_REPLY = Failure(kind="no_reply", message="The function gave only passages, though it answers other questions.")
NEED_NOT_CITE = "The answers seldom cite, so citations were not checked; `gate: {uncited_rate: 0.1}` requires them."
NO_PASSAGES = "With no passages, the answers were judged on correctness; record `contexts` to check faithfulness."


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
    return stats.pooled((fact.cluster, fact.count(metric)) for fact in facts)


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


def count_audited(metric: str, samples: Sequence[RagSample]) -> int:
    return sum(sample.paired[metric][1] is not None for sample in samples if metric in sample.paired)


def is_vouched(metric: str, samples: Sequence[RagSample]) -> bool:
    """Tell whether a figure is free of the scorer's own error: an audit corrects it, or nearly all of it is labels."""
    scored = [sample for sample in samples if metric in sample.scores]
    labelled, audited = sum(_has_label(sample, metric) for sample in scored), count_audited(metric, samples)
    return audited >= FEWEST or max(labelled, audited) >= ENOUGH_COVERAGE * len(scored) > 0


def judges_error(metric: str, samples: Sequence[RagSample]) -> JudgeError | None:
    """Return how far off the figure may be. A labelled answer has no error. None if the judge's was never measured."""
    if is_vouched(metric, samples):
        return JudgeError(0, 0)
    scored = [sample for sample in samples if metric in sample.scores]
    errors = [sample.errors[metric] for sample in scored if metric in sample.errors and not _has_label(sample, metric)]
    return JudgeError(*(round(sum(side) / len(scored), 3) for side in zip(*errors, strict=True))) if errors else None


def _has_label(sample: RagSample, metric: str) -> bool:
    overruled = metric_named(metric).follows or metric
    return any(is_labelled(sample, kind) for kind in KINDS.values() if kind.metric == overruled)


def is_labelled(sample: RagSample, kind: LabelKind) -> bool:
    return said(sample.labels, kind.name) is not None


def is_asked_to_cite(spec: RagSpec, draft: Draft) -> bool:
    """Tell whether the job or its baseline shows that the system is meant to cite, whatever its answers do."""
    keys = {key for name in _OF_CITATIONS for key in (name, metric_named(name).change_name)}
    earlier = draft.baseline["rag"].scores.values() if "rag" in draft.baseline else ()
    uncited = [each.scores["uncited_rate"] for each in earlier if "uncited_rate" in each.scores]
    is_declared = spec.source == "pipeline" or spec.marker or spec.citation_style == "quotes"
    return bool(is_declared or keys.intersection(draft.plan.gate_written) or (uncited and fmean(uncited) <= 0.5))


def seems_to_cite(answers: Sequence[Answer | None]) -> bool:
    """Look ahead at a few recorded answers, so that an uncited one can be marked as failing when it is scored."""
    some = filter(None, answers[:: len(answers) // _READ_AHEAD + 1])
    return _cites([(report.uncited, report.in_passing) for report in map(check_citations, some)])


def unchecked(part: _Part) -> dict[str, str]:
    """Name the job's metrics to which the default thresholds do not apply, each with the reason."""
    found = dict.fromkeys(_OF_CITATIONS, NEED_NOT_CITE) if _need_not_cite(part) else {}
    found |= dict.fromkeys(_lacking_passages(part), NO_PASSAGES)
    return {name: why for name, why in found.items() if name in part.plan.metrics}


def keep_to_retrieval(part: _Part) -> None:
    """Drop the metrics of replies if the system only retrieves. If it replies at times, the rest are not measured."""
    answered = [sample for sample in part.samples if not sample.problem]
    if answered and all(sample.passages_only for sample in answered):
        part.plan.metrics = [name for name in part.plan.metrics if name in OF_RETRIEVAL]
    lacking = dict.fromkeys((name for name in part.plan.metrics if name not in OF_RETRIEVAL), _NO_REPLY)
    for sample in (sample for sample in answered if sample.passages_only):
        sample.failures = sample.failures | lacking


def excuse(part: _Part) -> None:
    """Count against each answer only what its system turns out to be held to."""
    excused = unchecked(part)
    must_cite = "uncited_rate" not in excused and part.job.gate.threshold("uncited_rate") is not None
    for sample in part.samples:
        if not sample.failures.keys().isdisjoint(excused):
            sample.failures = {name: why for name, why in sample.failures.items() if name not in excused}
        if sample.scores.get("uncited_rate") and sample.cause in (None, "cited_wrongly"):
            sample.cause = "cited_wrongly" if must_cite else None


def _cites(answers: Sequence[tuple[bool, bool]]) -> bool:
    """Decide from whether each answer cites nothing, and whether it only names a source in passing."""
    cited = [in_passing for uncited, in_passing in answers if not uncited]
    return len(cited) >= _AT_ALL * len(answers) or cited.count(False) >= _ON_PURPOSE * len(answers)


def _need_not_cite(part: _Part) -> bool:
    # Markers that could not be read leave no answer here, and then the checks stay, as not measured.
    answers = [each for each in part.samples if "uncited_rate" in each.scores]
    return not part.plan.asked_to_cite and not _cites([(bool(s.scores["uncited_rate"]), s.in_passing) for s in answers])


def _lacking_passages(part: _Part) -> list[str]:
    """Name what no answer has the passages for, unless the user asked for it or the baseline had it."""
    samples, earlier = part.samples, part.baseline.scores.values() if part.baseline else ()
    is_graded = any("correctness" in each.scores or "completeness" in each.scores for each in samples)
    if any(each.context_characters for each in samples) or not is_graded:
        return []
    held = {name for each in (*samples, *earlier) for name in each.scores}
    held |= {name for each in (*samples, *earlier) for name, (_, total) in each.ratios.items() if total}
    held |= {name for group in part.plan.asked if group != "citations" for name in METRIC_GROUPS.get(group, ())}
    return [name for name in _OF_PASSAGES if name not in held and name not in part.job.gate_written]
