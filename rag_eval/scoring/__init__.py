"""Scores one answer with no judge."""

from rag_eval.scoring.causes import failure_cause
from rag_eval.scoring.score import Scored, score_answer
from rag_eval.scoring.strata import query_length_band

__all__ = ["Scored", "failure_cause", "query_length_band", "score_answer"]
