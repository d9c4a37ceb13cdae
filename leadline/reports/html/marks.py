"""Cuts a text into pieces to highlight. Spans may overlap, and offsets count code points."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

Span = tuple[int, int, str]
"""A span is a start, an end and the kind of mark."""
_MOST_WORDS_COMPARED = 600


@dataclass(frozen=True)
class Segment:
    text: str
    kinds: tuple[str, ...] = ()
    left_out: int = 0
    """A piece with no text stands for so many characters."""


def highlight(text: str, spans: Iterable[Span], margin: int | None = None) -> list[Segment]:
    """Cut a text into marked and unmarked pieces.

    With a `margin`, only so many characters are kept at each end of a long stretch.
    """
    inside = {(max(start, 0), min(end, len(text)), kind) for start, end, kind in spans}
    inside = {span for span in inside if span[0] < span[1]}
    edges = sorted({0, len(text), *(edge for span in inside for edge in span[:2])})
    pieces: list[Segment] = []
    for start, end in pairwise(edges):
        kinds = tuple(sorted({kind for first, last, kind in inside if first <= start and end <= last}))
        pieces += _shortened(text[start:end], kinds, margin)
    return pieces


def differences(text: str, other: str) -> list[Segment]:
    """Return the text, with the words that the other lacks marked."""
    ours, theirs = (list(re.finditer(r"\w+", side))[:_MOST_WORDS_COMPARED] for side in (text, other))
    matcher = SequenceMatcher(None, [w[0].lower() for w in ours], [w[0].lower() for w in theirs], autojunk=False)
    changed = ((first, last) for tag, first, last, _, _ in matcher.get_opcodes() if tag in ("replace", "delete"))
    return highlight(text, ((ours[first].start(), ours[last - 1].end(), "differs") for first, last in changed))


def occurrences(text: str, wanted: Iterable[str], kind: str) -> list[Span]:
    """Return the first place of each, in any case, as RULER looks for them."""
    found = (re.search(re.escape(each), text, re.IGNORECASE) for each in wanted)
    return [(match.start(), match.end(), kind) for match in found if match]


def _shortened(text: str, kinds: tuple[str, ...], margin: int | None) -> list[Segment]:
    if margin is None or len(text) <= 3 * margin:
        return [Segment(text, kinds)]
    # Cut between words, in a script that has spaces.
    head, tail = re.sub(r"\s+\S{,30}\Z", "", text[:margin]), re.sub(r"\A\S{,30}\s+", "", text[-margin:])
    return [Segment(head, kinds), Segment("", left_out=len(text) - len(head) - len(tail)), Segment(tail, kinds)]
