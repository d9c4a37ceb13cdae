"""The labels that a person can give, and the content by which each is kept."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import BaseModel

from leadline.store import blobs
from rag_eval import causes
from rag_eval.records import Answer, Question

Source = Literal["row", "api", "command", "langfuse", "review", "audit"]
"""`review` and `audit` are the review page's two queues."""


class Given(BaseModel):
    """A label as it stands. Its value is None where the person could not tell."""

    value: bool | None
    source: Source
    author: str | None = None


Labels = dict[str, Given]
"""One answer's, by name."""


class LabelKind(NamedTuple):
    name: str
    metric: str
    """The score that it overrules."""
    line: float
    """A judge's score from here up agrees with a yes."""
    held_against: Callable[[Question, Answer], object]


def _contexts(_: Question, answer: Answer) -> list[str]:
    contexts = (*answer.contexts, *answer.earlier_contexts)
    return sorted({_spaced(each.text or each.document or each.id) for each in contexts})


def _gold(question: Question, _: Answer) -> list[object]:
    return [_spaced(question.answer or ""), question.type == "unanswerable"]


FAITHFUL = LabelKind("faithful", "faithfulness", causes.FAITHFUL, _contexts)
CORRECT = LabelKind("correct", "correctness", 0.5, _gold)
KINDS = {kind.name: kind for kind in (FAITHFUL, CORRECT)}


def digests_of(question: Question, answer: Answer) -> dict[str, str]:
    """Hash, for each label, what the person read to give it. Ids, times and spacing are no part of that."""
    history = [[turn.role, _spaced(turn.content)] for turn in question.history or answer.history]
    said = [_spaced(question.question), history, question.vars or answer.vars, _spaced(answer.answer)]
    return {name: blobs.digest([name, *said, kind.held_against(question, answer)]) for name, kind in KINDS.items()}


def own_labels(answer: Answer) -> dict[str, bool]:
    """Return the labels that came in the answer's own row."""
    return {name: value for name in KINDS if (value := getattr(answer, name)) is not None}


def _spaced(text: str) -> str:
    return " ".join(text.split())
