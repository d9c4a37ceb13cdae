"""Variable tracking: follow a value through a chain of assignments."""

import re
from collections.abc import Sequence
from itertools import pairwise
from random import Random
from string import ascii_uppercase
from typing import ClassVar, Literal

from pydantic import Field

from ruler.generators.base import Composition, Draw, Generator, PromptFrame, Recipe, among_lines, frame, places
from ruler.sources import v1

_EXAMPLE_TOKENS = 500
_EXAMPLE_HOPS = 10


class Chains(Generator):
    kind: Literal["chains"] = "chains"
    chains: int = Field(1, ge=1, le=16)
    hops: int = Field(4, ge=1, le=32)

    knobs: ClassVar[tuple[str, ...]] = ("chains", "hops")

    @property
    def output_tokens(self) -> int:
        return max(30, 6 * (self.hops + 1))

    def offered(self, reply: str, context: str) -> set[str]:
        return {name.lower() for name in re.findall(r"\b[A-Z]{5}\b", reply)}

    def recipe(self, draw: Draw) -> Recipe:
        example = self._example(draw)
        puzzle = _Puzzle(draw.random("chains"), self.chains, self.hops, letters=5)
        depths = draw.depths(len(puzzle.statements))
        return Recipe(lambda lines: puzzle.draft(lines, depths, example), len(depths), draw.length, unit_tokens=24)

    def _example(self, draw: Draw) -> str:
        """Make the worked example. Every sample's example has the same layout, with names and a value of its own."""
        hops = min(self.hops, _EXAMPLE_HOPS)
        layout = draw.task_random(f"example/{draw.length}")
        model = _Puzzle(layout, self.chains, hops, letters=3)
        depths = [layout.random() for _ in model.statements]
        shortest, line = draw.tokenizer.count([_written(model.draft(len(depths), depths)), v1.wording().noise + "\n"])
        lines = len(depths) + max(_EXAMPLE_TOKENS - shortest, 0) // max(line, 1)
        puzzle = _Puzzle(draw.random("example"), self.chains, hops, letters=3)
        return f"{_written(puzzle.draft(lines, depths))} {' '.join(puzzle.answer)}\n\n"


class _Puzzle:
    """Chains of statements, of which the first is asked about."""

    def __init__(self, random: Random, chains: int, hops: int, letters: int) -> None:
        unique: dict[str, None] = {}
        while len(unique) < chains * (hops + 1):
            unique["".join(random.choices(ascii_uppercase, k=letters))] = None
        names = list(unique)
        values = random.sample(range(10000, 99999), chains)
        self.answer = names[: hops + 1]
        self.statements: list[str] = []
        self._value = values[0]
        for number, value in enumerate(values):
            chain = names[number * (hops + 1) : (number + 1) * (hops + 1)]
            self.statements += [
                f"VAR {chain[0]} = {value}",
                *(f"VAR {new} = VAR {old} " for old, new in pairwise(chain)),
            ]

    def draft(self, lines: int, depths: Sequence[float], example: str = "") -> Composition:
        wording, links = v1.wording(), len(self.answer)
        drawn = places(depths, lines)
        before = [place for start in range(0, len(drawn), links) for place in sorted(drawn[start : start + links])]
        pieces, positions = among_lines([wording.noise + "\n"] * lines, self.statements, before)
        head, tail = frame(wording.templates["variable_tracking"], query=self._value)
        prefix = wording.prefixes["variable_tracking"].format(query=self._value, num_v=links)
        return Composition(pieces, [PromptFrame(example + head, tail, prefix, self.answer, positions[:links])])


def _written(draft: Composition) -> str:
    (question,) = draft.questions
    return question.head + "".join(draft.pieces) + question.tail + question.prefix
