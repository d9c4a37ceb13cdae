"""Spans as OTLP protobuf over HTTP.

OpenTelemetry's exporter retries by itself and only logs what went wrong, where the outbox must be told.
"""

import gzip
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from leadline.tracing.sinks.faults import SinkError, check_reply, reaching
from leadline.tracing.trace import Step, Trace, shorten, step_id

Attributes = dict[str, Any]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def spans_of(trace: Trace, describe: Callable[[Trace, Step], Attributes]) -> Iterator[Span]:
    if trace.root:
        yield _span(trace, trace.root, trace.root_id, None, describe(trace, trace.root))
    parent = trace.root_id if trace.root else trace.observation
    for step in trace.steps:
        yield _span(trace, step, step_id(trace.id, trace.scorer + step.name), parent, describe(trace, step))


def post_spans(
    http: httpx.Client, sink: str, url: str, headers: Mapping[str, str], scope: tuple[str, str], spans: list[Span]
) -> None:
    request = ExportTraceServiceRequest()
    source = request.resource_spans.add()
    source.resource.attributes.extend(_pairs({"service.name": "leadline"}))
    source.scope_spans.add(scope=InstrumentationScope(name=scope[0], version=scope[1]), spans=spans)
    form = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    with reaching(sink):
        reply = http.post(url, content=gzip.compress(request.SerializeToString(), 1), headers={**headers, **form})
    check_reply(sink, reply.status_code, reply.headers)
    kind = reply.headers.get("content-type", "")
    if "html" in kind:
        raise SinkError(f"{sink} answered with a web page; check its address")
    if (
        "protobuf" in kind
        and (lost := ExportTraceServiceResponse.FromString(reply.content).partial_success).rejected_spans
    ):
        raise SinkError(f"{sink} rejected {lost.rejected_spans} of {len(spans)} spans", refused=True, unsure=True)


def _span(trace: Trace, step: Step, own: str, parent: str | None, attributes: Attributes) -> Span:
    failed = Status(code=Status.STATUS_CODE_ERROR, message=_valid(shorten(step.message or "", 2000)))
    return Span(
        trace_id=bytes.fromhex(trace.id),
        span_id=bytes.fromhex(own),
        parent_span_id=bytes.fromhex(parent or ""),
        name=_valid(step.name),
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=_nanoseconds(step.start),
        end_time_unix_nano=_nanoseconds(step.end),
        attributes=_pairs(attributes),
        status=failed if step.level == "ERROR" else None,
    )


def _nanoseconds(moment: datetime) -> int:
    return min(max((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 0), 2**63 - 1)


def _pairs(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in attributes.items() if value is not None]


def _value(value: Any) -> AnyValue:
    if isinstance(value, str):
        return AnyValue(string_value=_valid(value))
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=[_value(item) for item in value]))
    return AnyValue(int_value=value) if isinstance(value, int) and abs(value) < 2**63 else AnyValue(double_value=value)


def _valid(text: str) -> str:
    """Fix half of a surrogate pair, which Protobuf refuses."""
    return text.encode(errors="replace").decode()
