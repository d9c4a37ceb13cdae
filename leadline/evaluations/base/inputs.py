"""A job's inputs, read back from the store. Each is immutable, so a process keeps the last few."""

import json
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar, overload

from cachetools import LRUCache, cached

from leadline.store import blobs
from leadline.store.database import Database
from rag_eval.records import Answer, Corpus, Question

T = TypeVar("T")
_PAGE_ROWS, _PAGE_CHARACTERS = 200, 128 * 1024
_KEPT_CHARACTERS = 256 * 1024**2


class PagedRows(Sequence[T]):
    """A list that `Draft.store_rows` kept. Only the pages that are asked for are read."""

    def __init__(self, db: Database, blob_id: str, read: Callable[[Any], T]) -> None:
        self._db, self._read, stored = db, read, _page(db, blob_id)
        # Earlier releases stored the list whole, which makes it its own only page.
        is_whole = isinstance(stored, list)
        self._pages: list[str] = [blob_id] if is_whole else stored["pages"]
        self._ends: list[int] = [len(stored)] if is_whole else stored["ends"]

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else 0

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> list[T]: ...

    def __getitem__(self, index: int | slice) -> T | list[T]:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[each] for each in place]
        page = bisect_right(self._ends, place)
        return self._read(_page(self._db, self._pages[page])[place - self._ends[page]])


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
    return PagedRows(db, blob_id, Question.model_validate)


def load_answers(db: Database, blob_id: str) -> Sequence[Answer | None]:
    """The recorded answer to each question in turn, or None where there is none."""
    return PagedRows(db, blob_id, lambda row: None if row is None else Answer.model_validate(row))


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
