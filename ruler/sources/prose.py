"""Running text as a haystack: the essays or the user's documents, in sentences."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from cachetools.func import lru_cache

from ruler.sources import v1

_END = re.compile(r"""[.?!]["')\]}]*(?= )|[。！？][」』”）]*""")
# Stops that end no sentence: an ellipsis, an initial, a title or a dotted abbreviation.
_NO_END = re.compile(r"(?:\.\.|\b[A-Za-z]\.[A-Za-z]|[ (][A-Z]|\b(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Inc|Co|vs))\.$")
_LONGEST_SENTENCE = 1000
_PART = 250
_LONGEST_WORD = 40


class Prose:
    def __init__(self, text: str) -> None:
        self._sentences = list(split_sentences(" " + " ".join(text.split())))
        self._ends = list(accumulate(map(len, self._sentences)))

    def opening(self, characters: int) -> list[str]:
        """Return the sentences of the first so many characters, each with the space before it.

        A short text is repeated.
        """
        rounds, rest = divmod(characters, self._ends[-1])
        whole = bisect_right(self._ends, rest)
        begun = _whole_words(self._sentences[whole], rest - (self._ends[whole - 1] if whole else 0))
        return self._sentences * rounds + self._sentences[:whole] + ([begun] if begun.strip() else [])


@lru_cache(maxsize=32)
def prose(documents: str | None) -> Prose:
    return Prose(v1.essays() if documents is None else documents)


def split_sentences(text: str) -> Iterator[str]:
    """Cut before the space between sentences, so that the parts join up to the text again."""
    start = 0
    ends = [end.end() for end in _END.finditer(text) if not _NO_END.search(text, max(end.start() - 6, 0), end.end())]
    for end in [*ends, len(text)]:
        # Logs and tables have no sentences, and needles must still find a place at every depth.
        while end - start > _LONGEST_SENTENCE:
            space = text.find(" ", start + _PART, start + _LONGEST_SENTENCE)
            cut = space if space >= 0 else start + _PART
            yield text[start:cut]
            start = cut
        if end > start:
            yield text[start:end]
        start = end


def _whole_words(text: str, characters: int) -> str:
    space = text.rfind(" ", max(characters - _LONGEST_WORD, 0), characters + 1)
    return text[: space if space >= 0 else characters]
