"""Lays a job's uploads out as files, so that they are read exactly as the command line reads its own.

An archive can neither leave its folder nor swell past a limit as it is unpacked.
"""

import io
import re
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from sqlmodel import Session, func, select

from leadline.engine.jobs.baselines import find_result
from leadline.errors import InputError, field_named
from leadline.evaluations.rag.plan import MOST_ANSWERS
from leadline.extras import require_extra
from leadline.spec import JobSpec
from leadline.store.database import Database
from leadline.store.tables import Blob, Job
from leadline.store.uploads import is_upload, open_upload, stored_size

_LARGE_BYTES = 4 * 1024**2
_PACKING = 8
"""A job's scores are about this many times smaller in the store than in a result file."""
MOST_UNPACKED_BYTES = 512 * 1024**2
MOST_ANSWERS_BYTES = 8 * 1024**3
"""The limit for answers in JSONL, which are read a few at a time."""
_LONGEST_LINE = 64 * 1024**2
MOST_FILES = 100_000
MOST_CELLS = 10_000_000
_MOST_OFFICE_BYTES = 128 * 1024**2
_DEEPEST = 32
_ARCHIVES = (".zip", ".tar", ".tgz")
_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, struct.error, EOFError, OSError, RuntimeError, ValueError)
# A sheet is read as one block from A1 to its last cell, so a file of 5 KB can take gigabytes. Another process, with
# little memory, therefore tries it first. That leaves a damaged file to the reader's own message.
_TRY_WORKBOOKS = """
import contextlib, resource, sys
from python_calamine import CalamineError, CalamineWorkbook
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with contextlib.suppress(ValueError, OSError):
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
cells = 0
for path in sys.stdin.buffer.read().split(b"\\0"):
    with contextlib.suppress(CalamineError), open(path, "rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        ends = [book.get_sheet_by_name(name).end or (0, 0) for name in book.sheet_names]
        cells += sum((row + 1) * (column + 1) for row, column in ends)
sys.exit(cells > int(sys.argv[1]))
"""
# Parquet stores a value once however many rows repeat it, so the sizes in its footer say nothing of its rows' size.
_TRY_PARQUET = """
import contextlib, resource, sys
import pyarrow, pyarrow.parquet
pyarrow.set_memory_pool(pyarrow.system_memory_pool())
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with contextlib.suppress(ValueError, OSError):
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
room = int(sys.argv[1])
for path in sys.stdin.buffer.read().split(b"\\0"):
    with open(path, "rb") as file:
        for batch in pyarrow.parquet.ParquetFile(file).iter_batches(64, use_threads=False):
            if (room := room - len(repr(batch.to_pylist()))) < 0:
                sys.exit(1)
"""


def has_large_files(db: Database, spec: JobSpec) -> bool:
    """Tell whether the job's uploads, once unpacked, would take more than a few seconds to read."""
    size = 0
    with db.read() as session:
        for field, upload_id in spec.files().items():
            with field_named(".".join(field)):
                size += _upload_size(session, upload_id)
        if spec.baseline:
            with field_named("baseline"):
                size += _baseline_size(session, spec.baseline)
    if size > _LARGE_BYTES:
        return True
    with as_files(db, spec, trusted=False) as laid_out:
        files = (file for path in map(Path, laid_out.files().values()) for file in (path, *path.rglob("*")))
        return sum(file.stat().st_size for file in files if file.is_file()) > _LARGE_BYTES


def _upload_size(session: Session, upload_id: str) -> int:
    """Return its size when it is not compressed, or else some size that counts as large."""
    if (stored := stored_size(session, upload_id)) > _LARGE_BYTES:
        return stored
    with open_upload(session, upload_id) as (_, content):
        return len(content.read(_LARGE_BYTES + 1))


def _baseline_size(session: Session, reference: str) -> int:
    if is_upload(reference):
        return _upload_size(session, reference)
    job = find_result(session, reference, files=False)
    assert isinstance(job, Job)
    return _PACKING * int(session.exec(select(func.length(Blob.data)).where(Blob.id == job.scores_id)).one())


@contextmanager
def as_files(db: Database, spec: JobSpec, *, trusted: bool) -> Iterator[JobSpec]:
    """Yield the spec with a path in place of each upload's id. Only a `trusted` one may hold paths of its own."""
    with tempfile.TemporaryDirectory(prefix="leadline-") as scratch:
        paths: dict[str, str] = {}
        answers = {upload_id for field, upload_id in spec.files().items() if field[-1] == "answers"}
        for field, upload_id in spec.files().items():
            if upload_id not in paths and (not trusted or is_upload(upload_id)):
                with field_named(".".join(field)), db.read() as session, open_upload(session, upload_id) as upload:
                    session.close()  # Unpacking may take a minute, and needs no connection.
                    folder = Path(scratch, str(len(paths)))
                    paths[upload_id] = str(unpack(*upload, folder, are_answers=upload_id in answers))
        try:
            yield spec.with_files({field: paths[value] for field, value in spec.files().items() if value in paths})
        except InputError as error:
            raise InputError(re.sub(rf"{re.escape(scratch)}/\d+/?", "", str(error))) from None


def unpack(name: str, content: IO[bytes], folder: Path, *, are_answers: bool = False) -> Path:
    """Return the file that an upload becomes in `folder`, or the folder itself for an archive."""
    folder.mkdir()
    is_archive = name.lower().endswith(_ARCHIVES)
    unpacker = _Unpacker(folder, may_be_long=are_answers and not is_archive)
    try:
        for member in _members(name, content) if is_archive else [(name, content)]:
            path = unpacker.add(*member)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(f"{name} cannot be unpacked; upload a plain .zip or .tar.gz with no password") from None
    if unpacker.workbooks and not _fit(_TRY_WORKBOOKS, unpacker.workbooks, MOST_CELLS):
        raise InputError(f"{name} has a workbook that is damaged or spans over {MOST_CELLS:,} cells; save it as CSV")
    if unpacker.parquets and not _fit(_TRY_PARQUET, unpacker.parquets, unpacker.room):
        raise InputError(
            f"{name} has a Parquet file that is damaged or unpacks to over {MOST_UNPACKED_BYTES >> 20:,} MB; "
            "save it again, with only the rows and columns that the job needs"
        )
    return folder if is_archive else path


class _Unpacker:
    def __init__(self, folder: Path, *, may_be_long: bool) -> None:
        self._folder, self._may_be_long, self.room, self._files = folder, may_be_long, MOST_UNPACKED_BYTES, 0
        self.workbooks: list[Path] = []
        self.parquets: list[Path] = []

    def add(self, name: str, content: IO[bytes]) -> Path:
        self._files += 1
        if self._files > MOST_FILES:
            raise _too_many()
        path = self._folder / _relative(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb+") as file:
            try:
                self.room -= _copy(content, file, self.room)
            except InputError:
                if not (self._may_be_long and _is_json_lines(path)):
                    raise
                _copy_further_answers(content, file)
            file.seek(0)
            mark = file.read(4)
        # Word and Excel files are archives too, and readers know a workbook by its first bytes, whatever its name.
        if zipfile.is_zipfile(path) and (mark == _ZIP or path.suffix.lower() == ".docx"):
            self.room -= _swollen_size(path, name, min(self.room, _MOST_OFFICE_BYTES))
        if mark in (_ZIP, _OLD_EXCEL) and path.suffix.lower() != ".docx":
            self.workbooks.append(path)
        if mark == _PARQUET:
            self.parquets.append(path)
        return path


def _members(name: str, content: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """List an archive's plain files only: a link could lead out of the folder."""
    with tempfile.TemporaryFile() as plain:
        # All of it first, since the reader of a tar holds a header of any size in memory.
        _copy(content, plain, MOST_UNPACKED_BYTES)
        plain.seek(0)
        if name.lower().endswith(".zip"):
            yield from _zip_members(plain.read())
            return
        with tarfile.open(fileobj=plain, mode="r:") as tar:
            for number, member in enumerate(tar):
                if number >= 2 * MOST_FILES:
                    raise _too_many()
                if not member.isfile() and not member.isdir():
                    raise InputError(f"{member.name[:200]!r} in {name} is a link or a device; pack plain files only")
                if extracted := tar.extractfile(member):
                    yield member.name, extracted


def _zip_members(data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    # Opening it makes an object for each entry in its index.
    if data.count(b"PK\x01\x02") > 10 * MOST_FILES:
        raise _too_many()
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        for info in (info for info in zipped.infolist() if not info.is_dir()):
            # The other methods are inflated in one piece, however large.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{info.filename[:200]!r} is not compressed with Deflate; zip it the usual way")
            # The size in the index can lie, and other readers go past it.
            info.file_size = 2**62
            yield info.filename, zipped.open(info)


def _swollen_size(path: Path, name: str, room: int) -> int:
    size = 0
    for _, content in _zip_members(path.read_bytes()):
        while block := content.read(1 << 20):
            size += len(block)
            if size > room:
                raise InputError(f"{name} unpacks to over {room >> 20:,} MB; save it as plain text or CSV")
    return size


def _copy(source: IO[bytes], target: IO[bytes], room: int) -> int:
    size = 0
    while block := source.read(1 << 20):
        size += target.write(block)
        if size > room:
            fix = "upload less, or give answers as one JSONL file, which may be far larger"
            raise InputError(f"it unpacks to over {MOST_UNPACKED_BYTES >> 20:,} MB; {fix}")
    return size


def _is_json_lines(path: Path) -> bool:
    with path.open("rb") as file:
        line = file.readline(_LONGEST_LINE).strip(b"\xef\xbb\xbf \r\n")
    return line.startswith(b"{") and line.endswith(b"}")


def _copy_further_answers(source: IO[bytes], target: IO[bytes]) -> None:
    for number, line in enumerate(iter(partial(source.readline, _LONGEST_LINE), b"")):
        if target.write(line) == _LONGEST_LINE or number > MOST_ANSWERS or target.tell() > MOST_ANSWERS_BYTES:
            limits = f"{MOST_ANSWERS_BYTES >> 30} GB, {MOST_ANSWERS:,} lines, or {_LONGEST_LINE >> 20} MB in a line"
            raise InputError(f"it unpacks to over {limits}; divide the answers between several jobs")


def _relative(name: str) -> PurePosixPath:
    relative = PurePosixPath(name[:5000].replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts or not relative.parts or "\0" in name:
        raise InputError(f"the name {name[:200]!r} leads out of the upload; use relative names with no '..'")
    if len(relative.parts) > _DEEPEST:
        raise InputError(f"{name[:200]!r} is over {_DEEPEST} folders deep; flatten it")
    return relative


def _too_many() -> InputError:
    return InputError(f"it holds over {MOST_FILES:,} files; upload fewer")


def _fit(trial: str, paths: list[Path], limit: int) -> bool:
    require_extra("documents")
    command = [sys.executable, "-P", "-c", trial, str(limit)]
    try:
        tried = subprocess.run(command, input=b"\0".join(map(bytes, paths)), capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return False
    return tried.returncode == 0
