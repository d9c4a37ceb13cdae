"""Turns the exports of Phoenix, LangSmith, MLflow and Langfuse into spans, as OTLP would have carried them.

Each reader takes a row and its place in the file. Only the names of the fields differ: what they mean is decided later.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.traces.otlp import FAILED, RawSpan
from rag_eval.reading.traces.tree import nanoseconds


def printed(row: dict[str, Any], place: str) -> Iterator[RawSpan]:
    """Read a span as Phoenix exports it, or as the console exporter of OpenTelemetry prints it."""
    # A cell of a CSV export may hold more attributes. An input or output stays the text that it is.
    cells = dict(
        _flattened("", {key: row[key] if key.endswith(".value") else f.try_structure(row[key]) for key in row})
    )
    attributes = {key.removeprefix("attributes."): cell for key, cell in cells.items() if key.startswith("attributes.")}
    attributes.setdefault("openinference.span.kind", row.get("span_kind"))
    has_failed = f.pick(cells, ("status_code", "status.status_code")) == "ERROR"
    failure = (f.pick(cells, ("status_message", "status.description")) or FAILED) if has_failed else None
    ids = cells.get("context.trace_id"), cells.get("context.span_id") or place, row.get("parent_id")
    span = _span(*ids, row.get("name"), (row.get("start_time"), row.get("end_time")), attributes, failure)
    yield span._replace(resource=f.nested(f.nested(row, "resource"), "attributes"))


def _flattened(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Undo the nesting that Phoenix gives to dotted attributes."""
    if path.endswith((".metadata", ".value")) or not (isinstance(value, dict) or f.objects(value)):
        yield from [] if value in (None, "") else [(path, value)]
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _flattened(f"{path}.{key}".removeprefix("."), item)


def langsmith(row: dict[str, Any], place: str, parent: RawSpan | None = None) -> Iterator[RawSpan]:
    asked, said = f.try_structure(row.get("inputs")), f.try_structure(row.get("outputs"))
    # LangChain's tracer files a plain value under these keys.
    asked = asked["input"] if isinstance(asked, dict) and asked.keys() == {"input"} else asked
    said = said["output"] if isinstance(said, dict) and said.keys() == {"output"} else said
    metadata = f.nested(f.nested(row, "extra"), "metadata")
    attributes = {
        "openinference.span.kind": row.get("run_type"),
        "input.value": asked,
        "output.value": said,
        "llm.token_count.prompt": row.get("prompt_tokens") or None,
        "llm.token_count.completion": row.get("completion_tokens") or None,
        "llm.token_count.prompt_details.cache_read": f.get(row, "prompt_token_details", "cache_read"),
        "llm.cost.total": row.get("total_cost"),
        "session.id": f.pick(metadata, ("thread_id", "session_id", "conversation_id")),
        "tag.tags": None if parent or row.get("parent_run_id") else row.get("tags"),
    }
    own = row.get("id") or place
    trace, above = (parent.trace_id, parent.id) if parent else (row.get("trace_id") or own, row.get("parent_run_id"))
    times = row.get("start_time"), row.get("end_time")
    yield (span := _span(trace, own, above, row.get("name"), times, attributes, row.get("error")))
    for number, child in enumerate(f.objects(row.get("child_runs"))):
        yield from langsmith(child, f"{place}.{number}", span)


def mlflow(row: dict[str, Any], place: str) -> Iterator[RawSpan]:
    """Read a trace as `Trace.to_json` writes it, or a row of `search_traces`, of MLflow 2 or 3."""
    whole = f.nested(row, "trace") or row
    names = ("trace_id", "request_id")
    trace = f.pick(f.nested(whole, "info"), names) or f.pick(row, names) or place
    spans = f.objects(f.get(whole, "data", "spans") or f.try_structure(row.get("spans")))
    root = None if any(f.get(span, "attributes", "mlflow.spanInputs") for span in spans) else place
    if root:
        sides = {"input.value": row.get("request"), "output.value": row.get("response")}
        yield _span(trace, place, None, None, (row.get("request_time"), None), sides, None)
    for number, span in enumerate(spans):
        status = str(f.get(span, "status", "code") or span.get("status_code"))
        failure = f.get(span, "status", "message") or span.get("status_message") or FAILED
        own = span.get("span_id") or f.get(span, "context", "span_id") or f"{place}.{number}"
        times = tuple(f.pick(span, (f"{end}_time_unix_nano", f"{end}_time")) for end in ("start", "end"))
        parent, attributes = f.pick(span, ("parent_span_id", "parent_id")) or root, f.nested(span, "attributes")
        yield _span(trace, own, parent, span.get("name"), times, attributes, failure if "ERROR" in status else None)


def langfuse(row: dict[str, Any], place: str) -> Iterator[RawSpan]:
    """Read an observation, or a trace with its observations."""
    if "observations" not in row:
        yield _observation(row)
        return
    trace = f.nested(row, "trace") or row
    inner = f.objects(f.try_structure(row["observations"]))
    root = {"traceId": trace.get("id") or place, "id": trace.get("id") or place, "startTime": trace.get("timestamp")}
    root["endTime"] = max((str(each["endTime"]) for each in inner if each.get("endTime")), default=None)
    yield _observation(trace | root)
    for each in inner:
        above = each.get("parentObservationId") or root["id"]
        yield _observation(each | {"traceId": root["id"], "parentObservationId": above})


def _observation(seen: dict[str, Any]) -> RawSpan:
    attributes = {
        "langfuse.observation.type": seen.get("type"),
        "langfuse.observation.input": seen.get("input"),
        "langfuse.observation.output": seen.get("output"),
        "langfuse.observation.metadata": seen.get("metadata"),
        "langfuse.observation.usage_details": seen.get("usageDetails") or None,
        "langfuse.observation.cost_details": seen.get("costDetails") or None,
        "langfuse.environment": seen.get("environment"),
        "langfuse.release": seen.get("release") or seen.get("version"),
        "langfuse.session.id": seen.get("sessionId"),
        "langfuse.trace.tags": seen.get("tags"),
    }
    failure = (seen.get("statusMessage") or FAILED) if seen.get("level") == "ERROR" else None
    ids = seen.get("traceId"), seen.get("id"), seen.get("parentObservationId")
    return _span(*ids, seen.get("name"), (seen.get("startTime"), seen.get("endTime")), attributes, failure)


def _span(
    trace: Any, own: Any, parent: Any, name: Any, times: tuple[Any, ...], attributes: dict[str, Any], failure: Any
) -> RawSpan:
    start, end = map(_time, times)
    # Attributes are text on the wire, and text is what `conventions` looks through.
    flat = {
        key: json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else value
        for key, value in attributes.items()
        if value is not None and value != ""
    }
    trace, own, parent = (str(each).removeprefix("0x") for each in (trace, own, parent))
    above, error = (None if f.is_blank(each) else str(each) for each in (parent, failure))
    return RawSpan(trace, own, above, start, end, str(name or ""), flat, {}, error)


def _time(value: Any) -> int:
    """Return nanoseconds since 1970, or 0 for a time that is missing or cannot be read."""
    if 1e17 < (number := f.number_of(value) or 0) < 1e19:
        return number
    with suppress(DataError):
        return nanoseconds(moment) if (moment := f.as_time(value, "time")) else 0
    return 0
