"""Pairs recorded answers with their questions, and finds which questions are turns of one conversation."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar, overload

from rag_eval.errors import DataError
from rag_eval.reading.fields import show
from rag_eval.records import Answer, Question

T = TypeVar("T")


class LazyList(Sequence[T]):
    """A list whose items are made when they are asked for. Changing one that it gave out changes nothing in it."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._places, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> "LazyList[T]": ...

    def __getitem__(self, index: int | slice) -> "T | LazyList[T]":
        place = self._places[index]
        return LazyList(len(place), lambda at: self._make(place[at])) if isinstance(place, range) else self._make(place)

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._places)


def row_id(number: int) -> str:
    """Return the id of a row that came without one. It says nothing about rows of other files."""
    return f"row-{number}"


def wording(question: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", question).casefold().replace("’", "'").split())


def answers_in_order(questions: Sequence[Question], answers: Sequence[Answer]) -> Sequence[Answer | None]:
    """Return the answer to each question in turn, or None. They are paired by id or by text, and never by order."""
    places = _places(questions, answers)

    def answer_to(at: int) -> Answer | None:
        if (question := questions[at]).id not in places:
            return None
        answer = answers[places[question.id]]
        return answer.model_copy(update={"id": question.id, "question": answer.question or question.question})

    return LazyList(len(questions), answer_to)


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
            faults += [] if "#turn-" in answer.id else [f"answer '{answer.id}': {error}"]
            continue
        if question.id in paired:
            faults.append(f"answer '{answer.id}': question '{question.id}' is answered twice; keep one answer")
        paired[question.id] = place
    if faults:
        raise DataError(*faults)
    return paired


def _find(answer: Answer, same_id: Question | None, same_text: list[Question]) -> Question:
    has_id = not (answer.id.startswith("row-") and answer.id[4:].isdecimal())
    if same_id and (same_id in same_text or (has_id and not same_text)):
        return same_id
    if same_id and has_id:
        raise DataError(f"its id is that of one question, but its text is that of '{same_text[0].id}'; fix the id")
    if len(same_text) == 1:
        return same_text[0]
    if same_text:
        raise DataError(f"questions '{same_text[0].id}' and '{same_text[1].id}' share its text; give it the id of one")
    if not has_id and not answer.question:
        raise DataError("it has neither an id nor a question; add one, so that it can be paired")
    asked = f"the text {show(answer.question)}" if answer.question else ""
    known_by = " or ".join(filter(None, ("this id" if has_id else "", asked)))
    raise DataError(f"no question has {known_by}; fix it, or remove the answer")


def link_turns(questions: Sequence[Question]) -> None:
    """Give each question of a conversation its `conversation_id` and `turn`, where the file left them out."""
    _link_by_history([question for question in questions if question.conversation_id is None])
    for positions in conversations(questions).values():
        turns = [questions[position] for position in positions]
        counts_from_0 = any(question.turn == 0 for question in turns)
        has_history = any(map(asked_before, turns))
        for place, question in enumerate(turns, 1):
            if question.turn is None:
                question.turn = len(asked_before(question)) + 1 if has_history else place
            elif counts_from_0:
                question.turn += 1


def conversations(questions: Iterable[Question]) -> dict[str, list[int]]:
    """Return the positions of each conversation's questions, by turn and then in the set's order."""
    found = defaultdict(list)
    for position, question in enumerate(questions):
        if question.conversation_id is not None:
            found[question.conversation_id].append((question.turn or 0, position))
    return {name: [position for _, position in sorted(turns)] for name, turns in found.items()}


def asked_before(question: Question) -> list[str]:
    return [message.content for message in question.history if message.role == "user"]


def _link_by_history(questions: list[Question]) -> None:
    """Put a question with the longest one whose history holds it. Two that only open alike stay apart."""
    if not any(question.history for question in questions):
        return
    owners: dict[int, str] = {}
    for question in sorted(questions, key=lambda each: -len(asked_before(each))):
        said = map(wording, (*asked_before(question), question.question))
        _, *openings = accumulate(said, lambda so_far, text: hash((so_far, text)), initial=0)
        question.conversation_id = owners.get(openings[-1], question.id if len(openings) > 1 else None)
        for opening in openings if question.conversation_id else ():
            owners.setdefault(opening, question.conversation_id or "")
