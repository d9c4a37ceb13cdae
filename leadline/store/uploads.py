"""Uploaded files. A large one is compressed, and is kept in pieces so that no process ever holds all of it."""

import gzip
import hashlib
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, cast

from pyzstd import CParameter, ZstdError, ZstdFile
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, select, update

from leadline.errors import ConflictError, InputError, NotFoundError
from leadline.store.blobs import digest
from leadline.store.columns import now
from leadline.store.database import Database, insert
from leadline.store.tables import Blob

_PREFIX = "upl_"
_NO_UPLOAD = (
    "this is not the id of an upload; over the API, send the file to POST /v1/uploads and name the id "
    "that comes back, or use `leadline submit`"
)
_SMALL_BYTES, _PIECE_BYTES = 1024**2, 8 * 1024**2
_ZSTD, _GZIP, _ZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b", b"PK\x03\x04"
# Answers share passages, but far apart in the file. This finds them up to 128 MB back, where gzip sees only 32 KB.
_LONG_RANGE: dict[int, int] = {CParameter.windowLog: 27, CParameter.enableLongDistanceMatching: 1}


def is_upload(name: str) -> bool:
    return name.startswith(_PREFIX) and name.isidentifier()


@contextmanager
def compressed(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield a file's content as Zstandard, unless it is small or compressed already."""
    is_small = file.seek(0, io.SEEK_END) <= _SMALL_BYTES
    if _first_bytes(file).startswith((_ZSTD, _GZIP, _ZIP)) or is_small:
        yield file
        return
    with tempfile.TemporaryFile() as packed:
        with ZstdFile(packed, "w", level_or_option=_LONG_RANGE | {CParameter.checksumFlag: 1}) as writer:
            shutil.copyfileobj(file, writer, _SMALL_BYTES)
        packed.seek(0)
        yield packed


def _first_bytes(file: IO[bytes]) -> bytes:
    """Return the bytes that tell a file's kind, and leave the file at its start."""
    file.seek(0)
    mark = file.read(4)
    file.seek(0)
    return mark


def put_upload(db: Database, name: str, file: IO[bytes]) -> str:
    """Store a file. One that is there already counts as new from now on, so that retention spares it."""
    with compressed(file) as packed:
        upload_id = _PREFIX + digest([name, hashlib.file_digest(cast(Any, packed), "sha256").hexdigest()])
        packed.seek(0)
        _put_piece(db, upload_id, id=upload_id, name=name, data=packed.read(_PIECE_BYTES))
        for number, piece in enumerate(iter(partial(packed.read, _PIECE_BYTES), b""), 1):
            _put_piece(db, upload_id, id=f"{upload_id}p{number:06}", data=piece)
            db.give_way()
    return upload_id


def _put_piece(db: Database, upload_id: str, **piece: object) -> None:
    with db.write() as session:
        session.exec(insert(session, Blob).values(**piece).on_conflict_do_nothing())
        if not session.exec(update(Blob).where(col(Blob.id) == upload_id).values(created_at=now())).rowcount:
            raise ConflictError(f"{upload_id} was deleted while it was being stored; send it again")


def pieces_of(upload_id: Any, blob: type[Blob] = Blob) -> ColumnElement[bool]:
    """Select the rows of an upload that exists. The first has its id and its name."""
    return col(blob.id).between(upload_id, upload_id + "z")


def upload_name(session: Session, upload_id: str) -> str:
    name = session.exec(select(Blob.name).where(Blob.id == upload_id)).first() if is_upload(upload_id) else None
    if name is None:
        raise NotFoundError(_NO_UPLOAD)
    return name


def stored_size(session: Session, upload_id: str) -> int:
    upload_name(session, upload_id)
    return int(session.exec(select(func.sum(func.length(Blob.data))).where(pieces_of(upload_id))).one())


@contextmanager
def open_upload(session: Session, upload_id: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield an upload's name and content, with gzip or Zstandard taken off both. The caller limits what it reads."""
    name = upload_name(session, upload_id)
    with tempfile.SpooledTemporaryFile(_PIECE_BYTES) as stored:
        for piece_id in session.exec(select(Blob.id).where(pieces_of(upload_id)).order_by(col(Blob.id))).all():
            stored.write(session.exec(select(Blob.data).where(Blob.id == piece_id)).one())
        mark = _first_bytes(stored)
        content: Any = ZstdFile(cast(Any, stored)) if mark == _ZSTD else stored
        content = gzip.GzipFile(fileobj=stored, mode="r") if mark.startswith(_GZIP) else content
        try:
            with content:
                yield name.removesuffix(".zst").removesuffix(".gz") or name, content
        except (ZstdError, gzip.BadGzipFile, zlib.error, EOFError):
            raise InputError(f"{name} cannot be unpacked, as it is damaged or cut off; upload it again") from None
