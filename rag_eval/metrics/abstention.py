"""Whether a system refuses, and whether it should have."""

from rag_eval.metrics.case import is_answerable
from rag_eval.metrics.metric import Alerting, Metric, Need, one

_ANSWERABLE = Need(is_answerable, "no question is known to be answerable")
_UNANSWERABLE = Need(lambda question: is_answerable(question) is False, "no question has the type `unanswerable`")

METRICS = (
    Metric(
        name="abstention_rate",
        title="The share of answers that are refusals",
        measure=lambda case: one(case.abstained),
        better="lower",
        target=0.3,
        drop=0.05,
        headline=True,
        alerting=Alerting(line=0.5, change=0.05),
    ),
    Metric(
        name="wrong_abstention_rate",
        title="The share of answerable questions refused",
        measure=lambda case: one(case.abstained) if case.answerable else None,
        better="lower",
        needs=(_ANSWERABLE,),
        target=0.1,
        why_empty="none was answered",
    ),
    Metric(
        name="right_abstention_rate",
        title="The share of unanswerable questions refused",
        measure=lambda case: one(case.abstained) if case.answerable is False else None,
        needs=(_UNANSWERABLE,),
        target=0.6,
        drop=0.2,
    ),
)
