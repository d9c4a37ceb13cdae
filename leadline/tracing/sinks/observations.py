"""Reads observations and people's annotations back from Langfuse.

Version 4 has one route that searches observations, and version 3 gives them a trace at a time.
"""

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from pydantic import AwareDatetime, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from leadline.config.settings import LangfuseSettings
from leadline.errors import InputError
from leadline.net.retry import retry
from leadline.tracing.sinks.faults import SinkError
from leadline.tracing.sinks.langfuse import LangfuseClient, Row, connect, reading
from leadline.tracing.trace import ENVIRONMENT, Trace

_SEARCH = "v2/observations"
_IDS_A_QUERY = 100


class LangfuseObservation(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    id: str
    trace_id: str | None = None
    parent_observation_id: str | None = None
    type: str | None = None
    name: str | None = None
    trace_name: str | None = None
    start_time: AwareDatetime
    end_time: AwareDatetime | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None
    environment: str | None = None
    tags: list[str] | None = None
    release: str | None = None
    version: str | None = None
    level: str | None = None
    status_message: str | None = None


def stored_spans(client: LangfuseClient, traces: Sequence[Trace]) -> set[str]:
    """Return the ids of the spans that Langfuse holds of these traces, and would hold twice if they were sent again."""
    found: set[str] = set()
    # Version 3 merges what has the same id.
    for first in range(0, len(traces), _IDS_A_QUERY) if traces and client.version >= (4,) else ():
        some = traces[first : first + _IDS_A_QUERY]
        since = min(step.start for trace in some for step in (trace.root, *trace.steps) if step)
        among = any_of("traceId", [trace.id for trace in some])
        found.update(seen.id for seen in search(client, [among], since, fields="core", limit=1000))
    return found


def search(client: LangfuseClient, conditions: list[Row], since: datetime, **query: Any) -> list[LangfuseObservation]:
    return _read(client.all_rows(_SEARCH, filter=json.dumps(conditions), fromStartTime=since, **query))


def any_of(column: str, values: Collection[str]) -> Row:
    return {"type": "stringOptions", "column": column, "operator": "any of", "value": sorted(values)}


def list_roots(
    client: LangfuseClient, start: datetime, end: datetime, environment: str | None, tags: list[str], cursor: str | None
) -> tuple[list[LangfuseObservation], str | None]:
    """Return a page of the roots that began in a span of time, without their text, and the cursor of the next."""
    if client.version < (4,):
        number = int(cursor) if cursor and cursor.isdecimal() else 1
        # Oldest first, so that a trace which arrives meanwhile moves none onto a page that has been read.
        query = {"fromTimestamp": start, "toTimestamp": end, "orderBy": "timestamp.asc", "fields": "core"}
        with reading():
            page = client.call("traces", page=number, limit=100, environment=environment, tags=tags or None, **query)
            following = str(number + 1) if page["data"] and number < page["meta"]["totalPages"] else None
            return _read([_as_root(trace) for trace in page["data"]]), following
    ours = any_of("environment", [ENVIRONMENT]) | {"operator": "none of"}
    conditions = [any_of("environment", [environment]) if environment else ours]
    if tags:
        conditions.append({"type": "arrayOptions", "column": "tags", "operator": "all of", "value": tags})
    query = {"fromStartTime": start, "toStartTime": end, "fields": "core,basic,trace_context", "limit": 1000}
    rows, following = client.page_at(_SEARCH, cursor, filter=json.dumps(conditions), isRootObservation=True, **query)
    return _read(rows), following


def whole_trace(client: LangfuseClient, trace_id: str) -> list[LangfuseObservation]:
    """Return a trace of version 3, whose own record stands for its root, and its observations."""
    try:
        trace = client.call(f"traces/{quote(trace_id, safe='')}")
    except SinkError as error:
        if error.status != 404:
            raise
        return []
    with reading():
        inner = list(trace["observations"])
        tops = [seen for seen in inner if not seen.get("parentObservationId")]
        root = _as_root(trace) | {"endTime": max(filter(None, (seen.get("endTime") for seen in inner)), default=None)}
        if len(tops) == 1:
            root |= {side: tops[0].get(side) for side in ("input", "output") if root.get(side) is None}
        return _read([root, *(seen | {"parentObservationId": trace_id} if seen in tops else seen for seen in inner)])


def _as_root(trace: Row) -> Row:
    return trace | {"traceId": trace["id"], "startTime": trace["timestamp"]}


def _read(rows: list[Row]) -> list[LangfuseObservation]:
    with reading():
        return [LangfuseObservation.model_validate(row) for row in rows]


def fetch_annotations(name: str, settings: LangfuseSettings) -> list[dict[str, Any]]:
    """Return every annotation score of this name, as the API gives it."""
    try:
        with connect(settings) as client:
            return retry(lambda: client.annotations(name), _is_passing, tries=3, seconds=130)
    except SinkError as error:
        raise InputError(f"cannot read scores: {error}") from None


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, SinkError) and (error.unsure or error.retry_after is not None)
