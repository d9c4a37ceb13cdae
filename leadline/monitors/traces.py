"""Takes answers in from traces, whether they are sent over OTLP or pulled from Langfuse.

OTLP spans wait in the database, where the rest of their trace can join them from any process. A trace that has gone
quiet becomes an answer. Two workers that take the same trace count it once.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, func, select, update

from leadline.monitors.ingest import check_rows, known_ids, store_answers
from leadline.monitors.spec import settings_of
from leadline.monitors.tables import Monitor, WaitingSpans, get_monitor
from leadline.monitors.tasks import TaskLease, TaskResult
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import insert
from leadline.tracing.pull import TraceSource, pull
from rag_eval.reading.decoding import storable_value
from rag_eval.reading.traces.conventions import read_spans
from rag_eval.reading.traces.otlp import RawSpan, refuse_too_many_spans
from rag_eval.reading.traces.requests import TracedRequest, find_requests
from rag_eval.reading.traces.tree import IncompleteError, OtherTraceError, TraceSpan, UnmappedError
from rag_eval.records import Answer

QUIET = timedelta(seconds=20)
"""A trace is read once no span of it has come for this long. An exporter sends every 5 s."""
REJECTED = "A span needs a trace id of 16 bytes, a span id of 8, and attributes that are not nested too deeply."
_CUT = (
    "The application dropped attributes of these spans, which may have held passages or the answer. "
    "Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000 in its environment."
)
log = logging.getLogger(__name__)
LONGEST_WAIT = timedelta(minutes=10)
"""How long after its first span a trace that is not complete is dropped."""
MOST_MB, MOST_REQUESTS = 32, 100
_TRACES_A_STEP, _SECONDS_A_STEP = 500, 2
_MOST_BYTES = MOST_MB * 1024**2
_SPANS = WaitingSpans
DUE = select(_SPANS.monitor_id).where(col(_SPANS.due_at) <= bindparam("now"))
"""These monitors have traces to read at the parameter `now`."""
_UNREADABLE = "No new trace could be read as an answer."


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
            if cut := sum(span.is_cut for trace in data for span in traces[trace]):
                monitor.note_problem("cut_span", _CUT, cut)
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


@dataclass
class _Trace:
    id: str
    first: datetime
    """The trace's first span came at this time."""
    due: datetime
    """When it will have been quiet for long enough."""
    size: int
    rows: list[int] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    fault: UnmappedError | None = None


def count_waiting(session: Session, monitor_id: str) -> int:
    traces = func.count(col(_SPANS.trace_id).distinct())
    return session.exec(select(traces).where(_SPANS.monitor_id == monitor_id)).one()


def read_due_traces(service: Service, monitor_id: str) -> None:
    """Take one bounded step through the traces that are due."""
    due = select(_SPANS.trace_id).where(_SPANS.monitor_id == monitor_id, col(_SPANS.due_at) <= now())
    with service.db.read() as session:
        ids = session.exec(due.order_by(col(_SPANS.due_at)).limit(_TRACES_A_STEP)).all()
    _step(service, monitor_id, ids, is_early=False)


def read_whole_traces(service: Service, monitor_id: str) -> None:
    """Take those that have their answer and their contexts, without waiting for them to go quiet."""
    waiting = select(_SPANS.trace_id).where(_SPANS.monitor_id == monitor_id).order_by(col(_SPANS.id))
    with service.db.read() as session:
        ids = list(dict.fromkeys(session.exec(waiting)))
    while ids:
        seen = _step(service, monitor_id, ids[:_TRACES_A_STEP], is_early=True)
        ids = [trace for trace in ids if trace not in seen]


def _step(service: Service, monitor_id: str, ids: Sequence[str], *, is_early: bool) -> set[str]:
    """Read some of these traces, and return the ids that need no second look."""
    moment, until = now(), time.monotonic() + _SECONDS_A_STEP
    with service.db.read() as session:
        settings, known = settings_of(get_monitor(session, monitor_id)), known_ids(session, monitor_id, ids)
        found = _survey(session, monitor_id, ids)
        ready = [trace for trace in found if is_early or min(trace.due, trace.first + LONGEST_WAIT) <= moment]
        sizes = accumulate((trace.size for trace in ready), initial=0)
        taken = [trace for trace, before in zip(ready, sizes, strict=False) if before <= _MOST_BYTES]
        data = _load(session, monitor_id, taken)
    read = []
    for trace in taken:
        if trace.id not in known:
            _read(trace, data[trace.id], settings.trace_source)
        read.append(trace)
        if time.monotonic() > until:
            break
    done = [trace for trace in read if trace.id in known or _is_done(trace, moment, is_early=is_early)]
    answers = [answer for trace in done for answer in trace.answers]
    answers.sort(key=lambda answer: answer.timestamp or moment)
    checked, rejected = check_rows(service, monitor_id, settings, answers)
    with service.db.write() as session:
        monitor = get_monitor(session, monitor_id, lock=True)
        # A trace that was erased while it was being read takes its further requests with it.
        erased = known_ids(session, monitor_id, (trace.id for trace in done))
        store_answers(session, service, monitor, [each for each in checked if each.answer.trace_id not in erased])
        _drop(session, monitor, done, {(row.id or "").partition(":")[0]: UnmappedError(row.error) for row in rejected})
        if not is_early:
            unread = {trace.id for trace in ready[len(read) :]} | {trace.id for trace in done}
            _put_off(session, monitor, [trace for trace in found if trace.id not in unread], moment)
    return set(ids) - {trace.id for trace in ready[len(read) :]}


def _survey(session: Session, monitor_id: str, ids: Sequence[str]) -> list[_Trace]:
    """Return the traces with the rows that they have just now, unread."""
    columns: Any = (_SPANS.trace_id, _SPANS.id, _SPANS.received_at, _SPANS.due_at, func.length(_SPANS.data))
    rows = select(*columns).where(_SPANS.monitor_id == monitor_id, col(_SPANS.trace_id).in_(ids))
    traces: dict[str, _Trace] = {}
    for trace_id, row, received, due, size in sorted(session.exec(rows), key=lambda row: row[1]):
        trace = traces.setdefault(trace_id, _Trace(trace_id, received, due, 0))
        trace.size, trace.due = trace.size + size, due
        trace.rows.append(row)
    return list(traces.values())


def _load(session: Session, monitor_id: str, traces: Sequence[_Trace]) -> defaultdict[str, list[bytes]]:
    small = [trace.id for trace in traces if trace.size <= _MOST_BYTES]
    rows = select(_SPANS.trace_id, _SPANS.data).where(_SPANS.monitor_id == monitor_id, col(_SPANS.trace_id).in_(small))
    data = defaultdict(list)
    for trace_id, packed in session.exec(rows):
        data[trace_id].append(packed)
    return data


def _read(trace: _Trace, data: Sequence[bytes], source: TraceSource) -> None:
    try:
        if trace.size > _MOST_BYTES:
            raise UnmappedError(f"its spans come to over {MOST_MB} MB; give each request a trace of its own")
        requests = find_requests(TraceSpan._make(span) for packed in data for span in from_json(packed))
        if len(requests) > MOST_REQUESTS:
            raise UnmappedError(f"it holds over {MOST_REQUESTS} requests; give each a trace of its own")
        for request in requests:
            try:
                trace.answers.append(_answer(request, source))
            except UnmappedError as error:
                trace.fault = error
    except UnmappedError as error:
        trace.fault = error
    except Exception as error:
        # Else one trace would hold up all that came after it.
        log.exception("Reading a trace failed")
        trace.fault = UnmappedError(f"Leadline failed on it with {type(error).__name__}; its log has the details")


def _answer(request: TracedRequest, source: TraceSource) -> Answer:
    is_there = source.environment in (None, request.about.get("environment", "default"))
    is_named = source.name is None or source.name in request.names
    if not (is_there and is_named and set(source.tags) <= set(request.about.get("tags", ()))):
        raise OtherTraceError("it lacks the name, environment or tags that `traces` asks for")
    return request.answer(source.mapping.places())


def _is_done(trace: _Trace, moment: datetime, *, is_early: bool) -> bool:
    if is_early:
        return not trace.fault and all("contexts" in answer.model_fields_set for answer in trace.answers)
    return not isinstance(trace.fault, IncompleteError) or moment >= trace.first + LONGEST_WAIT


def _drop(session: Session, monitor: Monitor, done: Sequence[_Trace], rejected: dict[str, UnmappedError]) -> None:
    """Delete the spans that were read, and count each fault that no other worker has."""
    rows = [row for trace in done for row in trace.rows]
    ours: set[str] = set()
    for first in range(0, len(rows), 10_000):
        gone = delete(_SPANS).where(col(_SPANS.id).in_(rows[first : first + 10_000]), _among(monitor, done))
        ours.update(session.connection().scalars(gone.returning(col(_SPANS.trace_id))))
    for trace in done:
        if trace.id in ours and (fault := trace.fault or rejected.get(trace.id)):
            monitor.note_problem(fault.kind, f"trace {trace.id}: {fault}")


def _put_off(session: Session, monitor: Monitor, traces: Sequence[_Trace], moment: datetime) -> None:
    """Look again when a trace has gone quiet or, if it had and was incomplete, when it is to be dropped."""
    for trace in traces:
        last = trace.first + LONGEST_WAIT
        its_rows = (_among(monitor, [trace]), col(_SPANS.id) <= trace.rows[-1])
        due = min(trace.due, last) if trace.due > moment else last
        session.connection().execute(update(_SPANS).where(*its_rows).values(due_at=due))


def _among(monitor: Monitor, traces: Sequence[_Trace]) -> Any:
    """Return the condition that a row is of these traces. SQLite reuses the ids of rows, so one alone will not do."""
    return (col(_SPANS.monitor_id) == monitor.id) & col(_SPANS.trace_id).in_([trace.id for trace in traces])


def pull_answers(lease: TaskLease, _: threading.Event) -> TaskResult:
    """Pull one bounded step. The watermark moves in the same transaction as the answers behind it."""
    assert lease.settings.pull
    if not lease.service.settings.langfuse.on:
        return TaskResult(
            error="Set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY on the ops workers."
        )
    with lease.writing() as (_session, _monitor, task):
        state = task.state
    pulled = pull(lease.service.settings, lease.settings.pull, state, now())
    checked, rejected = check_rows(lease.service, lease.monitor_id, lease.settings, pulled.answers)
    faults = pulled.faults + [row.error for row in rejected]
    with lease.writing() as (session, monitor, task):
        store_answers(session, lease.service, monitor, checked)
        task.state = pulled.state
        if faults:
            monitor.note_problem("unmapped", faults[-1], len(faults))
        is_read = len(pulled.answers) > len(rejected)
        if faults and not is_read and not pulled.error:
            return TaskResult(more=pulled.more, error=f"{_UNREADABLE} The last was {faults[-1]}")
        # Finding nothing new is no proof that a mapping which failed has been fixed.
        if is_read or not (pulled.error or (task.error or "").startswith(_UNREADABLE)):
            task.failures, task.error = 0, None
    return TaskResult(more=pulled.more, error=pulled.error, retry_after=pulled.retry_after)
