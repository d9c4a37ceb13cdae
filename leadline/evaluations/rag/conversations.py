"""Conversations among the user's questions: which turns are asked, and what each knows of those before it.

A turn with a history of its own is asked with that. One without is *scripted*: its history is made of the earlier turns
of its conversation, with the system's own replies.
"""

import inspect
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from leadline.config.endpoints import RagEndpoint, find_endpoint
from leadline.config.placeholders import fill, placeholder_warnings, placeholders
from leadline.errors import InputError, field_named
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.inputs import load_answer, load_answers, load_questions
from leadline.evaluations.rag.domain import DomainSet
from leadline.evaluations.rag.shapes import RagPlan, RagSample, sample_key
from leadline.evaluations.rag.spec import RagSpec
from leadline.models.base import ModelError
from leadline.models.function_system import find_function
from leadline.store.database import Database
from rag_eval.conversation import band
from rag_eval.reading.matching import asked_before, conversations, link_turns
from rag_eval.records import Answer, Message, Question

MOST_TURNS = 500
_TURNS_IN_VIEW = 10
"""How many of the latest turns an answer is scored with: their words are its history, and their contexts support it."""
_CARRIERS = {"history", "messages", "conversation_id"}


def arrange_turns(spec: RagSpec, domain: DomainSet, draft: Draft) -> None:
    """Link the set's turns, write out its scripts, and hold it against what the endpoint is sent."""
    for question, answer in zip(domain.questions, domain.outlines, strict=False):
        for field in ("history", "conversation_id", "turn") if answer else ():
            setattr(question, field, getattr(question, field) or getattr(answer, field))
    link_turns(domain.questions)
    if spec.source != "recorded":
        domain.questions = list(_with_scripts(domain.questions, spec.history == "own"))
    if spec.endpoint:
        with field_named("rag.endpoint"):
            draft.plan.warnings += _endpoint_warnings(spec.endpoint, domain.questions, draft)


def _with_scripts(questions: list[Question], is_own: bool) -> Iterator[Question]:
    """Yield the set with each scripted conversation whole, in order and in one place."""
    found = conversations(questions)
    for position, question in enumerate(questions):
        members = found.get(question.conversation_id or "", [position])
        if question.conversation_id is None:
            yield question
        elif position == members[0]:
            turns = [questions[member] for member in members]
            has_replies = any(
                message.role == "assistant" for turn in turns if asked_before(turn) for message in turn.history
            )
            yield from turns if has_replies and not is_own else _script(turns)


def _script(turns: list[Question]) -> Iterator[Question]:
    """Yield every turn with no history but what opens it. One that only a history holds becomes a question too."""
    last, known = turns[-1], {turn.turn for turn in turns}
    shared = last.model_dump(include={"vars", "tags", "conversation_id"})
    added = [
        Question(id=f"{last.id}#turn-{number}", question=text, turn=number, **shared)
        for number, text in enumerate(asked_before(last), 1)
        if number not in known
    ]
    if len(turns) + len(added) > MOST_TURNS:
        raise InputError(f"rag.dataset: conversation '{last.conversation_id}' has over {MOST_TURNS} turns; split it")
    opening = list(takewhile(lambda message: message.role != "user", last.history or turns[0].history))
    for turn in sorted([*turns, *added], key=lambda each: each.turn or 0):
        yield turn.model_copy(update={"history": opening})


def _endpoint_warnings(choice: str | RagEndpoint, questions: list[Question], draft: Draft) -> list[str]:
    service = draft.service
    endpoint = find_endpoint(service.settings.endpoints, choice, RagEndpoint) if isinstance(choice, str) else choice
    if not endpoint.function:
        taken, fix = placeholders(endpoint.body), 'put "{history}" or "{messages}" in its body'
        for question in questions if any(name.startswith("vars.") for name in taken) else ():
            fill(endpoint.body, question)
    elif endpoint.workers or not any(question.conversation_id for question in questions):
        return []
    else:
        target = find_function(service.functions, endpoint.function).target
        taken, fix = set(inspect.signature(target).parameters), "give it a parameter `history`"
    warnings = placeholder_warnings(endpoint.body)
    follow_ups = sum((question.turn or 1) > 1 for question in questions)
    if follow_ups and not taken & _CARRIERS:
        warnings.append(f"rag.endpoint: {follow_ups:,} follow-ups are asked with nothing of what went before; {fix}.")
    return warnings


def is_scripted(question: Question) -> bool:
    return question.conversation_id is not None and not asked_before(question)


def batches(questions: Sequence[Question], repeats: int, size: int, *, live: bool) -> Iterator[list[tuple[int, int]]]:
    """Yield each unit's positions and repeats. A scripted conversation is never split, so its turns go in order."""
    whole = {each.conversation_id for each in questions if live and is_scripted(each) and each.turn != 1}
    batch: list[tuple[int, int]] = []
    for repeat in range(repeats):
        for position, question in enumerate(questions):
            follows = position and questions[position - 1].conversation_id == question.conversation_id
            if len(batch) >= size and not (follows and question.conversation_id in whole):
                yield batch
                batch = []
            batch.append((position, repeat))
    yield batch


class _Place(NamedTuple):
    number: int
    position: int


@lru_cache(maxsize=64)
def _turns_of(db: Database, questions_id: str) -> dict[str, list[_Place]]:
    """Return each conversation's turns. Of several answers to one turn, the first stands for it."""
    found: dict[str, dict[int, int]] = {}
    for position, question in enumerate(load_questions(db, questions_id)):
        if question.conversation_id is not None:
            found.setdefault(question.conversation_id, {}).setdefault(question.turn or 1, position)
    return {name: sorted(map(_Place._make, turns.items())) for name, turns in found.items()}


def turn_strata(plan: RagPlan, db: Database, question: Question) -> dict[str, list[str]]:
    if question.conversation_id is None:
        return {}
    length = _turns_of(db, plan.questions_id)[question.conversation_id][-1].number
    return {"turn": [band(question.turn or 1)], "conversation_length": [band(length)]}


class Conversations:
    """What one unit knows of the turns before each of its samples."""

    def __init__(self, plan: RagPlan, context: Context) -> None:
        self._plan, self._context, self._db = plan, context, context.service.db
        self._questions = load_questions(self._db, plan.questions_id)

    def to_ask(self, sample: RagSample) -> Question:
        """Return the question with its history, or raise if an earlier turn's reply is missing from that."""
        question = self._questions[sample.position]
        if not is_scripted(question):
            return question
        earlier = self._earlier(question, sample, MOST_TURNS)
        if any(answer is None for _, answer in earlier):
            raise ModelError("earlier_turn_failed", "An earlier turn of its conversation got no reply.")
        return question.model_copy(update={"history": question.history + _as_history(earlier)})

    def in_place(self, sample: RagSample, answer: Answer) -> Answer:
        """Return the answer with its history, and with the contexts of the turns before."""
        question = self._questions[sample.position]
        if question.conversation_id is None:
            return answer
        is_known = is_scripted(question) or self._plan.source == "recorded"
        earlier = self._earlier(question, sample, _TURNS_IN_VIEW) if is_known else []
        history = question.history + (_as_history(earlier) if is_scripted(question) else [])
        latest_first = [each for _, each in reversed(earlier) if each]
        contexts = answer.earlier_contexts or [context for each in latest_first for context in each.contexts]
        return answer.model_copy(update={"history": history, "earlier_contexts": contexts})

    def _earlier(self, question: Question, sample: RagSample, most: int) -> list[tuple[Question, Answer | None]]:
        turns = _turns_of(self._db, self._plan.questions_id)[question.conversation_id or ""]
        end = bisect_left(turns, question.turn or 1, key=lambda turn: turn.number)
        before = [turn.position for turn in turns[max(end - most, 0) : end]]
        return [(self._questions[position], self._answer(position, sample.repeat)) for position in before]

    def _answer(self, position: int, repeat: int) -> Answer | None:
        if self._plan.answers_id:
            return load_answers(self._db, self._plan.answers_id)[position]
        key, context = sample_key(position, repeat), self._context
        details = (each.detail for each in (context.stored.get(key), *context.pending) if each and each.key == key)
        return next((load_answer(self._db, detail["answer"]) for detail in details if "answer" in detail), None)


def _as_history(turns: Sequence[tuple[Question, Answer | None]]) -> list[Message]:
    history = []
    for question, answer in turns:
        history.append(Message(role="user", content=question.question))
        history += [Message(role="assistant", content=answer.answer)] if answer else []
    return history
