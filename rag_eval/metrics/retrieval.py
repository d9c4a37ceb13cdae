"""Whether the gold spans were retrieved, and cited."""

from collections.abc import Callable
from typing import Any

from rag_eval.citations.report import CheckedCitation
from rag_eval.judges.base import Failure
from rag_eval.metrics.case import Case
from rag_eval.metrics.metric import SPANS, Alerting, Count, Metric, one
from rag_eval.retrieval.gold import GoldSpan

_UNPLACED = Failure(
    kind="unplaced_contexts",
    message="Retrieval could not be scored, as a context could not be placed in the documents. Give rag.corpus, and "
    "contexts with their full text or with `document` and `start`.",
)


def _of_spans(name: str, title: str, score: Callable[[Case], float | None] | None = None, **rest: Any) -> Metric:
    def measure(case: Case) -> Count | Failure | None:
        value = score(case) if score else case.retrieval.get(name)
        return one(value) or (_UNPLACED if case.question.spans and "span_recall" not in case.retrieval else None)

    return Metric(name=name, title=title, measure=measure, needs=(SPANS,), group="spans", **rest)


def _cited_span_overlap(case: Case) -> float | None:
    """Tell whether some citation touches gold text: a quote by its own span, a pointer by its whole context."""
    if not case.answerable:
        return None
    checked = [citation for citation in case.citations.citations if citation.outcome != "uncheckable"]
    if any(_touches(citation, span) for citation in checked for _, span in case.gold_spans):
        return 1.0
    has_texts = all(context.text is not None for context in case.answer.contexts)
    return 0.0 if checked and has_texts and case.retrieval.get("hit_rate") == bool(case.gold_spans) else None


def _touches(citation: CheckedCitation, gold: GoldSpan) -> bool:
    if citation.outcome == "resolved":
        return citation.context == gold.context
    found = citation.found
    if found is None or found.in_title or citation.outcome not in ("exact", "normalised"):
        return False
    return found.context == gold.context and found.start < gold.end and gold.start < found.end


def _is_empty(case: Case) -> Count | None:
    is_empty = all(context.text is not None and not context.text.strip() for context in case.answer.contexts)
    return one(is_empty) if case.has_contexts else None


METRICS = (
    _of_spans(
        "span_recall",
        "Span recall",
        target=0.7,
        drop=0.05,
        headline=True,
    ),
    _of_spans("span_precision", "Span precision"),
    _of_spans("hit_rate", "The hit rate", alarm=0.7),
    _of_spans("mrr", "The mean reciprocal rank"),
    _of_spans("ndcg", "nDCG"),
    _of_spans("cited_span_overlap", "The share of answers that cite gold text", _cited_span_overlap),
    Metric(
        name="empty_context_rate",
        title="The share of answers with nothing retrieved",
        measure=_is_empty,
        better="lower",
        alerting=Alerting(line=0.5, change=0.05),
        in_jobs=False,
    ),
)
