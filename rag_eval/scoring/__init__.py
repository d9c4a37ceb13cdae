"""Scores one answer with no judge."""

from rag_eval.metrics.strata import query_length_band
from rag_eval.scoring.causes import failure_cause
from rag_eval.scoring.score import Scored, score_answer

__all__ = ["Scored", "failure_cause", "query_length_band", "score_answer"]
