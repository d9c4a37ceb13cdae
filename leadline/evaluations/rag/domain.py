"""Reads a job's questions, documents and recorded answers, and proves the spans."""

import filecmp
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from leadline.errors import InputError, field_named
from leadline.evaluations.rag.spec import RagSpec
from rag_eval.errors import DataError
from rag_eval.reading import (
    AnswerSet,
    Layout,
    QuestionSet,
    check_set,
    read_answer_set,
    read_corpus,
    read_questions,
)
from rag_eval.reading.matching import LazyList, answers_in_order
from rag_eval.records import Answer, Corpus, Question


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
    outlines = _without_passages(recorded.answers if recorded else ())
    if recorded and not spec.dataset:
        with field_named("rag.answers"):
            domain = _from_answers(Path(spec.answers or ""), replace(recorded, answers=outlines), corpus, spec.fields)
    else:
        with field_named("rag.dataset"):
            domain = _from_dataset(spec, recorded, corpus)
    if recorded:
        with field_named("rag.answers"):
            domain.answers = answers_in_order(domain.questions, recorded.answers)
            domain.outlines = answers_in_order(domain.questions, outlines)
        domain.warnings = list(dict.fromkeys([*recorded.layout.warnings(["contexts"]), *domain.warnings]))
        domain.read.append(f"rag.answers: {recorded.layout.line()}")
    return domain


def _without_passages(answers: Sequence[Answer]) -> Sequence[Answer]:
    # They are kept as JSON, which takes far less memory.
    left_out = {"contexts", "earlier_contexts", "steps", "citations"}
    texts = [answer.model_dump_json(exclude_unset=True, exclude=left_out) for answer in answers]
    return LazyList(len(texts), lambda at: Answer.model_validate(json.loads(texts[at])))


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
    if lacking := [answer.id for answer in recorded.answers if not answer.question]:
        raise InputError(
            f"{len(lacking)} of them, such as '{lacking[0]}', do not say what was asked; "
            "add a `question` to each, or give rag.dataset"
        )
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
    questions = [Question(**answer.model_dump(include=shared)) for answer in recorded.answers]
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
