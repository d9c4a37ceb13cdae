"""Lays a job's uploads out as files, so that they are read exactly as the command line reads its own."""

import io
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from leadline.errors import InputError
from leadline.planning.draft import field_named
from leadline.spec import JobSpec
from leadline.store import blobs
from leadline.store.database import Database

MOST_UNPACKED_BYTES = 1024**3
MOST_FILES = 100_000
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")


@contextmanager
def as_files(db: Database, spec: JobSpec) -> Iterator[JobSpec]:
    """The spec with a path in place of each upload's id."""
    with tempfile.TemporaryDirectory(prefix="leadline-") as scratch:
        paths = {}
        for field, upload_id in spec.files().items():
            with field_named(".".join(field)), db.read() as session:
                upload = blobs.get_upload(session, upload_id)
                paths[field] = str(_lay_out(upload.name or "upload", upload.data, Path(scratch, field[1])))
        try:
            yield spec.with_files(paths)
        except InputError as error:
            message = str(error)
            for _, key in paths:
                message = message.replace(f"{scratch}/{key}/", "").replace(f"{scratch}/", "")
            raise InputError(message) from None


def _lay_out(name: str, data: bytes, folder: Path) -> Path:
    folder.mkdir()
    if not name.lower().endswith(_ARCHIVES):
        return _write(folder, name, io.BytesIO(data), len(data))
    room = MOST_UNPACKED_BYTES
    try:
        for number, (member, content) in enumerate(_members(name, data)):
            if number >= MOST_FILES:
                raise InputError(f"{name} holds over {MOST_FILES:,} files; upload fewer")
            room -= _write(folder, member, content, room).stat().st_size
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError, UnicodeError):
        raise InputError(f"{name} cannot be unpacked; upload a plain .zip or .tar.gz with no password") from None
    return folder


def _members(name: str, data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    """Plain files only: a link could lead out of the folder."""
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            yield from ((info.filename, zipped.open(info)) for info in zipped.infolist() if not info.is_dir())
        return
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:*") as tar:
        for number, member in enumerate(tar):
            if number >= 2 * MOST_FILES or member.offset_data + member.size > 2 * MOST_UNPACKED_BYTES:
                raise InputError(f"{name} unpacks to too much; upload less")
            if not member.isfile() and not member.isdir():
                raise InputError(f"{member.name!r} in {name} is a link or a device; pack plain files only")
            if content := tar.extractfile(member):
                yield member.name, content


def _write(folder: Path, name: str, content: IO[bytes], room: int) -> Path:
    relative = PurePosixPath(name.replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts or not relative.parts or "\0" in name:
        raise InputError(f"the name {name!r} leads out of the upload; use relative names with no '..'")
    path = folder / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        # Sizes in an archive's index can lie, so the bytes themselves are counted.
        while block := content.read(1 << 20):
            room -= len(block)
            if room < 0:
                raise InputError(f"it unpacks to over {MOST_UNPACKED_BYTES >> 20:,} MB; upload less")
            file.write(block)
    return path
