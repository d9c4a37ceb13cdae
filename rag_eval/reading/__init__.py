"""Reads questions, answers and documents as people keep them, and proves gold spans against the documents."""

from rag_eval.reading.answers import AnswerSet, parse_answer, read_answer_set, read_answers
from rag_eval.reading.checking import Report, check_set
from rag_eval.reading.corpus import read_corpus
from rag_eval.reading.questions import QuestionSet, read_questions
from rag_eval.reading.rows import Row, read_rows
from rag_eval.reading.table import Layout

__all__ = [
    "AnswerSet",
    "Layout",
    "QuestionSet",
    "Report",
    "Row",
    "check_set",
    "parse_answer",
    "read_answer_set",
    "read_answers",
    "read_corpus",
    "read_questions",
    "read_rows",
]
