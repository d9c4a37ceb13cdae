"""Finds, downloads and reads the makers' files."""

import codecs
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO, TypeVar

import httpx
import ijson
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ruler.errors import RulerError
from ruler.fetching.reading import parquet_rows

OWN_WORDING = "The prompt is in Leadline's own words, since the makers' {} was not at hand."
_GITHUB = "https://raw.githubusercontent.com"
_LARGEST_SOURCE = 2**20


def _storable(value: object) -> object:
    """Clean out half surrogate pairs and NULs, which neither a tokenizer nor a database takes."""
    return value.encode(errors="replace").decode().replace("\0", "\ufffd") if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_storable)]


class SuiteRow(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


RowT = TypeVar("RowT", bound=SuiteRow)


def from_hub(dataset: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(dataset, file, repo_type="dataset", revision=revision))
    except Exception as error:  # the hub's client has many ways to fail, and the fix is the same
        raise RulerError(
            f"{file} of the data set {dataset} could not be downloaded ({type(error).__name__}); "
            "download it elsewhere, and name it in `data`"
        ) from error


def on_github(repository: str, path: str) -> str:
    return f"{_GITHUB}/{repository}/{path}"


def from_web(url: str, target: Path) -> Path:
    """Download a small file, unless it is there already."""
    if target.is_file():
        return target
    try:
        content = httpx.get(url, follow_redirects=True, timeout=60).raise_for_status().content
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            # Half a file must never be taken for a whole one.
            Path(scratch, "partial").write_bytes(content)
            return Path(scratch, "partial").replace(target)
    except (httpx.HTTPError, OSError) as error:
        raise RulerError(
            f"{url} could not be downloaded ({type(error).__name__}); download it elsewhere, and name its folder in "
            "`data`"
        ) from error


def files_in(data: Path, pattern: str) -> list[Path]:
    found = data.rglob(pattern) if data.is_dir() else ()
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))


def makers_source(data: Path | None, repository: str, path: str) -> str | None:
    """Return a file of the makers' code from the data folder or, with no local data, from GitHub, if it is there."""
    if data is not None:
        if not (found := files_in(data, Path(path).name)):
            return None
        with open_file(found[0]) as file:
            return file.read(_LARGEST_SOURCE).decode(errors="replace").replace("\r\n", "\n")
    try:
        return httpx.get(on_github(repository, path), follow_redirects=True, timeout=20).raise_for_status().text
    except httpx.HTTPError:
        return None


def open_file(path: Path) -> BinaryIO:
    """Open a file past its byte order mark, if it has one."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise RulerError(f"{path} cannot be read ({error.strerror})") from None
    if file.read(3) != codecs.BOM_UTF8:
        file.seek(0)
    return file


def read_rows(path: Path, shape: type[RowT]) -> list[RowT]:
    """Read a JSON array, or JSON Lines."""
    with open_file(path) as file:
        start = file.tell()
        if not file.read(4096).lstrip().startswith(b"["):
            rows = [row for _, row in scan_lines(path, shape)]
        else:
            file.seek(start)
            items = _parse(file.read(), str(path))
            assert isinstance(items, list)
            rows = [_validate(item, shape, f"{path}, row {number}") for number, item in enumerate(items, 1)]
    if not rows:
        raise RulerError(f"{path} holds no rows")
    return rows


def stream_rows(path: Path, shape: type[RowT]) -> Iterator[RowT]:
    """Yield the rows of Parquet, JSON Lines or a JSON array, which may be larger than the memory."""
    if path.suffix == ".jsonl":
        yield from (row for _, row in scan_lines(path, shape))
        return
    with open_file(path) as file:
        is_parquet = path.suffix == ".parquet"
        items = parquet_rows(path, list(shape.model_fields), batch=16) if is_parquet else ijson.items(file, "item")
        try:
            yield from (_validate(item, shape, f"{path}, row {number}") for number, item in enumerate(items, 1))
        except (ijson.JSONError, UnicodeError):
            raise RulerError(f"{path}: not whole JSON in UTF-8; use the file as its makers publish it") from None


def parse_object(data: bytes, shape: type[RowT], place: str) -> RowT:
    return _validate(_parse(data, place), shape, place)


def scan_lines(path: Path, shape: type[RowT]) -> Iterator[tuple[int, RowT]]:
    """Yield each row of JSON Lines with its offset, so that a file of gigabytes need not be held."""
    with open_file(path) as file:
        offset = file.tell()
        for number, line in enumerate(file, 1):
            if line.strip():
                yield offset, parse_object(line, shape, f"{path}, line {number}")
            offset += len(line)


def row_at(path: Path, offset: int, shape: type[RowT]) -> RowT:
    with open_file(path) as file:
        file.seek(offset)
        return parse_object(file.readline(), shape, f"{path}, the line at byte {offset:,}")


def _parse(data: bytes, place: str) -> object:
    try:
        return json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        raise RulerError(f"{place}: not JSON in UTF-8 ({error}); use the file as its makers publish it") from None


def _validate(item: object, shape: type[RowT], place: str) -> RowT:
    try:
        return shape.model_validate(item)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"])) or "the row"
        raise RulerError(f"{place}: {field}: {fault['msg']}; is this the right benchmark's file?") from None
