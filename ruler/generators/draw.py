"""The chance in a sample: all of it follows from the seed, the task, the length and the index."""

import math
from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from random import Random

import numpy as np
from numpy.typing import NDArray

from ruler.options import Options
from ruler.prompt import Tokenizer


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
