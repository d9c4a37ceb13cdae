"""Checks an answer's citations against the contexts that were retrieved for it, with no model."""

from rag_eval.citations.check import check_citations
from rag_eval.citations.markers import answer_prose, strip_markers
from rag_eval.citations.plausibility import misreading
from rag_eval.citations.report import CheckedCitation, CitationReport, Passage

__all__ = [
    "CheckedCitation",
    "CitationReport",
    "Passage",
    "answer_prose",
    "check_citations",
    "misreading",
    "strip_markers",
]
