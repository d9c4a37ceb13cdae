"""Which parts of a question's gold spans the contexts hold: where they stand, and the scores that follow."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from rag_eval.citations.matching import Quote, find_exact, find_normalised
from rag_eval.records import Answer, Context, Corpus, Question, Span
from rag_eval.retrieval.folding import LETTERS
from rag_eval.retrieval.locate import Location, find_documents, find_places
from rag_eval.text.normalise import Normalised

# Fewer shared letters than these may be chance.
_MIN_WHOLE, _MIN_PART = 10, 20
_ALIKE = 0.8
_WORD = re.compile(r"\w+")
_UNPLACED = "\0"


class GoldSpan(BaseModel):
    """The part of a context's text that is gold."""

    context: str
    start: int
    end: int


class _Part(NamedTuple):
    """A stretch of a gold span that a chunk holds. Its offsets are in the span's document."""

    span: Span
    start: int
    end: int
    in_chunk: int | None = None
    """Where it should start in the chunk, if that is known."""
    is_sure: bool = True
    """If this is False, there is no telling whether the chunk holds the span."""

    @property
    def text(self) -> str:
        return self.span.text[self.start - self.span.start : self.end - self.span.start]

    @property
    def characters(self) -> set[tuple[str, int]]:
        """White space does not count, since splitters drop it between chunks."""
        return {(self.span.document, at) for at, each in enumerate(self.text, self.start) if not each.isspace()}


class Retrieved:
    """Compares a question's gold spans with its contexts, character by character."""

    def __init__(self, question: Question, contexts: Sequence[Context], corpus: Corpus | None) -> None:
        self._spans, self._contexts = question.spans, contexts if question.spans else ()
        if any(span.start < 0 or not span.document for span in self._spans):
            # Gold that is only a quote is compared as text, each quote as if it were a document.
            texts, corpus = enumerate(span.text for span in self._spans), None
            self._spans = [Span(document=f"{_UNPLACED}{n}", start=0, end=len(text), text=text) for n, text in texts]
        places = [find_places(context, corpus) if corpus else [] for context in self._contexts]
        # If no chunk at all is from this corpus, they are summaries or it is another corpus.
        self._is_foreign = bool(corpus) and not any(places)
        self._parts = [self._held(context, own, corpus) for context, own in zip(self._contexts, places, strict=True)]

    def gold(self) -> list[tuple[int, GoldSpan]]:
        """Return each stretch of gold text, with the index of its context."""
        return [
            (index, GoldSpan(context=context.id, start=found[0], end=found[1]))
            for index, context in enumerate(self._contexts)
            for part in self._parts[index]
            if context.text and part.text.strip() and (found := _in_chunk(part, context.text))
        ]

    def scores(self) -> dict[str, float]:
        """Return span_recall, span_precision, hit_rate, mrr and ndcg, or none if a chunk leaves them in doubt."""
        spans = [characters for span in self._spans if (characters := _Part(span, span.start, span.end).characters)]
        if not spans or not self._contexts or not all(part.is_sure for parts in self._parts for part in parts):
            return {}
        found, ranks = set[tuple[str, int]](), []
        for rank, parts in enumerate(self._parts, 1):
            if new := {character for part in parts for character in part.characters} - found:
                found |= new
                ranks.append(rank)
        # The ideal list has the useful chunks first, and one more for each span that was not retrieved whole.
        ideal = range(1, len(ranks) + sum(not span <= found for span in spans) + 1)
        scores = {
            "span_recall": len(found) / len(set().union(*spans)),
            "hit_rate": float(bool(ranks)),
            "mrr": 1 / ranks[0] if ranks else 0.0,
            "ndcg": _gain(ranks) / _gain(ideal),
        }
        retrieved = sum(len("".join((context.text or "").split())) for context in self._contexts)
        if retrieved and all(context.text is not None for context in self._contexts):
            scores["span_precision"] = min(len(found) / retrieved, 1.0)
        return scores

    def _held(self, context: Context, places: Sequence[Location], corpus: Corpus | None) -> list[_Part]:
        if places:
            # Of identical passages, the system is given the one that answers.
            held = ([part for span in self._spans if (part := _at_place(span, place))] for place in places)
            return max(held, key=lambda parts: sum(part.end - part.start for part in parts))
        named = find_documents(context.document, corpus) if corpus else []
        if named and not any(span.document in named for span in self._spans):
            return []
        parts = [_by_offsets(span, context) or _by_letters(span, context) for span in self._spans]
        return [part._replace(is_sure=False) for part in parts] if self._is_foreign else parts


def find_gold(question: Question, contexts: Sequence[Context], corpus: Corpus | None) -> list[tuple[int, GoldSpan]]:
    return Retrieved(question, contexts, corpus).gold()


def find_missed(question: Question, answer: Answer, corpus: Corpus | None) -> dict[int, list[int]]:
    """Map each gold span that no context holds to the steps whose results do hold it, all counted from 0."""
    missed = {}
    for index, span in enumerate(question.spans):
        one = question.model_copy(update={"spans": [span]})
        if not find_gold(one, answer.contexts, corpus):
            missed[index] = [at for at, step in enumerate(answer.steps or ()) if find_gold(one, step.results, corpus)]
    return missed


def _gain(ranks: Sequence[int]) -> float:
    return sum(1 / math.log2(rank + 1) for rank in ranks)


def _in_chunk(part: _Part, chunk: str) -> tuple[int, int] | None:
    """Find a part in its chunk, whose spacing or markup may differ from the document's."""
    if part.in_chunk is not None and chunk.startswith(part.text, part.in_chunk):
        return part.in_chunk, part.in_chunk + len(part.text)
    quote = Quote(part.text)
    match = find_exact(quote, chunk, part.in_chunk) or find_normalised(quote, Normalised(chunk), part.in_chunk)
    return (match.start, match.end) if match else None


def _at_place(span: Span, place: Location) -> _Part | None:
    start, end = max(span.start, place.start), min(span.end, place.end)
    return _Part(span, start, end, start - place.start) if place.document == span.document and start < end else None


def _by_offsets(span: Span, context: Context) -> _Part | None:
    """Go by a chunk's offsets where its text bears them out. They tell a short span from the same words elsewhere."""
    start, chunk = context.start, context.text
    if start is None or start < 0 or chunk is None or not context.document or span.document.startswith(_UNPLACED):
        return None
    part = _at_place(span, Location(span.document, start, start + len(chunk)))
    if part and find_documents(context.document, {span.document: ""}):
        return part if chunk.startswith(part.text, part.in_chunk) else None
    return _Part(span, span.start, span.start) if len(span.text) < _MIN_PART else None


def _by_letters(span: Span, context: Context) -> _Part:
    """With no place in a document to go by, compare the chunk with the span's own text."""
    folded, letters = LETTERS.document(span.text), LETTERS.document(context.text or "").text
    gold = folded.text
    if gold in letters:
        # A short span may be there by chance. It is still shown if the chunk is from the span's document.
        is_shown = len(span.text) >= _MIN_WHOLE or find_documents(context.document, {span.document: ""})
        near = None if context.start is None else max(span.start - context.start, 0)
        return _Part(span, span.start, span.end if is_shown else span.start, near, len(gold) >= _MIN_WHOLE)
    if len(letters) >= _MIN_PART and letters in gold:
        start, end = next(folded.find(letters))
    elif shared := _overlap(letters, gold):
        start, end = 0, folded.unfold(0, shared)[1]
    elif shared := _overlap(gold, letters):
        start, end = folded.unfold(len(gold) - shared, len(gold))[0], len(span.text)
    else:
        is_sure = context.text is not None and not _resembles(span.text, context.text)
        return _Part(span, span.start, span.start, is_sure=is_sure)
    while end < len(span.text) and not span.text[end].isalnum():
        end += 1
    return _Part(span, span.start + start, span.start + end)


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
