"""A user's own questions, with the gold passage placed at a chosen depth in ever longer contexts of their corpus."""

from rag_eval.sweep.haystack import Haystack, can_sweep
from rag_eval.sweep.prompts import Case, Placer, TooFewPassagesError, closed_book, gold_alone, score_reply

__all__ = ["Case", "Haystack", "Placer", "TooFewPassagesError", "can_sweep", "closed_book", "gold_alone", "score_reply"]
