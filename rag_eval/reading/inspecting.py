"""Reads a file both as questions and as answers, to show the user what was understood."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from rag_eval.citations.plausibility import misreading
from rag_eval.citations.style import Style
from rag_eval.errors import DataError
from rag_eval.metrics import Case
from rag_eval.reading.answers import read_answer_set
from rag_eval.reading.questions import read_questions
from rag_eval.reading.table import Source, Table
from rag_eval.score import score

_T = TypeVar("_T")


def inspect_file(source: Source, fields: Mapping[str, str], marker: str | None, shown: int) -> dict[str, Any]:
    """Describe the reading as JSON. It raises a DataError only for a file that reads in neither way."""
    asked, refused_as_questions = _attempt(lambda: read_questions(source, None, fields))
    said, refused_as_answers = _attempt(lambda: read_answer_set(source, fields))
    layout = said.layout if said else Table(source, fields).layout()
    may_hold_replies = "answer" in layout.origins or "--field 'answer=" in "".join(refused_as_answers)
    if asked is None and said is None:
        raise DataError(*(refused_as_answers if may_hold_replies else refused_as_questions))
    questions = {question.id: question for question in asked.questions} if asked else {}
    answers = {answer.id: Style(marker).apply(answer) for answer in said.answers} if said else {}
    reports = {each.answer.id: each.citations for each in score(map(Case.unlabelled, answers.values()), [])}
    notes = [*(asked.notes if asked else ()), *(said.layout.warnings(["contexts"]) if said else ())]
    notes += [f"the file cannot be read as questions: {fault}" for fault in refused_as_questions[:3]]
    if may_hold_replies:
        notes += [f"the file cannot be read as answers: {fault}" for fault in refused_as_answers[:3]]
    if doubt := misreading(reports.values()):
        notes.append(f"its citations would be unmeasured: {doubt}")
    if "reference" not in layout.origins and answers and any(question.answer for question in questions.values()):
        notes.append("'answer' is the reference if this is a job's dataset, and the reply if it is its answers")
    counts = {
        "questions": len(questions),
        "references": sum(question.answer is not None for question in questions.values()),
        "spans": sum(len(question.spans) for question in questions.values()),
        "answers": len(answers),
        "contexts": sum(len(answer.contexts) for answer in answers.values()),
        "citations": sum(len(report.citations) for report in reports.values()),
        "citation_misses": sum(report.misses for report in reports.values()),
        "refusals": sum(report.abstained for report in reports.values()),
    }
    rows = []
    for name in list(questions | answers)[:shown]:
        report = reports.get(name)
        records = {"question": questions.get(name), "answer": answers.get(name)}
        row = {key: record.model_dump(mode="json", exclude_defaults=True) for key, record in records.items() if record}
        cited = [citation.model_dump(exclude_none=True) for citation in report.citations] if report else []
        rows.append({"id": name, **row, "citations": cited, "abstained": bool(report and report.abstained)})
    found = {"format": layout.format, "origins": layout.origins, "ignored": layout.ignored}
    return found | {"counts": counts, "notes": list(dict.fromkeys(notes)), "rows": rows}


def _attempt(read: Callable[[], _T]) -> tuple[_T | None, tuple[str, ...]]:
    try:
        return read(), ()
    except DataError as error:
        return None, error.faults
