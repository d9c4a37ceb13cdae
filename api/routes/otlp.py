"""OTLP over HTTP, by which an instrumented application sends a monitor its traces."""

import json
from collections.abc import Iterator

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from api.access import TheService, needs
from api.admission.bodies import check_nesting
from leadline.monitors.traces import REJECTED, take_spans
from rag_eval.errors import DataError
from rag_eval.reading.traces.otlp import RawSpan, TooManyError, from_json, from_protobuf

router = APIRouter(prefix="/v1/monitors", tags=["monitors"], dependencies=[needs("ingest")])
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_CONTENT = {_PROTOBUF: {"schema": {"type": "string", "format": "binary"}}, _JSON: {"schema": {"type": "object"}}}


# An exporter adds /v1/traces to OTEL_EXPORTER_OTLP_ENDPOINT.
@router.post("/{monitor_id}/v1/traces", include_in_schema=False)
@router.post(
    "/{monitor_id}/traces",
    response_class=Response,
    openapi_extra={"requestBody": {"content": _CONTENT}},
)
async def post_traces(monitor_id: str, request: Request, service: TheService) -> Response:
    """Take in spans, as protobuf or JSON, with or without gzip. Each trace becomes one answer."""
    form = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if form not in _CONTENT:
        raise HTTPException(415, f"Send OTLP with the Content-Type {_PROTOBUF} or {_JSON}")
    spans = _decode(await request.body(), form)
    try:
        rejected = await run_in_threadpool(take_spans, service, monitor_id, spans)
    except DataError as error:
        raise HTTPException(413 if isinstance(error, TooManyError) else 400, f"The body: {error}") from None
    reply = ExportTraceServiceResponse()
    if rejected:
        reply.partial_success.rejected_spans, reply.partial_success.error_message = rejected, REJECTED
    return Response(MessageToJson(reply) if form == _JSON else reply.SerializeToString(), media_type=form)


def _decode(body: bytes, form: str) -> Iterator[RawSpan]:
    """Yield the spans. As a generator it runs on the thread that takes them, and not on the server's own."""
    if form == _PROTOBUF:
        yield from from_protobuf(body)
        return
    check_nesting(body)
    try:
        record = json.loads(body)
    except ValueError:
        raise DataError("it is not JSON; send it as such, in UTF-8") from None
    yield from from_json(record)
