"""What a generator is given, and what it gives back.

All the chance in a sample follows from the seed, the task, the length and the index.
"""

import math
from abc import abstractmethod
from bisect import insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from random import Random
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from ruler.prompt import Options, Tokenizer

_LARGEST_GROUP = 20
V2_OUTPUT_TOKENS = 16384


@dataclass(frozen=True)
class Draw:
    task: str
    length: int
    index: int
    size: int
    """This many questions share the context."""
    attempt: int
    tokenizer: Tokenizer
    options: Options

    def random(self, purpose: str) -> Random:
        """Return a fresh stream for this sample."""
        return self.task_random(f"{self.length}/{self.index}/{self.size}/{self.attempt}/{purpose}")

    def task_random(self, purpose: str) -> Random:
        """Return a fresh stream that all samples of the task have in common."""
        return Random(f"{self.options.seed}/{self.task}/{purpose}")

    def order(self, items: int, purpose: str) -> NDArray[np.int64]:
        # Unlike numpy's newer generators, RandomState promises the same numbers in every release.
        return np.random.RandomState(self.random(purpose).getrandbits(32)).permutation(items)

    def number(self, question: int = 0) -> int:
        """Return a question's place among all those of its task."""
        return self.index * self.size + question

    def depths(self, pieces: int, question: int = 0) -> list[float]:
        """Draw depths.

        Independent and uniform within one sample, as in RULER, yet evenly spread over any run of samples.

        Each piece walks round the unit circle by an irrational step of its own, from a random start.
        """
        starts = self.task_random("depths")
        return [(starts.random() + self.number(question) * step) % 1 for step in _steps(pieces)]


def places(depths: Sequence[float], among: int) -> list[int]:
    """Return a place in range(among) for each depth, drawn without replacement."""
    taken: list[int] = []
    chosen = []
    for depth in depths:
        place = int(depth * (among - len(taken)))
        for other in taken:
            place += place >= other
        insort(taken, place)
        chosen.append(place)
    return chosen


def insert(filler: Sequence[str], items: Sequence[str], before: Sequence[int]) -> tuple[list[str], list[int]]:
    """Return the filler with each item before its place, and where each item ended up."""
    merged = list(filler)
    positions = [0] * len(items)
    for earlier, item in enumerate(sorted(range(len(items)), key=before.__getitem__)):
        positions[item] = before[item] + earlier
        merged.insert(positions[item], items[item])
    return merged, positions


def among_lines(lines: Sequence[str], items: Sequence[str], before: Sequence[int]) -> tuple[list[str], list[int]]:
    """Do as `insert` does, for lines that come with their newline. The last loses it."""
    pieces, positions = insert(lines, [f"{item}\n" for item in items], before)
    pieces[-1] = pieces[-1].removesuffix("\n")
    return pieces, positions


@cache
def _steps(pieces: int) -> list[float]:
    # The golden ratio spreads points best of all. Roots of distinct primes never fall into step with each other.
    primes = (n for n in count(2) if n != 5 and all(n % d for d in range(2, math.isqrt(n) + 1)))
    return [(math.sqrt(5) - 1) / 2, *(math.sqrt(prime) % 1 for prime in islice(primes, pieces - 1))]


@dataclass(frozen=True)
class PromptFrame:
    """All of a prompt but its context."""

    head: str
    tail: str
    prefix: str
    references: Sequence[str]
    evidence: Sequence[int] = ()
    """These pieces of the context hold the answer. Where each reference has its own, they are in the same order."""


@dataclass(frozen=True)
class Composition:
    """A context and the questions asked of it.

    The context comes in pieces so that each can be counted once and the counts added up. Cut it only where tokenizers
    do: before a space, between a newline and a word, or between a number and its colon (then in pairs throughout).
    """

    pieces: Sequence[str]
    questions: Sequence[PromptFrame]
    substitutes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recipe:
    """One sample's random choices, which can be drafted with any amount of filler."""

    draft: Callable[[int], Composition]
    least: int
    most: int
    unit_tokens: float
    """This is a first guess at the tokens in one unit of filler."""
    when_short: Callable[[int], "Recipe"] | None = None
    """This is tried when the amount leaves the prompt short and no more fits."""


class Generator(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    knobs: ClassVar[tuple[str, ...]] = ()
    """A user may change these fields."""

    @abstractmethod
    def recipe(self, draw: Draw) -> Recipe: ...

    @property
    @abstractmethod
    def output_tokens(self) -> int: ...

    @property
    def has_depth(self) -> bool:
        return True

    @property
    def files(self) -> tuple[str, ...]:
        """Name the data files that the generator reads, beside its wording."""
        return ()

    def group_size(self, length: int) -> int:
        """Return how many questions one context can carry without making any of them easier or harder."""
        return 1

    def offered(self, reply: str, context: str) -> set[str]:
        """Return all that a reply puts forward as an answer, right or wrong, where that can be told from its shape."""
        return set()


def questions_in(room: int, each: int) -> int:
    """Return the size of a group whose questions each need this much of the room."""
    return min(max(room // each, 1), _LARGEST_GROUP)


def frame(template: str, **slots: object) -> tuple[str, str]:
    """Return the text before and after a template's context."""
    head, _, tail = template.partition("{context}")
    return head.format(**slots), tail.format(**slots)


def labelled(pattern: str, labels: Sequence[object], texts: Sequence[str]) -> list[str]:
    """Return two pieces for each of a list's items, which blank lines keep apart.

    The pattern's slots are `i` and the text.
    """
    before, _, rest = pattern.partition("{i}")
    between = rest[: rest.index("{")]
    pieces = [""] * (2 * len(texts))
    pieces[0::2] = [f"{before}{label}" for label in labels]
    pieces[1::2] = [f"{between}{text}\n\n" for text in texts]
    pieces[-1] = pieces[-1].removesuffix("\n\n")
    return pieces
