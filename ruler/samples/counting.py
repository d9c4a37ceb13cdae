"""Counts a draft's tokens: by adding up its pieces where that is proven safe, else whole.

It is safe where no token of the vocabulary can span two pieces, and a trial sum for the task is exact. Sums were exact
for byte-level BPE (SmolLM2, GPT-2) and SentencePiece (T5, XLM-RoBERTa), which falls back for the QA tasks. A tokenizer
on a server is always asked for whole counts, about 5 times a sample.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate, pairwise
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from ruler.generators.base import Composition, PromptFrame
from ruler.prompt import PrefixMode, Prompt, Tokenizer
from ruler.tokenizer import LocalTokenizer

_MOST_PIECES_KEPT = 250_000
_MOST_CUTS = 3
# Tokens that would run across the places where a context is cut into pieces.
_ACROSS_WORDS = re.compile(r"""[A-Za-z0-9.,?!"')\]}] |\n[A-Za-z]""")
_ACROSS_COLONS = re.compile(r"[0-9]:")


class Counter(Protocol):
    def prompts(self, draft: Composition) -> list[int]:
        """Return the tokens in each question's prompt."""

    def depths(self, pieces: Sequence[str], wanted: Sequence[int]) -> list[float]:
        """Return, for each wanted piece, the share of the rest of the context's tokens that comes before it."""


def build_prompt(question: PromptFrame, context: str, mode: PrefixMode) -> Prompt:
    body = question.head + context + question.tail
    if mode == "base":
        return Prompt(text=body + question.prefix)
    user = {"role": "user", "content": body + question.prefix if mode == "in-user" else body}
    begun = mode == "prefill" and question.prefix
    return Prompt([user, {"role": "assistant", "content": question.prefix}] if begun else [user])


def choose_counter(tokenizer: Tokenizer, mode: PrefixMode, task: Hashable, probe: Callable[[], Composition]) -> Counter:
    """Count by adding up pieces only with a local tokenizer whose tokens span no cut, and whose trial sum is right."""
    whole = WholeCounter(tokenizer, mode)
    if not isinstance(tokenizer, LocalTokenizer):
        return whole
    counts = _COUNT_CACHES.setdefault(tokenizer, _CountCache())
    adding = _AddingCounter(tokenizer, mode, counts)
    if (task, mode) not in counts.adds_up:
        draft = probe()
        hazards = [_ACROSS_WORDS, _ACROSS_COLONS] if draft.pieces[1].startswith(":") else [_ACROSS_WORDS]
        spanned = any(hazard.search(tokenizer.vocabulary) for hazard in hazards)
        counts.adds_up[task, mode] = not spanned and adding.prompts(draft) == whole.prompts(draft)
    return adding if counts.adds_up[task, mode] else whole


class WholeCounter:
    """Makes few calls, since each may be a request to a server."""

    def __init__(self, tokenizer: Tokenizer, mode: PrefixMode) -> None:
        self._tokenizer = tokenizer
        self._mode = mode

    def prompts(self, draft: Composition) -> list[int]:
        context = "".join(draft.pieces)
        return [self._tokenizer.count_prompt(build_prompt(asked, context, self._mode)) for asked in draft.questions]

    def depths(self, pieces: Sequence[str], wanted: Sequence[int]) -> list[float]:
        # Tokens are counted up to a few of the pieces, and interpolated by characters between those.
        inner = sorted(set(wanted) - {0})
        cuts = [0, *inner[:: max(-(-len(inner) // _MOST_CUTS), 1)], len(pieces)]
        counts = self._tokenizer.count(["".join(pieces[start:end]) for start, end in pairwise(cuts)])
        characters = np.cumsum([0, *map(len, pieces)])
        return _shares(np.interp(characters, characters[cuts], np.cumsum([0, *counts])).tolist(), wanted)


class _CountCache:
    def __init__(self) -> None:
        self.costs: dict[str, int] = {}
        self.adds_up: dict[Hashable, bool] = {}


_COUNT_CACHES: WeakKeyDictionary[LocalTokenizer, _CountCache] = WeakKeyDictionary()


class _AddingCounter:
    def __init__(self, tokenizer: LocalTokenizer, mode: PrefixMode, counts: _CountCache) -> None:
        self._tokenizer = tokenizer
        self._whole = WholeCounter(tokenizer, mode)
        self._counts = counts

    def prompts(self, draft: Composition) -> list[int]:
        pieces = draft.pieces
        if len(pieces) <= 4:
            return self._whole.prompts(draft)
        # The ends of the context meet the wording and the chat template, so they are counted in place.
        ends = self._whole.prompts(Composition([*pieces[:2], *pieces[-2:]], draft.questions))
        middle = sum(self._costs(pieces[2:-2]))
        return [tokens + middle for tokens in ends]

    def depths(self, pieces: Sequence[str], wanted: Sequence[int]) -> list[float]:
        return _shares(list(accumulate(self._costs(pieces), initial=0)), wanted)

    def _costs(self, pieces: Sequence[str]) -> list[int]:
        # Other threads may add to this dictionary or replace it, but never take from it.
        known = self._counts.costs
        try:
            return list(map(known.__getitem__, pieces))
        except KeyError:
            if len(known) > _MOST_PIECES_KEPT:
                known = self._counts.costs = {}
            new = [piece for piece in set(pieces) if piece not in known]
            known.update(zip(new, self._count_between_neighbours(new), strict=True))
            return list(map(known.__getitem__, pieces))

    def _count_between_neighbours(self, pieces: Sequence[str]) -> list[int]:
        """Count each piece's tokens as they are in place.

        Tokenizers treat the ends of a text specially, so each piece is counted with stand-ins for its neighbours.
        """
        word, number, line, line_and_word = self._tokenizer.count(["a", "1", "a\n", "a\nD"])
        lefts = {" ": ("a", word), ":": ("1", number)}
        texts, extras = [], []
        for piece in pieces:
            left, extra = lefts.get(piece[:1], ("a\n", line))
            ends_line = piece.endswith("\n")
            texts.append(left + piece + "D" * ends_line)
            extras.append(extra + (line_and_word - line) * ends_line)
        return [tokens - extra for tokens, extra in zip(self._tokenizer.count(texts), extras, strict=True)]


def _shares(starts: Sequence[float], wanted: Sequence[int]) -> list[float]:
    return [round(starts[n] / max(starts[n] + starts[-1] - starts[n + 1], 1), 4) for n in wanted]
