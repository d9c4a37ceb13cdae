"""Stores a passage once, however many answers retrieved it.

In a stored long answer, the id of a blob stands in place of each list of passages. That blob holds the list, with
the id of another blob in place of each text. All are kept as a job's inputs are, and go when their last job does.
An answer whose passages were not put back is no valid `Answer`, so it cannot be scored as if it had none.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlmodel import Session

from leadline.store import blobs
from leadline.store.database import Database
from leadline.store.leases import Lease

# Below these numbers of characters, for an answer and for one passage, further rows would cost more than they save.
_SHORT_ANSWER, _SHORT_TEXT = 8000, 200
_Row = Mapping[str, Any]


@dataclass
class PassageStore:
    """Stores passages for one job, and with a `lease`, only while that is held."""

    db: Database
    job_id: str
    lease: Lease | None = None
    _held: set[str] = field(default_factory=set)

    def take_from(self, answer: _Row) -> dict[str, Any]:
        """Store the passages of an answer in JSON, and return it with their ids in their place."""
        return _with_each_list(answer, self._store) if _is_long(answer) else dict(answer)

    def _store(self, passages: list[_Row]) -> str:
        texts: dict[str, bytes] = {}
        listing = json.dumps([_without_text(each, texts) for each in passages]).encode()
        list_id = blobs.id_of(listing)
        # A list is stored together with its texts, so a job that has it has them all.
        if not self._find_held([list_id]):
            self._find_held([text_id for text_id in texts if text_id not in self._held])
            packed = blobs.pack([listing, *(text for text_id, text in texts.items() if text_id not in self._held)])
            self.db.persist(partial(self._put, packed))
            self._held.update(packed)
        return list_id

    def _find_held(self, ids: list[str]) -> set[str]:
        found = self.db.look(lambda session: blobs.held_by(session, self.job_id, ids))
        self._held.update(found)
        return found

    def _put(self, packed: Mapping[str, bytes], session: Session) -> None:
        if self.lease:
            self.lease.renew(session)
        blobs.put_packed(session, packed, self.job_id)


def _without_text(passage: _Row, texts: dict[str, bytes]) -> _Row:
    if len(passage.get("text") or "") < _SHORT_TEXT:
        return passage
    text = passage["text"].encode()
    texts[text_id := blobs.id_of(text)] = text
    return {**passage, "text": [text_id]}


def with_passages(session: Session, answer: _Row, known: dict[str, str] | None = None) -> dict[str, Any]:
    """Return a stored answer as it was given. Answers that are read with one `known` share their texts in memory."""
    texts = {} if known is None else known

    def load(passages: list[_Row] | str) -> list[_Row]:
        if not isinstance(passages, str):
            return passages
        listing: list[Any] = blobs.get_json(session, passages)
        apart = [each for each in listing if isinstance(each.get("text"), list)]
        texts.update(blobs.get_texts(session, {each["text"][0] for each in apart if each["text"][0] not in texts}))
        for each in apart:
            each["text"] = texts[each["text"][0]]
        return listing

    return _with_each_list(answer, load)


def without_passages(answer: _Row) -> dict[str, Any]:
    """Return a stored answer as a list of samples shows it: without its passages, unless they are short."""
    return _with_each_list(answer, None) if _is_long(answer) else dict(answer)


def _is_long(answer: _Row) -> bool:
    lists: list[Any] = []
    _with_each_list(answer, lists.append)
    is_apart = any(isinstance(each, str) for each in lists)
    return is_apart or sum(len(passage.get("text") or "") for each in lists for passage in each) >= _SHORT_ANSWER


def _with_each_list(holder: _Row, change: Callable[[Any], object] | None) -> dict[str, Any]:
    """Change each list of passages in an answer and in its steps, or else leave them out."""
    changed = {}
    for name, value in holder.items():
        if name not in ("contexts", "earlier_contexts", "results"):
            changed[name] = [_with_each_list(step, change) for step in value] if name == "steps" and value else value
        elif change:
            changed[name] = change(value)
    return changed
