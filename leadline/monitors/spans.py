"""Takes OTLP spans in. They wait in the database, where the rest of their trace can join them from any process."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta

from pydantic_core import from_json, to_json

from leadline.monitors.ingest import known_ids
from leadline.monitors.spec import settings_of
from leadline.monitors.tables import WaitingSpans, get_monitor
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import insert
from rag_eval.reading.decoding import storable_value
from rag_eval.reading.traces.conventions import read_spans
from rag_eval.reading.traces.otlp import RawSpan, refuse_too_many_spans
from rag_eval.reading.traces.tree import TraceSpan

QUIET = timedelta(seconds=20)
"""A trace is read once no span of it has come for this long. An exporter sends every 5 s."""
REJECTED = "A span needs a trace id of 16 bytes, a span id of 8, and attributes that are not nested too deeply."


def take_spans(service: Service, monitor_id: str, spans: Iterable[RawSpan]) -> int:
    """Store the spans of traces that have not been counted, and return how many were rejected."""
    with service.db.read() as session:
        places = settings_of(get_monitor(session, monitor_id)).trace_source.mapping.places()
    named = {place.observation or "" for place in places.values()} if places else None
    traces: defaultdict[str, list[RawSpan]] = defaultdict(list)
    for count, span in enumerate(spans, 1):
        refuse_too_many_spans(count)
        traces[span.trace_id if span.is_valid else ""].append(span)
    rejected = len(traces.pop("", []))
    with service.db.read() as session:
        known = known_ids(session, monitor_id, traces)
    data = {}
    for trace in (trace for trace in traces if trace not in known):
        try:
            data[trace] = _pack(read_spans(traces[trace], named))
        except (ValueError, RecursionError):
            rejected += len(traces[trace])
    if data or rejected:
        with service.db.write() as session:
            monitor = get_monitor(session, monitor_id, lock=True)
            if rejected:
                monitor.note_problem("rejected_span", REJECTED, rejected)
            if data:
                shared = {"monitor_id": monitor.id, "received_at": now(), "due_at": now() + QUIET}
                rows = [shared | {"trace_id": trace, "data": packed} for trace, packed in data.items()]
                session.connection().execute(insert(session, WaitingSpans), rows)
    return rejected


def _pack(spans: list[TraceSpan]) -> bytes:
    try:
        return to_json(spans)
    except ValueError:  # JSON inside an attribute may spell half of a surrogate pair.
        return to_json(storable_value(spans))


def unpack(data: bytes) -> Iterator[TraceSpan]:
    return map(TraceSpan._make, from_json(data))
