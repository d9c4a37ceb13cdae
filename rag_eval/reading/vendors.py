"""Reads a vendor's raw reply as Leadline's answer, contexts and citations.

Every vendor's reply is blocks of text inside some wrapping, with citations on the blocks or between them. So one walk
finds the blocks and the citations, and each citation is then read by the keys that it has.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import product, takewhile
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading.fields import get, list_of, number_of, text_of
from rag_eval.reading.messages import as_one_turn
from rag_eval.reading.passages import as_context, context_items

_Node = dict[str, Any]
_Span = tuple[int, int] | None
"""The part of the whole answer that a citation backs."""
_FIRST_OF = ("choices", "candidates", "answers")
_WRAPPING = (
    *("output", *_FIRST_OF, "message", "content", "blocks", "content_block", "delta", "init_parameters"),
    *("outputs", "steps"),
)
_TEXT_BLOCKS = ("text", "output_text", "text_delta")
_HOLD_TEXT = {None, *_TEXT_BLOCKS, "message", "ai", "message.output", "model_output", "content_block_start"}
_HOLD_TEXT |= {"content_block_delta", "citations_delta"}
_CITATIONS = ("citations", "annotations", "grounding_metadata")
_CITATION_TYPES = ("citation", "_location", "tool_reference")
"""How the `type` of a citation ends, for Anthropic, OpenAI, Gemini, Mistral, LangChain and LlamaIndex."""
_PLACED = ({"cited_text", "document_index"}, {"url", "start_index"}, {"sourceContent"}, {"reference_ids"})
_BESIDE_TEXT = {*_CITATIONS, "generation_id"}
_SIGNS = frozenset({"annotations", "groundingMetadata", "grounding_metadata", "citations", "sources"})
_JSON_SIGNS = ('"role"', '"citations"', '"annotations"', '"source_nodes"', '"page_content"')
_UNNAMED = "unnamed source"


def from_vendor(row: _Node) -> _Node | None:
    """Return `answer`, with `contexts`, `citations`, `steps` and `usage` where the reply has them.

    Return None if the row holds no vendor's reply, and no vendor's citations beside a plain one.
    """
    # Beside a `response`, an `answer` is the reference.
    key = next((key for key in ("response", "answer", "output") if row.get(key) is not None), "")
    raw = row.get(key, row.get("result") if "sources" in row else None)
    if isinstance(raw, str) and raw.startswith(("{", "[{")) and any(sign in raw for sign in _JSON_SIGNS):
        # A table holds a vendor's reply as JSON text. An answer that merely is JSON is left as it is.
        with suppress(ValueError, RecursionError):
            if found := from_vendor(row | {key: json.loads(raw)}):
                return found
    if isinstance(raw, str) and _SIGNS.isdisjoint(row):
        return None
    reply = _Reply()
    if isinstance(raw, str):
        reply.blocks.append(raw)
        reply.take_citations(row | {"citations": row.get("citations") or _listed_sources(row)})
    else:
        reply.walk(row if key in ("output", "") else raw, "content")
    if not reply.blocks or (isinstance(raw, str) and not any(_kind(citation) for _, citation in reply.cited)):
        return None
    whole = raw if isinstance(raw, dict) else row
    # OpenAI's Responses list the searches that it ran itself.
    steps = as_one_turn(list_of(whole, "output")).steps
    beside = {"steps": steps, "usage": next(filter(None, (get(raw, name) for name in f.NAMES["usage"])), None)}
    return reply.as_row(whole | row) | {name: value for name, value in beside.items() if value}


def _listed_sources(row: _Node) -> list[Any]:
    """Return the names that a LangChain chain lists in `sources`. A table may have passages in such a column."""
    names = [name.strip() for name in (text_of(row, "sources") or "").split(",")]
    are_names = all(name.isascii() and " " not in name and not name.startswith(("[", "{")) for name in names)
    cited = [name for name in names if not f.is_blank(name) and (are_names or row.get("source_documents"))]
    return [{"type": "citation", "context" if name.isdigit() else "source": name} for name in cited]


def _kind(citation: Any) -> str | None:
    """Return which of the readers takes a citation, or None if it is no vendor's."""
    if not isinstance(citation, dict) or "quote" in citation:
        return None
    if "start" in citation and ("sources" in citation or "document_ids" in citation):
        return "cohere"
    if "generatedResponsePart" in citation or "retrievedReferences" in citation:
        return "bedrock"
    if get(citation, "grounding_chunks") or get(citation, "grounding_supports"):
        return "gemini"
    is_typed = (text_of(citation, "type", "block_type") or "").endswith(_CITATION_TYPES)
    is_placed = any(keys <= citation.keys() for keys in _PLACED) or get(citation, "location", "web")
    return "general" if is_typed or is_placed else None


class _Sources:
    """The contexts of one reply, and the names by which its citations may know them."""

    def __init__(self, given: list[Any]) -> None:
        self.given = given
        """The documents that were recorded beside the reply, as they are written."""
        self.contexts: list[_Node] = []
        self.ids: dict[str, str] = {}
        self._ids_by_text: dict[str, str] = {}
        self._shapes: set[str] = set()
        for document in given:
            self._add(as_context(document))

    def retrieved(self, context: _Node) -> str:
        """Add a context unless it is there already, and return its id."""
        context = {name: value for name, value in context.items() if value not in (None, "")}
        known = self._ids_by_text.get(context["text"]) if "text" in context else self._find(_names(context))
        return self._add(context if "text" in context else context | {"cited_only": True}, known)

    def lacks(self, text: str) -> bool:
        return bool(self.given) and "text" in self.contexts[0] and text not in self._ids_by_text

    def at_index(self, index: int, kind: str = "document") -> str | None:
        """Return the id of the given document at this position, from 0, among those of its kind."""
        places = [at for at, each in enumerate(self.given) if get(each, "type") == kind] or range(len(self.given))
        if 0 <= index < len(places):
            return str(self.contexts[places[index]]["id"])
        return f"{kind} at index {index}" if self.given else self.named(f"{kind} at index {index}")

    def named(self, *names: str | None, title: str | None = None, is_quoted: bool = False) -> str | None:
        """Return the id of a source that a citation names. It dangles only if retrieved sources have names like it."""
        given = [name for name in names if name]
        if known := self._find(given or [title or ""]):
            return known
        if any(_shape(name) in self._shapes for name in given):
            return given[0]
        # A quote whose source cannot be told from its name can still be looked for in all the contexts.
        if not (given or title) or (is_quoted and self._ids_by_text):
            return None
        stub = {"id": given[0] if given else title, "document": given[-1] if given else None, "title": title}
        return self._add({name: value for name, value in stub.items() if value} | {"cited_only": True})

    def _find(self, names: Iterable[str]) -> str | None:
        return next((self.ids[name] for name in names if name in self.ids), None)

    def _add(self, context: _Node, known: str | None = None) -> str:
        """Add a context, or only its names if it is `known` under another."""
        key = str(known or context.get("id", len(self.contexts) + 1))
        self.contexts += [] if known else [context | {"id": key}]
        for name in _names(context):
            self.ids.setdefault(name, key)
            self._shapes |= set() if context.get("cited_only") or name == context.get("title") else {_shape(name)}
        if context.get("text"):
            self._ids_by_text.setdefault(context["text"], key)
        return key


def _names(context: _Node) -> list[str]:
    path = context.get("document", "")
    file = "" if path.startswith("http") else path.rpartition("/")[2]
    return list(filter(None, (context.get("id"), path, context.get("title"), file)))


def _shape(name: str) -> str:
    """Return a name's shape, which is the same for two URLs, two file names, or two ids with one prefix."""
    stem, _, ending = name.rpartition(".")
    is_file = stem and ending.isalpha() and 2 <= len(ending) <= 4
    prefix = "".join(takewhile(lambda letter: letter not in "-_:0123456789", name))
    return "url" if "://" in name else "file" if is_file else prefix


class _Reply:
    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.cited: list[tuple[int, Any]] = []
        """Each citation as it is written, after the number of the block that it follows."""
        self._found: list[Any] = []
        self._listed: list[Any] = []
        """All that the prompt held, in the order that the markers count, where the reply lists that."""
        self._counts_bytes = False
        self._citations: list[_Node] = []

    def walk(self, node: Any, under: str = "") -> None:
        """Collect the blocks of text, the citations and the results of searches."""
        for item in f.objects(node) if isinstance(node, list) else ():
            kind = text_of(item, "type", "block_type")
            if kind in _HOLD_TEXT or "init_parameters" in item:
                self.walk(item, under)
            elif kind == "file_search_call":
                self._found += f.objects(item.get("results"))
            elif _kind(item):
                self.cited.append((len(self.blocks) - 1, item))
        if isinstance(node, dict) and node.get("role") not in ("user", "system", "tool"):
            count = len(self.blocks)
            self._take_text(node, under)
            for key in _WRAPPING:
                if len(self.blocks) == count and (inner := node.get(key)):
                    self.walk(list_of(node, key)[:1] if key in _FIRST_OF else inner, key)
                    self._counts_bytes |= key in ("outputs", "steps") and len(self.blocks) > count  # Gemini's
            self.take_citations(f.nested(node, "citationsContent") or node)

    def _take_text(self, node: _Node, under: str) -> None:
        kind, text, content = text_of(node, "type", "block_type"), node.get("text"), node.get("content")
        is_block = kind in _TEXT_BLOCKS or (len(node) == 1 and under in ("output", "content"))
        is_message = node.get("role") == "assistant" or kind == "ai" or "annotations" in node
        if parts := list_of(content, "parts"):
            # Every part of Gemini's gets a block, so that `part_index` finds its own.
            self.blocks += ["" if get(part, "thought") else text_of(part, "text") or "" for part in parts]
        elif parts := list_of(node, "citationsContent", "content"):
            self.blocks.append("".join(text_of(part, "text") or "" for part in parts))
        elif kind == "text_delta":
            self.blocks[-1:] = ["".join(self.blocks[-1:]) + (text_of(node, "text") or "")]
        elif isinstance(text, str) and (is_block or node.keys() & _BESIDE_TEXT):
            self.blocks.append(text)
        elif isinstance(text, dict) and "value" in text:  # OpenAI's Assistants
            self.walk(text | {"type": "text", "text": text_of(text, "value")})
        elif isinstance(content, str) and is_message:
            self.blocks.append(content)
        elif isinstance(node.get("data"), str) and node.keys() & {"documents", "document_offset"}:
            self._take_haystack(node)

    def _take_haystack(self, answer: _Node) -> None:
        self.blocks.append(text := answer["data"])
        for at, document in enumerate(f.objects(answer.get("documents") or [answer.get("document")]), 1):
            # Where only the referenced documents are returned, `source_index` is the number that the markers use.
            about, context = document | f.nested(document, "meta"), {"id": str(at)} | as_context(document)
            self._listed.append(context := context | {"id": str(number_of(about, "source_index") or context["id"])})
            # An extracted answer is a quote. A custom pattern of references leaves only a flag on the documents.
            cited = {"type": "citation", "context": context["id"]}
            if "documents" not in answer:
                cited |= {"cited_text": text, "start_char_index": get(answer, "document_offset", "start")}
            self.cited += [(0, cited)] if "cited_text" in cited or (about.get("referenced") and "[" not in text) else []

    def take_citations(self, node: _Node) -> None:
        given: Any = next(filter(None, (get(node, key) for key in (*_CITATIONS, "citation"))), [])
        given = given if isinstance(given, list) else [given]
        if any(get(each, "document_ids") for each in given):
            self._listed += map(_cohere_context, list_of(node, "documents"))
        if "choices" not in node:
            self.cited += [(len(self.blocks) - 1, each) for each in given if get(each, "type") != "file_path"]

    def as_row(self, row: _Node) -> _Node:
        named = f.by_plain_name(row | ({"sources": None} if _listed_sources(row) else {}), strict=False)
        # Perplexity lists the addresses that its [n] markers count under `citations`.
        addresses = [url for url in list_of(row, "citations") if isinstance(url, str) and "choices" in row]
        given = f.pick(named, (*f.NAMES["contexts"], "search_results")) or addresses
        self._sources = _Sources(self._listed or context_items(given))
        for result in self._found:
            self._sources.retrieved(as_context(result))
        readers = {"cohere": self._cohere, "bedrock": self._bedrock, "gemini": self._gemini, "general": self._general}
        for block, citation in self.cited:
            readers.get(_kind(citation) or "", self._unknown)(citation, block)
        found = {"answer": "".join(self.blocks), "citations": self._citations or None}
        return found | {"contexts": self._sources.contexts} if self._sources.contexts else found

    def _cite(self, span: _Span, context: str | None, quote: str | None = None, source_start: Any = None) -> None:
        context = self._sources.retrieved({"id": _UNNAMED}) if context is None and quote is None else context
        citation = {"context": context, "quote": quote, "source_start": number_of(source_start)}
        self._citations.append(citation | dict(zip(("answer_start", "answer_end"), span or (), strict=False)))

    def _span(self, block: int, start: Any = None, end: Any = None, words: Any = None, in_bytes: bool = False) -> _Span:
        """Find what a citation backs, from its offsets in a block and its words. With neither, it is the whole block.

        The words are trusted. The offsets, whose end varies, only choose among their repeats.
        """
        holding = [at for at, text in enumerate(self.blocks) if words and isinstance(words, str) and words in text]
        # A vendor may count thinking among its blocks, so the words choose the block too.
        block = block if block in holding else next(iter(holding), block)
        text, before = "".join(self.blocks[block : block + 1]), sum(map(len, self.blocks[: max(block, 0)]))
        near, last = max(number_of(start) or 0, 0), number_of(end)
        if in_bytes:
            data = text.encode(errors="replace")
            near, last = len(data[:near].decode(errors="ignore")), last and len(data[:last].decode(errors="ignore"))
        if holding:
            places = (text.find(words, near), text.rfind(words, 0, near + len(words)))
            at = before + min((at for at in places if at >= 0), key=lambda at: abs(at - near))
            return at, at + len(words)
        if text and last is not None and near <= min(last, len(text)):
            return before + near, before + min(last, len(text))
        return (before, before + len(text)) if text and len(self.blocks) > 1 else None

    def _unknown(self, citation: Any, block: int) -> None:
        """Keep a citation of an unknown type, so that it counts as one that cannot be checked."""
        if isinstance(citation, dict):
            name = f.pick(citation, ("context", "context_id", "chunk_id", "source_id"))
            self._cite(self._span(block), None if name is None else str(name), text_of(citation, "quote", "cited_text"))
        elif isinstance(citation, str | int):
            name = str(citation)
            self._cite(self._span(block), self._sources.named(name) if "://" in name else name)

    def _general(self, written: _Node, block: int) -> None:
        """Read a citation that gives its source by position or by name, with a quote or a span of the answer."""
        # OpenAI nests some fields under the type, and Bedrock's Converse under the kind of location.
        kind, places = text_of(written, "type", "block_type") or "", f.objects(written.get("location"))
        citation = written | f.nested(written, kind) | (places[0] if places else {})
        quoted = list_of(citation, "source_content") or [f.pick(citation, ("cited_text", "cited_content"))]
        start, end = (f.pick(citation, (key, "index")) for key in ("start_index", "end_index"))
        span = self._span(block, start, end, citation.get("text"), self._counts_bytes or "file_name" in citation)
        # The span is often the marker or link itself, which backs the sentence that it follows.
        if span and start is not None and "".join(self.blocks).startswith(("【", "([", "["), span[0]):
            span = (span[0], span[0])
        at = citation.get("start_char_index", get(citation, "location", "documentChar", "start"))
        for source, quote in product(self._cited_by(citation, is_quoted=kind == "citation" and any(quoted)), quoted):
            self._cite(span, source, f.joined_text(quote), at)

    def _cited_by(self, citation: _Node, *, is_quoted: bool) -> list[str | None]:
        sources, address = self._sources, text_of(citation, "file_id", "url", "document_uri", "source")
        document, result = number_of(citation, "document_index"), number_of(citation, "search_result_index")
        if "reference_ids" in citation:
            return [self._mistral_source(key) for key in list_of(citation, "reference_ids")]
        if document is not None:
            return [sources.at_index(document)]
        if result is not None and sources.given and address not in sources.ids:
            return [sources.at_index(result, "search_result")]
        file, title = text_of(citation, "filename", "file_name"), text_of(citation, "title")
        return [text_of(citation, "context") or sources.named(address, file, title=title, is_quoted=is_quoted)]

    def _mistral_source(self, key: Any) -> str | None:
        ids = [get(document, "id") for document in self._sources.given]
        if isinstance(key, int) and not all(str(each).isdigit() for each in ids):
            return self._sources.at_index(key)
        return str(key) if any(each is not None for each in ids) else self._sources.named(str(key))

    def _bedrock(self, citation: _Node, block: int) -> None:
        """Read a citation of RetrieveAndGenerate, which carries the chunks that it points at."""
        part = get(citation, "generatedResponsePart", "textResponsePart")
        last = number_of(part, "span", "end")
        span = self._span(block, get(part, "span", "start"), last and last + 1, get(part, "text"))
        for reference in f.objects(citation.get("retrievedReferences")):
            context = as_context(reference)
            # If all that was retrieved is recorded, other words are a quote to look for there, and no new passage.
            is_quote = "text" in context and self._sources.lacks(context["text"])
            self._cite(span, *((None, context["text"]) if is_quote else (self._sources.retrieved(context), None)))

    def _cohere(self, citation: _Node, block: int) -> None:
        """Read a citation of Cohere's, whose `text` is a piece of the answer and no quote."""
        block = min(number_of(citation, "content_index") or 0, block)
        span = self._span(block, citation["start"], citation.get("end"), citation.get("text"))
        cited = [{"id": str(key)} for key in list_of(citation, "document_ids")] + f.objects(citation.get("sources"))
        for source in cited if citation.get("type") not in ("PLAN", "THINKING_CONTENT") else ():
            self._cite(span, self._cohere_source(text_of(source, "id") or "", source))

    def _cohere_source(self, key: str, source: _Node) -> str | None:
        sources, context = self._sources, _cohere_context(source.get("document") or source.get("tool_output"))
        ids = [get(each, "id") for each in sources.given]
        # Documents that were sent without ids are numbered from 0.
        number = number_of(key[4:]) if key.startswith(("doc:", "doc_")) else None
        if number is not None and ids and not any(ids):
            return sources.at_index(number)
        if key in sources.ids or "text" not in context or (ids and all(ids) and number is None):
            return sources.named(key, context.get("document"), title=context.get("title"))
        return sources.retrieved(context | {"id": key})

    def _gemini(self, grounding: _Node, block: int) -> None:
        """Read Gemini's grounding metadata, whose offsets count UTF-8 bytes."""
        ids = {}
        for at, chunk in enumerate(list_of(grounding, "grounding_chunks")):
            source = next(iter(f.objects(chunk)), {})
            text = text_of(source, "text") or text_of(get(source, "rag_chunk"), "text")
            name = text_of(source, "uri", "document_name", "source_uri", "title")
            ids[str(at)] = self._sources.retrieved({"text": text, "document": name, "title": text_of(source, "title")})
        for support in list_of(grounding, "grounding_supports"):
            segment = get(support, "segment")
            part = min(max(number_of(segment, "part_index") or 0, 0), block)
            span = self._span(part, get(segment, "start_index"), get(segment, "end_index"), get(segment, "text"), True)
            for index in list_of(support, "grounding_chunk_indices"):
                self._cite(span, ids.get(str(index), f"chunk at index {index}"))


def _cohere_context(document: Any) -> _Node:
    """Make a context of a document whose fields are the user's own. With none named as text, all are its text."""
    fields = document.items() if isinstance(document, dict) else ()
    text = "\n".join(str(value) for name, value in fields if value and name not in ("id", "title", "type", *f.DOCUMENT))
    return ({"text": text} if text else {}) | as_context(document)
