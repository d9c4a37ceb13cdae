"""The spans of a trace as one tree, whichever library recorded them, and the reasons why it may give no answer."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from types import MappingProxyType
from typing import Any, NamedTuple

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class TraceSpan(NamedTuple):
    trace_id: str
    id: str
    parent_id: str | None
    start: int
    """In nanoseconds since 1970, like `end`."""
    end: int | None
    name: str | None = None
    kind: str | None = None
    """RETRIEVER, RERANKER, LLM, TOOL and so on. None for one that is no step of an AI application, such as a query."""
    input: Any = None
    output: Any = None
    details: Mapping[str, Any] = MappingProxyType({})
    """Any of: metadata, documents, usage, tool (its name), failed (the error), calls (the searches that a model's
    vendor ran), only_calls (a model asked for tools, and said nothing), is_root and is_cut; and the trace's name,
    environment, release, tags and conversation_id."""


class SpanTree:
    """Some spans of one trace, each once. One whose parent is not among them stands at the top."""

    def __init__(self, spans: Iterable[TraceSpan]) -> None:
        by_id = {span.id: span for span in spans}
        self.spans = sorted(by_id.values(), key=_start)
        self._children: defaultdict[str | None, list[TraceSpan]] = defaultdict(list)
        for span in self.spans:
            self._children[span.parent_id if span.parent_id in by_id else None].append(span)

    @property
    def tops(self) -> list[TraceSpan]:
        return self._children[None]

    def outermost(self, is_wanted: Callable[[TraceSpan], object]) -> list[TraceSpan]:
        """Return the wanted spans that are inside no other wanted one, in the order in which they began."""
        found, waiting = [], list(self.tops)
        for span in waiting:
            if is_wanted(span):
                found.append(span)
            else:
                waiting += self._children.get(span.id, ())
        return sorted(found, key=_start)

    def under(self, top: TraceSpan) -> list[TraceSpan]:
        """Return a span that was reached from the top, and all that are inside it."""
        found = [top]
        for span in found:
            found += self._children.get(span.id, ())
        return found


def _start(span: TraceSpan) -> tuple[int, str]:
    return span.start, span.id


def nanoseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000


def parsed(raw: Any) -> Any:
    """Parse the JSON that a span holds as text. An answer such as `42` stays the text that it is."""
    if isinstance(raw, str) and raw.lstrip()[:1] in ("{", "[", '"'):
        try:
            return json.loads(raw)
        except (ValueError, RecursionError):
            return raw
    return raw


class UnmappedError(Exception):
    """The trace is not as the mapping says."""

    kind = "unmapped"


class IncompleteError(UnmappedError):
    """A span is missing, and may yet arrive."""

    kind = "incomplete_trace"


class FailedRequestError(UnmappedError):
    """The application raised an error, and gave no answer."""

    kind = "failed_request"


class OtherTraceError(UnmappedError):
    """It is of something else, such as a health check or the building of an index."""

    kind = "other_trace"
