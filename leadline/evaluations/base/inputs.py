"""A job's inputs, read back from the store. Each is immutable, so a process keeps the last few."""

import json
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from cachetools import LRUCache, cached

from leadline.store import blobs
from leadline.store.database import Database
from leadline.store.passages import with_passages
from rag_eval.reading.matching import LazyList
from rag_eval.records import Answer, Corpus, Question

T = TypeVar("T")
_PAGE_ROWS, _PAGE_CHARACTERS = 200, 128 * 1024
_KEPT_CHARACTERS = 256 * 1024**2


def load_rows(db: Database, blob_id: str, read: Callable[[Any], T]) -> Sequence[T]:
    """Return a list that `Draft.store_rows` kept. Only the pages that are asked for are read."""
    stored = _page(db, blob_id)
    # Earlier releases stored the list whole, which makes it its own only page.
    pages, ends = ([blob_id], [len(stored)]) if isinstance(stored, list) else (stored["pages"], stored["ends"])

    def row(place: int) -> T:
        page = bisect_right(ends, place)
        return read(_page(db, pages[page])[place - ends[page]])

    return LazyList(max(ends, default=0), row)


def paged(rows: Iterable[object]) -> Iterator[list[str]]:
    """Yield the rows as JSON, in runs that are small in both number and size."""
    page: list[str] = []
    size = 0
    for row in rows:
        page.append(json.dumps(row, allow_nan=False))
        size += len(page[-1])
        if len(page) == _PAGE_ROWS or size >= _PAGE_CHARACTERS:
            yield page
            page, size = [], 0
    if page:
        yield page


def load_questions(db: Database, blob_id: str) -> Sequence[Question]:
    return load_rows(db, blob_id, Question.model_validate)


def load_answers(db: Database, blob_id: str) -> Sequence[Answer | None]:
    """The recorded answer to each question in turn, or None where there is none."""
    return load_rows(db, blob_id, lambda row: row and load_answer(db, row))


def load_answer(db: Database, stored: Mapping[str, Any]) -> Answer:
    return Answer.model_validate(db.look(lambda session: with_passages(session, stored)))


def load_text(db: Database, blob_id: str) -> str:
    return str(_documents(db, blob_id))


def load_corpus(db: Database, blob_id: str | None) -> Corpus | None:
    corpus: Corpus | None = _documents(db, blob_id) if blob_id else None
    return corpus


@lru_cache(maxsize=64)
def _page(db: Database, blob_id: str) -> Any:
    return db.look(lambda session: blobs.get_json(session, blob_id))


def _weight(documents: str | Corpus) -> int:
    """Any two fit in the cache, however large, and so do dozens of small ones."""
    characters = len(documents) if isinstance(documents, str) else sum(map(len, documents.values()))
    return min(max(characters, _KEPT_CHARACTERS // 64), _KEPT_CHARACTERS // 2)


@cached(LRUCache(_KEPT_CHARACTERS, _weight), condition=threading.Condition())
def _documents(db: Database, blob_id: str) -> Any:
    """Read a corpus or a haystack. Threads that want the same one wait for the first."""
    return db.look(lambda session: blobs.get_json(session, blob_id))


def identity(question: Question) -> str:
    """Hash a question with all its gold. A span is known by its text, wherever it or its document has moved."""
    golds = sorted({gold for gold in (question.answer, *question.other_answers) if gold})
    spans = sorted(span.text for span in question.spans)
    earlier = [[message.role, message.content] for message in question.history]
    parts = [question.question, golds, question.type == "unanswerable", spans, earlier, question.vars]
    # A question with no facts keeps the hash that it had before questions could list them.
    return blobs.digest([*parts, sorted(question.facts)] if question.facts else parts)[:16]


def fingerprint(question: Question) -> str:
    """Hash it as results that have no `identity` did, so that they still pair."""
    spans = sorted((span.document, span.text) for span in question.spans)
    return blobs.digest([question.question, question.answer, question.type == "unanswerable", spans])[:16]
