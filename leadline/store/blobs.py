"""Jobs' inputs, passages and cached values, each kept under a hash of its content."""

import hashlib
import json
import threading
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from cachetools import LRUCache
from sqlmodel import Session, col, delete, exists, select

from leadline.store.columns import now
from leadline.store.database import Database, insert, lock
from leadline.store.tables import Blob, BlobUse, Cached

_KEYS_A_QUERY = 500
_PIECE_BYTES = 64 * 1024
# Many answers retrieve the same passages, so a process keeps the 32 million characters that it read last.
_texts: LRUCache[str, str] = LRUCache(32_000_000, len)
_texts_lock = threading.Lock()


def digest(value: object) -> str:
    """A hash of anything that JSON can hold."""
    return id_of(json.dumps(value, sort_keys=True, default=str).encode())


def id_of(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:32]


def pack(texts: Iterable[bytes]) -> dict[str, bytes]:
    """Make texts ready for `put_packed`, outside the transaction."""
    return {id_of(text): zlib.compress(text, 1) for text in texts}


def put_packed(session: Session, packed: Mapping[str, bytes], job_id: str) -> None:
    """Keep them for as long as this job is kept."""
    lock(session, "blobs")
    rows = [{"id": blob_id, "data": data, "created_at": now()} for blob_id, data in packed.items()]
    uses = [{"job_id": job_id, "blob_id": blob_id, "created_at": now()} for blob_id in packed]
    for table, some in ((Blob, rows), (BlobUse, uses)):
        session.connection().execute(insert(session, table).on_conflict_do_nothing(), some)


def held_by(session: Session, job_id: str, ids: Iterable[str]) -> set[str]:
    """Return those of the blobs that the job has already."""
    its = select(BlobUse.blob_id).where(BlobUse.job_id == job_id)
    return {each for some in in_runs(ids) for each in session.exec(its.where(col(BlobUse.blob_id).in_(some)))}


def get_texts(session: Session, ids: Collection[str]) -> dict[str, str]:
    with _texts_lock:
        kept = {blob_id: _texts[blob_id] for blob_id in ids if blob_id in _texts}
    runs = in_runs(blob_id for blob_id in ids if blob_id not in kept)
    rows = (session.exec(select(Blob.id, Blob.data).where(col(Blob.id).in_(some))) for some in runs)
    read = {blob_id: zlib.decompress(data).decode() for found in rows for blob_id, data in found}
    with _texts_lock:
        _texts.update((blob_id, text) for blob_id, text in read.items() if len(text) <= _texts.maxsize)
    return kept | read


def in_runs(keys: Iterable[str]) -> Iterator[list[str]]:
    """Yield the keys in runs that one query can name."""
    left = iter(keys)
    return iter(lambda: list(islice(left, _KEYS_A_QUERY)), [])


def get_json(session: Session, blob_id: str) -> Any:
    return json.loads(zlib.decompress(_data(session, blob_id)))


def json_pieces(session: Session, blob_id: str) -> Iterator[bytes]:
    """Return a stored value's JSON text in pieces, which can be read after the session has closed."""
    data, unpacker = _data(session, blob_id), zlib.decompressobj()
    return (unpacker.decompress(data[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES))


def release(session: Session, job_id: str) -> int:
    """Let go of some of a job's blobs and cached values, and return how many. Those that no other job has go."""
    lock(session, "blobs")
    ids = session.exec(select(BlobUse.blob_id).where(BlobUse.job_id == job_id).limit(_KEYS_A_QUERY)).all()
    session.exec(delete(BlobUse).where(col(BlobUse.job_id) == job_id, col(BlobUse.blob_id).in_(ids)))
    session.exec(delete(Blob).where(col(Blob.id).in_(ids), ~exists().where(col(BlobUse.blob_id) == Blob.id)))
    session.exec(delete(Cached).where(col(Cached.key).in_(ids), ~exists().where(col(BlobUse.blob_id) == Cached.key)))
    return len(ids)


def _data(session: Session, blob_id: str) -> bytes:
    return session.exec(select(Blob.data).where(Blob.id == blob_id)).one()


def _cached(keys: list[str], session: Session) -> dict[str, bytes]:
    return dict(session.exec(select(Cached.key, Cached.value).where(col(Cached.key).in_(keys))).all())


class Cache:
    """Embeddings and judges' replies, shared by all workers. One `scope` sees nothing of another's."""

    def __init__(self, db: Database, scope: str = "", job_id: str | None = None) -> None:
        """What is stored for a job is deleted with that job, since a reply repeats the text that it is about."""
        self._db, self._scope, self._job_id = db, scope, job_id

    def get_many(self, keys: Iterable[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for some in in_runs(self._scope + key for key in keys):
            found |= self._db.look(partial(_cached, some))
        return {key.removeprefix(self._scope): value for key, value in found.items()}

    def put_many(self, values: Mapping[str, bytes]) -> None:
        # In one order, so that two workers that store the same keys cannot deadlock.
        rows = [{"key": self._scope + key, "value": values[key], "created_at": now()} for key in sorted(values)]
        uses = [{"job_id": self._job_id, "blob_id": row["key"], "created_at": now()} for row in rows if self._job_id]

        def store(session: Session) -> None:
            for table, some in ((Cached, rows), (BlobUse, uses)):
                if some:
                    session.connection().execute(insert(session, table).on_conflict_do_nothing(), some)

        if rows:
            self._db.persist(store)
