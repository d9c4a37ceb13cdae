"""Whether a reply answers its question, rightly or not. It takes no gold answer and no LLM."""

from rag_eval.judges.exchange import Exchange
from rag_eval.judges.local.relevance import answers_by_meaning
from rag_eval.judges.words import answers_by_words

__all__ = ["Exchange", "answers_by_meaning", "answers_by_words"]
