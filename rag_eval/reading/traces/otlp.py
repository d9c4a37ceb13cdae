"""Decodes OTLP, in protobuf and in JSON."""

import base64
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from rag_eval.errors import DataError
from rag_eval.reading.decoding import storable
from rag_eval.reading.fields import get

MOST_SPANS = 20_000
MOST_FIELDS = 3_000_000
FAILED = "It ended in an error."
"""The failure of a span that gives no reason."""
_LONGEST_ERROR = 500
OTLP_KEYS = ("resourceSpans", "resource_spans", "scopeSpans", "scope_spans")
_HAS_REMOTE_PARENT, _ERROR = 0x200, 2
_DEEPEST = 100
_SCALARS: dict[str, Callable[[Any], Any]] = {"str": storable, "int": int, "dou": float, "boo": bool}
_WIDTHS = {1: 8, 5: 4}


class TooManyError(DataError):
    """A request holds more than may be decoded."""


class RawSpan(NamedTuple):
    trace_id: str
    id: str
    parent_id: str | None
    start: int
    end: int
    name: str
    attributes: dict[str, Any]
    resource: dict[str, Any]
    failure: str | None = None
    """Its error, if it ended in one."""
    has_remote_parent: bool = False
    is_cut: bool = False
    """Its sender dropped some of its attributes."""

    @property
    def is_valid(self) -> bool:
        return (len(self.trace_id), len(self.id)) == (32, 16) and bool(self.trace_id.strip("0") and self.id.strip("0"))


def from_protobuf(data: bytes) -> Iterator[RawSpan]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from opentelemetry.proto.trace.v1.trace_pb2 import Span

    try:
        fields = _fields(data, 0, len(data), ExportTraceServiceRequest.DESCRIPTOR)
        kinds = Counter(islice(fields, MOST_FIELDS + 1))
        refuse_too_many_spans(kinds[Span.DESCRIPTOR])
        if kinds.total() > MOST_FIELDS:
            raise TooManyError(f"it holds over {MOST_FIELDS:,} fields; lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE")
        request = ExportTraceServiceRequest.FromString(data)
    except (DecodeError, IndexError, KeyError):
        raise DataError("it is not OTLP in protobuf; send an ExportTraceServiceRequest") from None
    for source in request.resource_spans:
        resource = _pairs(source.resource.attributes)
        for span in (span for scope in source.scope_spans for span in scope.spans):
            yield RawSpan(
                span.trace_id.hex(),
                span.span_id.hex(),
                _parent(span.parent_span_id.hex()),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                storable(span.name),
                _pairs(span.attributes),
                resource,
                _failure(span.status.code == _ERROR, span.status.message),
                bool(span.flags & _HAS_REMOTE_PARENT),
                span.dropped_attributes_count > 0,
            )


def refuse_too_many_spans(count: int) -> None:
    if count > MOST_SPANS:
        raise TooManyError(f"it holds over {MOST_SPANS:,} spans; lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE")


def _fields(data: bytes, at: int, end: int, message: Any, depth: int = 0) -> Iterator[Any]:
    """Step over each field, undecoded, and yield its type if it is a message. One of two bytes decodes to hundreds."""
    if depth > _DEEPEST:
        raise DataError("its attributes are nested too deeply; flatten them")
    inner = _messages_in(message)
    while at < end:
        tag, at = _varint(data, at)
        number, at = _varint(data, at) if tag & 7 in (0, 2) else (0, at + _WIDTHS[tag & 7])
        size = number if tag & 7 == 2 else 0
        yield (kind := inner.get(tag))
        if kind and size:
            yield from _fields(data, at, at + size, kind, depth + 1)
        at += size


@cache
def _messages_in(message: Any) -> dict[int, Any]:
    """Return the type of each field that is itself a message, by the tag that it is written with."""
    return {field.number << 3 | 2: field.message_type for field in message.fields if field.message_type}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 0x80:
        return data[at], at + 1
    number = 0
    for place in range(10):
        number |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return number, at + place + 1
    raise IndexError


def _pairs(pairs: Any) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_value, value.array_value.values))
    if kind == "kvlist_value":
        return _pairs(value.kvlist_value.values)
    return None if kind in (None, "bytes_value") else getattr(value, kind)


def from_json(record: Any) -> Iterator[RawSpan]:
    try:
        if record and not any(key in record for key in OTLP_KEYS):
            raise KeyError
        # Protobuf's own printer may spell the keys in snake case.
        for source in get(record, "resource_spans") or [record]:
            resource = _json_pairs((source.get("resource") or {}).get("attributes"))
            for scope in get(source, "scope_spans") or ():
                yield from (_json_span(span, resource) for span in scope.get("spans") or ())
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        raise DataError('it is not OTLP in JSON, which has the form {"resourceSpans": [{"scopeSpans": ...}]}') from None


def _json_span(span: dict[str, Any], resource: dict[str, Any]) -> RawSpan:
    status = span.get("status") or {}
    return RawSpan(
        _json_id(get(span, "trace_id")),
        _json_id(get(span, "span_id")),
        _parent(_json_id(get(span, "parent_span_id"))),
        int(get(span, "start_time_unix_nano") or 0) % 2**64,
        int(get(span, "end_time_unix_nano") or 0) % 2**64,
        storable(span.get("name") or ""),
        _json_pairs(span.get("attributes")),
        resource,
        _failure(status.get("code") in (_ERROR, "STATUS_CODE_ERROR"), status.get("message")),
        bool(int(span.get("flags") or 0) & _HAS_REMOTE_PARENT),
        bool(get(span, "dropped_attributes_count")),
    )


def _json_id(written: str | None) -> str:
    """Read an id in hex, as OTLP has it, or in base64, as protobuf's own printer writes it."""
    if written and written.endswith("="):
        return base64.b64decode(written).hex()
    digits = (written or "").lower().removeprefix("0x")
    return "" if digits.strip("0123456789abcdef") or len(digits) > 32 else digits


def _failure(has_failed: bool, message: object) -> str | None:
    return storable(str(message or FAILED)[:_LONGEST_ERROR]) if has_failed else None


def _parent(span_id: str) -> str | None:
    return span_id if span_id.strip("0") else None


def _json_pairs(pairs: Iterable[dict[str, Any]] | None) -> dict[str, Any]:
    return {storable(pair["key"]): _json_value(pair.get("value") or {}) for pair in pairs or ()}


def _json_value(value: dict[str, Any]) -> Any:
    for kind, content in value.items():
        if content is None:
            continue
        if read := _SCALARS.get(kind[:3]):
            return read(content)
        if kind.startswith("array"):
            return [_json_value(item) for item in content.get("values") or ()]
        if kind.startswith("kvlist"):
            return _json_pairs(content.get("values"))
    return None
