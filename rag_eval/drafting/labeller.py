"""Picks a varied sample of the questions that users really asked, and has a model answer them from the documents.

The model sees the ten best passages and up to three that the system retrieved, never its reply. An answer is dropped
if its evidence lacks one of its figures, or does not give it again.
"""

import random
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from rag_eval.conversation import topic, with_history
from rag_eval.drafting import prompts
from rag_eval.drafting.drafter import PASSAGE_SIZE, Author, Drafted, is_miss, quotes, sentences_of
from rag_eval.drafting.prompts import MALFORMED, DroppedError
from rag_eval.judges.exchange import asks_nothing
from rag_eval.records import Answer, Message, Question, QuestionType, Span
from rag_eval.retrieval.encoders import Embedder
from rag_eval.retrieval.keywords import split_terms

Vectors = NDArray[np.float32]
_MOST_COMPARED = 5000
_LONGEST = 2000
_DIMENSIONS, _ROUNDS = 2048, 10
_KEPT_MESSAGES = 8
_TAGS = ("from-production", "model-labelled")
_TRIES_A_QUESTION = 3
_SHOWN, _OF_THE_SYSTEM = 5, 3
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


@dataclass
class Asked:
    """One question, in the wording in which it was first asked."""

    first: Answer
    topic: str
    times: int = 1


def distinct_questions(logged: Iterable[Answer], skipped: Counter[str]) -> list[Asked]:
    """Fold repeats together, and count in `skipped` what is no question."""
    found: dict[tuple[str, ...], Asked] = {}
    said: dict[str | None, list[Message]] = {}
    for answer in logged:
        text = (answer.question or "").strip()
        history = answer.history or said.get(answer.conversation_id, [])
        if answer.conversation_id and text:
            reply = [Message(role="assistant", content=answer.answer)] if answer.answer else []
            said[answer.conversation_id] = [*history, Message(role="user", content=text), *reply]
        if len(text) > _LONGEST:
            skipped[f"over {_LONGEST:,} characters"] += 1
        elif not any(map(str.isalpha, text)) or asks_nothing(text):
            skipped["a greeting, or no words"] += 1
        elif (key := tuple(split_terms(about := topic(text, history)))) in found:
            found[key].times += 1
        else:
            found[key] = Asked(
                answer.model_copy(update={"question": text, "history": history[-_KEPT_MESSAGES:]}), about
            )
    return list(found.values())


def by_subject(
    asked: Sequence[Asked], count: int, embed: Callable[[list[str]], Vectors], seed: int
) -> list[list[Asked]]:
    """Split the questions into `count` subjects by k-means, the most asked first, each with its most typical first.

    To pick the questions that lie furthest apart would give the log's typos and junk.
    """
    if len(asked) > _MOST_COMPARED:
        draw = random.Random(seed)
        asked = sorted(asked, key=lambda each: draw.expovariate(each.times))[:_MOST_COMPARED]
    vectors = embed([each.topic for each in asked])
    # A question that is asked a hundred times deserves more of the set than one that is asked once, but not all of it.
    weights = np.sqrt([each.times for each in asked], dtype=np.float32)
    centres = _seeds(vectors, weights, count, np.random.default_rng(seed))
    for _ in range(_ROUNDS):
        nearest = (vectors @ centres.T).argmax(axis=1)
        np.add.at(centres := np.zeros_like(centres), nearest, vectors * weights[:, None])
        centres = _unit(centres)
    subjects: dict[int, list[Asked]] = {}
    for place in np.argsort(-(vectors * centres[nearest]).sum(axis=1), kind="stable"):
        subjects.setdefault(nearest[place], []).append(asked[place])
    return sorted(subjects.values(), key=lambda members: -sum(each.times for each in members))


def by_keywords(texts: list[str]) -> Vectors:
    """Return a unit vector of each text's words, with the rare ones weighing most."""
    counts = np.zeros((len(texts), _DIMENSIONS), dtype=np.float32)
    for row, text in enumerate(texts):
        counts[row, [zlib.crc32(term.encode()) % _DIMENSIONS for term in split_terms(text)]] = 1
    return _unit(counts * np.log1p(len(texts) / (counts.sum(axis=0) + 1)))


def _seeds(vectors: Vectors, weights: Vectors, count: int, draw: np.random.Generator) -> Vectors:
    """Draw the first centres as k-means++ does: each the likelier, the further it is from those before."""
    chosen: list[int] = []
    distances = np.ones(len(vectors))
    while len(chosen) < count and (odds := weights * distances * (distances > 1e-4)).any():
        chosen.append(int(draw.choice(len(vectors), p=odds / odds.sum())))
        distances = np.minimum(distances, 1 - vectors @ vectors[chosen[-1]])
    return vectors[chosen]


def _unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9), dtype=np.float32)


class Labeller(Author):
    """The logged reply is never shown to the model, or the set would expect the system's own mistakes."""

    def label(self, asked: Sequence[Asked], count: int) -> Iterator[Drafted | None]:
        """One item for each try: None if it was dropped. Each subject gets a question before any gets a second."""
        embed = by_keywords if self._retriever.settings.retriever == "bm25" else Embedder().embed
        subjects = [(0, 0, order, members) for order, members in enumerate(by_subject(asked, count, embed, self._seed))]
        for _ in range(_TRIES_A_QUESTION * count):
            if len(self.kept) == count or not subjects:
                return
            kept, tries, order, (chosen, *rest) = heappop(subjects)
            try:
                drafted = self._label(chosen)
                self.kept.append(drafted.question)
            except DroppedError as reason:
                drafted = None
                self.dropped[str(reason)] += 1
            if rest:
                heappush(subjects, (kept + bool(drafted), tries + 1, order, rest))
            yield drafted

    def _label(self, asked: Asked) -> Drafted:
        logged, ranked = asked.first, self._retrieve(asked.topic)
        question = Question(
            id=f"q{len(self.kept) + 1:03}",
            question=logged.question or "",
            type="unanswerable",
            tags=list(dict.fromkeys([*logged.tags, *_TAGS])),
            history=logged.history,
            vars=logged.vars,
        )
        first, worded = [*ranked[:_SHOWN], *self._retrieved_then(logged, ranked[:_SHOWN])], with_history(logged)
        is_answered = any(self._answer(question, worded, shown) for shown in (first, ranked[_SHOWN : 2 * _SHOWN]))
        if not is_answered and self._picks(worded, first):
            raise DroppedError("the model gave no answer, yet found a sentence that answers it")
        near_miss = next((found for found in ranked if is_miss(found, question)), None)
        return Drafted(question, near_miss, (logged.id, asked.times))

    def _retrieved_then(self, logged: Answer, shown: Sequence[Span]) -> list[Span]:
        """Place in the documents what the system itself retrieved, which may be what the search here misses."""
        texts = (context.text.strip()[: 2 * PASSAGE_SIZE] for context in logged.contexts if context.text)
        placed = (next(self._places(text), None) for text in texts if text)
        new = (span for span in placed if span and not any(span.overlaps(other) for other in shown))
        return list(islice(new, _OF_THE_SYSTEM))

    def _places(self, text: str) -> Iterator[Span]:
        for name, document in self._corpus.items():
            if (start := document.find(text)) >= 0:
                yield Span.of(self._corpus, name, start, start + len(text))

    def _answer(self, question: Question, worded: str, passages: Iterable[Span]) -> bool:
        """Give the question the answer that these passages hold, and tell whether they hold one."""
        shown = [sentences for passage in passages if (sentences := sentences_of(passage))]
        if not shown:
            return False
        proposed = prompts.read_reply(prompts.Proposed, self._reply(prompts.answering(worded, shown)))
        evidence = proposed.evidence(shown)
        if not proposed.is_question:
            raise DroppedError("it asks for no information")
        if not evidence:
            return False
        question.answer, question.spans = proposed.answer, evidence
        self._verify(question, worded)
        question.type = _type_of(proposed.answer, question.spans)
        return True

    def _verify(self, question: Question, worded: str) -> None:
        if not question.answer:
            raise DroppedError(MALFORMED)
        if not _figures(question.answer) <= _figures(" ".join([worded, *(span.text for span in question.spans)])):
            raise DroppedError("a figure in its answer is not in its evidence")
        if not self._is_right(question.model_copy(update={"type": None}), prompts.reading(worded, question.spans)):
            raise DroppedError("its evidence does not give its answer")


def _figures(text: str) -> set[str]:
    return {figure.replace(",", "") for figure in _FIGURE.findall(text)}


def _type_of(answer: str, spans: Sequence[Span]) -> QuestionType:
    if any(quotes(span.text, answer) for span in spans):
        return "extractive"
    return "multi_hop" if len({span.document for span in spans}) > 1 else "abstractive"
