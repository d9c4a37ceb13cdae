"""What a generator is given, and what it gives back."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from ruler.generators.draw import Draw

LARGEST_GROUP = 20
V2_OUTPUT_TOKENS = 16384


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
