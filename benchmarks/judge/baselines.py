"""A plain judge to compare with."""

from rag_eval.citations.markers import strip_markers
from rag_eval.judges.local.words import terms
from rag_eval.records import Answer
from rag_eval.text.sentences import split_sentences

Scored = tuple[float, float]
"""Faithfulness and risk."""


def word_overlap(answer: Answer) -> Scored:
    """By stemmed content words. The risk is the share of the whole answer's that no context holds."""
    known, sentences = set(terms(_context(answer))), [set(terms(each)) for each in _sentences(answer)]
    words = set().union(*sentences)
    kept = sum(2 * len(own & known) >= len(own) for own in sentences)
    return kept / len(sentences), len(words - known) / max(len(words), 1)


def _sentences(answer: Answer) -> list[str]:
    text = strip_markers(answer.answer)
    return [text[start:end] for start, end in split_sentences(text)]


def _context(answer: Answer) -> str:
    return "\n".join(context.text or "" for context in answer.contexts)
