"""Whether an answer cites, and whether what it cites was retrieved."""

from typing import Any

from rag_eval.citations.markers.marker import MOST_CITATIONS
from rag_eval.judges.base import Failure
from rag_eval.metrics.metric import Alerting, Metric, one

_TOO_MANY = Failure(
    kind="too_many_citations",
    message=f"An answer has over {MOST_CITATIONS:,} citations or quoted strings, or more quotes than can be looked "
    "for in its contexts, so not all were checked. See whether the model is looping.",
)


def _rate(name: str, title: str, **rest: Any) -> Metric:
    return Metric(
        name=name,
        title=title,
        measure=lambda case: _TOO_MANY if case.citations.unchecked else case.citations.ratios()[name],
        better="lower",
        pooled=True,
        alarm=0.1,
        group="citations",
        why_empty="no answer has a citation that can be checked",
        **rest,
    )


METRICS = (
    _rate(
        "citation_miss_rate",
        "The citation miss rate",
        target=0.02,
        advice="Cited text was not retrieved: ask for exact quotes, and check them before replying.",
        headline=True,
        alerting=Alerting(line=0.02, urgent=True, fault="citation_miss"),
    ),
    _rate("quote_miss_rate", "The quote miss rate", alerting=Alerting()),
    _rate("pointer_miss_rate", "The pointer miss rate"),
    _rate(
        "wrong_source_rate",
        "The share of quotes from another context than the cited one",
        target=0.1,
        optional=True,
        advice="Quotes are put down to the wrong source: see that the prompt numbers the passages as the reply does.",
        alerting=Alerting(line=0.1),
    ),
    _rate("prose_quote_miss_rate", "The miss rate of words in quotation marks"),
    Metric(
        name="uncited_rate",
        title="The share of answers that cite nothing",
        measure=lambda case: one(case.citations.uncited),
        of_answers=True,
        better="lower",
        group="citations",
        target=0.1,
        drop=0.05,
        advice="Nothing is cited: demand a citation for each sentence, with an example in the prompt.",
        why_empty="every answer was a refusal",
        headline=True,
        alerting=Alerting(line=0.5, change=0.05),
    ),
)
