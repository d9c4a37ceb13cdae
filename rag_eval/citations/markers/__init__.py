"""Citations written in the answer's text. Each format is a function in `_FORMATS`."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from rag_eval.citations.markers import brackets, declared, products, prose
from rag_eval.citations.markers.marker import MOST_CITATIONS, Marker, blank_out, hide_code
from rag_eval.citations.sources import Sources
from rag_eval.records import Answer, Context

# What one format has read is hidden from those after it.
_FORMATS = (
    declared.own,
    products.ragflow,
    products.graphrag,
    products.openai,
    products.tagged,
    products.raised,
    declared.padded,
    declared.after_colon,
    brackets.square,
    brackets.rounded,
    prose.entries,
    prose.last_line,
    prose.mentions,
)
_UNBREAKING = str.maketrans("\u00a0\u202f\u2009\u2011", "   -")


def read_markers(text: str, sources: Sources) -> list[Marker]:
    """Return the markers in the order in which they stand."""
    markers: list[Marker] = []
    # Models put spaces and hyphens that do not break between a word and its numbers.
    visible = hide_code(text if text.isascii() else text.translate(_UNBREAKING))
    for read in _FORMATS:
        if found := _within_limit(read(visible, text, sources)):
            markers += found
            visible = blank_out(visible, [(marker.start, marker.end) for marker in found])
    return sorted(markers, key=lambda marker: marker.start)


def _within_limit(markers: Iterator[Marker]) -> list[Marker]:
    found = list(islice(markers, MOST_CITATIONS))
    if len(found) == MOST_CITATIONS:
        for _, (first, *others) in groupby(markers, lambda marker: marker.start):
            found.append(first._replace(more=len(others)))
    return found


def strip_markers(text: str, contexts: Sequence[Context] = ()) -> str:
    """Return the text as prose. Quoted words that are part of the sentence stay, as does "according to passage 2".

    Markers that are ids, such as `[kb-7]`, are known only from the contexts.
    """
    return remove_markers(text, read_markers(text, Sources(contexts)))


def answer_prose(answer: Answer) -> str:
    """Return the answer's text without its markers, those of its own pattern included."""
    return remove_markers(answer.answer, read_markers(answer.answer, Sources.of(answer)))


def remove_markers(text: str, markers: list[Marker]) -> str:
    """Return the words around the markers. Where there are none, the markers' quotes are what the text says."""
    pieces = []
    at = 0
    for marker in markers:
        if marker.start < at:
            continue
        before = text[at : marker.start]
        if marker.prose:
            pieces += [before, marker.prose]
        elif not at or before.strip(" \t\u00a0\u202f\u3000,，、"):
            runs_on = text[marker.end : marker.end + 1].isalnum()
            pieces.append(before if runs_on else before.rstrip(" \t"))
        at = marker.end
    words = "".join([*pieces, text[at:]]).strip() if markers else text
    quotes = [marker.quote for marker in markers if marker.quote]
    return " ".join(quotes) if quotes and not any(map(str.isalnum, words)) else words
