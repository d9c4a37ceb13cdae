"""Frequent words: name the three most frequent of coded words whose counts follow a zeta law."""

import re
from string import ascii_lowercase
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from ruler.generators.base import Composition, Draw, Generator, PromptFrame, Recipe, frame
from ruler.sources import v1

_TOKENS_PER_WORD = 50


class FrequentWords(Generator):
    kind: Literal["frequent_words"] = "frequent_words"
    alpha: float = Field(2.0, ge=1.1, le=4.0)
    """The lower it is, the closer the counts, and the harder the task."""

    knobs: ClassVar[tuple[str, ...]] = ("alpha",)

    @property
    def output_tokens(self) -> int:
        return 50

    @property
    def has_depth(self) -> bool:
        return False

    def offered(self, reply: str, context: str) -> set[str]:
        return {word for word in set(re.findall(r"\b[a-z]{6}\b", reply.lower())) if word in context}

    def recipe(self, draw: Draw) -> Recipe:
        ranks = np.arange(1, max((draw.length - self.output_tokens) // _TOKENS_PER_WORD, 5) + 1)
        shares = ranks**-self.alpha / _zeta(self.alpha)
        random = draw.random("words")
        words = {" ...": None}
        head, tail = frame(v1.wording().templates["freq_words_extraction"])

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
            return Composition(
                pieces, [PromptFrame(head, tail, v1.wording().prefixes["freq_words_extraction"], answer)]
            )

        # With fewer words the third of the answer could tie with the next.
        least = int(1 / (shares[3] - shares[4])) + 1
        return Recipe(draft, least, most=draw.length * 20, unit_tokens=2.1)


def _zeta(alpha: float) -> float:
    """Compute zeta by Euler-Maclaurin, good to eleven digits, which spares importing scipy."""
    terms = 200
    rest = terms ** (1 - alpha) / (alpha - 1) + terms**-alpha / 2 + alpha * terms ** (-alpha - 1) / 12
    return float(sum(k**-alpha for k in range(1, terms)) + rest)
