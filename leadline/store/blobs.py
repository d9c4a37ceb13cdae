"""Uploads, jobs' inputs and cached values, each kept under a hash of its content."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from sqlmodel import Session, col, delete, exists, func, select, update

from leadline.errors import NotFoundError
from leadline.store.columns import now
from leadline.store.database import Database, insert, lock
from leadline.store.tables import Blob, BlobUse, Cached

_UPLOAD = "upl_"
_NO_UPLOAD = (
    "this is not the id of an upload; over the API, send the file to POST /v1/uploads and name the id "
    "that comes back, or use `leadline submit`"
)
_KEYS_A_QUERY = 500
_RELEASED_AT_ONCE = 100
_PIECE_BYTES = 64 * 1024


def digest(value: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def put_upload(session: Session, name: str, data: bytes) -> str:
    """Store a file. One that is there already counts as new from now on, so that retention spares it."""
    upload_id = _UPLOAD + digest([name, hashlib.sha256(data).hexdigest()])
    if not session.exec(update(Blob).where(col(Blob.id) == upload_id).values(created_at=now())).rowcount:
        session.exec(insert(session, Blob).values(id=upload_id, name=name, data=data).on_conflict_do_nothing())
    return upload_id


def get_upload(session: Session, upload_id: str) -> Blob:
    blob = session.get(Blob, upload_id) if is_upload(upload_id) else None
    if blob is None:
        raise NotFoundError(_NO_UPLOAD)
    return blob


def upload_size(session: Session, upload_id: str) -> int:
    of_upload = select(func.length(Blob.data)).where(Blob.id == upload_id)
    size: int | None = session.exec(of_upload).first() if is_upload(upload_id) else None
    if size is None:
        raise NotFoundError(_NO_UPLOAD)
    return size


def is_upload(name: str) -> bool:
    return name.startswith(_UPLOAD) and name.isidentifier()


class Packed(NamedTuple):
    id: str
    data: bytes


def pack(text: bytes) -> Packed:
    """Make JSON text ready for `put_packed`, outside the transaction."""
    return Packed(hashlib.sha256(text).hexdigest()[:32], zlib.compress(text, 1))


def put_packed(session: Session, packed: Packed, job_id: str) -> str:
    """Keep it for as long as this job is kept."""
    lock(session, "blobs")
    session.exec(insert(session, Blob).values(id=packed.id, data=packed.data).on_conflict_do_nothing())
    session.exec(insert(session, BlobUse).values(job_id=job_id, blob_id=packed.id).on_conflict_do_nothing())
    return packed.id


def get_json(session: Session, blob_id: str) -> Any:
    return json.loads(zlib.decompress(_data(session, blob_id)))


def json_pieces(session: Session, blob_id: str) -> Iterator[bytes]:
    """Return a stored value's JSON text in pieces, which can be read after the session has closed."""
    data, unpacker = _data(session, blob_id), zlib.decompressobj()
    return (unpacker.decompress(data[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES))


def release(session: Session, job_id: str) -> int:
    """Let go of some of a job's blobs and cached values, and return how many. Those that no other job has go."""
    lock(session, "blobs")
    ids = session.exec(select(BlobUse.blob_id).where(BlobUse.job_id == job_id).limit(_RELEASED_AT_ONCE)).all()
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
        wanted = [self._scope + key for key in keys]
        found: dict[str, bytes] = {}
        for start in range(0, len(wanted), _KEYS_A_QUERY):
            found |= self._db.look(partial(_cached, wanted[start : start + _KEYS_A_QUERY]))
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
