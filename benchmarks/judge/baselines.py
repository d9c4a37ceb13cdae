"""Two plain judges to compare with. Each scores every sentence, and an answer's risk is that of its worst."""

import re
from collections.abc import Callable

from scipy.special import expit

from rag_eval.citations import strip_markers
from rag_eval.records import Answer
from rag_eval.text.sentences import split_sentences

PLAIN_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_WINDOW = 1400

Scored = tuple[float, float]
"""Faithfulness and risk."""


def word_overlap(answer: Answer) -> Scored:
    known = _words(_context(answer))
    return _scored([len(_words(each) & known) / max(len(_words(each)), 1) for each in _sentences(answer)])


def plain_entailment(answer: Answer, entails: Callable[[str, str], float]) -> Scored:
    """Against the window of the contexts that shares most words with the sentence."""
    text = _context(answer)
    windows = [text[at : at + _WINDOW] for at in range(0, max(len(text) - _WINDOW // 2, 1), _WINDOW // 2)]
    pairs = [(max(windows, key=lambda at: len(_words(at) & _words(each))), each) for each in _sentences(answer)]
    return _scored([float(expit(entails(*pair))) for pair in pairs])


def _scored(supports: list[float]) -> Scored:
    return sum(support >= 0.5 for support in supports) / len(supports), 1 - min(supports)


def _sentences(answer: Answer) -> list[str]:
    text = strip_markers(answer.answer)
    return [text[start:end] for start, end in split_sentences(text)]


def _context(answer: Answer) -> str:
    return "\n".join(context.text or "" for context in answer.contexts)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
