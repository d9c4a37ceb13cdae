"""The real passage most like a quote that was not found."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from rapidfuzz import fuzz

from rag_eval.retrieval.folding import find_all
from rag_eval.text.normalise import splits_word

_LONGEST = 400
_PROBES, _REPEATS, _MOST_VOTES = 8, 8, 100
_SLACK = 24


def lower(text: str) -> str:
    """Lower case with every offset kept: İ is the one letter whose lower case is longer."""
    return text.replace("İ", "i").lower()


def find_nearest(wording: str, texts: Sequence[str]) -> tuple[int, int, int] | None:
    """Return the index of a text and a span in it. `texts` are results of `lower`, the likeliest first."""
    needle = lower(wording[:_LONGEST])
    best, best_score = None, 0.0
    for index, start, end in _windows(needle, texts):
        aligned = fuzz.partial_ratio_alignment(needle, texts[index][start:end])
        if aligned is not None and aligned.score > best_score:
            best, best_score = (index, start + aligned.dest_start, start + aligned.dest_end), aligned.score
    if best is None:
        return None
    index, start, end = best
    end = min(end + max(0, len(wording) - _LONGEST), len(texts[index]))
    return index, *_to_whole_words(texts[index], start, end)


def _windows(needle: str, texts: Sequence[str]) -> list[tuple[int, int, int]]:
    """Choose where to align.

    Aligning against everything is slow, so short slices of the needle vote for where to look.
    """
    for size in (16, 7, 3):
        votes = _votes(needle, texts, size)
        if votes:
            most = votes.most_common(2)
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
