"""A user's own questions, with the gold passage placed at a chosen depth in ever longer contexts of their corpus.

A question's several gold passages stand together. Filler comes in one seeded order for all questions, less any chunk
that holds most of the answer's words. Near misses are found by the pipeline's embedder, and never serve as filler.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, tee

from rag_eval.cache import Cache
from rag_eval.citations.markers import strip_markers
from rag_eval.errors import DataError
from rag_eval.records import Corpus, Question, Span
from rag_eval.retrieval.pipeline import PipelineSettings, Retriever
from rag_eval.text.refusals import is_plain_refusal
from rag_eval.text.sentences import split_sentences
from rag_eval.text.word_match import compare_with_gold, holds_gold

# How far around a span to look for the ends of its sentences.
_REACH = 1000
_CANDIDATES = 200
Messages = list[dict[str, str]]
VERSION = 1
"""Raised whenever the same settings would give another prompt."""

_OPENING = "Read the passages, then answer the question that follows them.\n\n"
_REQUEST = "Answer briefly, in the words of the passages.\n\nQuestion: "
# It must not be told to keep to passages, or what it knows would stay hidden.
_FROM_MEMORY = "Answer briefly, as well as you can.\n\nQuestion: "
_FULL_ENOUGH = 0.99
_LEAST_FILL = 0.9
_MOST_COUNTS = 12


def can_sweep(question: Question) -> bool:
    """Say if it has a passage to place, and an answer that a reply can be seen to hold."""
    return bool(question.spans) and holds_gold("", golds(question)) is not None


def golds(question: Question) -> list[str]:
    """Return the gold answers or, with none, the spans' own words."""
    given = [gold for gold in (question.answer, *question.other_answers) if gold]
    return given or [" ".join(span.text for span in question.spans)]


def gold_passages(question: Question, corpus: Corpus, size: int) -> list[Span]:
    """Return each span's paragraph if that fits in `size` characters, or else its sentences, with overlaps joined."""
    places: list[tuple[str, int, int]] = []
    for document, start, end in sorted((s.document, *_around(s, corpus[s.document], size)) for s in question.spans):
        if places and places[-1][0] == document and start <= places[-1][2]:
            places[-1] = (document, places[-1][1], max(end, places[-1][2]))
        else:
            places.append((document, start, end))
    return [Span.of(corpus, *place) for place in places]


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
        settings = PipelineSettings(chunk_size=chunk_size, overlap=0, retriever="dense", embedder=embedder)
        self._retriever = Retriever(corpus, settings, cache)
        self._chunks = list(self._retriever.chunks)
        random.Random(seed).shuffle(self._chunks)

    def gold(self, question: Question) -> list[Span]:
        return gold_passages(question, self.corpus, self.chunk_size)

    def near_misses(self, question: Question, count: int) -> list[Span]:
        """Return the chunks nearest to the question in meaning that do not give its answer away."""
        ranked = self._retriever.rank(question.question, _CANDIDATES + count) if count else []
        return list(islice(self._harmless(question, ranked), count))

    def filler(self, question: Question, near_misses: Sequence[Span]) -> Iterator[Span]:
        return (chunk for chunk in self._harmless(question, self._chunks) if chunk not in near_misses)

    def _harmless(self, question: Question, passages: Sequence[Span]) -> Iterator[Span]:
        gold, answers = self.gold(question), golds(question)
        for passage in passages:
            if not any(map(passage.overlaps, gold)) and not holds_gold(passage.text, answers):
                yield passage


class TooFewPassagesError(DataError):
    """The length cannot be met for this question."""


@dataclass(frozen=True)
class Case:
    messages: Messages
    gold: Sequence[str] = ()
    near_misses: Sequence[str] = ()
    depth: float | None = None
    """The share of the other passages' characters that stand before the gold ones."""


def closed_book(question: Question) -> Case:
    return Case([{"role": "user", "content": _FROM_MEMORY + question.question}])


def gold_alone(haystack: Haystack, question: Question) -> Case:
    gold = [passage.text for passage in haystack.gold(question)]
    return Case(_messages(question, gold), gold)


def score_reply(question: Question, reply: str) -> float:
    """Return 1 when the reply contains the gold answer, after normalising. A long one earns the share that is there."""
    if is_plain_refusal(reply):
        return 0.0
    return compare_with_gold(strip_markers(reply), golds(question), question.question).get("correctness", 0.0)


class Placer:
    """Makes one question's prompts. Its `near_misses` nearest chunks never serve as filler."""

    def __init__(
        self, haystack: Haystack, question: Question, near_misses: int, count_tokens: Callable[[Messages], int]
    ) -> None:
        self._question, self._count_tokens, self._seed = question, count_tokens, haystack.seed
        self._gold = [passage.text for passage in haystack.gold(question)]
        self._near = haystack.near_misses(question, near_misses)
        self._filler = haystack.filler(question, self._near)

    def place(self, tokens: int, depth: float, distractors: int) -> tuple[Case, int]:
        """Return a prompt of at most `tokens`, and nearly that; and its exact count."""
        if distractors > len(self._near):
            raise TooFewPassagesError(f"the corpus has under {distractors} near misses that lack the answer")
        best = self._build(0, depth, distractors)
        fits, count = 0, self._count_tokens(best.messages)
        if count > tokens:
            raise TooFewPassagesError(f"the gold passages and near misses alone take {count:,} tokens; use more")
        bare, guess, too_much = count, 4 * (tokens - count), None
        for _ in range(_MOST_COUNTS):
            if count >= _FULL_ENOUGH * tokens or guess <= fits:
                break
            case = self._build(guess, depth, distractors)
            counted = self._count_tokens(case.messages)
            if counted <= tokens:
                best, fits, count = case, guess, counted
            else:
                too_much = guess
            # Aim a little under the limit, by the characters that a token has taken so far.
            guess = int(guess * (0.997 * tokens - bare) / max(counted - bare, 1))
            if too_much and not fits < guess < too_much:
                guess = (fits + too_much) // 2
        if count < _LEAST_FILL * tokens:
            raise TooFewPassagesError("too little of the corpus is free of the answer to fill this length")
        return best, count

    def _build(self, characters: int, depth: float, distractors: int) -> Case:
        others, near = self._take(characters), [passage.text for passage in self._near[:distractors]]
        places = random.Random(f"{self._seed} {self._question.question}")
        for text in near:
            others.insert(round(places.random() * len(others)), text)
        before = list(accumulate(map(len, others), initial=0))
        at = min(range(len(before)), key=lambda index: abs(before[index] - depth * before[-1]))
        passages = [*others[:at], *self._gold, *others[at:]]
        return Case(_messages(self._question, passages), self._gold, near, before[at] / (before[-1] or 1))

    def _take(self, characters: int) -> list[str]:
        """Return the first so many characters of filler. Only the last passage is cut."""
        texts: list[str] = []
        # Each prompt reads the filler from its start, and no more of it is searched for the answer than is needed.
        self._filler, filler = tee(self._filler)
        while characters > 0 and (passage := next(filler, None)):
            texts.append(passage.text[:characters])
            characters -= len(texts[-1])
        return texts


def _messages(question: Question, passages: Sequence[str]) -> Messages:
    # The question comes last, so that a server's prefix cache can serve the passages before it.
    body = "".join(f"Passage {number}:\n{text}\n\n" for number, text in enumerate(passages, 1))
    return [{"role": "user", "content": f"{_OPENING}{body}{_REQUEST}{question.question}"}]
