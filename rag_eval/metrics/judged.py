"""The metrics that a judge scores."""

from typing import Any

from rag_eval.judges.base import Failure
from rag_eval.metrics.case import Case
from rag_eval.metrics.metric import GOLD, Alerting, Count, Metric, from_judgement


def _judged(name: str, title: str, **rest: Any) -> Metric:
    """Declare a metric whose value is the judge's score of that name."""
    defaults: dict[str, Any] = {"group": name, "alarm": 0.5}
    return Metric(
        name=name,
        title=title,
        measure=from_judgement(name),
        judged=True,
        **(defaults | rest),
    )


def unfaithful(faithfulness: float) -> float:
    """Return an answer's `unfaithful_rate`, which follows from its faithfulness, be that a judge's or a person's."""
    return float(faithfulness < 1)


def _is_unfaithful(case: Case) -> Count | Failure | None:
    score = case.judgement.scores.get("faithfulness")
    return case.judgement.failures.get("faithfulness") or (None if score is None else (unfaithful(score), 1))


METRICS = (
    _judged(
        "faithfulness",
        "Faithfulness",
        of_answers=True,
        target=0.9,
        exclusive=True,
        drop=0.05,
        firm_drop=True,
        why_empty="no answer made a claim",
        headline=True,
        alerting=Alerting(line=0.9, change=0.05, fault="unfaithful"),
    ),
    Metric(
        name="unfaithful_rate",
        title="The share of answers with an unsupported claim",
        measure=_is_unfaithful,
        better="lower",
        follows="faithfulness",
        group="faithfulness",
        of_answers=True,
        target=0.25,
        why_empty="no answer made a claim",
    ),
    _judged(
        "citation_precision",
        "Citation precision",
        group="citation_support",
        of_answers=True,
        target=0.5,
        optional=True,
        advice="Citations point at passages that do not say it: see that the prompt numbers the passages as the reply "
        "does, and ask for a citation after each sentence.",
        why_empty="no answer has a citation",
    ),
    _judged("citation_recall", "Citation recall", group="citation_support", of_answers=True),
    _judged(
        "context_precision",
        "Context precision",
        needs=(GOLD,),
        firm_drop=True,
        advice="Irrelevant passages rank high: add a reranker, or lower top k.",
        why_empty=GOLD.lacking,
    ),
    _judged("context_recall", "Context recall", needs=(GOLD,), why_empty=GOLD.lacking),
    _judged("response_relevancy", "Response relevancy", of_answers=True),
)
