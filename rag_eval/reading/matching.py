"""Pairs recorded answers with their questions."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rag_eval.errors import DataError
from rag_eval.reading.fields import show
from rag_eval.records import Answer, Question

EARLIER_TURN = re.compile(r".*#turn-\d+", re.DOTALL)


class Matching(NamedTuple):
    pairs: list[tuple[Question, Answer]]
    """In the questions' order. Each answer carries its question's id and, if it had none, its text."""
    unanswered: list[Question]


def row_id(number: int) -> str:
    """Return the id of a row that came without one. It says nothing about rows of other files."""
    return f"row-{number}"


def wording(question: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", question).casefold().replace("’", "'").split())


def match_answers(questions: Sequence[Question], answers: Sequence[Answer]) -> Matching:
    """Pair by id, or else by the question's text, and never by order."""
    pairs = list(zip(questions, answers_in_order(questions, answers), strict=True))
    return Matching(
        [(question, answer) for question, answer in pairs if answer],
        [question for question, answer in pairs if not answer],
    )


def answers_in_order(questions: Sequence[Question], answers: Sequence[Answer]) -> Iterator[Answer | None]:
    """Yield the answer to each question in turn, or None where there is none."""
    places = _places(questions, answers)
    for question in questions:
        answer = answers[places[question.id]] if question.id in places else None
        yield answer and answer.model_copy(update={"id": question.id, "question": answer.question or question.question})


def _places(questions: Sequence[Question], answers: Sequence[Answer]) -> dict[str, int]:
    by_id = {question.id: question for question in questions}
    by_text = defaultdict(list)
    for question in questions:
        by_text[wording(question.question)].append(question)
    paired: dict[str, int] = {}
    faults = []
    for place, answer in enumerate(answers):
        try:
            question = _find(answer, by_id.get(answer.id), by_text.get(wording(answer.question or ""), []))
        except DataError as error:
            # A row of messages is there for its last turn, and the set need not ask the earlier ones.
            faults += [] if EARLIER_TURN.fullmatch(answer.id) else [f"answer '{answer.id}': {error}"]
            continue
        if question.id in paired:
            faults.append(f"answer '{answer.id}': question '{question.id}' is answered twice; keep one answer")
        paired[question.id] = place
    if faults:
        raise DataError(*faults)
    return paired


def _find(answer: Answer, same_id: Question | None, same_text: list[Question]) -> Question:
    has_id = not re.fullmatch(r"row-\d+", answer.id)
    if same_id and (same_id in same_text or (has_id and not same_text)):
        return same_id
    if same_id and has_id:
        raise DataError(f"its id is that of one question, but its text is that of '{same_text[0].id}'; mend the id")
    if len(same_text) == 1:
        return same_text[0]
    if same_text:
        raise DataError(f"questions '{same_text[0].id}' and '{same_text[1].id}' share its text; give it the id of one")
    if not has_id and not answer.question:
        raise DataError("it has neither an id nor a question; add one, so that it can be paired")
    asked = f"the text {show(answer.question)}" if answer.question else ""
    known_by = " or ".join(filter(None, ("this id" if has_id else "", asked)))
    raise DataError(f"no question has {known_by}; mend it, or remove the answer")
