"""Collects the text, contexts and citations of one reply as its formats read it."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from rag_eval.reading.fields import NAMES, Node, text_of
from rag_eval.reading.passages import as_context

Span = tuple[int, int]
_GIVEN = (*(name for name in NAMES["contexts"] if name != "source_nodes"), "search_results")
_POINTERS = ("context", "context_id", "chunk_id", "source_id")
_DEEPEST = 12
_UNNAMED = "unnamed source"


class VendorReply:
    def __init__(self, row: Node, formats: Sequence[Callable[[Node, "VendorReply"], bool]]) -> None:
        self._formats = formats
        self._depth = 0
        self.blocks: list[str] = []
        self._contexts: list[dict[str, Any]] = []
        self._ids: dict[str, str] = {}
        self._ids_by_text: dict[str, str] = {}
        self._shapes: set[str] = set()
        self._citations: list[tuple[int, Span | None, dict[str, Any]]] = []
        self.given = _given(row)
        """The documents that the row records beside the reply."""
        for document in self.given:
            self._add(as_context(document))

    def read(self, node: Any) -> bool:
        """Offers an object, or each in a list, to the formats."""
        if self._depth > _DEEPEST:
            return False
        self._depth += 1
        if isinstance(node, list):
            is_read = sum(map(self.read, node)) > 0
        else:
            is_read = isinstance(node, Mapping) and any(read(node, self) for read in self._formats)
        self._depth -= 1
        return is_read

    def read_citations(self, citations: Any) -> bool:
        """Read a reply's citations. One of an unknown type is kept, as a citation that cannot be checked."""
        known = 0
        for citation in citations if isinstance(citations, list) else [citations] if citations else []:
            if self._read_citation(citation):
                known += 1
            elif isinstance(citation, Mapping):
                name = next((citation[key] for key in _POINTERS if citation.get(key) is not None), None)
                self.cite(None if name is None else str(name), text_of(citation, "quote", "cited_text"))
            elif isinstance(citation, str | int):
                self.cite(self.named(citation) if isinstance(citation, str) and "://" in citation else str(citation))
        return known > 0

    def _read_citation(self, citation: Any) -> bool:
        if not isinstance(citation, Mapping) or "quote" in citation or "context" in citation:
            return False
        count = len(self.blocks)
        is_read = self.read(citation)
        # An object with a `text` can pass for a block of the answer, which a citation never is.
        is_block = len(self.blocks) > count
        del self.blocks[count:]
        return is_read and not is_block

    def say(self, text: str) -> None:
        """Adds a block to the answer. Citations back the latest block unless they name another."""
        self.blocks.append(text)

    @property
    def has_text(self) -> bool:
        return bool(self.blocks)

    def span(self, start: int | None, end: int | None, words: str | None = None, block: int = -1) -> Span | None:
        """Return a span of a block.

        The words are trusted; the offsets, whose unit and end vary, choose among repeats.
        """
        text = self.blocks[block] if -len(self.blocks) <= block < len(self.blocks) else ""
        near = max(start or 0, 0)
        if words:
            places = [at for at in (text.find(words, near), text.rfind(words, 0, near + len(words))) if at >= 0]
            if places:
                at = min(places, key=lambda at: abs(at - near))
                return at, at + len(words)
        return None if end is None or near > min(end, len(text)) else (near, min(end, len(text)))

    def cite(
        self,
        context: str | None,
        quote: str | None = None,
        span: Span | None = None,
        source_start: int | None = None,
        block: int | None = None,
    ) -> None:
        citation = {"context": context, "quote": quote, "source_start": source_start}
        self._citations.append((len(self.blocks) - 1 if block is None else block, span, citation))

    def retrieved(self, context: dict[str, Any]) -> str:
        """Adds a context unless it is there already, and returns its id."""
        text = context.get("text")
        known = self._ids_by_text.get(text) if text else self._find(_names(context))
        if known is None:
            return self._add(context if text is not None else context | {"cited_only": True})
        self._learn(context, known)
        return known

    def replace_contexts(self, contexts: Iterable[dict[str, Any]]) -> None:
        """Take the contexts from a reply that lists all that its prompt held, in the order that its markers count."""
        if listed := list(contexts):
            self._contexts, self._ids, self._ids_by_text = [], {}, {}
            for context in listed:
                self._add(context)

    def at_index(self, index: int | None, kind: str | None = None) -> str | None:
        """Return the id of the document at this position, from 0, among those of its kind that the row records."""
        if index is None:
            return None
        kinds = [document.get("type") if isinstance(document, Mapping) else None for document in self.given]
        places = [at for at, each in enumerate(kinds) if each == kind] if kind and kind in kinds else range(len(kinds))
        if 0 <= index < len(places) and places[index] < len(self._contexts):
            return str(self._contexts[places[index]]["id"])
        name = f"{kind or 'document'} at index {index}"
        return name if self.given else self.named(name)

    def named(self, *names: str | None, title: str | None = None, is_quoted: bool = False) -> str | None:
        """Return the id of a source that a citation names.

        It dangles only if the retrieved sources have names like it.
        """
        given = [name for name in names if name]
        if known := self._find(given or [title or ""]):
            return known
        if any(_shape(name) in self._shapes for name in given):
            return given[0]
        key = given[0] if given else title
        # A quote whose source cannot be told from its name can still be looked for in all the contexts.
        if not key or (is_quoted and self._ids_by_text):
            return None
        stub = {"id": key, "document": given[-1] if given else None, "title": title}
        return self._add({name: value for name, value in stub.items() if value} | {"cited_only": True})

    def knows(self, name: str | None) -> bool:
        return name in self._ids

    def _find(self, names: Iterable[str]) -> str | None:
        return next((self._ids[name] for name in names if name in self._ids), None)

    def _add(self, context: dict[str, Any]) -> str:
        key = context.get("id", str(len(self._contexts) + 1))
        self._contexts.append(context | {"id": key})
        self._learn(context, key)
        return str(key)

    def _learn(self, context: dict[str, Any], key: str) -> None:
        for name in _names(context):
            self._ids.setdefault(name, key)
            if not context.get("cited_only") and name != context.get("title"):
                self._shapes.add(_shape(name))
        if context.get("text"):
            self._ids_by_text.setdefault(context["text"], key)

    def as_row(self) -> dict[str, Any]:
        starts = list(accumulate(map(len, self.blocks), initial=0))
        citations = []
        for block, span, citation in self._citations:
            if 0 <= block < len(self.blocks) and self.blocks[block] and (span or len(self.blocks) > 1):
                start, end = span or (0, len(self.blocks[block]))
                citation |= {"answer_start": starts[block] + start, "answer_end": starts[block] + end}
            if citation["context"] is None and citation["quote"] is None:
                citation["context"] = self._find([_UNNAMED]) or self._add({"id": _UNNAMED, "cited_only": True})
            citations.append({name: value for name, value in citation.items() if value is not None})
        row: dict[str, Any] = {"answer": "".join(self.blocks), "citations": citations or None}
        return row | {"contexts": self._contexts} if self._contexts else row


def _given(row: Node) -> list[Any]:
    fields = {str(key).lower(): value for key, value in row.items()}
    for key in _GIVEN:
        value = fields.get(key)
        if isinstance(value, str) and value.strip() and key != "sources":
            try:
                value = json.loads(value) if value.startswith("[") else [value]
            except (ValueError, RecursionError):
                value = [value]
        if isinstance(value, list):
            return value
    return []


def _names(context: Mapping[str, Any]) -> list[str]:
    names = [context[field] for field in ("id", "document", "title") if context.get(field)]
    path = context.get("document", "")
    return [*names, path.rpartition("/")[2]] if "/" in path.rstrip("/") and not path.startswith("http") else names


def _shape(name: str) -> str:
    """Return a name's shape, which is the same for two URLs, two file names, or two ids with one prefix."""
    if "://" in name:
        return "url"
    return "file" if re.search(r"\.[A-Za-z]{2,4}$", name) else re.split(r"[-_:\d]", name, maxsplit=1)[0]
