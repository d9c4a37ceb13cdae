"""Proves a gold span against its document, and finds where a wrong one was meant to be."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from rag_eval.errors import DataError
from rag_eval.reading.fields import show
from rag_eval.records import Context, Corpus, Span
from rag_eval.retrieval.folding import LETTERS, VISIBLE, find_all
from rag_eval.retrieval.locate import find_places
from rag_eval.retrieval.names import find_documents
from rag_eval.retrieval.offsets import read_offset

NO_OFFSET = -1
_FEWEST_LETTERS, _LETTERS_OF_A_CHUNK = 20, 200
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
# Scripts from Thai onwards are mostly written without spaces, so a quote may start anywhere in them.
_INSIDE_WORD = re.compile(
    r"(?<=[^\W_\u0e00-\U0010ffff])(?=[^\W_\u0e00-\U0010ffff])|(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)"
)


def is_right(span: Span, corpus: Corpus) -> bool:
    text = corpus.get(span.document, "")
    return (
        bool(span.text.strip()) and 0 <= span.start < span.end <= len(text) and text[span.start : span.end] == span.text
    )


def repair_span(span: Span, corpus: Corpus) -> tuple[Span, str]:
    """Return the span's one right reading and what was wrong, or raise a DataError if it has none or several."""
    if not span.text.strip():
        raise DataError("it has no text; give the words that it covers")
    names = _documents(span, corpus)
    if len(names) == 1 and span.start >= 0 and (found := _by_offsets(span, corpus[names[0]])):
        return _span(corpus, names[0], *found[:2]), found[2]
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
        return _span(corpus, *places[0]), cause
    if places:
        where = ", ".join(f"{name} at {start}" for name, start, _ in places[:3])
        raise DataError(f"{show(span.text)} occurs more than once ({where}); give the document and start of one")
    raise DataError(f"{show(span.text)} is not in {span.document or 'any document'}; copy the words from the document")


def _as_a_chunk(span: Span, corpus: Corpus) -> list[tuple[str, int, int]]:
    """Place a passage that another reader extracted, or a splitter cut inside a word.

    A short one must have every letter and number right, since a changed word there changes what it says.
    """
    letters = span.text.translate(LETTERS)
    if len(letters) < _FEWEST_LETTERS:
        return []
    places = find_places(Context(id="", text=span.text, start=span.start), corpus)
    return [
        place
        for place in places
        if len(letters) >= _LETTERS_OF_A_CHUNK or _says_the_same(span.text, corpus[place.document], *place[1:])
    ]


def _says_the_same(quote: str, document: str, start: int, end: int) -> bool:
    found = document[start:end]
    cuts_a_number = any(document[edge - 1 : edge + 1].isdecimal() for edge in (start, end) if 0 < edge < len(document))
    has_its_numbers = _NUMBER.findall(found) == _NUMBER.findall(quote) and not cuts_a_number
    return has_its_numbers and found.translate(LETTERS) == quote.translate(LETTERS)


def _documents(span: Span, corpus: Corpus) -> list[str]:
    names = find_documents(span.document, corpus) if span.document else list(corpus)
    if not names:
        nearest = get_close_matches(span.document, list(islice(corpus, 200)), n=1)
        mend = f"did you mean '{nearest[0]}'?" if nearest else "add it, or mend the name"
        raise DataError(f"the corpus has no document '{span.document}'; {mend}")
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


def _span(corpus: Corpus, name: str, start: int, end: int) -> Span:
    return Span(document=name, start=start, end=end, text=corpus[name][start:end])
