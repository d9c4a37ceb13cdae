"""Chooses what an LLM reads of long passages, and divides a text that is too much for one request.

Sizes are in bytes of UTF-8, of which a token takes three or four in any script.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain

from rag_eval.judges.llm.asking import PromptTooLong
from rag_eval.retrieval.keywords import KeywordIndex
from rag_eval.text.sentences import split_sentences

SHORT = 32_000
"""Passages that come to no more than this are read whole, as RAGAS reads them."""
EXCERPT = 14_000
"""How much of longer ones a request holds at first."""

_PIECE = 1_000
_GAP = " […] "
# Shorter windows than this would part most claims from their evidence.
_SHORTEST_CONTEXT = 600
_LONGEST_OVERLAP = 600


def size_of(*texts: str) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts)


class Passages:
    """An answer's passages, in the order in which they were retrieved."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts, self.are_long = texts, size_of(*texts) > SHORT

    def nearest(self, claims: Sequence[str], cited: Collection[int]) -> str:
        """Return the pieces that are likeliest to support the claims: cited, closest in words, and ranked first."""
        size = max(EXCERPT, _PIECE * len(claims))
        of_cited = self._fitting(self._ranked(claims, cited), size // 2)
        every = range(len(self.texts))
        return self._joined(self._fitting(chain(of_cited, self._ranked(claims, every, with_first=True)), size))

    def excerpt(self, passage: int, claims: Sequence[str], size: int) -> str:
        """Return the passage, or if it is over this size, its pieces that are closest to the claims."""
        if size_of(self.texts[passage]) <= size:
            return self.texts[passage]
        return self._joined(self._fitting(self._ranked(claims, [passage]), size))

    @cached_property
    def _pieces(self) -> list[tuple[int, str]]:
        return [(number, piece) for number, text in enumerate(self.texts) for piece in _cut(text)]

    @cached_property
    def _index(self) -> KeywordIndex:
        return KeywordIndex([piece for _, piece in self._pieces])

    def _ranked(self, claims: Sequence[str], among: Collection[int], with_first: bool = False) -> Iterator[int]:
        """Yield each claim's best piece, then each one's second best, and so on."""
        ours = [at for at, (number, _) in enumerate(self._pieces) if number in among]
        orders = [sorted(ours, key=(-self._index.score(claim)).tolist().__getitem__) for claim in claims]
        return chain.from_iterable(zip(*orders, *([ours] if with_first else []), strict=True))

    def _fitting(self, ranked: Iterator[int], size: int) -> list[int]:
        taken: list[int] = []
        for at in (at for at in ranked if at not in taken):
            size -= size_of(self._pieces[at][1])
            if taken and size < 0:
                break
            taken.append(at)
        return taken

    def _joined(self, taken: Collection[int]) -> str:
        text, last = "", -1
        for at in sorted(taken):
            is_same_passage = text and self._pieces[at][0] == self._pieces[last][0]
            text += (("" if at == last + 1 else _GAP) if is_same_passage else "\n") + self._pieces[at][1]
            last = at
        return text.strip()


def _cut(text: str) -> Iterator[str]:
    """Divide a passage into pieces of about one size, between sentences where it has any."""
    count = max(round(size_of(text) / _PIECE), 1)
    start, length = 0, len(text) // count
    while len(text) - start > 1.5 * length:
        middle = start + length * 3 // 4
        starts = [middle + at for at, _ in split_sentences(text[middle : middle + length // 2])[1:]]
        end = min(starts, key=lambda at: abs(at - start - length), default=start + length)
        yield text[start:end]
        start = end
    yield text[start:]


def halve_sentences(text: str) -> list[str]:
    """Two runs of whole sentences, or nothing when the text is a single sentence."""
    sentences = split_sentences(text)
    if len(sentences) < 2:
        return []
    middle = sentences[len(sentences) // 2][0]
    return [text[:middle].strip(), text[middle:].strip()]


def halve_context(text: str) -> tuple[str, str]:
    """Two overlapping windows, so that evidence across the cut is whole in one of them."""
    if len(text) < _SHORTEST_CONTEXT:
        raise PromptTooLong("even a short piece of the context does not fit beside the instructions")
    middle, reach = len(text) // 2, min(len(text) // 8, _LONGEST_OVERLAP)
    low, high = middle - reach, middle + reach
    starts = [low + start for start, _ in split_sentences(text[low:high])][1:]
    end = max((start for start in starts if start > middle), default=high)
    return text[:end], text[min((start for start in starts if start < middle), default=low) :]
