"""What long QA and summaries share: one long document that is cut to fit, and a judge's rubric."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from ruler.documents import files
from ruler.documents.cases import LoadOptions, Question, Room, SuiteCase
from ruler.documents.files import Text
from ruler.documents.helmet import archive, protocol
from ruler.documents.helmet.protocol import SHOTS
from ruler.documents.helmet.wording import MakersCode, render

HOW_CUT = "A document's end goes, as in the official protocol, but by the model's tokenizer and not by Llama 2's."
CHARACTERS_A_TOKEN = 4
"""This estimate tells whether a document is long enough. HELMET uses Llama 2's tokenizer, which is gated."""
_PIECE = 100
_REPLY = "\0"


class BookRow(files.SuiteRow):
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
    drawn = protocol.draw(texts, lambda text: text.id, options, extra=SHOTS)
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
