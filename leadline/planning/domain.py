"""Reads a job's questions, documents and recorded answers, and proves the spans."""

from dataclasses import dataclass
from pathlib import Path

from leadline.errors import InputError
from leadline.planning.draft import field_named
from leadline.spec import RagSpec
from leadline.store import blobs
from rag_eval.datasets import check_set, match_answers, read_answers, read_corpus, read_questions
from rag_eval.errors import DataError
from rag_eval.records import Answer, Corpus, Question


@dataclass
class DomainSet:
    questions: list[Question]
    corpus: Corpus | None
    answers: list[Answer | None] | None
    """Recorded ones, for each question in turn."""
    warnings: list[str]


def read_domain_set(spec: RagSpec) -> DomainSet:
    with field_named("rag.corpus"):
        corpus = read_corpus(Path(spec.corpus)) if spec.corpus else None
    with field_named("rag.answers"):
        recorded = read_answers(Path(spec.answers)) if spec.answers else None
    if not spec.dataset:
        return _from_answers(recorded or [], corpus)
    with field_named("rag.dataset"):
        found = read_questions(Path(spec.dataset), corpus)
        report = check_set(found.questions, found.corpus or None)
        if report.faults:
            mend = "`leadline dataset import` repairs the spans that have one right reading"
            raise DataError(f"{len(report.faults)} of its rows cannot be trusted; {mend}", *report.faults)
    domain = DomainSet(list(found.questions), found.corpus or None, None, report.warnings)
    if recorded is not None:
        with field_named("rag.answers"):
            answers = {question.id: answer for question, answer in match_answers(domain.questions, recorded).pairs}
        domain.answers = [answers.get(question.id) for question in domain.questions]
    return domain


def fingerprint(question: Question) -> str:
    """Changes when the question or its gold does. A span that only moved in its document is the same span."""
    spans = sorted((span.document, span.text) for span in question.spans)
    return blobs.digest([question.question, question.answer, question.type == "unanswerable", spans])[:16]


def _from_answers(answers: list[Answer], corpus: Corpus | None) -> DomainSet:
    if lacking := [answer.id for answer in answers if not answer.question]:
        raise InputError(
            f"rag.answers: {len(lacking)} of them, such as '{lacking[0]}', do not say what was asked; "
            "add a `question` to each, or give rag.dataset"
        )
    questions = [Question(id=answer.id, question=answer.question or "") for answer in answers]
    with field_named("rag.answers"):
        match_answers(questions, answers)
    return DomainSet(questions, corpus, list(answers), [])
