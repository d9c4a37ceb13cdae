"""Reports a monitor's findings on the production traces that they are about."""

import math
import re
from datetime import UTC
from typing import Any, Literal
from urllib.parse import quote

from sqlmodel import Session

from leadline import outbox
from leadline.config.settings import Settings
from leadline.store.tables import Outbox
from leadline.tracing.answers import answer_steps, describe_misses, latency
from leadline.tracing.links import trace_url
from leadline.tracing.trace import ENVIRONMENT, Step, Trace, TraceScore, make_id
from rag_eval.citations.report import CitationReport
from rag_eval.reading.traces.requests import ENVIRONMENT_TAG
from rag_eval.records import Answer

_ENVIRONMENT_TAG = re.compile(ENVIRONMENT_TAG + r"(?!langfuse)([a-z0-9_-]{1,40})")
_SCORED = {"id", "timestamp", "tags", "trace_id", "observation_id"}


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
