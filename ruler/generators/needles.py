"""Needle in a haystack: recall the values of keys that are hidden in essays, noise or other needles."""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, Literal, Self
from uuid import UUID

import numpy as np
from cachetools.func import lru_cache
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ruler.generators.base import (
    V2_OUTPUT_TOKENS,
    Composition,
    Draw,
    Generator,
    PromptFrame,
    Recipe,
    among_lines,
    frame,
    insert,
    places,
    questions_in,
)
from ruler.sources import v1, v2
from ruler.sources.prose import prose

_Kind = Literal["words", "numbers", "uuids"]
_Hide = Callable[[int], tuple[list[str], list[int]]]
_ESSAY_DEPTHS = 40
_MOST_NEEDLES = 256
_SINGULAR = (("Some", "A"), ("are all", "is"), ("are", "is"), ("answers", "answer"))
_SHAPES = {"words": r"\b[a-z]+(?:-[a-z]+)+\b", "numbers": r"\d{5,}", "uuids": r"[0-9a-f]{8}(?:-[0-9a-f]+){4}"}


class Needles(Generator):
    kind: Literal["needles"] = "needles"
    haystack: Literal["essay", "noise", "decoys"] = "essay"
    key_type: _Kind = "words"
    value_type: _Kind = "numbers"
    keys: int = Field(1, ge=1, le=_MOST_NEEDLES)
    values: int = Field(1, ge=1, le=64)
    """Each key has this many values."""
    queries: int = Field(1, ge=1, le=64)
    """This many keys are asked for. The haystack has at least as many."""
    v2: bool = False

    knobs: ClassVar[tuple[str, ...]] = ("haystack", "key_type", "value_type", "keys", "values", "queries")

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if max(self.keys, self.queries) * self.values > _MOST_NEEDLES:
            raise ValueError(f"keys times values may be at most {_MOST_NEEDLES}")
        return self

    @property
    def output_tokens(self) -> int:
        each = 64 if "uuids" in (self.key_type, self.value_type) else 32
        return V2_OUTPUT_TOKENS if self.v2 else max(128, each * self.queries * self.values)

    @property
    def files(self) -> tuple[str, ...]:
        return (v1.ESSAYS,) if self.haystack == "essay" else ()

    def group_size(self, length: int) -> int:
        if self.haystack != "decoys":
            return questions_in(self.keys, self.queries)
        return questions_in(length, 400 * self.queries * self.values)

    def offered(self, reply: str, context: str) -> set[str]:
        return set(re.findall(_SHAPES[self.value_type], reply.lower()))

    def recipe(self, draw: Draw) -> Recipe:
        pattern = v2.wording(draw.options.data_dir, draw.task)["needle"] if self.v2 else v1.wording().needle
        decoys = _decoys(self, pattern, draw.options.seed, draw.length) if self.haystack == "decoys" else None
        random = draw.random("needles")
        count = max(self.keys, self.queries * draw.size)
        keys = _distinct_keys(random, self.key_type, count, decoys.keys if decoys else ())
        values = [_value(self, random) for _ in range(len(keys) * self.values)]
        needles = [_needle(self, pattern, keys[n // self.values], value) for n, value in enumerate(values)]
        depths = self._depths(draw, len(needles))
        hide = (
            _in_prose(draw, needles, depths) if self.haystack == "essay" else _in_lines(draw, needles, depths, decoys)
        )
        each = self.queries * self.values
        frames = [self._frame(draw, keys[n * self.queries : (n + 1) * self.queries]) for n in range(draw.size)]

        def draft(amount: int) -> Composition:
            pieces, positions = hide(amount)
            asked = [slice(n * each, (n + 1) * each) for n in range(draw.size)]
            return Composition(
                pieces, [PromptFrame(*frames[n], values[own], positions[own]) for n, own in enumerate(asked)]
            )

        if self.haystack == "essay":
            return Recipe(draft, least=400, most=draw.length * 20, unit_tokens=0.215)
        unit_tokens = 24 + 30 * [self.key_type, self.value_type].count("uuids") if decoys else 24
        return Recipe(draft, len(needles), decoys.lines.size if decoys else draw.length, unit_tokens)

    def _depths(self, draw: Draw, needles: int) -> list[float]:
        if self.haystack != "decoys" or draw.size == 1:
            return draw.depths(needles)
        # Among decoys no needle is the worse for its neighbours, so a group's questions are spread like samples.
        asked = [depth for n in range(draw.size) for depth in draw.depths(self.queries * self.values, n)]
        random = draw.random("unasked")
        return asked + [random.random() for _ in range(needles - len(asked))]

    def _frame(self, draw: Draw, keys: Sequence[str]) -> tuple[str, str, str]:
        single = self.queries * self.values == 1
        if self.v2:
            template, prefix = v2.wording(draw.options.data_dir, draw.task)["single" if single else "multiple"], ""
        else:
            template, prefix = v1.wording().templates["niah"], v1.wording().prefixes["niah"]
            for plural, singular in _SINGULAR if single else ():
                template, prefix = template.replace(plural, singular), prefix.replace(plural, singular)
        slots = {
            "type_needle_v": self.value_type.removesuffix("s") if single else self.value_type,
            "query": keys[0] if len(keys) == 1 else f"{', '.join(keys[:-1])}, and {keys[-1]}",
        }
        return *frame(template, **slots), prefix.format(**slots)


@dataclass(frozen=True)
class _Decoys:
    lines: NDArray[np.object_]
    """There is one row for each key."""
    keys: frozenset[str]


@lru_cache(maxsize=32)
def _decoys(task: Needles, pattern: str, seed: int, length: int) -> _Decoys:
    """Return a stock that samples draw from.

    Each sample's decoys are as random as fresh ones, and are counted only once.
    """
    random = Random(f"{seed}/decoys/{task.key_type}/{task.value_type}/{task.v2}/{length}")
    per_key = task.values if task.v2 else 1
    keys = [_random(random, task.key_type) for _ in range(max(length // 8, 2048) // per_key)]
    lines = [_needle(task, pattern, key, _value(task, random)) + "\n" for key in keys for _ in range(per_key)]
    return _Decoys(np.array(lines, dtype=object).reshape(-1, per_key), frozenset(keys))


def _in_lines(draw: Draw, needles: Sequence[str], depths: Sequence[float], decoys: _Decoys | None) -> _Hide:
    noise = v1.wording().noise + "\n"
    stock = decoys.lines[draw.order(len(decoys.lines), "keys")].ravel() if decoys else None

    def hide(lines: int) -> tuple[list[str], list[int]]:
        filler = [noise] * lines if stock is None else stock[draw.order(lines, "lines")].tolist()
        return among_lines(filler, needles, places(depths, lines))

    return hide


def _in_prose(draw: Draw, needles: Sequence[str], depths: Sequence[float]) -> _Hide:
    steps = max(_ESSAY_DEPTHS, len(needles))
    percents = [round(100 * place / (steps - 1)) for place in places(depths, steps)]

    def hide(characters: int) -> tuple[list[str], list[int]]:
        sentences = prose(draw.options.documents).opening(characters)
        before = [len(sentences) * percent // 100 for percent in percents]
        pieces, positions = insert(sentences, [f" {needle}" for needle in needles], before)
        # RULER joins with spaces even where no sentence lies before, between or after needles.
        for position in positions:
            if position == 0 or position - 1 in positions:
                pieces[position] = " " + pieces[position]
        if len(pieces) - 1 in positions:
            pieces[-1] += " "
        pieces[0] = pieces[0].removeprefix(" ")
        return pieces, positions

    return hide


def _distinct_keys(random: Random, kind: _Kind, count: int, taken: Container[str]) -> list[str]:
    keys: dict[str, None] = {}
    while len(keys) < count:
        # RULER does not check, and a key that comes twice has no one right answer.
        if (key := _random(random, kind)) not in taken:
            keys[key] = None
    return list(keys)


def _needle(task: Needles, pattern: str, key: str, value: str) -> str:
    return pattern.format(type_needle_v=task.value_type, key=key, value=value)


def _value(task: Needles, random: Random) -> str:
    return _random(random, task.value_type, digits=10 if task.v2 else 7)


def _random(random: Random, kind: _Kind, digits: int = 7) -> str:
    if kind == "numbers":
        return str(random.randrange(10 ** (digits - 1), 10**digits))
    if kind == "uuids":
        return str(UUID(int=random.getrandbits(128), version=4))
    return f"{random.choice(v1.words('adjective'))}-{random.choice(v1.words('noun'))}"
