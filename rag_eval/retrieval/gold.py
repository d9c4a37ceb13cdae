"""Where a question's gold spans stand inside the retrieved contexts."""

from collections.abc import Sequence
from functools import lru_cache

from pydantic import BaseModel

from rag_eval.citations.matching import Quote, find_exact, find_normalised
from rag_eval.records import Answer, Context, Corpus, Question, Span
from rag_eval.retrieval.locate import Location, find_documents, find_places
from rag_eval.text.normalise import Normalised

# Without a place in a document to go by, shorter gold text than this may be in a context by chance.
_DISTINCTIVE = 10
# A span is looked for in each of hundreds of contexts.
_quote = lru_cache(maxsize=16)(Quote)


class GoldSpan(BaseModel):
    """The part of a context's text that is gold."""

    context: str
    start: int
    end: int


def find_gold(question: Question, contexts: Sequence[Context], corpus: Corpus | None) -> list[tuple[int, GoldSpan]]:
    """Each stretch of gold text, with the index of its context."""
    found = []
    for index, context in enumerate(contexts if question.spans else ()):
        if not context.text:
            continue
        places = find_places(context, corpus) if corpus else []
        for span in question.spans:
            part = _by_place(span, context.text, places) if places else _unplaced(span, context, context.text)
            if part:
                found.append((index, GoldSpan(context=context.id, start=part[0], end=part[1])))
    return found


def find_missed(question: Question, answer: Answer, corpus: Corpus | None) -> dict[int, list[int]]:
    """Map each gold span that no context holds to the steps whose results do hold it, all counted from 0."""
    missed = {}
    for index, span in enumerate(question.spans):
        one = question.model_copy(update={"spans": [span]})
        if not find_gold(one, answer.contexts, corpus):
            missed[index] = [at for at, step in enumerate(answer.steps or ()) if find_gold(one, step.results, corpus)]
    return missed


def _by_place(span: Span, text: str, places: Sequence[Location]) -> tuple[int, int] | None:
    for place in places:
        start, end = max(span.start, place.start), min(span.end, place.end)
        words = span.text[start - span.start : end - span.start] if start < end else ""
        if place.document == span.document and words.strip():
            at = start - place.start
            # The chunk's spacing or markup may differ from the document's.
            return (at, at + len(words)) if text.startswith(words, at) else _by_text(words, text, at)
    return None


def _unplaced(span: Span, context: Context, text: str) -> tuple[int, int] | None:
    is_named = bool(context.document and find_documents(context.document, {span.document: ""}))
    if is_named and context.start is not None and context.start >= 0:
        part = _by_place(span, text, [Location(span.document, context.start, context.start + len(text))])
        if part:
            return part
    if len(span.text) >= _DISTINCTIVE or (is_named and context.start is None):
        return _by_text(span.text, text, None) or ((0, len(text)) if len(text) >= 20 and text in span.text else None)
    return None


def _by_text(words: str, text: str, near: int | None) -> tuple[int, int] | None:
    quote = _quote(words)
    match = quote.text and (find_exact(quote, text, near) or find_normalised(quote, Normalised(text), near))
    return (match.start, match.end) if match else None
