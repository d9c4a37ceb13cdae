"""What HELMET's categories share: its lengths, the draw of questions, long texts, and the labels on departures."""

import hashlib
import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from ruler.documents import files
from ruler.documents.cases import Benchmark, LoadOptions, Question, Room, SuiteCase
from ruler.documents.files import SuiteRow, Text
from ruler.documents.helmet import archive
from ruler.documents.helmet.wording import MakersCode, render
from ruler.errors import RulerError

T = TypeVar("T")
LENGTHS = (8192, 16384, 32768, 65536, 131072)
SHOTS = 2
# A window of 128,000 tokens is tested as 128K, with its context cut, as the makers test it.
_NEAR = 0.9
HOW_CUT = "A document's end goes, as in the official protocol, but by the model's tokenizer and not by Llama 2's."
CHARACTERS_A_TOKEN = 4
"""This estimate tells whether a document is long enough. HELMET uses Llama 2's tokenizer, which is gated."""
_PIECE = 100
_REPLY = "\0"


def official_length(length: int) -> int:
    """Return the longest of the makers' lengths that this one reaches, or nearly."""
    return max((official for official in LENGTHS if official * _NEAR <= length), default=LENGTHS[0])


def at_length(amounts: Sequence[int], length: int) -> int:
    """Pick from amounts that are given for each of the makers' lengths."""
    return amounts[LENGTHS.index(official_length(length))]


def draw(rows: Iterable[T], key: Callable[[T], str], options: LoadOptions, extra: int = 0) -> list[T]:
    """Draw rows, holding no others in memory. The file's order plays no part, and a larger draw begins the same."""

    def rank(row: T) -> bytes:
        return hashlib.sha256(f"{options.seed} {key(row)}".encode()).digest()

    return heapq.nsmallest(options.samples + extra, rows, key=rank)


def benchmark(
    parts: Mapping[str, list[Question] | None],
    options: LoadOptions,
    labels: Iterable[str],
    *,
    files: Iterable[str] = (),
    fills: bool = False,
    how_cut: str = "",
    questions: int = 100,
    is_drawn: bool = True,
) -> Benchmark:
    """Put a category together. A part is None if the user's data lacks its `files`.

    One that `fills` any length is made to measure; the others have an amount of context for each official length.
    """
    found = {title: part for title, part in parts.items() if part is not None}
    if not found:
        raise RulerError(
            f"{options.data} has none of this category's files for this length ({', '.join(files)}); "
            "name a folder that holds them under their makers' names"
        )
    if empty := [title for title, part in found.items() if not part]:
        raise RulerError(f"the file of {empty[0]} holds too few rows that HELMET asks; use the makers' whole file")
    labels = [*labels, "The questions and demonstrations are Leadline's own draw, not the official one."]
    official = official_length(options.length)
    if official != options.length:
        used = "" if fills else f", so the context is that of {official:,}"
        labels.append(f"{options.length:,} tokens is not one of HELMET's lengths{used}.")
    if absent := [title for title in parts if title not in found]:
        labels.append(f"The score leaves out {', '.join(absent)}, for want of their files.")
    shorter = official if official < options.length * _NEAR and not fills else None
    return Benchmark(found, labels, questions, is_drawn, how_cut, shorter)


class BookRow(SuiteRow):
    """A row of ∞Bench."""

    id: Text
    context: Text
    input: Text
    answer: list[Text] = Field(min_length=1)


@dataclass(frozen=True)
class LongText:
    id: str
    document: str
    question: str
    references: list[str]
    shown: str
    """This is how the question reads when it serves as a demonstration."""
    slots: dict[str, str] = field(default_factory=dict)
    material: dict[str, Any] = field(default_factory=dict)


def book_file(data: Path | None, name: str) -> Path | None:
    return archive.local(data, name) if data else files.from_hub("xinrongzhang2022/InfiniteBench", name, None)


def questions(
    part: str, scorer: str, texts: Iterable[LongText], frame: str, around: str, code: MakersCode, options: LoadOptions
) -> list[Question]:
    """Draw the texts. The first two are the demonstrations, which go into `around`, and are not asked."""
    drawn = draw(texts, lambda text: text.id, options, extra=SHOTS)
    prompt = partial(render, frame, demo=render(around, "\n\n".join(text.shown for text in drawn[:SHOTS])))
    ending = code.default("truncate_llama2", " [cut here]")
    return [partial(_cases, part, scorer, text, prompt, ending) for text in drawn[SHOTS:]]


def rubric(template: str, reply_slot: str, **values: str) -> list[str]:
    """Fill in all of a judge's prompt but the reply, and return the texts around that."""
    return render(template, **values, **{reply_slot: _REPLY}).split(_REPLY)


def _cases(
    part: str, scorer: str, text: LongText, prompt: Callable[..., str], ending: str, room: Room
) -> list[SuiteCase]:
    pieces = [text.document[start : start + _PIECE] for start in range(0, len(text.document), _PIECE)]

    def make(kept: Sequence[int]) -> SuiteCase:
        context = text.document if len(kept) == len(pieces) else text.document[: len(kept) * _PIECE] + ending
        return SuiteCase(
            id=text.id,
            question=text.question,
            text=prompt(context=context, question=text.question, **text.slots),
            references=text.references,
            scorer=scorer,
            part=part,
            groups={"data set": part},
            material=text.material,
        )

    return [room.cut(make, pieces)]
