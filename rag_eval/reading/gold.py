"""Reads a question's gold spans, and the documents that come inside a file of questions."""

import re
from bisect import bisect_left
from contextlib import suppress
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.corpus import Documents
from rag_eval.reading.decoding import tidy
from rag_eval.reading.spans import NO_OFFSET, is_right, repair_span
from rag_eval.records import Corpus, Span
from rag_eval.retrieval.names import find_documents

_QUOTE = ("quote", "span_text", "text", "content", "excerpt", "passage", "evidence_text")
_END = ("end", "end_index", "answer_end", "end_char_idx", "end_char", "end_offset", "span_end")
# RAGAS puts this before each context of a multi-hop question that it generates.
_HOP = re.compile(r"^<\d+-hop>\s*")


class GoldReader:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus = dict(corpus)
        self.notes: list[str] = []
        self._dropped = corpus.dropped if isinstance(corpus, Documents) else {}
        self._names = {text: name for name, text in corpus.items()}
        self._taken = {name.casefold() for name in corpus}

    def add_document(self, text: str, title: str | None) -> str:
        """Add it under a name that is safe for a file on any system. The same text is the same document."""
        text = tidy(text)
        if text not in self._names:
            stem = re.sub(r"[^\w-]+", "_", title or "")[:60].strip("_") or "document"
            name, copy = f"{stem}.txt", 1
            while name.casefold() in self._taken:
                copy = copy + 1 if copy < 200 else max(copy + 1, len(self._taken))
                name = f"{stem}-{copy}.txt"
            self._taken.add(name.casefold())
            self._names[text], self.corpus[name] = name, text
        return self._names[text]

    def inline_span(self, context: str, document: str, text: str, start: int | None) -> Span:
        """Make a span whose offset counts in the context as it was written, before it was tidied."""
        if start is not None and 0 <= start <= len(context) and len(context) != len(self.corpus[document]):
            start = len(tidy(context[:start]))
        return self._settle(document, start, None, tidy(text))

    def read_spans(self, fields: dict[str, Any], answer: str | None, document: str | None) -> list[Span]:
        """Read them from a list of spans, or from the row's own columns for one."""
        document = document or f.as_name(f.pick(fields, f.DOCUMENT), "document")
        if any(name in fields for name in f.SPANS):
            items = f.as_list(f.pick(fields, f.SPANS), "spans")
            if f.pick(fields, ["references"]) and any(isinstance(item, str) for item in items):
                raise DataError(
                    "references: plain strings may be answers or passages; "
                    "name the field 'answers' or 'reference_contexts'"
                )
            if not all(isinstance(item, str) for item in items) or len(items) != 1 or f.pick(fields, f.START) is None:
                return [self._span(item, document, f"span {number}") for number, item in enumerate(items, 1)]
            fields = fields | {"quote": items[0]}
        f.refuse_misspelling(fields, ("spans", "span"))
        quote = f.pick(fields, _QUOTE)
        if f.is_blank(f.pick(fields, f.START)) and (quote is None or not (document or f.pick(fields, _QUOTE[:2]))):
            return []
        if quote is None and f.pick(fields, _END) is None:
            fields = fields | {"quote": answer}
        return [self._span(fields, document, "span")]

    def _span(self, item: Any, document: str | None, field: str) -> Span:
        fields = f.by_plain_name(item) if isinstance(item, dict) else {"text": item}
        document = f.as_name(f.pick(fields, f.DOCUMENT), f"{field}: document") or document or ""
        start = f.as_integer(f.pick(fields, f.START), f"{field}: start")
        end = f.as_integer(f.pick(fields, _END), f"{field}: end")
        names = find_documents(document, self.corpus) if document else list(self.corpus)[:2]
        document = names[0] if len(names) == 1 else document
        text = f.as_text(f.pick(fields, _QUOTE), f"{field}: text")
        if text is None:
            if start is None or end is None:
                raise DataError(f"{field}: it has no text; give the words that it covers")
            text = self.corpus.get(document, "")[start:end]
            self.notes.append("its span has no text, so its offsets are taken on trust")
        return self._settle(document, start, end, _HOP.sub("", text))

    def _settle(self, document: str, start: int | None, end: int | None, written: str) -> Span:
        """Fill in what was left out. What was given and is wrong stays wrong, for the check to name."""
        text = written.replace("\r\n", "\n").replace("\r", "\n")
        if start is None or start == NO_OFFSET:
            span = Span(document=document, start=NO_OFFSET, end=NO_OFFSET, text=text)
            with suppress(DataError):
                span = repair_span(span, self.corpus)[0]
                self.notes.append("its quote had no offsets, and is placed where its words stand")
            return span
        span = Span(document=document, start=start, end=start + len(text) if end is None else end, text=text)
        if is_right(span, self.corpus):
            return span
        # Offsets that count the file's own carriage returns and byte order mark are right too.
        dropped = self._dropped.get(document, ())
        start, end = (at - bisect_left(dropped, at) for at in (start, start + len(written) if end is None else end))
        moved = Span(document=document, start=start, end=end, text=text)
        return moved if is_right(moved, self.corpus) else span
