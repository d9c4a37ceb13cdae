"""Makes an answer from a trace's spans. A fault's message never holds the trace's text."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from rag_eval.errors import DataError
from rag_eval.reading.answers import parse_answer
from rag_eval.reading.paths import find_in_time
from rag_eval.reading.traces.contexts import find_contexts
from rag_eval.reading.traces.tree import IncompleteError, SpanTree, TraceSpan, UnmappedError, parsed
from rag_eval.records import Answer

ENVIRONMENT_TAG = "environment:"
"""An answer's tag that begins so names the environment of its trace, which its scores in Langfuse must share."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EACH = re.compile(r"(.*?)\[\*\]((?:\.[\w-]+|\[(?:\d+|'[^']*')\])*)")


class Address(Protocol):
    """Where a part of an answer is: a JSONPath into the span of this name, or into the root."""

    observation: str | None
    path: str


def map_spans(places: Mapping[str, Address], root: TraceSpan, inside: SpanTree, answer_id: str) -> Answer:
    """Read each part from its place. With none, it is the root's input or output, or what was retrieved."""
    row: dict[str, Any] = {"input": parsed(root.input), "output": parsed(root.output)}
    if "contexts" not in places and (contexts := find_contexts(inside)) is not None:
        row["contexts"] = contexts
    for part, place in places.items():
        named = _named(place.observation, root, inside)
        if not named:
            raise IncompleteError(f"mapping.{part}: it has no observation named '{place.observation}'")
        if part in ("contexts", "citations"):
            ids = {seen.id for seen in named}
            row[part] = [item for seen in named if seen.parent_id not in ids for item in _items(part, place, seen)]
        else:
            row["input" if part == "question" else "output"] = _one(part, place, named[0 if part == "question" else -1])
    if row["output"] is None:
        raise UnmappedError("its root has no output; if the answer is elsewhere, set mapping.answer")
    return _read(row | {"id": answer_id}, root)


def document_of(span: TraceSpan) -> dict[str, Any]:
    """Return the span as paths see it."""
    given = parsed(span.details.get("metadata"))
    metadata = {key: parsed(value) for key, value in given.items()} if isinstance(given, dict) else {}
    return {"input": parsed(span.input), "output": parsed(span.output), "metadata": metadata}


def _named(name: str | None, root: TraceSpan, inside: SpanTree) -> list[TraceSpan]:
    if not name:
        return [root]
    return [seen for seen in (root, *(seen for seen in inside.spans if seen.id != root.id)) if seen.name == name]


def _read(row: dict[str, Any], root: TraceSpan) -> Answer:
    details = root.details
    try:
        answer = parse_answer(row | {key: details[key] for key in ("usage", "conversation_id") if details.get(key)})
    except (DataError, ValueError):
        raise UnmappedError(f"its {_unreadable_part(row)} cannot be read; say where in `mapping`") from None
    answer.trace_id, answer.timestamp = root.trace_id, EPOCH + timedelta(microseconds=root.start // 1000)
    answer.observation_id = None if root.id == root.trace_id else root.id
    answer.release = details.get("release") or answer.release
    if root.end and root.end >= root.start:
        answer.latency_ms = (root.end - root.start) / 1e6
    environment = [ENVIRONMENT_TAG + name] if (name := details.get("environment")) and name != "default" else []
    answer.tags = list(dict.fromkeys([*environment, *(details.get("tags") or ()), *answer.tags]))
    return answer


def _unreadable_part(row: dict[str, Any]) -> str:
    """Find the part at fault by reading the row with one more of them each time."""
    read: dict[str, Any] = {"id": "1"}
    for key, part in {
        "output": "answer",
        "input": "question",
        "contexts": "contexts",
        "citations": "citations",
    }.items():
        read |= {key: row[key]} if key in row else {}
        try:
            parse_answer(read)
        except (DataError, ValueError):
            return part
    return "answer"


def _one(part: str, place: Address, seen: TraceSpan) -> Any:
    found = [value for value in _find(place.path, document_of(seen)) if value is not None]
    if len(found) != 1:
        raise UnmappedError(f"mapping.{part}: {place.path} matched {len(found)} values in '{seen.name}', not one")
    return found[0]


def _items(part: str, place: Address, seen: TraceSpan) -> list[Any]:
    document = document_of(seen)
    found = _find(place.path, document)
    if each := _EACH.fullmatch(place.path):
        lists = _find(each[1], document)
        if lists and all(items == [] for items in lists):
            return []
        # One that lacks the field would shift the numbers of the rest, and so turn good citations into misses.
        if found and len(found) != len(_find(f"{each[1]}[*]", document)):
            raise UnmappedError(f"mapping.{part}: {place.path} matched only some of the items in '{seen.name}'")
    if not found or found == [None]:
        raise UnmappedError(f"mapping.{part}: {place.path} matched nothing in '{seen.name}'")
    return [item for value in found for item in (value if isinstance(value, list) else [value])]


def _find(path: str, document: dict[str, Any]) -> list[Any]:
    import jsonpath

    try:
        return find_in_time(path, document)
    except (jsonpath.JSONPathError, RecursionError):
        raise UnmappedError(f"{path} cannot be applied to it") from None
    except TimeoutError as error:
        raise UnmappedError(f"{path} {error}; name the keys in place of `..` and filters") from None
