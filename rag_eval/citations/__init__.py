"""Checks an answer's citations against the contexts that were retrieved for it, with no model."""

from rag_eval.citations.check import check_citations
from rag_eval.citations.markers import strip_markers
from rag_eval.citations.report import CheckedCitation, CitationReport, Passage

__all__ = ["CheckedCitation", "CitationReport", "Passage", "check_citations", "strip_markers"]
