"""Reads a question's gold spans, proves each against its document, and finds where a wrong one was meant to be."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.corpus import Documents
from rag_eval.reading.decoding import tidy
from rag_eval.reading.rows import read_rows
from rag_eval.records import Context, Corpus, Question, Span
from rag_eval.retrieval.folding import LETTERS, VISIBLE, find_all
from rag_eval.retrieval.locate import find_documents, find_places, read_offset

_QUOTE = ("quote", "span_text", "text", "content", "excerpt", "passage", "evidence_text")
_END = ("end", "end_index", "answer_end", "end_char_idx", "end_char", "end_offset", "span_end")
# RAGAS puts this before each context of a multi-hop question that it generates.
_HOP = re.compile(r"^<\d+-hop>\s*")
NO_OFFSET = -1
_FEWEST_LETTERS, _LETTERS_OF_A_CHUNK = 20, 200
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
# Scripts from Thai onwards are mostly written without spaces, so a quote may start anywhere in them.
_INSIDE_WORD = re.compile(
    r"(?<=[^\W_\u0e00-\U0010ffff])(?=[^\W_\u0e00-\U0010ffff])|(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)"
)
_USUAL = ("qrels/test.tsv", "qrels/dev.tsv", "qrels.tsv", "qrels/train.tsv")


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
                raise DataError("references: texts may be answers or passages; name it answers or reference_contexts")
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
                self.notes.append("its span had no offsets, so they were found from its text")
            return span
        span = Span(document=document, start=start, end=start + len(text) if end is None else end, text=text)
        if is_right(span, self.corpus):
            return span
        # Offsets that count the file's own carriage returns and byte order mark are right too.
        dropped = self._dropped.get(document, ())
        start, end = (at - bisect_left(dropped, at) for at in (start, start + len(written) if end is None else end))
        moved = Span(document=document, start=start, end=end, text=text)
        return moved if is_right(moved, self.corpus) else span


def is_right(span: Span, corpus: Corpus) -> bool:
    text = corpus.get(span.document, "")
    is_inside = 0 <= span.start < span.end <= len(text)
    return is_inside and bool(span.text.strip()) and text[span.start : span.end] == span.text


def repair_span(span: Span, corpus: Corpus) -> tuple[Span, str]:
    """Return the span's one right reading and what was wrong, or raise a DataError if it has none or several."""
    if not span.text.strip():
        raise DataError("it has no text; give the words that it covers")
    names = _documents(span, corpus)
    if len(names) == 1 and span.start >= 0 and (found := _by_offsets(span, corpus[names[0]])):
        return Span.of(corpus, names[0], *found[:2]), found[2]
    places = _whole(corpus, ((n, at, at + len(span.text)) for n in names for at in find_all(corpus[n], span.text)))
    cause = "no offsets" if span.start == NO_OFFSET else "wrong offsets"
    if not places:
        quote = span.text.translate(VISIBLE)
        places = _whole(corpus, ((n, *place) for n in names for place in VISIBLE.document(corpus[n]).find(quote)))
        places = [place for place in places if span.start >= 0 and abs(place[1] - span.start) <= 1] or places
        cause = "other spacing, case or typography"
    if not places:
        places, cause = _as_a_chunk(span, {name: corpus[name] for name in names}), "placed by its letters and digits"
    if len(places) == 1:
        return Span.of(corpus, *places[0]), cause
    if places:
        where = ", ".join(f"{name} at {start}" for name, start, _ in places[:3])
        raise DataError(f"{f.show(span.text)} occurs more than once ({where}); give the document and start of one")
    raise DataError(
        f"{f.show(span.text)} is not in {span.document or 'any document'}; copy the words from the document"
    )


def _as_a_chunk(span: Span, corpus: Corpus) -> list[tuple[str, int, int]]:
    """Place a passage that another reader extracted, or a splitter cut inside a word.

    A short one must have every letter and number right, since a changed word there changes what it says.
    """
    letters = span.text.translate(LETTERS)
    if len(letters) < _FEWEST_LETTERS:
        return []
    places = find_places(Context(id="", text=span.text, start=span.start), corpus)
    if len(letters) >= _LETTERS_OF_A_CHUNK:
        return list(places)
    return [place for place in places if _says_the_same(span.text, corpus[place.document], *place[1:])]


def _says_the_same(quote: str, document: str, start: int, end: int) -> bool:
    found = document[start:end]
    cuts_a_number = any(document[edge - 1 : edge + 1].isdecimal() for edge in (start, end) if 0 < edge < len(document))
    has_its_numbers = _NUMBER.findall(found) == _NUMBER.findall(quote) and not cuts_a_number
    return has_its_numbers and found.translate(LETTERS) == quote.translate(LETTERS)


def _documents(span: Span, corpus: Corpus) -> list[str]:
    names = find_documents(span.document, corpus) if span.document else list(corpus)
    if not names:
        nearest = get_close_matches(span.document, list(islice(corpus, 200)), n=1)
        fix = f"did you mean '{nearest[0]}'?" if nearest else "add it, or fix the name"
        raise DataError(f"the corpus has no document '{span.document}'; {fix}")
    return names


def _by_offsets(span: Span, text: str) -> tuple[int, int, str] | None:
    if text.startswith(span.text, span.start):
        return span.start, span.start + len(span.text), "wrong end"
    readings = [("off by one", span.start - 1), ("off by one", span.start + 1), *read_offset(text, span.start)]
    causes = {at: cause for cause, at in reversed(readings) if at >= 0 and text.startswith(span.text, at)}
    if len(causes) != 1:
        return None
    start, cause = causes.popitem()
    return start, start + len(span.text), cause


def _whole(corpus: Corpus, places: Iterable[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    """Leave out a match such as `30 days` in `130 days`."""
    whole = (p for p in places if not any(_INSIDE_WORD.match(corpus[p[0]], edge) for edge in p[1:]))
    return list(islice(whole, 1000))


def with_qrels(questions: list[Question], queries: Path, corpus: Corpus, notes: list[str]) -> list[Question]:
    """Keep the queries that are judged, each with its relevant documents, whole, as its spans."""
    file = next((queries.parent / name for name in _USUAL if (queries.parent / name).is_file()), None)
    if file is None or not corpus:
        lacking = "its corpus" if file else "qrels/test.tsv beside it, and `leadline dataset import`"
        notes.append(f"BEIR's queries have no gold of their own; to score retrieval, it needs {lacking}")
        return questions
    spans: dict[str, list[Span]] = {}
    absent = []
    for row in read_rows(file):
        query, name, score = (str(row.fields.get(key, "")).strip() for key in ("query_id", "corpus_id", "score"))
        if not (query and name and score.lstrip("-").isdecimal()):
            raise DataError(f"{row.place}: expected a query-id, a corpus-id and a whole score, under those names")
        if int(score) > 0 and name not in corpus:
            absent.append(name)
        elif int(score) > 0 and corpus[name].strip():
            spans.setdefault(query, []).append(Span.of(corpus, name, 0, len(corpus[name])))
    judged = [each.model_copy(update={"spans": spans[each.id]}) for each in questions if each.id in spans]
    if len(absent) > sum(map(len, spans.values())):
        raise DataError(f"{file}: the corpus lacks most of the documents that it judges, such as '{absent[0]}'")
    if absent:
        notes.append(f"{len(absent):,} judgements are left out, as the corpus has no document such as '{absent[0]}'")
    if not judged:
        raise DataError(f"{file}: it judges none of the queries in {queries.name}")
    notes.append(f"the gold is from {file}, which judges {len(judged):,} of the {len(questions):,} queries")
    return judged
