"""A sweep's prompts, fitted to their length, and the score of a reply."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from rag_eval.citations import strip_markers
from rag_eval.errors import DataError
from rag_eval.records import Question
from rag_eval.sweep.haystack import Haystack, Passage, golds
from rag_eval.text.refusals import is_plain_refusal
from rag_eval.text.word_match import compare_with_gold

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
        self._unread, self._filler = haystack.filler(question, self._near), list[Passage]()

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
        while characters > 0:
            if len(texts) == len(self._filler):
                if (passage := next(self._unread, None)) is None:
                    break
                self._filler.append(passage)
            texts.append(self._filler[len(texts)].text[:characters])
            characters -= len(texts[-1])
        return texts


def _messages(question: Question, passages: Sequence[str]) -> Messages:
    # The question comes last, so that a server's prefix cache can serve the passages before it.
    body = "".join(f"Passage {number}:\n{text}\n\n" for number, text in enumerate(passages, 1))
    return [{"role": "user", "content": f"{_OPENING}{body}{_REQUEST}{question.question}"}]
