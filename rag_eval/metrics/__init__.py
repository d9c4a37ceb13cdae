"""Every metric of an answer. Gate keys, monitor rules, pages, reports and traces all follow from this table."""

from dataclasses import replace
from typing import Any

from rag_eval.metrics import abstention, citations, completeness, correctness, judged, relevance, retrieval, steps
from rag_eval.metrics.case import Case
from rag_eval.metrics.metric import Alerting, Count, Measurements, Metric, Need, measure

_TOPICS = {
    "citations": citations.METRICS,
    "retrieval": retrieval.METRICS,
    "support by the sources": judged.METRICS,
    "the quality of answers": (*correctness.METRICS, *completeness.METRICS, *relevance.METRICS),
    "refusals": abstention.METRICS,
    "an agent's steps": steps.METRICS,
}
METRICS: dict[str, Metric] = {
    metric.name: replace(metric, topic=topic) for topic, metrics in _TOPICS.items() for metric in metrics
}
JOB_METRICS = [metric for metric in METRICS.values() if metric.in_jobs]


def metric_named(name: str) -> Metric:
    """Return the metric. Any other name is that of a user's own check, which is then only shown and gated."""
    return METRICS.get(name) or own_metric(name, measure=lambda _: None)


def own_metric(name: str, **rest: Any) -> Metric:
    """Declare a user's own check. Its thresholds are in its job or its monitor."""
    return Metric(
        name=name,
        title=f"The check {name}",
        headline=True,
        firm_drop=True,
        advice=f"The check {name} falls short: read its reasons among the samples.",
        why_empty="it applied to no answer",
        **rest,
    )


__all__ = [
    "JOB_METRICS",
    "METRICS",
    "Alerting",
    "Case",
    "Count",
    "Measurements",
    "Metric",
    "Need",
    "measure",
    "metric_named",
    "own_metric",
]
