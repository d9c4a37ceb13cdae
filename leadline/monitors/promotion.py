"""Turns a production answer into one of your questions, so that its fault is tested before each release."""

from typing import Any

from pydantic import Field, model_validator
from sqlmodel import Session, col, select

from leadline.core.shapes import Name, Shape
from leadline.errors import ConflictError, InputError
from leadline.monitors.answers import get_answer
from leadline.monitors.tables import AnswerText, Monitor, PromotedQuestion, get_monitor
from rag_eval.reading.decoding import storable_value
from rag_eval.records import Question, QuestionType, Span

_TAG = "from-production"


class Promotion(Shape):
    """What a person knows to be right. The system's own answer is never taken for it."""

    question: str | None = Field(None, min_length=1, description="Left out, the one that was asked.")
    answer: str | None = None
    type: QuestionType | None = None
    spans: list[Span] = Field([], max_length=100)
    tags: list[Name] = Field([], max_length=100)

    @model_validator(mode="before")
    @classmethod
    def _make_storable(cls, data: Any) -> Any:
        return storable_value(data)


def promote(session: Session, monitor_id: str, answer_id: str, promotion: Promotion) -> Question:
    """Store the answer's question, in place of any stored before."""
    row = get_answer(session, get_monitor(session, monitor_id, lock=True), answer_id)
    text = session.get(AnswerText, (monitor_id, row.position))
    earlier = session.get(PromotedQuestion, (monitor_id, row.position))
    recorded = text.answer if text else earlier.question if earlier else {}
    asked = promotion.question or recorded.get("question")
    if not asked:
        cause = "This answer came with no question" if text else "Retention has removed this answer's text"
        raise ConflictError(f"{cause}; write the `question` yourself")
    for place, span in enumerate(promotion.spans):
        if span.start < 0 or span.end - span.start != len(span.text):
            raise InputError(f"spans[{place}]: from start to end is not the length of its text, {len(span.text)}")
    question = Question(
        **promotion.model_dump(include={"answer", "type", "spans"}),
        id=f"production-{row.id}",
        question=asked,
        # A follow-up means nothing without them.
        history=recorded.get("history", []),
        vars=recorded.get("vars", {}),
        tags=list(dict.fromkeys([*recorded.get("tags", []), *promotion.tags, _TAG])),
    )
    stored = question.model_dump(mode="json", exclude_defaults=True)
    session.merge(PromotedQuestion(monitor_id=monitor_id, position=row.position, question=stored))
    return question


def demote(session: Session, monitor_id: str, answer_id: str) -> None:
    row = get_answer(session, get_monitor(session, monitor_id), answer_id)
    if promoted := session.get(PromotedQuestion, (monitor_id, row.position)):
        session.delete(promoted)


def promoted_questions(session: Session, monitor_id: str) -> list[Question]:
    its = select(PromotedQuestion).where(PromotedQuestion.monitor_id == get_monitor(session, monitor_id).id)
    return [Question.model_validate(row.question) for row in session.exec(its.order_by(col(PromotedQuestion.position)))]


def promoted_question(session: Session, monitor: Monitor, answer_id: str) -> Question | None:
    row = session.get(PromotedQuestion, (monitor.id, get_answer(session, monitor, answer_id).position))
    return Question.model_validate(row.question) if row else None


def questions_file(session: Session, monitor_id: str) -> str:
    """Return the promoted questions as the lines of a questions.jsonl."""
    return "".join(
        each.model_dump_json(exclude_defaults=True) + "\n" for each in promoted_questions(session, monitor_id)
    )
