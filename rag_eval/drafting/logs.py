"""Picks a varied sample of the questions that users really asked."""

import random
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rag_eval.conversation import topic
from rag_eval.judges.exchange import asks_nothing
from rag_eval.records import Answer, Message
from rag_eval.retrieval.keywords import split_terms

Vectors = NDArray[np.float32]
_MOST_COMPARED = 5000
_LONGEST = 2000
_DIMENSIONS, _ROUNDS = 2048, 10
_KEPT_MESSAGES = 8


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
