"""Finds a quote in a text, as written or in its normal form, and else the real passage that is most like it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from rapidfuzz import fuzz

from rag_eval.retrieval.folding import find_all
from rag_eval.text.markup import hide_markup
from rag_eval.text.normalise import Normalised, normalise, splits_word
from rag_eval.text.polarity import NEGATION

_ELLIPSIS = re.compile(r"[\[(] ?(?:\.\.\.|…|\. \. \.) ?[\])]|\.{3,}|…+|⋯+|\.(?: \.){2,}")
# Writers move the sentence's own punctuation inside the quotation marks.
_EDGES = " .,;:!?'"
_CLAUSE_END = re.compile(r"[.;!?](?:\s|$)|[。；！？\n]|\b(?:but|and)\b")
_ASIDE = re.compile(r"\([^()]*\)|, [^,]*,")
# A careful writer's "[T]he" and "[sic]" change no word.
_EDITORIAL = re.compile(r"\[([^\W\d_])\](?=[^\W\d_])| ?\[sic\]")
_REACH = 200
_TRIES, _TELLING = 16, 5
_LONGEST_ALIGNED = 400
_PROBES, _REPEATS, _MOST_VOTES = 8, 8, 100
_SLACK = 24


class Match(NamedTuple):
    start: int
    end: int
    exact: bool


class Quote:
    def __init__(self, text: str) -> None:
        self.text = text.strip()

    @cached_property
    def whole(self) -> str:
        return normalise(self.text)

    @cached_property
    def parts(self) -> list[str]:
        """The normal form of each stretch between ellipses, without the punctuation at its edges."""
        pieces = _ELLIPSIS.split(self.text)
        parts = [self.whole] if len(pieces) == 1 else map(normalise, pieces)
        trimmed = (_trim(part, piece) for part, piece in zip(parts, pieces, strict=True))
        return [part for part in trimmed if part]

    @cached_property
    def telling_words(self) -> list[str]:
        """Its longest words, which few texts have by chance."""
        return sorted(filter(str.isalpha, dict.fromkeys(self.as_shown.whole.split())), key=len)[-_TELLING:]

    @cached_property
    def as_shown(self) -> "Quote":
        shown = _EDITORIAL.sub(r"\1", hide_markup(self.text).replace("\u00ad", ""))
        return self if shown == self.text else Quote(shown)


def _trim(part: str, written: str) -> str:
    keeps_point = written.lstrip().startswith(".") and written.lstrip()[1:2].isdecimal()
    return part.rstrip(_EDGES) if keeps_point else part.strip(_EDGES)


def find_exact(quote: Quote, text: str, near: int | None = None) -> Match | None:
    """Return the quote letter for letter. Of repeats it takes the one closest to `near`, else the first."""
    size = len(quote.text)
    if near is not None and near >= 0 and text.startswith(quote.text, near) and _is_whole(text, near, near + size):
        return Match(near, near + size, True)
    # It gives up early on a text that repeats itself, and the search by whole tokens then takes over.
    starts = islice(find_all(text, quote.text), 4 * _TRIES)
    span = _choose(((at, at + size) for at in starts if _is_whole(text, at, at + size)), near)
    return Match(*span, True) if span else None


def find_normalised(quote: Quote, source: Normalised, near: int | None = None) -> Match | None:
    if not source.has_most_of(quote.telling_words):
        return None
    span = _find(quote, source, near)
    if span is None and source.as_shown is not source:
        span = _find(quote, source.as_shown, near)
    if span is None and quote.as_shown is not quote:
        span = _find(quote.as_shown, source.as_shown, near)
    return Match(*span, source.text[span[0] : span[1]] == quote.text) if span else None


def _find(quote: Quote, source: Normalised, near: int | None) -> tuple[int, int] | None:
    quick = None if near else source.find_as_spaced(quote.text.rstrip(".,;:!?"))
    if quick and _is_whole(source.text, *quick):
        return quick
    if len(quote.parts) == 1:
        return _choose(_whole_spans(quote.parts[0], source), near)
    # The dots may be the source's own.
    return _choose(_whole_spans(quote.whole.strip(_EDGES), source), near) or _find_in_order(quote.parts, source)


def _is_whole(text: str, start: int, end: int) -> bool:
    return not splits_word(text, start) and not splits_word(text, end)


def _whole_spans(needle: str, source: Normalised, start: int = 0) -> Iterator[tuple[int, int]]:
    return (span for span in source.occurrences(needle, start) if _is_whole(source.text, *span))


def _choose(spans: Iterator[tuple[int, int]], near: int | None) -> tuple[int, int] | None:
    if near is None:
        return next(spans, None)
    return min(spans, key=lambda span: abs(span[0] - near), default=None)


def _find_in_order(parts: list[str], source: Normalised) -> tuple[int, int] | None:
    """Return the shortest stretch that holds the parts in order with no negation cut from beside them."""
    if not parts:
        return None
    firsts = islice(_whole_spans(parts[0], source), _TRIES)
    spans = [(start, last) for start, end in firsts if (last := _follow(parts[1:], source, end)) is not None]
    return min(spans, key=lambda span: span[1] - span[0], default=None)


def _follow(parts: list[str], source: Normalised, at: int) -> int | None:
    for part in parts:
        candidates = islice(_whole_spans(part, source, at), _TRIES)
        if not (kept := next((span for span in candidates if not _drops_negation(source.text, at, span[0])), None)):
            return None
        at = kept[1]
    return at


def _drops_negation(text: str, start: int, end: int) -> bool:
    """Say whether the gap hides a "not" that governs the next part, or one that comes straight after the last."""
    straight_after = NEGATION.search(text, start, min(end, start + 12))
    if straight_after and not text[start : straight_after.start()].strip():
        return True
    lead_up = _CLAUSE_END.split(text[max(start, end - _REACH) : end])[-1]
    return NEGATION.search(_ASIDE.sub(" ", lead_up)) is not None


def lower(text: str) -> str:
    """Lower case with every offset kept: İ is the one letter whose lower case is longer."""
    return text.replace("İ", "i").lower()


def find_nearest(wording: str, texts: Sequence[str]) -> tuple[int, int, int] | None:
    """Return the index of a text and a span in it. `texts` are results of `lower`, the likeliest first."""
    needle = lower(wording[:_LONGEST_ALIGNED])
    best, best_score = None, 0.0
    for index, start, end in _windows(needle, texts):
        aligned = fuzz.partial_ratio_alignment(needle, texts[index][start:end])
        if aligned is not None and aligned.score > best_score:
            best, best_score = (index, start + aligned.dest_start, start + aligned.dest_end), aligned.score
    if best is None:
        return None
    index, start, end = best
    end = min(end + max(0, len(wording) - _LONGEST_ALIGNED), len(texts[index]))
    return index, *_to_whole_words(texts[index], start, end)


def _windows(needle: str, texts: Sequence[str]) -> list[tuple[int, int, int]]:
    """Choose where to align. To align against everything is slow, so short slices of the needle vote for places."""
    for size in (16, 7, 3):
        if most := _votes(needle, texts, size).most_common(2):
            return [
                (index, max(0, (cell - 1) * _SLACK), (cell + 2) * _SLACK + len(needle))
                for (index, cell), count in most
                if count == most[0][1]
            ]
    return [(index, 0, 2000) for index in range(min(len(texts), 3))]


def _votes(needle: str, texts: Sequence[str], size: int) -> Counter[tuple[int, int]]:
    votes: Counter[tuple[int, int]] = Counter()
    last = len(needle) - size
    for offset in sorted({last * step // (_PROBES - 1) for step in range(_PROBES)}) if last >= 0 else ():
        probe = needle[offset : offset + size]
        holding = ((index, text) for index, text in enumerate(texts) if probe in text)
        places = ((index, at) for index, text in holding for at in islice(find_all(text, probe), _REPEATS))
        votes.update((index, max(0, at - offset) // _SLACK) for index, at in islice(places, _MOST_VOTES))
    return votes


def _to_whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    start = next((at for at in range(start, start - 30, -1) if not splits_word(text, at)), start)
    end = next((at for at in range(end, end + 30) if not splits_word(text, at)), end)
    start = end - len(text[start:end].lstrip())
    return start, start + len(text[start:end].rstrip())
