"""The built-in pipeline: it ranks a corpus's chunks for a question, and fits the best into a prompt."""

import copy
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from rag_eval.cache import Cache
from rag_eval.conversation import topic
from rag_eval.errors import DataError
from rag_eval.records import Context, Corpus, Message, Span
from rag_eval.retrieval.chunks import split_corpus
from rag_eval.retrieval.encoders import DEFAULT_EMBEDDER, Embedder, score_pairs
from rag_eval.retrieval.keywords import KeywordIndex

_MIN_RERANKED = 20
REFUSAL = "I could not find that in the documents."
_RULES = (
    "Answer the question briefly, using only the numbered passages. After each statement, cite its source in the form "
    '[1: "exact words"], with the number of the passage and words copied from it exactly. '
    f"If the passages do not hold the answer, reply only: {REFUSAL}"
)
# Repeated after the passages, where a long context cannot push it out of sight.
_REMINDER = 'Answer from the passages, and cite them in the form [1: "exact words"].'
# No passage, with its heading, takes fewer tokens.
_MIN_PASSAGE_TOKENS = 4

_Messages = list[dict[str, str]]


class PipelineSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    chunk_size: int = Field(800, ge=50, le=100_000, description="The most characters in a chunk.")
    overlap: int = Field(100, ge=0, description="The most characters that a chunk repeats of the one before.")
    top_k: int = Field(5, ge=1, le=1000, description="How many chunks go into the prompt.")
    retriever: Literal["dense", "bm25", "hybrid"] = "hybrid"
    embedder: str = Field(DEFAULT_EMBEDDER, min_length=1, description="A sentence-transformers model.")
    reranker: str | None = Field(None, min_length=1, description="A cross-encoder that reorders the best chunks.")
    fill: bool = Field(False, description="Go past top_k, until the prompt reaches the production length.")
    max_tokens: int = Field(256, ge=1, le=131_072, description="The most tokens in an answer.")

    @model_validator(mode="before")
    @classmethod
    def _scale_overlap(cls, data: object) -> object:
        if isinstance(data, dict) and "overlap" not in data and isinstance(data.get("chunk_size"), int):
            return {**data, "overlap": max(data["chunk_size"] // 8, 0)}
        return data

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if self.overlap > self.chunk_size // 2:
            raise ValueError(f"overlap may be at most half of chunk_size: lower it to {self.chunk_size // 2} or less")
        return self

    def of_index(self) -> Self:
        """Keep only the settings that shape the index."""
        return type(self)(**self.model_dump(include={"chunk_size", "overlap", "retriever", "embedder"}))


class Retriever:
    """Indexes the corpus at the first question. Safe to share between threads."""

    def __init__(self, corpus: Corpus, settings: PipelineSettings, cache: Cache | None = None) -> None:
        self.settings = settings
        self.chunks = split_corpus(corpus, settings.chunk_size, settings.overlap)
        if not self.chunks:
            raise DataError("corpus: it holds no text, so there is nothing to retrieve; give a folder of documents")
        self._embedder = Embedder(settings.embedder, cache)
        self._lock = threading.Lock()
        self._keywords: KeywordIndex | None = None
        self._vectors: NDArray[np.float32] | None = None

    def with_settings(self, settings: PipelineSettings) -> "Retriever":
        """Share the index with a retriever whose settings agree in `of_index`."""
        self._index()
        other = copy.copy(self)
        other.settings = settings
        return other

    def retrieve(self, question: str, limit: int | None = None) -> list[Context]:
        """Return the best `limit` chunks (default `top_k`) as contexts, numbered from 1."""
        best = enumerate(self.rank(question, self.settings.top_k if limit is None else limit), 1)
        return [Context(id=str(rank), text=each.text, document=each.document, start=each.start) for rank, each in best]

    def rank(self, question: str, limit: int) -> list[Span]:
        """Return the best chunks, best first. A longer list starts with the shorter one."""
        order = np.argsort(-self._score(question), kind="stable")
        if self.settings.reranker:
            head = order[: max(_MIN_RERANKED, 2 * self.settings.top_k)]
            scores = score_pairs(self.settings.reranker, question, [self.chunks[at].text for at in head])
            order[: len(head)] = head[np.argsort(-scores, kind="stable")]
        return [self.chunks[at] for at in order[:limit]]

    def _score(self, question: str) -> NDArray[np.float32]:
        self._index()
        scores = np.zeros(len(self.chunks), dtype=np.float32)
        if self._keywords is not None:
            scores += _stretch(self._keywords.score(question))
        if self._vectors is not None:
            scores += _stretch(self._vectors @ self._embedder.embed([question], "query")[0])
        return scores

    def _index(self) -> None:
        with self._lock:
            if self._keywords is None and self.settings.retriever != "dense":
                self._keywords = KeywordIndex([chunk.text for chunk in self.chunks])
            if self._vectors is None and self.settings.retriever != "bm25":
                self._vectors = self._embedder.embed([chunk.text for chunk in self.chunks], "document")


def _stretch(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale scores onto 0 to 1, so that keywords and meaning weigh the same."""
    return np.asarray((scores - scores.min()) / (np.ptp(scores) or 1), dtype=np.float32)


def build_messages(question: str, contexts: Sequence[Context], history: Sequence[Message] = ()) -> _Messages:
    passages = "".join(map(_passage, contexts))
    return [
        # Some chat templates allow one system message only.
        {"role": "system", "content": "\n\n".join([_RULES, *(m.content for m in history if m.role == "system")])},
        *(message.model_dump() for message in history if message.role != "system"),
        {"role": "user", "content": f"{passages}{_REMINDER}\n\nQuestion: {question}"},
    ]


def prepare(
    retriever: Retriever,
    question: str,
    count_tokens: Callable[[_Messages], int],
    length: int,
    history: Sequence[Message] = (),
) -> tuple[_Messages, list[Context]]:
    """Return the chat messages and the contexts in them. With the answer, they take at most `length` tokens."""
    settings = retriever.settings
    room = length - settings.max_tokens
    limit = max(room // _MIN_PASSAGE_TOKENS, 1) if settings.fill else None
    contexts = retriever.retrieve(topic(question, history), limit)
    history = _latest_that_fit(history, count_tokens, room // 2)
    # Counting may be a call to a server, so each guess is drawn from the last count of tokens for each character.
    frame = len(_RULES) + len(_REMINDER) + len(question) + sum(len(message.content) for message in history)
    sizes = list(accumulate((len(_passage(context)) for context in contexts), initial=frame))
    fits, too_many, guess = 0, len(contexts) + 1, settings.top_k
    while too_many - fits > 1:
        guess = min(max(guess, fits + 1), too_many - 1)
        tokens = count_tokens(build_messages(question, contexts[:guess], history))
        fits, too_many = (guess, too_many) if tokens <= room else (fits, guess)
        guess = bisect_right(sizes, room * sizes[guess] / max(tokens, 1)) - 1
    if not fits:
        raise DataError(
            f"a length of {length:,} tokens, less {settings.max_tokens:,} for the answer, has no room for the question "
            "and one passage; raise the length, or lower the pipeline's max_tokens or chunk_size"
        )
    return build_messages(question, contexts[:fits], history), contexts[:fits]


def _passage(context: Context) -> str:
    source = f" ({context.document})" if context.document else ""
    return f"Passage {context.id}{source}:\n{context.text}\n\n"


def _latest_that_fit(history: Sequence[Message], count_tokens: Callable[[_Messages], int], room: int) -> list[Message]:
    """Drop the oldest turns, each from its question on, until the rest fit."""

    def since(start: int) -> list[Message]:
        return [message for place, message in enumerate(history) if place >= start or message.role == "system"]

    starts = [place for place, message in enumerate(history) if message.role == "user"]
    first = bisect_left(starts, True, key=lambda start: count_tokens(build_messages("", [], since(start))) <= room)
    return since([*starts, len(history)][first])
