"""The spans of one RAG answer, and the reporting of a monitor's findings on the traces that they are about."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from urllib.parse import quote

from sqlmodel import Session

from leadline import outbox
from leadline.config.settings import Settings
from leadline.store.tables import Outbox
from leadline.tracing.links import trace_url
from leadline.tracing.trace import ENVIRONMENT, Step, Trace, TraceScore, make_id
from rag_eval.citations.report import CheckedCitation, CitationReport
from rag_eval.reading.traces.requests import ENVIRONMENT_TAG
from rag_eval.records import Answer
from rag_eval.retrieval.gold import GoldSpan

_DAY_MS = 86_400_000
_ENVIRONMENT_TAG = re.compile(ENVIRONMENT_TAG + r"(?!langfuse)([a-z0-9_-]{1,40})")
_SCORED = {"id", "timestamp", "tags", "trace_id", "observation_id"}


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


def report_answer(
    session: Session,
    settings: Settings,
    monitor_id: str,
    monitor_name: str,
    answer: Answer,
    scores: dict[str, float],
    citations: CitationReport,
    failing: bool,
    stage: Literal["checked", "judged"],
) -> None:
    """Call it once for each stage. An answer that has no trace gets one when it is `checked`."""
    sinks = (("answer", settings.langfuse.on), ("otlp_answer", settings.otlp_endpoint))
    kinds = [kind for kind, on in sinks if on]
    if not kinds:
        return
    payload: dict[str, Any] = {
        "monitor": monitor_name,
        "scores": {name: float(value) for name, value in scores.items() if math.isfinite(value)},
        "misses": describe_misses(citations),
    }
    if stage == "checked" and not answer.trace_id:
        payload["answer"] = answer.model_dump(mode="json", exclude_unset=True)
        payload["citations"] = citations.model_dump(mode="json", exclude_none=True)
    else:
        payload["answer"] = answer.model_dump(mode="json", include=_SCORED, exclude_unset=True) | {"answer": ""}
    for kind in kinds if payload["scores"] or "citations" in payload else ():
        outbox.add(session, kind, monitor_id, payload)
    if failing and settings.langfuse.on and settings.reviews:
        trace_id = answer_trace_id(monitor_id, answer.id, answer.trace_id)
        # A subject of its own, by which an answer that fails at both stages is known to be queued already.
        outbox.add(session, "review", f"trace_{make_id(trace_id)}", {"trace": trace_id})


def answer_trace_url(settings: Settings, monitor_id: str, answer_id: str, trace_id: str | None) -> str | None:
    """Return the address of a production answer's trace, with no network call."""
    if not settings.langfuse.on:
        return None
    return trace_url(
        settings.langfuse, quote(answer_trace_id(monitor_id, answer_id, trace_id), safe="", errors="replace")
    )


def answer_trace(message: Outbox) -> Trace:
    payload = message.payload
    answer = Answer.model_validate(payload["answer"])
    start = answer.timestamp or message.created_at - latency(answer)
    start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
    trace = Trace(
        answer_trace_id(message.subject, answer.id, answer.trace_id),
        payload["monitor"],
        scored_at=start if answer.timestamp else message.created_at,
        scorer=make_id(message.subject, answer.id),
        scores=[
            TraceScore(name, value, payload["misses"] if "miss" in name and value else None)
            for name, value in payload["scores"].items()
        ],
    )
    if answer.trace_id:
        named = (match[1] for tag in answer.tags if (match := _ENVIRONMENT_TAG.fullmatch(tag)))
        trace.observation, trace.environment = answer.observation_id, next(named, None)
    else:
        trace.observation = trace.root_id
    if "citations" in payload:
        about = {"monitor": message.subject, "answer_id": answer.id, "corpus_size": answer.corpus_size}
        trace.root = Step(trace.name, "chain", start, start + latency(answer), answer.question, answer.answer, about)
        trace.steps = answer_steps(answer, CitationReport.model_validate(payload["citations"]), start)
        trace.release, trace.tags = answer.release, [ENVIRONMENT, *(tag[:200] for tag in answer.tags[:50])]
    return trace


def answer_trace_id(monitor_id: str, answer_id: str, given: str | None) -> str:
    return given or make_id(monitor_id, answer_id)
