"""Reads a job's questions, documents and recorded answers, and follows the conversations among them.

A turn with a history of its own is asked with that. One without is *scripted*: its history is made of the earlier turns
of its conversation, with the system's own replies.
"""

import filecmp
import inspect
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from leadline.config.endpoints import RagEndpoint, find_endpoint
from leadline.config.placeholders import fill, placeholder_warnings, placeholders
from leadline.errors import InputError, field_named
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.inputs import load_answer, load_answers, load_questions
from leadline.evaluations.rag.shapes import RagPlan, RagSample, sample_key
from leadline.evaluations.rag.spec import RagSpec
from leadline.models.base import ModelError
from leadline.models.function_system import find_function
from leadline.store.database import Database
from rag_eval.conversation import band
from rag_eval.errors import DataError
from rag_eval.reading.answers import AnswerSet, read_answer_set
from rag_eval.reading.checking import check_set
from rag_eval.reading.corpus import read_corpus
from rag_eval.reading.matching import answers_in_order, asked_before, conversations, link_turns
from rag_eval.reading.questions import QuestionSet, read_questions
from rag_eval.reading.table import Layout
from rag_eval.records import Answer, Corpus, Message, Question

MOST_TURNS = 500
_TURNS_IN_VIEW = 10
"""How many of the latest turns an answer is scored with: their words are its history, and their contexts support it."""
_CARRIERS = {"history", "messages", "conversation_id"}


@dataclass
class DomainSet:
    questions: list[Question]
    corpus: Corpus | None
    answers: Sequence[Answer | None] | None
    """Recorded ones, for each question in turn."""
    warnings: list[str]
    outlines: Sequence[Answer | None] = ()
    """The same answers without their passages, which take most of the time that it takes to read one."""
    read: list[str] = field(default_factory=list)
    """A line on how each file was read."""
    weaknesses: list[str] = field(default_factory=list)
    """What `dataset check` warns of, such as too few questions."""


def read_domain_set(spec: RagSpec) -> DomainSet:
    with field_named("rag.corpus"):
        corpus = read_corpus(Path(spec.corpus)) if spec.corpus else None
    with field_named("rag.answers"):
        # One mapping serves both files, and each of its paths must match in one of them.
        elsewhere = spec.fields.keys() - {"answer"} if spec.dataset else ()
        recorded = read_answer_set(Path(spec.answers), spec.fields, elsewhere, packed=True) if spec.answers else None
    if recorded and not spec.dataset:
        with field_named("rag.answers"):
            domain = _from_answers(Path(spec.answers or ""), recorded, corpus, spec.fields)
    else:
        with field_named("rag.dataset"):
            domain = _from_dataset(spec, recorded, corpus)
    if recorded:
        with field_named("rag.answers"):
            domain.answers = answers_in_order(domain.questions, recorded.answers)
            domain.outlines = answers_in_order(domain.questions, recorded.outlines)
        domain.warnings = list(dict.fromkeys([*recorded.layout.warnings(["contexts"]), *domain.warnings]))
        domain.read.append(f"rag.answers: {recorded.layout.line()}")
    return domain


def _from_dataset(spec: RagSpec, recorded: AnswerSet | None, corpus: Corpus | None) -> DomainSet:
    path = Path(spec.dataset or "")
    found = read_questions(path, corpus, spec.fields, recorded.layout.mapped if recorded else ())
    if recorded and filecmp.cmp(path, spec.answers or "", shallow=False):
        _drop_echoed_gold(found, recorded.layout, corpus)
    domain = _verified(found)
    domain.read += [f"rag.dataset: {found.layout.line()}"] if found.layout else []
    return domain


def _from_answers(path: Path, recorded: AnswerSet, corpus: Corpus | None, fields: dict[str, str]) -> DomainSet:
    """Take the questions from the answers' own rows, with whatever gold they carry."""
    if lacking := [answer.id for answer in recorded.outlines if not answer.question]:
        fix = "add a `question` to each, or give rag.dataset"
        if "question" in recorded.layout.missed:
            fix = recorded.layout.warnings(["question"])[-1]
        raise InputError(f"{len(lacking)} of them, such as '{lacking[0]}', do not say what was asked; {fix}")
    warnings = recorded.layout.warnings(["reference"])
    try:
        found = read_questions(path, corpus, fields)
    except DataError as error:
        # A log's `type` or `references` may mean something else. But gold that is dropped could turn fix into ship.
        has_gold = not recorded.layout.origins.keys().isdisjoint(("reference", "facts")) or recorded.layout.unread_gold
        if has_gold or any(" span" in fault for fault in error.faults):
            raise
        warnings.append(f"Only the questions' text was taken from rag.answers, since {error.faults[0]}")
    else:
        _drop_echoed_gold(found, recorded.layout, corpus)
        if any(question.answer or question.facts or question.spans or question.type for question in found.questions):
            return _verified(found)
        del found  # They would double the memory that the questions take.
    shared = {"id", "question", "tags", "history", "vars", "conversation_id", "turn"}
    questions = [Question(**answer.model_dump(include=shared)) for answer in recorded.outlines]
    return DomainSet([*questions, *recorded.unanswered], corpus, None, warnings)


def _verified(found: QuestionSet) -> DomainSet:
    report = check_set(found.questions, found.corpus or None)
    if report.faults:
        fix = "`leadline dataset import` repairs the spans that have one right reading"
        raise DataError(f"it has {len(report.faults):,} faults; {fix}", *report.faults)
    return DomainSet(list(found.questions), found.corpus or None, None, [], weaknesses=[*found.notes, *report.warnings])


def _drop_echoed_gold(found: QuestionSet, as_answers: Layout, corpus: Corpus | None) -> None:
    """Drop what was made of the reply where it was read as the gold answer too: it would be marked against itself."""
    if "reference" in as_answers.origins:
        return
    is_from_reply = found.corpus.keys() != (corpus or {}).keys() and "spans" not in as_answers.origins
    for question in found.questions:
        question.answer, question.other_answers = None, []
        if is_from_reply and question.spans:
            question.spans, question.type = [], None


def arrange_turns(spec: RagSpec, domain: DomainSet, draft: Draft) -> None:
    """Link the set's turns, write out its scripts, and hold it against what the endpoint is sent."""
    for question, answer in zip(domain.questions, domain.outlines, strict=False):
        for name in ("history", "conversation_id", "turn") if answer else ():
            setattr(question, name, getattr(question, name) or getattr(answer, name))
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
    endpoint = find_endpoint(service.settings.endpoints, choice, RagEndpoint)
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


@lru_cache(maxsize=64)
def _turns_of(db: Database, questions_id: str) -> dict[str, list[tuple[int, int]]]:
    """Return the number and position of each conversation's turns. Of several answers to one, the first is taken."""
    found: dict[str, dict[int, int]] = {}
    for position, question in enumerate(load_questions(db, questions_id)):
        if question.conversation_id is not None:
            found.setdefault(question.conversation_id, {}).setdefault(question.turn or 1, position)
    return {name: sorted(turns.items()) for name, turns in found.items()}


def turn_strata(plan: RagPlan, db: Database, question: Question) -> dict[str, list[str]]:
    if question.conversation_id is None:
        return {}
    length, _ = _turns_of(db, plan.questions_id)[question.conversation_id][-1]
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
        before = turns[: bisect_left(turns, (question.turn or 1, 0))][-most:]
        return [(self._questions[position], self._answer(position, sample.repeat)) for _, position in before]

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
