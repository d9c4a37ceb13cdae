"""What the suites have in common: their declaration, their cases, the room for a prompt, and the draw of questions."""

import random
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel

from ruler.errors import RulerError
from ruler.prompt import Prompt, Tokenizer

# Few texts have more characters to a token, so most that are too long show it in an opening of this size.
_CHARACTERS_A_TOKEN = 8


class SuiteCase(BaseModel):
    """One request, and how its reply is scored."""

    id: str
    """The cases of one question share an id."""
    question: str
    text: str
    chat: bool = True
    references: list[str]
    scorer: str
    cue: str = ""
    part: str = ""
    """The benchmark's score is the mean of its parts' means."""
    groups: dict[str, str] = {}
    tokens: int = 0
    kept: float = 1
    """This share of the context was left after it was cut to fit."""
    material: dict[str, Any] = {}
    """This holds what a suite's own `grade` needs beside the references."""

    @property
    def prompt(self) -> Prompt:
        return Prompt([{"role": "user", "content": self.text}]) if self.chat else Prompt(text=self.text)


@dataclass(frozen=True)
class Room:
    """How many tokens a prompt may take, and how they are counted."""

    tokenizer: Tokenizer
    tokens: int
    margin: float = 0.001
    """This share of a prompt's room is left free, since a server may count a little more than Leadline does."""

    @property
    def to_fill(self) -> int:
        return self.tokens - max(int(self.tokens * self.margin), 4)

    def holds(self, case: SuiteCase) -> bool:
        """Count a case's tokens, unless that is done, and tell whether it fits."""
        if not case.tokens:
            opening = case.text[: self.tokens * _CHARACTERS_A_TOKEN]
            if len(opening) < len(case.text) and self.tokenizer.count([opening])[0] > self.tokens:
                return False
            case.tokens = self.tokenizer.count_prompt(case.prompt)
        return case.tokens <= self.tokens

    def cut(
        self, make: Callable[[list[int]], SuiteCase], pieces: Sequence[str], keep: Collection[int] = ()
    ) -> SuiteCase:
        """Make a case from the numbers of as many pieces as fit. The last go first, but never those to `keep`."""
        spare = [number for number in range(len(pieces)) if number not in keep]
        ends = list(accumulate((len(pieces[number]) for number in spare), initial=0))
        slack, best = self.tokens // 200, None
        # Most prompts take one or two counts, since each guess uses the last one's characters to a token.
        fitting, too_many, characters = -1, len(ends), self.tokens * 5.0
        while too_many - fitting > 1:
            count = min(max(bisect_right(ends, characters) - 1, fitting + 1), too_many - 1)
            case = make(sorted([*keep, *spare[:count]]))
            case.tokens = self.tokenizer.count_prompt(case.prompt)
            case.kept = (len(keep) + count) / len(pieces) if pieces else 1
            free = self.to_fill - case.tokens
            if free < 0:
                too_many = count
            elif free <= slack:
                return case
            else:
                fitting, best = count, case
            characters = ends[count] + (free - slack / 2) * len(case.text) / max(case.tokens, 1)
        return best or case


Question = Callable[[Room], list[SuiteCase]]
"""A question is a function that makes its cases. They are large, so they are made only once it is drawn."""


@dataclass(frozen=True)
class LoadOptions:
    length: int
    data: Path | None = None
    """The data is in this file or folder. With None, the data and the prompts are downloaded."""
    chat: bool = False
    """Use the chat template even where the benchmark does not."""
    samples: int = 100
    seed: int = 42


@dataclass
class Benchmark:
    """A suite's data, once it is loaded."""

    parts: dict[str, list[Question]]
    labels: list[str] = field(default_factory=list)
    """Each label names one way in which a run departs from the official protocol."""
    official_questions: int | None = None
    """The official protocol draws this many questions from each part. None means all of them."""
    is_drawn: bool = False
    """If this is True, the questions are already in the order in which to take them."""
    how_cut: str = ""
    """A label uses these words to say how the prompts were cut to fit."""
    length: int | None = None
    """The data is meant for this length. It is set only when that is shorter than the one asked for."""


class SuiteJudge(Protocol):
    """What a caller hands in to grade the replies that no rule can."""

    def entails(self, premise: str, claim: str) -> bool: ...

    def marks(self, prompt: str, most: Mapping[str, int | str | None]) -> dict[str, int]:
        """Return a whole number for each name, from 0 to its limit: a number, another mark's name, or none."""


class Grade(NamedTuple):
    score: float
    measures: Mapping[str, float] = {}
    """These are the separate measures that make up the score."""


@dataclass(frozen=True)
class Suite:
    """All that is known of a benchmark before its data is read."""

    title: str
    load: Callable[[LoadOptions], Benchmark]
    output_tokens: int | Mapping[str, int]
    """Replies have this limit, which may be given for each part."""
    temperature: float = 0
    is_bare: bool = False
    """This is True if the official prompt is bare text, with no chat template."""
    is_generated: bool = False
    least_room: int = 1
    """Under this many tokens, the instructions and demonstrations leave no context worth asking about."""
    archived: Callable[[int], list[str]] = lambda _: []
    """Names the files of HELMET's archive that the suite reads at a length."""
    extra: str | None = None
    """The suite needs this extra of `leadline-core`."""
    judge: Literal["entailment", "llm"] | None = None
    judge_window: int = 0
    """An LLM needs a window of this many tokens to grade the suite."""
    grade: Callable[[SuiteCase, str, SuiteJudge], Grade] | None = None
    """Grades a reply. Without such a function, a reply is scored by the rule that its case names."""


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill a template in one pass, so that a document which holds a placeholder stays as it is."""
    return re.sub("|".join(map(re.escape, values)), lambda found: values[found[0]], template)


def choose(benchmark: Benchmark, rooms: Mapping[str, Room], samples: int, seed: int) -> Iterator[SuiteCase]:
    """Yield up to `samples` questions of each part whose prompts fit in that part's room.

    It adds to the labels as it goes.
    """
    asked, shares = {}, []
    for part in benchmark.parts:
        asked[part] = 0
        for cases in _fitting(benchmark, part, rooms[part], samples, seed):
            asked[part] += 1
            shares += [case.kept for case in cases]
            yield from cases
    if cut := [share for share in shares if share < 1]:
        benchmark.labels.append(
            f"{len(cut):,} of the {len(shares):,} prompts were cut to fit, to {fmean(cut):.0%} of their context on "
            f"average. {benchmark.how_cut}"
        )
    counts = {part: (n, benchmark.official_questions or len(benchmark.parts[part])) for part, n in asked.items()}
    if len(counts) > 1 and len(set(counts.values())) == 1:
        counts = {"each data set": counts.popitem()[1]}
    benchmark.labels += [
        f"Questions{_of(part)}: {taken:,}, where the official protocol asks {official:,}."
        for part, (taken, official) in counts.items()
        if taken != official
    ]


def _fitting(benchmark: Benchmark, part: str, room: Room, samples: int, seed: int) -> Iterator[list[SuiteCase]]:
    questions, taken, too_long = benchmark.parts[part], 0, 0
    for question in (
        questions if benchmark.is_drawn else random.Random(f"{seed} {part}").sample(questions, len(questions))
    ):
        if taken == samples:
            break
        cases = question(room)
        if all(map(room.holds, cases)):
            taken += 1
            yield cases
        else:
            too_long += 1
    if not taken:
        raise RulerError(
            f"none of the {len(questions):,} questions{_of(part)} fits in the {room.tokens:,} tokens that "
            "context_length leaves beside the reply; raise context_length, or leave this suite out"
        )
    if too_long:
        benchmark.labels.append(
            f"{too_long:,} of the {taken + too_long:,} questions drawn{_of(part)} were left out as longer than "
            f"{room.tokens:,} tokens, where the official protocol cuts them to fit."
        )


def _of(part: str) -> str:
    return f" of {part}" if part else ""
