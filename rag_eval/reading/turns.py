"""Finds which questions of a set are turns of one conversation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from rag_eval.reading.matching import wording
from rag_eval.records import Question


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
