"""The spans of one RAG answer, from a job or from production."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from leadline.tracing.trace import Step
from rag_eval.citations.report import CheckedCitation, CitationReport
from rag_eval.records import Answer
from rag_eval.retrieval.gold import GoldSpan

_DAY_MS = 86_400_000


def latency(answer: Answer) -> timedelta:
    return timedelta(milliseconds=min(max(answer.latency_ms or 0, 0), _DAY_MS))


def answer_steps(
    answer: Answer,
    citations: CitationReport | None,
    start: datetime,
    model: str | None = None,
    gold: Sequence[GoldSpan] = (),
) -> list[Step]:
    """Return the spans of an answer. Only the answer as a whole was timed, so the other spans have no length."""
    end = start + latency(answer)
    steps = []
    if "contexts" in answer.model_fields_set:
        steps.append(Step("retrieval", "retriever", start, start, answer.question, _chunks(answer, citations, gold)))
    steps.append(
        Step("generation", "generation", start, end, answer.question, answer.answer, model=model, usage=answer.usage)
    )
    if citations:
        cited = [citation.model_dump(exclude_none=True) for citation in citations.citations]
        counts = citations.model_dump(include={"checkable", "misses", "uncited", "abstained"})
        missed = describe_misses(citations)
        steps.append(
            Step("citations", "evaluator", end, end, None, cited, counts, "WARNING" if missed else None, missed)
        )
    return steps


def describe_misses(citations: CitationReport) -> str | None:
    misses = [_describe_miss(citation) for citation in citations.citations if citation.is_miss]
    return f"{len(misses)} of {citations.checkable} citations missed: {'; '.join(misses[:5])}" if misses else None


def _describe_miss(miss: CheckedCitation) -> str:
    return f'"{miss.quote[:200]}" is in no context' if miss.quote else f"[{miss.context}] was not retrieved"


def _chunks(answer: Answer, citations: CitationReport | None, gold: Sequence[GoldSpan]) -> list[Any]:
    """Return each context, with the stretches of it that were cited and those that are gold."""
    marks: defaultdict[str, defaultdict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for citation in citations.citations if citations else ():
        if found := citation.found:
            marks[found.context]["cited"].append(found.model_dump(exclude={"context"}, exclude_defaults=True))
    texts = {context.id: context.text or "" for context in answer.contexts}
    for span in gold:
        text = texts[span.context][span.start : span.end]
        marks[span.context]["gold"].append({"start": span.start, "end": span.end, "text": text})
    return [context.model_dump(exclude_defaults=True) | marks[context.id] for context in answer.contexts]
