"""The labels that a person can give, and the content by which each is kept."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field, StrictBool, model_validator

from leadline.core.shapes import Name, Shape
from leadline.store import blobs
from rag_eval import causes
from rag_eval.records import Answer, Question

Source = Literal["row", "api", "command", "langfuse", "review", "audit"]
"""`review` and `audit` are the review page's queues."""
Value = StrictBool | Literal["unsure"]


class Given(BaseModel):
    """A label as it stands. Its value is None where the person could not tell."""

    value: bool | None
    source: Source
    author: str | None = None


Labels = dict[str, Given]
"""One answer's, by name."""


class LabelSpec(Shape):
    """One answer's labels, as a user writes them."""

    id: str = Field(description="A sample's key or its question's id; for a monitor, the answer's id.")
    faithful: Value | None = None
    correct: Value | None = None
    refused: Value | None = None
    author: Name | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.values():
            raise ValueError("give at least one of `faithful`, `correct` and `refused`: true, false or 'unsure'")
        return self

    def values(self) -> dict[str, bool | None]:
        given = self.model_dump(include=set(NAMES), exclude_none=True)
        return {name: None if value == "unsure" else value for name, value in given.items()}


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
"""The labels that stand in for a score, and that an audit can therefore correct a judge by."""
REFUSED = "refused"
"""The label that says whether an answer is a refusal, which decides what it is scored on."""
NAMES = (*KINDS, REFUSED)


def digests_of(question: Question, answer: Answer) -> dict[str, str]:
    """Hash, for each label, what the person read to give it. Ids, times and spacing are no part of that."""
    history = [[turn.role, _spaced(turn.content)] for turn in question.history or answer.history]
    read = [_spaced(question.question), history, question.vars or answer.vars, _spaced(answer.answer)]
    digests = {name: blobs.digest([name, *read, kind.held_against(question, answer)]) for name, kind in KINDS.items()}
    return digests | digests_without_gold(digests[FAITHFUL.name])


def digests_without_gold(faithful: str) -> dict[str, str]:
    """Give the hashes of the labels that need no gold answer. The passages may show that a `no` is a fact."""
    return {FAITHFUL.name: faithful, REFUSED: blobs.digest([REFUSED, faithful])}


def said(labels: Labels, name: str) -> bool | None:
    """Return the value of one label, or None if it was not given or the person could not tell."""
    return labels[name].value if name in labels else None


def own_labels(answer: Answer) -> dict[str, bool]:
    """Return the labels that came in the answer's own row."""
    return {name: value for name in NAMES if (value := getattr(answer, name)) is not None}


def _spaced(text: str) -> str:
    return " ".join(text.split())
