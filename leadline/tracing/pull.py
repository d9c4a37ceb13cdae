"""Reads production answers from Langfuse, by moving a window through its traces.

Langfuse filters by when a trace began, and not by when it arrived. So each window reaches back over the last one.
Roots are listed without their text, and the text is fetched only for those that have not been seen.

A poll makes one request for each 1,000 traces in its window, and two or three for each 50 new ones. A trace that lacks
a named observation is fetched again after the overlap.
"""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import jsonpath
from pydantic import AwareDatetime, BaseModel, Field, field_validator, model_validator

from leadline.config.settings import Settings
from leadline.core.shapes import Name, Shape
from leadline.tracing.sinks.faults import SinkError
from leadline.tracing.sinks.langfuse import (
    LangfuseClient,
    LangfuseObservation,
    any_of,
    connect,
    list_roots,
    search,
    whole_trace,
)
from leadline.tracing.trace import ENVIRONMENT, make_id
from rag_eval.reading.traces.otlp import FAILED
from rag_eval.reading.traces.requests import map_spans
from rag_eval.reading.traces.tree import IncompleteError, SpanTree, TraceSpan, UnmappedError, nanoseconds
from rag_eval.records import Answer

_SEARCHES = ("RETRIEVER", "TOOL")
"""The types of observation that give an answer its contexts and its steps."""
_STEPS_A_CALL = 6
_SECONDS_A_CALL = 15
_TRACES_A_FETCH = 50
_OLD_TRACES_A_FETCH = 10
"""Version 3 takes a request for each, and those of a fetch that fails are made again."""
_BUSY_ADVANCE_SECONDS = 3600
_QUIET_ADVANCE_SECONDS = 86_400
_MOST_REMEMBERED = 50_000
_MOST_WAITING = 2000
_CLOCK_SKEW_SECONDS = 300
_METADATA_KEY = re.compile(r"\$(?:\.metadata|\[['\"]metadata['\"]\])(?:\.([\w-]+)|\[['\"](.*?)['\"]\])")
_START = re.compile(r"\$(\.|\[['\"])(input|output|metadata)\b")
_Root = tuple[float, str, str]
"""When it began, its trace's id, and its own."""


class Place(Shape):
    """A JSONPath into an observation's `input`, `output` or `metadata`. A path alone means the root observation."""

    observation: Name | None = None
    path: str = Field("$.output", max_length=500)

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str) -> str:
        if not _START.match(path):
            raise ValueError("begin it with $.input, $.output or $.metadata; an example is $.output.sources[*].text")
        if re.search(r"=~|\b(match|search)\s*\(", path):
            raise ValueError("regular expressions are not allowed in it")
        try:
            jsonpath.compile(path)
        except (jsonpath.JSONPathError, re.error, RecursionError):
            raise ValueError("this is not JSONPath; an example is $.output.sources[*].text") from None
        return path


class TraceMapping(Shape):
    """Left out, the question and answer are the root's input and output, and the contexts its retrievers' output."""

    question: Place | None = None
    contexts: Place | None = None
    answer: Place | None = None
    citations: Place | None = None

    def places(self) -> dict[str, Place]:
        return {part: place for part, place in self if place}


class TraceSource(Shape):
    """Which traces are answers, and how they are read."""

    environment: Name | None = None
    name: Name | None = Field(None, description="The name of the trace, or of its root observation")
    tags: list[Name] = Field([], max_length=20, description="A trace must have them all")
    mapping: TraceMapping = TraceMapping()

    @field_validator("environment")
    @classmethod
    def _not_our_own(cls, environment: str | None) -> str | None:
        if environment == ENVIRONMENT:
            raise ValueError("Leadline's own traces are in this environment; name your application's")
        return environment


class PullSource(TraceSource):
    lag_seconds: float = Field(60, ge=0, le=86_400, description="How old a trace is when it is first looked for")
    overlap_seconds: float = Field(900, ge=0, le=86_400, description="How much longer a late one is looked for")
    since: AwareDatetime | None = Field(None, description="Where the first pull begins; by default, one overlap back")


@dataclass
class Pulled:
    state: dict[str, Any]
    """To store in the same transaction as the answers, and hand to the next call."""
    answers: list[Answer] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """The traces that did not map, each told once."""
    more: bool = False
    """Call again at once."""
    error: str | None = None
    """Why it stopped early. The answers and the state are good all the same."""
    retry_after: float | None = None


class _State(BaseModel):
    """Times are Unix seconds."""

    start: float
    watermark: float
    """Everything that began before this has been listed at least once."""
    end: float | None = None
    """Set while a window is being listed."""
    cursor: str | None = None
    seen: dict[str, float] = {}
    to_fetch: list[_Root] = []
    waiting: list[_Root] = []
    """Traces that lacked an observation, to be fetched once more when the overlap has passed them."""
    fetch_size: int = _TRACES_A_FETCH


def pull(settings: Settings, source: PullSource, state: dict[str, Any], now: datetime) -> Pulled:
    """Do a bounded amount of work. The state is empty at first, and again after the source has changed."""
    horizon = now.timestamp() - source.lag_seconds
    first = max(source.since.timestamp() if source.since else horizon - source.overlap_seconds, 0)
    at = _State.model_validate(state) if state else _State(start=first, watermark=first)
    pulled, until = Pulled(state), time.monotonic() + _SECONDS_A_CALL
    try:
        with connect(settings.langfuse) as client:
            reader = _Puller(client, source, at, pulled, horizon)
            for _ in range(_STEPS_A_CALL):
                pulled.more = reader.step()
                if not pulled.more or time.monotonic() > until:
                    break
    except SinkError as error:
        pulled.error, pulled.retry_after, pulled.more = str(error), error.retry_after, False
    pulled.state = at.model_dump(mode="json")
    pulled.answers.sort(key=lambda answer: answer.timestamp or now)
    return pulled


@dataclass
class _Puller:
    """Each step changes the state only after its requests have succeeded."""

    client: LangfuseClient
    source: PullSource
    at: _State
    pulled: Pulled
    horizon: float
    listed: bool = False

    def step(self) -> bool:
        at = self.at
        if at.to_fetch:
            self._fetch(at.to_fetch, first_try=True)
        elif self._overdue():
            self._fetch(at.waiting, first_try=False)
        elif self._behind() or not self.listed:
            self._list()
        return bool(at.to_fetch or self._overdue() or self._behind())

    def _behind(self) -> bool:
        return self.at.end is not None or self.at.watermark < self.horizon

    def _overdue(self) -> bool:
        return bool(self.at.waiting) and self.at.waiting[0][0] < self.at.start

    def _list(self) -> None:
        at = self.at
        # Langfuse lists newest first, so a backlog is taken in short windows to keep the answers about in order.
        reach = max(_BUSY_ADVANCE_SECONDS if at.seen else _QUIET_ADVANCE_SECONDS, self.source.overlap_seconds)
        end = at.end or max(min(self.horizon, at.watermark + reach), at.watermark)
        if end > at.start:
            roots, at.cursor = self._page(end)
            for root in filter(self._is_wanted, roots):
                began, key = root.start_time.timestamp(), make_id(root.trace_id or "", root.id)[:16]
                if key not in at.seen:
                    at.seen[key] = began
                    at.to_fetch.append((began, root.trace_id or "", root.id))
            at.to_fetch.sort()
        at.end, self.listed = end if at.cursor else None, True
        if not at.cursor:
            self._close(end)

    def _page(self, end: float) -> tuple[list[LangfuseObservation], str | None]:
        source, at = self.source, self.at
        try:
            return list_roots(self.client, _moment(at.start), _moment(end), source.environment, source.tags, at.cursor)
        except SinkError as error:
            if error.refused:
                # The cursor may have outlived an upgrade. Listing the window afresh is safe.
                self.at.cursor = None
            raise

    def _is_wanted(self, root: LangfuseObservation) -> bool:
        named = self.source.name is None or self.source.name in (root.name, root.trace_name)
        return named and root.environment != ENVIRONMENT

    def _close(self, end: float) -> None:
        """Close a window. Under heavy traffic the overlap shrinks, so that the state stays small."""
        at = self.at
        recent = sorted(at.seen.values())[-_MOST_REMEMBERED - 1 :]
        crowded = recent[0] + 0.001 if len(recent) > _MOST_REMEMBERED else 0
        at.watermark, at.start = end, min(max(at.start, end - self.source.overlap_seconds, crowded), end)
        # A bound is sent in whole milliseconds, so a root just before it may be listed again.
        at.seen = {key: began for key, began in at.seen.items() if began >= at.start - 0.002}

    def _fetch(self, queue: list[_Root], *, first_try: bool) -> None:
        at = self.at
        size = at.fetch_size if self.client.version >= (4,) else _OLD_TRACES_A_FETCH
        batch = [root for root in queue[: min(size, at.fetch_size)] if first_try or root[0] < at.start]
        try:
            found = self._observations(batch)
        except SinkError as error:
            if not error.refused:
                raise
            # Langfuse Cloud caps the size of a reply.
            if len(batch) > 1:
                at.fetch_size = len(batch) // 2
            else:
                self.pulled.faults.append(f"trace {queue.pop(0)[1]}: it could not be fetched ({error})")
            return
        del queue[: len(batch)]
        at.fetch_size = min(at.fetch_size + 1, _TRACES_A_FETCH)
        for root in batch:
            try:
                self.pulled.answers.append(self._answer(root, found[root[1]]))
            except UnmappedError as error:
                if first_try:
                    self.pulled.faults.append(f"trace {root[1]}: {error}")
                if first_try and isinstance(error, IncompleteError) and len(at.waiting) < _MOST_WAITING:
                    at.waiting = sorted([*at.waiting, root])

    def _answer(self, root: _Root, observations: list[LangfuseObservation]) -> Answer:
        whole = next((seen for seen in observations if seen.id == root[2]), None)
        if whole is None:
            raise IncompleteError("its root is no longer there")
        spans = [_as_span(seen) for seen in _inside(whole, observations)]
        inside = SpanTree(_in_its_tool(span, spans, whole.id) for span in spans)
        return map_spans(self.source.mapping.places(), _as_span(whole), inside, f"{whole.trace_id}:{whole.id}")

    def _observations(self, roots: list[_Root]) -> defaultdict[str, list[LangfuseObservation]]:
        """Fetch only those that the mapping reads, where the server can: the others may hold whole prompts."""
        if self.client.version < (4,):
            return defaultdict(list, {root[1]: whole_trace(self.client, root[1]) for root in roots})
        places = self.source.mapping.places().values()
        wanted = [any_of("id", [root[2] for root in roots])]
        if names := {place.observation for place in places if place.observation}:
            wanted.append(any_of("name", names))
        if not self.source.mapping.contexts:
            wanted.append(any_of("type", _SEARCHES))
        keys = {match[1] or match[2] for place in places if (match := _METADATA_KEY.match(place.path))}
        query = {
            "fields": "core,basic,io,trace_context" + (",metadata" if keys else ""),
            "expandMetadata": ",".join(sorted(keys)) or None,
            "limit": 2 * len(roots) + 10,
        }
        traces, since = any_of("traceId", {root[1] for root in roots}), _moment(roots[0][0] - _CLOCK_SKEW_SECONDS)
        found: defaultdict[str, list[LangfuseObservation]] = defaultdict(list)
        for condition in wanted:
            for seen in search(self.client, [traces, condition], since, **query):
                found[seen.trace_id or ""].append(seen)
        return found


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _in_its_tool(span: TraceSpan, spans: list[TraceSpan], root_id: str) -> TraceSpan:
    """Put a retriever inside the tool that ran meanwhile, where the chain between the two was not fetched."""
    if span.kind != "RETRIEVER" or span.parent_id == root_id or any(other.id == span.parent_id for other in spans):
        return span
    during = [tool for tool in spans if tool.kind == "TOOL" and tool.start <= span.start <= (tool.end or 0)]
    return span._replace(parent_id=during[-1].id) if during else span


def _inside(root: LangfuseObservation, others: Sequence[LangfuseObservation]) -> list[LangfuseObservation]:
    """Return the trace's other observations, each once and in order, less those of another request in it."""
    own = {seen.id: seen for seen in others if seen.trace_id == root.trace_id and seen.id != root.id}
    # The margin is for services whose clocks differ.
    early, late = root.start_time - timedelta(seconds=1), (root.end_time or root.start_time) + timedelta(seconds=1)
    ordered = sorted(own.values(), key=lambda seen: (seen.start_time, seen.id))
    children = [seen for seen in ordered if seen.parent_observation_id == root.id]
    during = [seen for seen in ordered if seen in children or early <= seen.start_time <= late]
    return during or ordered


def _as_span(seen: LangfuseObservation) -> TraceSpan:
    details = {"metadata": seen.metadata, "environment": seen.environment, "tags": seen.tags}
    details["failed"] = (seen.status_message or FAILED) if seen.level == "ERROR" else None
    return TraceSpan(
        trace_id=seen.trace_id or "",
        id=seen.id,
        parent_id=seen.parent_observation_id,
        start=nanoseconds(seen.start_time),
        end=nanoseconds(seen.end_time) if seen.end_time else None,
        name=seen.name,
        # Version 4 is asked for no other kind, and every version must give the same answer.
        kind=seen.type if seen.type in _SEARCHES else None,
        input=seen.input,
        output=seen.output,
        details=details | {"release": seen.release or seen.version},
    )
