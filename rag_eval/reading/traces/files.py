"""Turns a file of spans, in OTLP or as a tracing product exports them, into a row for each request."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.mapping import EXPORTED
from rag_eval.reading.matching import row_id
from rag_eval.reading.rows import Row, converted
from rag_eval.reading.traces.contexts import find_sources
from rag_eval.reading.traces.conventions import read_spans
from rag_eval.reading.traces.otlp import RawSpan
from rag_eval.reading.traces.requests import TracedRequest, document_of, find_requests
from rag_eval.reading.traces.tree import FailedRequestError, OtherTraceError, UnmappedError, parsed

_ToSpans = Callable[[dict[str, Any], str], Iterable[RawSpan]]


def trace_rows(rows: Iterable[Row], read: _ToSpans, file: str, notes: list[str], *, is_mapped: bool) -> list[Row]:
    """Return each request's answer. With `is_mapped`, a row holds its spans under `trace`, for the user's paths."""
    traces: defaultdict[str, list[RawSpan]] = defaultdict(list)
    # The row of an export may hold more than its spans, such as the right answer.
    own: dict[tuple[str, str], dict[str, Any]] = {}
    for row, spans in converted(rows, [], lambda row, at: (row, list(read(row.fields, row_id(at))))):
        for span in spans:
            traces[span.trace_id].append(span)
            own[span.trace_id, span.id] = row.fields
    found: list[Row] = []
    faults: list[tuple[str, UnmappedError]] = []
    for trace_id, spans in sorted(traces.items(), key=lambda trace: min(span.start for span in trace[1])):
        try:
            requests = find_requests(read_spans(spans, {span.name for span in spans} if is_mapped else None))
        except UnmappedError as error:
            faults.append((trace_id, error))
            continue
        for request in requests:
            cells, fault = _row(request, is_mapped=is_mapped)
            if cells:
                found.append(Row(f"{file}, trace {trace_id}", cells | {EXPORTED: own[trace_id, request.root.id]}))
            faults += [(trace_id, fault)] if fault and not (cells and is_mapped) else []
    counts = Counter(fault.kind for _, fault in faults)
    told = [
        f"{counts[kind]:,} of its {len(traces):,} traces gave no answer, such as {example}"
        for kind, example in {fault.kind: f"{trace}: {fault}" for trace, fault in reversed(faults)}.items()
    ]
    told = [note.replace("mapping.", "fields.").replace("`mapping`", "`fields`") for note in told]
    if not (found if is_mapped else any("response" in row.fields for row in found)):
        raise DataError(*(f"{file}: {note}" for note in told or ["it holds no spans"]))
    notes += told
    return found


def _row(request: TracedRequest, *, is_mapped: bool) -> tuple[dict[str, Any] | None, UnmappedError | None]:
    row: dict[str, Any] = {"id": request.id}
    if is_mapped:
        by_name = {span.name: document_of(span) for span in request.tree.spans}
        row["trace"] = document_of(request.root) | {"observations": by_name}
    try:
        row |= request.answer({}).model_dump(mode="json", exclude_unset=True, exclude_none=True)
        # In a file, a column named `answer` may be the reference.
        row["response"] = row.pop("answer")
        return row, None
    except OtherTraceError as error:
        return None, error
    except UnmappedError as error:
        with suppress(UnmappedError, DataError):
            row |= find_sources(request.tree)
        asked = f.open_question(parsed(request.root.input))
        row |= {"question": asked if isinstance(asked, str) else None, "error": str(error)}
        # A question that got no answer lowers the coverage.
        return row if is_mapped or row["question"] or isinstance(error, FailedRequestError) else None, error
