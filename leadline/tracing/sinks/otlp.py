"""Sends traces over OTLP, in the attributes that Phoenix (OpenInference) and LangSmith read.

OpenTelemetry's exporter encodes the spans, and Leadline posts them. The exporter's own sender cannot serve an outbox:
it gives no cause for a failure, counts a redirect as delivered, repeats a request that may have been stored, and adds
the application's OTEL_EXPORTER_OTLP_HEADERS, which hold another collector's key.
"""

import gzip
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode

from leadline import __version__
from leadline.config.settings import Settings
from leadline.tracing.sinks.faults import SinkError, check_reply, reaching
from leadline.tracing.trace import Step, Trace, fit, make_id, shorten, step_id, to_json, to_text
from rag_eval.records import Usage

Attributes = dict[str, Any]
_RESOURCE = Resource({"service.name": "leadline"})
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_KINDS = {
    "chain": ("CHAIN", "chain"),
    "retriever": ("RETRIEVER", "retriever"),
    "generation": ("LLM", "llm"),
    "evaluator": ("EVALUATOR", "chain"),
}
# Collectors commonly keep 128 attributes of a span. The output holds every chunk all the same.
_MOST_DOCUMENTS = 30


def spans(trace: Trace) -> list[ReadableSpan]:
    """Return a trace's spans. OTLP has no scores, so they go in a span of their own."""
    scores = {score.name: score.value for score in trace.scores}
    steps = [Step("scores", "evaluator", trace.scored_at, trace.scored_at, output=scores, metadata=scores)]
    sent = replace(
        trace,
        id=_hex(trace.id, 32) or make_id(trace.id),
        observation=_hex(trace.observation, 16),
        scorer=trace.scorer + ",".join(scores),
        steps=trace.steps + (steps if scores else []),
    )
    return list(spans_of(sent, InstrumentationScope("leadline", __version__), _describe))


def send(http: httpx.Client, settings: Settings, batch: list[ReadableSpan]) -> None:
    url = httpx.URL(settings.otlp_endpoint or "")
    url = url.copy_with(path=url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces")
    post_spans(http, "The OTLP endpoint", str(url), settings.otlp_header_pairs, batch)


def spans_of(
    trace: Trace, scope: InstrumentationScope, describe: Callable[[Trace, Step], Attributes]
) -> Iterator[ReadableSpan]:
    """Yield a span for each step of the trace. Their ids follow from the trace's, so a second try has the same."""
    parent = trace.root_id if trace.root else trace.observation
    for step in filter(None, (trace.root, *trace.steps)):
        is_root, message = step is trace.root, _encodable(shorten(step.message or "", 2000))
        yield ReadableSpan(
            _encodable(step.name),
            _context(trace.id, trace.root_id if is_root else step_id(trace.id, trace.scorer + step.name)),
            parent=_context(trace.id, parent) if parent and not is_root else None,
            resource=_RESOURCE,
            attributes={key: _encodable(value) for key, value in describe(trace, step).items() if value is not None},
            status=Status(StatusCode.ERROR, message) if step.level == "ERROR" else Status(),
            start_time=_nanoseconds(step.start),
            end_time=_nanoseconds(step.end),
            instrumentation_scope=scope,
        )


def post_spans(http: httpx.Client, sink: str, url: str, headers: Mapping[str, str], batch: list[ReadableSpan]) -> None:
    """Send the spans once, and raise a SinkError unless the sink says that it took them all."""
    body = gzip.compress(encode_spans(batch).SerializeToString(), 1)
    form = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    with reaching(sink):
        reply = http.post(url, content=body, headers={**headers, **form})
    check_reply(sink, reply.status_code, reply.headers)
    kind = reply.headers.get("content-type", "")
    if "html" in kind:
        raise SinkError(f"{sink} answered with a web page; check its address")
    answer = ExportTraceServiceResponse.FromString(reply.content if "protobuf" in kind else b"")
    if rejected := answer.partial_success.rejected_spans:
        raise SinkError(f"{sink} rejected {rejected} of {len(batch)} spans", refused=True, unsure=True)


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False)


def _nanoseconds(moment: datetime) -> int:
    return min(max((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 0), 2**63 - 1)


def _encodable(value: Any) -> Any:
    """Replace what Protobuf refuses: half of a surrogate pair, and a whole number that needs over 64 bits."""
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return float(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def _hex(name: str | None, digits: int) -> str | None:
    plain = (name or "").replace("-", "").lower()
    return plain if re.fullmatch(f"[0-9a-f]{{{digits}}}", plain) else None


def _describe(trace: Trace, step: Step) -> Attributes:
    usage = step.usage or Usage()
    known = {"release": trace.release, "session_id": trace.session, "message": step.message} | step.metadata
    metadata = fit({key: value for key, value in known.items() if value is not None})
    attributes: Attributes = {
        "openinference.span.kind": _KINDS[step.kind][0],
        "langsmith.span.kind": _KINDS[step.kind][1],
        "session.id": trace.session,
        "tag.tags": trace.tags or None,
        "langsmith.span.tags": ",".join(trace.tags) or None,
        "metadata": to_json(metadata),
        "llm.model_name": step.model,
        "gen_ai.request.model": step.model,
        "llm.token_count.prompt": usage.prompt_tokens,
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "llm.token_count.completion": usage.completion_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "llm.token_count.prompt_details.cache_read": usage.cached_tokens,
        "llm.cost.total": usage.cost,
    }
    for side, value in (("input", step.input), ("output", step.output)):
        if value is not None:
            attributes[f"{side}.value"] = to_text(value)
            attributes[f"{side}.mime_type"] = "text/plain" if isinstance(value, str) else "application/json"
    for key, value in metadata.items():
        attributes[f"langsmith.metadata.{key}"] = to_json(value) if isinstance(value, dict | list) else value
    for number, chunk in enumerate(fit(step.output[:_MOST_DOCUMENTS]) if step.kind == "retriever" else ()):
        document = f"retrieval.documents.{number}.document"
        attributes[f"{document}.id"], attributes[f"{document}.content"] = chunk["id"], chunk.get("text")
        attributes[f"{document}.metadata"] = to_json({key: chunk[key] for key in chunk if key not in ("id", "text")})
    return attributes
