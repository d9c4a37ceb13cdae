"""Reads a RAG system's reply, as one JSON document or a stream of events, through the endpoint's JSONPaths."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import httpx

from leadline.config.endpoints import RagEndpoint
from rag_eval.reading.mapping import CONTEXT_COLUMNS, find, find_list, join_context_columns, leaves

_LISTS = {"contexts", "citations", *CONTEXT_COLUMNS}
CLOSING_EVENT = "its closing event"
_END_NAME = re.compile(r"(?:.*[_.:-])?(?:done|end|stop|close|final|finish(?:ed)?|completed?)", re.IGNORECASE)
_END_FLAG = re.compile(r'"(?:is_?)?(?:done|final|finished|completed?)": true|"(?:finish|stop)_?reason": "[^"]', re.I)


class ReplyError(Exception):
    """The reply is not what the endpoint describes. The message may hold the reply's own words."""


class CutStreamError(ReplyError):
    """The stream stopped before the system had finished."""


@dataclass(frozen=True)
class Document:
    data: Any
    streamed: bool = False
    done: bool = False
    """The stream ended with `[DONE]`."""
    closed: bool = True
    """Its last event is whole: a JSON object, or followed by the blank line that ends an event."""


def ending(document: Document, endpoint: RagEndpoint) -> set[str]:
    """Return the signs by which a stream shows that it is whole. Not every system gives any."""
    signs = {"the blank line after its last event"} if document.closed else set()
    path = endpoint.response["answer"]
    for event in reversed(document.data) if _field("answer", path, document, endpoint) is not None else ():
        names = [event.get(key) for key in ("event", "type", "status")] if isinstance(event, dict) else []
        if any(_END_NAME.fullmatch(str(name)[-40:]) for name in names) or _END_FLAG.search(json.dumps(event)):
            return signs | {CLOSING_EVENT}
        # Steps before the answer, such as retrieval, have ends of their own.
        if _field("answer", path, Document([event], streamed=True), endpoint):
            break
    return signs | {CLOSING_EVENT} if document.done else signs


def read_row(document: Document, endpoint: RagEndpoint) -> dict[str, Any]:
    """Return a row of the kind that a file of recorded answers holds."""
    paths = endpoint.response
    if not paths:
        if document.streamed or not isinstance(document.data, dict):
            raise ReplyError(f"map the reply with `response: {{answer: JSONPATH}}`; it holds {_outline(document.data)}")
        return document.data
    row = {}
    for field, path in paths.items():
        value = _field(field, path, document, endpoint)
        if value is not None:
            row[field] = value
        elif field not in endpoint.optional:
            fix = "" if field == "answer" else f" (list {field} in `optional` if some replies lack it)"
            raise ReplyError(
                f"response.{field}: {path} matched nothing{fix}; the reply holds {_outline(document.data)}"
            )
    return join_context_columns(row, "response")


def decode(response: httpx.Response) -> Document:
    kind = response.headers.get("content-type", "").lower()
    has_events, has_lines = "event-stream" in kind, "ndjson" in kind or "jsonl" in kind
    try:
        text = response.content.decode(response.charset_encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        if (has_events or has_lines) and getattr(error, "end", None) == len(response.content):
            raise CutStreamError("the stream stopped in the middle of an event") from None
        raise ReplyError("the reply is not text in the encoding that it declares, or else UTF-8") from None
    if has_events or text.startswith(("data:", "event:", "id:", "retry:", ":")):
        return _without_error(_events(text.replace("\r\n", "\n").replace("\r", "\n")))
    lines = [line for line in text.split("\n") if line.strip()] if has_lines else None
    if lines and _is_broken(lines[-1]):
        raise CutStreamError("the stream stopped in the middle of an event")
    try:
        if lines is not None:
            return _without_error(Document([json.loads(line) for line in lines], streamed=True))
        return Document(json.loads(text))
    except (ValueError, RecursionError):
        raise ReplyError(f"the reply is neither JSON nor server-sent events: {text}") from None


def _without_error(stream: Document) -> Document:
    for event in stream.data:
        if isinstance(event, dict) and (event.get("error") or "error" in (event.get("event"), event.get("type"))):
            raise ReplyError(f"the stream broke off with an error: {json.dumps(event, ensure_ascii=False)}")
    return stream


def _events(text: str) -> Document:
    """Read each event's JSON object, with its name as `event`. Another payload is `data`, and as sent `text`."""
    events: list[dict[str, Any]] = []
    are_objects: list[bool] = []
    raw, done, blocks = "", False, text.split("\n\n")
    for block in blocks:
        parts = (line.partition(":") for line in block.split("\n"))
        fields = [(name, value.removeprefix(" ")) for name, _, value in parts]
        name = dict(fields).get("event", "message")
        lines = [value for field, value in fields if field == "data"]
        # A closing event often has a name and nothing else.
        if "".join(lines).strip() in ("[DONE]", "[END]") or (not lines and _END_NAME.fullmatch(name[-40:])):
            done = True
        elif lines:
            data, done = _parsed(raw := "\n".join(lines)), False
            are_objects.append(isinstance(data, dict))
            events.append({"event": name} | (data if isinstance(data, dict) else {"data": data, "text": raw}))
    rest = [line for line in blocks[-1].split("\n") if line.strip() and not line.startswith(":")]
    lacks_data = rest and not done and not any(line.startswith("data:") and line[5:].strip() for line in rest)
    # Among plain words, a lone `{` is a token like any other. A proxy may add `[DONE]` to a stream that broke.
    if lacks_data or (all(are_objects[-2:-1]) and _is_broken(raw)):
        raise CutStreamError("the stream stopped in the middle of an event")
    return Document(events, streamed=True, done=done, closed=not rest or all(are_objects[-1:]))


def _parsed(raw: str) -> Any:
    try:
        return json.loads(raw)
    except (ValueError, RecursionError):
        return raw


def _is_broken(raw: str) -> bool:
    return raw.lstrip().startswith("{") and not isinstance(_parsed(raw), dict)


def _field(field: str, path: str, document: Document, endpoint: RagEndpoint) -> Any:
    """Return a field's value, or None when the path leads nowhere."""
    # A path that starts by choosing among the events sees them as one list; any other sees each in turn.
    by_event = document.streamed and not re.match(r"\$\[\s*[-*?\d:]", path)
    roots = document.data if by_event else [document.data]
    if field in _LISTS:
        return _gather([found for root in roots if (found := find_list(path, root)) is not None])
    values = [value for root in roots for value in find(path, root) if value is not None]
    if field != "answer" or not values:
        return values[-1] if values else None
    if not all(isinstance(value, str) for value in values):
        raise ReplyError(f"response.answer: {path} should match text, but it matched {_outline(values[-1])}")
    return _join_pieces(values, endpoint) if document.streamed else "".join(values)


def _join_pieces(pieces: list[str], endpoint: RagEndpoint) -> str:
    pieces = [piece for piece in pieces if piece] or [""]
    # Many streams end by repeating the whole answer.
    if endpoint.stream == "whole" or (len(pieces) > 2 and pieces[-1].strip() == "".join(pieces[:-1]).strip()):
        return pieces[-1]
    if len(set(pieces)) > 2 and all(later.startswith(earlier) for earlier, later in pairwise(pieces)):
        raise ReplyError("each event holds the whole answer so far; set `stream: whole`")
    return "".join(pieces)


def _gather(lists: list[list[Any]]) -> list[Any] | None:
    """Add up the events' lists, unless one repeats the list from its start."""
    gathered: list[Any] = []
    for items in lists:
        gathered = list(items) if items[: len(gathered)] == gathered else gathered + items
    return gathered if lists else None


def _outline(data: Any) -> str:
    """List the paths that a reply offers, without its values."""
    paths = leaves([data])
    return ", ".join(paths) if list(paths) != ["$"] else f"a bare {type(data).__name__}"
