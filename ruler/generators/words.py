"""Aggregation: name the words that a text repeats most."""

import re
from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import ClassVar, Literal, Self

import numpy as np
from cachetools.func import lru_cache
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ruler.generators.base import Composition, Draw, Generator, PromptFrame, Recipe, frame
from ruler.sources import v1

_COMMON = 10
_SHORT_BELOW = 4096
_DICTIONARY = "cwe: the web2 dictionary in place of RULER's large word list"
_TOKENS_PER_WORD = 50


class CommonWords(Generator):
    """Asks for the ten words that a numbered list repeats most."""

    kind: Literal["common_words"] = "common_words"
    common_repeats: int = Field(30, ge=2, le=1000)
    rare_repeats: int = Field(3, ge=1, le=100)

    knobs: ClassVar[tuple[str, ...]] = ("common_repeats", "rare_repeats")
    output_tokens: ClassVar[int] = 120
    has_depth: ClassVar[bool] = False

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        if self.common_repeats <= self.rare_repeats:
            raise ValueError("common_repeats must be more than rare_repeats")
        return self

    def offered(self, reply: str, context: str) -> set[str]:
        items = {item.strip(" *\"'`.-").lower() for item in re.split(r"\d+[.)]|[,;:\n]", reply)}
        listed = context.lower() + " "
        return {item for item in items if item and f". {item} " in listed}

    def recipe(self, draw: Draw) -> Recipe:
        return self._from_pool(draw, large=False)

    def _from_pool(self, draw: Draw, large: bool) -> Recipe:
        short = draw.length < _SHORT_BELOW
        repeats = (6, 1) if short and self == CommonWords() else (self.common_repeats, self.rare_repeats)
        head, tail = frame(v1.wording().templates["common_words_extraction"])
        prefix = v1.wording().prefixes["common_words_extraction"]
        shown, shown_answer = _lister(draw, "example", (3, 1) if short else (10, 3), large=False)
        solution = " ".join(f"{number}. {word}" for number, word in enumerate(shown_answer, 1))
        example = f"{head}{''.join(shown(20 if short else 40))}{tail}{prefix} {solution}\n"
        listed, answer = _lister(draw, "list", repeats, large)
        questions = [PromptFrame(example + head, tail, prefix, answer)]
        return Recipe(
            lambda words: Composition(listed(words), questions, (_DICTIONARY,) if large else ()),
            least=_COMMON + 1,
            most=len(_pool(large)),
            unit_tokens=8 * repeats[1],
            when_short=None if large else lambda words: self._from_pool(draw, large=words == len(_pool(False))),
        )


def _lister(
    draw: Draw, purpose: str, repeats: tuple[int, int], large: bool
) -> tuple[Callable[[int], list[str]], Sequence[str]]:
    """Return what writes the list for any number of distinct words, and its common words."""
    chosen = _pool(large)[draw.order(len(_pool(large)), purpose)]

    def listed(words: int) -> list[str]:
        items = np.concatenate([chosen[:_COMMON].repeat(repeats[0]), chosen[_COMMON:words].repeat(repeats[1])])
        pieces = [""] * (2 * len(items))
        pieces[0::2] = _numbers(len(items).bit_length())[: len(items)]
        pieces[1::2] = items[draw.order(len(items), f"{purpose} order")].tolist()
        return pieces

    return listed, [word.removeprefix(" ") for word in chosen[:_COMMON]]


@lru_cache(maxsize=32)
def _pool(large: bool) -> NDArray[np.object_]:
    words = v1.dictionary_words() if large else v1.words("noun", "adjective", "verb")
    return np.array([f" {word}" for word in words], dtype=object)


@lru_cache(maxsize=32)
def _numbers(bits: int) -> list[str]:
    return ["1.", *(f" {number}." for number in range(2, 2**bits))]


class FrequentWords(Generator):
    """Asks for the three most frequent of coded words whose counts follow a zeta law."""

    kind: Literal["frequent_words"] = "frequent_words"
    alpha: float = Field(2.0, ge=1.1, le=4.0)
    """The lower it is, the closer the counts, and the harder the task."""

    knobs: ClassVar[tuple[str, ...]] = ("alpha",)
    output_tokens: ClassVar[int] = 50
    has_depth: ClassVar[bool] = False

    def offered(self, reply: str, context: str) -> set[str]:
        return {word for word in set(re.findall(r"\b[a-z]{6}\b", reply.lower())) if word in context}

    def recipe(self, draw: Draw) -> Recipe:
        ranks = np.arange(1, max((draw.length - self.output_tokens) // _TOKENS_PER_WORD, 5) + 1)
        shares = ranks**-self.alpha / _zeta(self.alpha)
        random = draw.random("words")
        words = {" ...": None}
        head, tail = frame(v1.wording().templates["freq_words_extraction"])
        prefix = v1.wording().prefixes["freq_words_extraction"]

        def draft(total: int) -> Composition:
            counts = (total * shares).astype(int)
            used = np.count_nonzero(counts)
            # Most of the vocabulary is too rare to occur, and is never made.
            while len(words) < used:
                words[" " + "".join(random.choices(ascii_lowercase, k=6))] = None
            ranked = np.array(list(words)[:used], dtype=object)
            pieces = ranked.repeat(counts[:used])[draw.order(int(counts.sum()), "order")].tolist()
            pieces[0] = pieces[0].removeprefix(" ")
            answer = [word.strip() for word in ranked[1:4]]
            return Composition(pieces, [PromptFrame(head, tail, prefix, answer)])

        # With fewer words the third of the answer could tie with the next.
        least = int(1 / (shares[3] - shares[4])) + 1
        return Recipe(draft, least, most=draw.length * 20, unit_tokens=2.1)


def _zeta(alpha: float) -> float:
    """Compute zeta by Euler-Maclaurin, good to eleven digits, which spares importing scipy."""
    terms = 200
    rest = terms ** (1 - alpha) / (alpha - 1) + terms**-alpha / 2 + alpha * terms ** (-alpha - 1) / 12
    return float(sum(k**-alpha for k in range(1, terms)) + rest)
