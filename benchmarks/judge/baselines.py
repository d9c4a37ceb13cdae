"""Two plain judges to compare with."""

import re
from collections.abc import Callable

from scipy.special import expit

from rag_eval.citations import strip_markers
from rag_eval.judges.local.words import terms
from rag_eval.records import Answer
from rag_eval.text.sentences import split_sentences

PLAIN_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_WINDOW = 1400

Scored = tuple[float, float]
"""Faithfulness and risk."""


def word_overlap(answer: Answer) -> Scored:
    """By stemmed content words. The risk is the share of the whole answer's that no context holds."""
    known, sentences = set(terms(_context(answer))), [set(terms(each)) for each in _sentences(answer)]
    words = set().union(*sentences)
    kept = sum(2 * len(own & known) >= len(own) for own in sentences)
    return kept / len(sentences), len(words - known) / max(len(words), 1)


def plain_entailment(answer: Answer, entails: Callable[[str, str], float]) -> Scored:
    """Each sentence against the window that shares most words with it. The risk is that of the worst sentence."""
    text = _context(answer)
    windows = [text[at : at + _WINDOW] for at in range(0, max(len(text) - _WINDOW // 2, 1), _WINDOW // 2)]
    pairs = [(max(windows, key=lambda at: len(_words(at) & _words(each))), each) for each in _sentences(answer)]
    supports = [float(expit(entails(*pair))) for pair in pairs]
    return sum(support >= 0.5 for support in supports) / len(supports), 1 - min(supports)


def _sentences(answer: Answer) -> list[str]:
    text = strip_markers(answer.answer)
    return [text[start:end] for start, end in split_sentences(text)]


def _context(answer: Answer) -> str:
    return "\n".join(context.text or "" for context in answer.contexts)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
