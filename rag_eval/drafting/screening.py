"""The reasons to drop a drafted question that need no model."""

import re
from collections.abc import Iterable, Sequence

from rapidfuzz import fuzz

from rag_eval.citations.matching import Quote, find_normalised
from rag_eval.drafting.passages import overlaps
from rag_eval.reading.checking import is_echo
from rag_eval.reading.matching import wording
from rag_eval.records import Corpus, Question, Span
from rag_eval.retrieval.keywords import split_terms
from rag_eval.text.normalise import Normalised
from rag_eval.text.spreadsheets import starts_a_formula
from rag_eval.text.word_match import holds_gold

MALFORMED = "not in the form asked for"
_SHORTEST, _LONGEST = 6, 400
_POINTS_AT_ITS_SOURCE = re.compile(
    r"\b(?:the|this) (?:given |above |first |second )?(?:passage|excerpt)\b|\bsentence \[?\d|\[\d+\]"
    r"|\b(?:according to|in) (?:the|this) (?:given |above |first |second )?(?:text|source)s?\s*[,?]",
    re.IGNORECASE,
)


def why_drop(question: Question, passages: Sequence[Span], corpus: Corpus, kept: Iterable[Question]) -> str | None:
    text = question.question
    if not _SHORTEST <= len(text) <= _LONGEST or starts_a_formula(text) or not any(map(str.isalpha, text)):
        return MALFORMED
    if _POINTS_AT_ITS_SOURCE.search(text):
        return "makes no sense without its passage"
    if question.type != "unanswerable" and (fault := _fault_in_answer(question, passages)):
        return fault
    if is_echo(question, corpus):
        return "copies the words of its passage"
    return "duplicate" if any(is_duplicate(question, other) for other in kept) else None


def _fault_in_answer(question: Question, passages: Sequence[Span]) -> str | None:
    answer, spans = question.answer or "", question.spans
    if not answer or len(answer) > _LONGEST:
        return MALFORMED
    if holds_gold("", [answer]) is None:
        return "answered by a yes or a no"
    if question.type == "multi_hop":
        is_enough = all(any(overlaps(span, passage) for span in spans) for passage in passages)
    else:
        is_enough = len(spans) >= (2 if question.type == "aggregation" else 1)
    if not is_enough:
        return "too little evidence for its type"
    if question.type == "extractive" and not any(quotes(span.text, answer) for span in spans):
        return "its quote is not in its evidence"
    return None


def quotes(sentence: str, answer: str) -> bool:
    """Tell whether a sentence holds these words, as it would have to hold a citation's quote."""
    return find_normalised(Quote(answer), Normalised(sentence)) is not None


def is_duplicate(new: Question, old: Question) -> bool:
    """Say if a question repeats another.

    Two that differ by a name or a number are two questions, unless they rest on the same evidence.
    """
    if set(split_terms(new.question)) == set(split_terms(old.question)):
        return True
    likeness = fuzz.token_sort_ratio(wording(new.question), wording(old.question))
    if not new.spans and not old.spans:
        return likeness >= 90
    if not any(overlaps(span, other) for span in new.spans for other in old.spans):
        return False
    return wording(new.answer or "") == wording(old.answer or "") or (new.spans == old.spans and likeness >= 80)
