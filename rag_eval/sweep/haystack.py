"""The passages that a sweep's contexts are made of: gold ones, near misses and filler.

A question's several gold passages stand together. Filler comes in one seeded order for all questions, less any chunk
that holds most of the answer's words. Near misses are found by the pipeline's embedder, and never serve as filler.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rag_eval.records import Corpus, Question, Span
from rag_eval.retrieval import Cache, PipelineSettings, Retriever
from rag_eval.retrieval.chunks import split_chunks
from rag_eval.text.sentences import split_sentences
from rag_eval.text.word_match import holds_gold

# How far around a span to look for the ends of its sentences.
_REACH = 1000
_CANDIDATES = 200


class Passage(NamedTuple):
    document: str
    start: int
    text: str

    def overlaps(self, other: "Passage") -> bool:
        end, other_end = self.start + len(self.text), other.start + len(other.text)
        return self.document == other.document and self.start < other_end and other.start < end


def can_sweep(question: Question) -> bool:
    """Say if it has a passage to place, and an answer that a reply can be seen to hold."""
    return bool(question.spans) and holds_gold("", golds(question)) is not None


def golds(question: Question) -> list[str]:
    """Return the gold answers or, with none, the spans' own words."""
    given = [gold for gold in (question.answer, *question.other_answers) if gold]
    return given or [" ".join(span.text for span in question.spans)]


def gold_passages(question: Question, corpus: Corpus, size: int) -> list[Passage]:
    """Return each span's paragraph if that fits in `size` characters, and else its whole sentences.

    Overlaps are joined.
    """
    places: list[tuple[str, int, int]] = []
    for document, start, end in sorted((s.document, *_around(s, corpus[s.document], size)) for s in question.spans):
        if places and places[-1][0] == document and start <= places[-1][2]:
            places[-1] = (document, places[-1][1], max(end, places[-1][2]))
        else:
            places.append((document, start, end))
    return [Passage(document, start, corpus[document][start:end]) for document, start, end in places]


def _around(span: Span, text: str, size: int) -> tuple[int, int]:
    before, after = text.rfind("\n\n", 0, span.start), text.find("\n\n", span.end)
    start, end = before + 2 if before >= 0 else 0, after if after >= 0 else len(text)
    if end - start <= size:
        return start, end
    start, end = max(start, span.start - _REACH), min(end, span.end + _REACH)
    sentences = ((start + first, start + last) for first, last in split_sentences(text[start:end]))
    touched = [edge for first, last in sentences if first < span.end and span.start < last for edge in (first, last)]
    return min(span.start, *touched, span.end), max(span.end, *touched, span.start)


class Haystack:
    """One corpus, cut into chunks. Every question meets them in the same order, so that prompts begin alike."""

    def __init__(self, corpus: Corpus, chunk_size: int, embedder: str, seed: int, cache: Cache | None = None) -> None:
        self.corpus, self.chunk_size, self.seed = corpus, chunk_size, seed
        self._chunks = [
            Passage(name, start, corpus[name][start:end])
            for name in sorted(corpus)
            for start, end in split_chunks(corpus[name], chunk_size, 0)
        ]
        random.Random(seed).shuffle(self._chunks)
        settings = PipelineSettings(chunk_size=chunk_size, overlap=0, retriever="dense", embedder=embedder)
        self._retriever = Retriever(corpus, settings, cache)

    def gold(self, question: Question) -> list[Passage]:
        return gold_passages(question, self.corpus, self.chunk_size)

    def near_misses(self, question: Question, count: int) -> list[Passage]:
        """Return the chunks nearest to the question in meaning that do not give its answer away."""
        ranked = self._retriever.retrieve(question.question, _CANDIDATES + count) if count else []
        passages = [Passage(found.document or "", found.start or 0, found.text or "") for found in ranked]
        return list(islice(self._harmless(question, passages), count))

    def filler(self, question: Question, near_misses: Sequence[Passage]) -> Iterator[Passage]:
        return (chunk for chunk in self._harmless(question, self._chunks) if chunk not in near_misses)

    def _harmless(self, question: Question, passages: Sequence[Passage]) -> Iterator[Passage]:
        gold, answers = self.gold(question), golds(question)
        for passage in passages:
            if not any(map(passage.overlaps, gold)) and not holds_gold(passage.text, answers):
                yield passage
