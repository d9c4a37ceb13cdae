"""Searches a text while ignoring some of its characters, and gives offsets into the text as it was."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_TYPOGRAPHY = str.maketrans("‘’‚‛“”„‟‐‑‒–—−", "''''\"\"\"\"------")
_MAX_KEPT_CHARACTERS = 200_000_000


class Folding(dict[int, str | None]):
    """A table for `str.translate` that drops case, Unicode form and whatever `keep` refuses."""

    def __init__(self, keep: Callable[[str], bool]) -> None:
        self._keep = keep
        self._documents: dict[str, Folded] = {}
        self._characters = 0

    def __missing__(self, code: int) -> str | None:
        plain = unicodedata.normalize("NFKD", chr(code)).casefold().translate(_TYPOGRAPHY)
        # `translate` is several times faster if a dropped character maps to None, and not to an empty string.
        self[code] = "".join(filter(self._keep, plain)) or None
        return self[code]

    def document(self, text: str) -> "Folded":
        """Return the folded form of a text that will be searched again."""
        folded = self._documents.get(text)
        if folded is None:
            if self._characters > _MAX_KEPT_CHARACTERS:
                self._documents, self._characters = {}, 0
            folded = self._documents[text] = Folded(text, self)
            self._characters += len(text)
        return folded


class Folded:
    def __init__(self, original: str, folding: Folding) -> None:
        self._original = original
        self._folding = folding
        self.text = original.translate(folding)

    @cached_property
    def _ends(self) -> NDArray[np.int32]:
        """For each original character, how long the folded text is after it."""
        codes = np.frombuffer(self._original.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
        widths = np.zeros(int(codes.max(initial=0)) + 1, dtype=np.int8)
        for code in map(ord, set(self._original)):
            widths[code] = len(self._folding[code] or "")
        return np.cumsum(widths[codes], dtype=np.int32)

    def unfold(self, start: int, end: int) -> tuple[int, int]:
        first, last = np.searchsorted(self._ends, np.array([start + 1, end], dtype=np.int32))
        return int(first), int(last) + 1

    def find(self, folded_quote: str) -> Iterator[tuple[int, int]]:
        return (self.unfold(at, at + len(folded_quote)) for at in find_all(self.text, folded_quote))


def find_all(text: str, quote: str) -> Iterator[int]:
    at = text.find(quote) if quote else -1
    while at >= 0:
        yield at
        at = text.find(quote, at + 1)


LETTERS = Folding(str.isalnum)
"""Keeps letters and digits: enough to recognise a long passage through any markup."""
VISIBLE = Folding(lambda character: not character.isspace() and unicodedata.category(character) != "Cf")
"""Keeps punctuation and accents too, so that 1.5 is not 15."""
