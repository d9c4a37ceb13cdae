"""Scores retrieved chunks against a question's gold spans, character by character."""

import math
import re
from collections.abc import Sequence

from rag_eval.records import Context, Corpus, Question, Span
from rag_eval.retrieval.folding import LETTERS
from rag_eval.retrieval.locate import Location, find_documents, find_places

# Fewer shared letters than these may be chance.
_MIN_WHOLE = 10
_MIN_PART = 20
_ALIKE = 0.8
_WORD = re.compile(r"\w+")
_UNPLACED = "\0"

_Characters = set[tuple[str, int]]


def score_retrieval(question: Question, contexts: Sequence[Context], corpus: Corpus | None) -> dict[str, float]:
    """Return span_recall, span_precision, hit_rate, mrr and ndcg.

    Empty without gold spans or contexts, and when there is no telling whether some chunk holds gold text.
    """
    if any(span.start < 0 or not span.document for span in question.spans):
        question, corpus = _with_own_places(question), None
    spans = [characters for span in question.spans if (characters := _characters(span, span.start, span.end))]
    if not spans or not contexts:
        return {}
    held = _gold_in_corpus(question, contexts, corpus) if corpus else [_gold_by_text(question, c) for c in contexts]
    if any(characters is None for characters in held):
        return {}
    found: _Characters = set()
    ranks = []
    for rank, gold in enumerate(held, 1):
        if gold and not gold <= found:
            found |= gold
            ranks.append(rank)
    # The ideal list has the useful chunks first, and one more for each span that was not retrieved whole.
    ideal = range(1, len(ranks) + sum(not span <= found for span in spans) + 1)
    scores = {
        "span_recall": len(found) / len(set().union(*spans)),
        "hit_rate": float(bool(ranks)),
        "mrr": 1 / ranks[0] if ranks else 0.0,
        "ndcg": _gain(ranks) / _gain(ideal),
    }
    retrieved = sum(len("".join((context.text or "").split())) for context in contexts)
    if retrieved and all(context.text is not None for context in contexts):
        scores["span_precision"] = min(len(found) / retrieved, 1.0)
    return scores


def _with_own_places(question: Question) -> Question:
    """Give a place to each gold span that lacks one.

    Gold that is only a quote is compared as text, each quote as if it were a document.
    """
    spans = [
        Span(document=f"{_UNPLACED}{number}", start=0, end=len(span.text), text=span.text)
        for number, span in enumerate(question.spans)
    ]
    return question.model_copy(update={"spans": spans})


def _gain(ranks: Sequence[int]) -> float:
    return sum(1 / math.log2(rank + 1) for rank in ranks)


def _characters(span: Span, start: int, end: int) -> _Characters:
    """Return the characters that count. White space does not count, since splitters drop it between chunks."""
    inside = range(max(start, span.start), min(end, span.end, span.start + len(span.text)))
    return {(span.document, at) for at in inside if not span.text[at - span.start].isspace()}


def _gold_at(question: Question, place: Location) -> _Characters:
    spans = (span for span in question.spans if span.document == place.document)
    return set().union(*(_characters(span, place.start, place.end) for span in spans))


def _gold_in_corpus(question: Question, contexts: Sequence[Context], corpus: Corpus) -> list[_Characters | None]:
    places = [find_places(context, corpus) for context in contexts]
    held: list[_Characters | None] = []
    for context, candidates in zip(contexts, places, strict=True):
        named = find_documents(context.document, corpus)
        if candidates:
            # Of identical passages, the system is given the one that answers.
            held.append(max((_gold_at(question, place) for place in candidates), key=len))
        elif named and not any(span.document in named for span in question.spans):
            held.append(set())
        else:
            # If no chunk at all is from this corpus, they are summaries or it is another corpus.
            held.append(_gold_by_text(question, context) if any(places) else None)
    return held


def _gold_by_text(question: Question, context: Context) -> _Characters | None:
    """With no place in a document to go by, compare the chunk with the spans' own text."""
    if context.text is None:
        return None
    held: _Characters = set()
    for span in question.spans:
        part = _part_by_offsets(span, context, context.text) or _part_by_letters(span, context.text)
        if part is None:
            return None
        held |= _characters(span, *part)
    return held


def _part_by_offsets(span: Span, context: Context, chunk: str) -> tuple[int, int] | None:
    """Find the gold part of a chunk by its offsets.

    Offsets count where the text bears them out, and tell a short span from the same words elsewhere.
    """
    if context.start is None or context.start < 0 or not context.document or span.document.startswith(_UNPLACED):
        return None
    start, end = max(span.start, context.start), min(span.end, context.start + len(chunk))
    if start < end and find_documents(context.document, {span.document: ""}):
        agrees = chunk.startswith(span.text[start - span.start : end - span.start], start - context.start)
        return (start, end) if agrees else None
    return (0, 0) if len(span.text) < _MIN_PART else None


def _part_by_letters(span: Span, chunk: str) -> tuple[int, int] | None:
    folded, letters = LETTERS.document(span.text), LETTERS.document(chunk).text
    gold = folded.text
    if gold in letters:
        return (span.start, span.end) if len(gold) >= _MIN_WHOLE else None
    if len(letters) >= _MIN_PART and letters in gold:
        start, end = next(folded.find(letters))
    elif shared := _overlap(letters, gold):
        start, end = 0, folded.unfold(0, shared)[1]
    elif shared := _overlap(gold, letters):
        start, end = folded.unfold(len(gold) - shared, len(gold))[0], len(span.text)
    else:
        return None if _resembles(span.text, chunk) else (0, 0)
    while end < len(span.text) and not span.text[end].isalnum():
        end += 1
    return span.start + start, span.start + end


def _overlap(before: str, after: str) -> int:
    """Return the length of the longest end of `before` with which `after` starts."""
    at = before.find(after[:_MIN_PART], max(len(before) - len(after), 0)) if len(after) >= _MIN_PART else -1
    while at >= 0 and not after.startswith(before[at:]):
        at = before.find(after[:_MIN_PART], at + 1)
    return len(before) - at if at >= 0 else 0


def _resembles(gold: str, chunk: str) -> bool:
    """Tell whether the chunk has nearly all of the gold text's words, and so may reword it."""
    words, lowered = set(_WORD.findall(gold.casefold())), chunk.casefold()
    # Most chunks are ruled out before the cost of splitting them into words.
    held = {word for word in words if word in lowered}
    return len(held) > _ALIKE * len(words) and len(held.intersection(_WORD.findall(lowered))) > _ALIKE * len(words)
