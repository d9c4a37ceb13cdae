"""Uploads, jobs' inputs and cached values, each kept under a hash of its content."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from sqlmodel import Session, col, select

from leadline.errors import NotFoundError
from leadline.store.columns import now
from leadline.store.database import Database, insert
from leadline.store.tables import Blob, Cached

_UPLOAD = "upl_"
_KEYS_A_QUERY = 500


def digest(value: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def put_upload(session: Session, name: str, data: bytes) -> str:
    return _put(session, _UPLOAD + digest([name, hashlib.sha256(data).hexdigest()]), name, data)


def get_upload(session: Session, upload_id: str) -> Blob:
    blob = session.get(Blob, upload_id) if is_upload(upload_id) else None
    if blob is None:
        raise NotFoundError(
            "this is not the id of an upload; over the API, send the file to POST /v1/uploads and name the id "
            "that comes back, or use `leadline submit`"
        )
    return blob


def is_upload(name: str) -> bool:
    return name.startswith(_UPLOAD) and name.isidentifier()


def put_json(session: Session, value: object) -> str:
    data = json.dumps(value, allow_nan=False).encode()
    return _put(session, hashlib.sha256(data).hexdigest()[:32], None, zlib.compress(data, 1))


def get_json(session: Session, blob_id: str) -> Any:
    return json.loads(zlib.decompress(session.get_one(Blob, blob_id).data))


def _put(session: Session, blob_id: str, name: str | None, data: bytes) -> str:
    session.exec(insert(session, Blob).values(id=blob_id, name=name, data=data).on_conflict_do_nothing())
    return blob_id


def _cached(keys: list[str], session: Session) -> dict[str, bytes]:
    return dict(session.exec(select(Cached.key, Cached.value).where(col(Cached.key).in_(keys))).all())


class Cache:
    """Embeddings and judges' replies, shared by all workers. One `scope` sees nothing of another's."""

    def __init__(self, db: Database, scope: str = "") -> None:
        self._db, self._scope = db, scope

    def get_many(self, keys: Iterable[str]) -> dict[str, bytes]:
        wanted = [self._scope + key for key in keys]
        found: dict[str, bytes] = {}
        for start in range(0, len(wanted), _KEYS_A_QUERY):
            found |= self._db.look(partial(_cached, wanted[start : start + _KEYS_A_QUERY]))
        return {key.removeprefix(self._scope): value for key, value in found.items()}

    def put_many(self, values: Mapping[str, bytes]) -> None:
        # In one order, so that two workers that store the same keys cannot deadlock.
        rows = [{"key": self._scope + key, "value": values[key], "created_at": now()} for key in sorted(values)]
        if rows:
            self._db.persist(lambda s: s.connection().execute(insert(s, Cached).on_conflict_do_nothing(), rows))
