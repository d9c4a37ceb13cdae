"""RULERv2's wording and data, from the folder that `leadline ruler fetch` fills."""

import hashlib
import json
import mmap
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cachetools.func import lru_cache

from ruler.errors import RulerError

MANIFEST = "manifest.json"
WORDING = "wording.jsonl"
MMLU_TARGETS = "mmlu_targets.jsonl"
MMLU_DISTRACTORS = "mmlu_distractors.jsonl"
HOTPOTQA_DISTRACTORS = "hotpotqa_distractors.jsonl"


@dataclass(frozen=True)
class ManifestEntry:
    """What the manifest says of one file."""

    sha256: str
    substitute: str | None = None
    """This says what stands in for the benchmark's own data, if anything does."""


class Rows:
    """A JSON Lines file of hundreds of megabytes, read a row at a time."""

    def __init__(self, content: mmap.mmap) -> None:
        self._content = content
        self._ends = np.fromiter((content.tell() for _ in iter(content.readline, b"")), dtype=np.int64)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, number: int) -> Any:
        return json.loads(self._content[self._ends[number - 1] if number else 0 : self._ends[number]])


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def data_folder(chosen: Path | None = None) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(chosen or os.environ.get("LEADLINE_RULER_DATA") or cache / "leadline" / "ruler").expanduser()


def read_manifest(folder: Path) -> dict[str, ManifestEntry]:
    """Empty if there is none to read: fetching again is the fix either way."""
    try:
        return {name: ManifestEntry(**entry) for name, entry in json.loads((folder / MANIFEST).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def entry(chosen: Path | None, name: str) -> ManifestEntry:
    folder = data_folder(chosen)
    found = read_manifest(folder).get(name)
    if found is None or not (folder / name).is_file():
        raise RulerError(f"RULERv2 needs {name}, which is not in {folder}. Run: {_fetch_command(folder)}")
    return found


def rows(chosen: Path | None, name: str) -> Rows:
    return _open(data_folder(chosen) / name, entry(chosen, name).sha256)


def wording(chosen: Path | None, task: str) -> dict[str, str]:
    return dict(rows(chosen, WORDING)[0][task])


@lru_cache(maxsize=32)
def _open(path: Path, sha256: str) -> Rows:
    try:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                return Rows(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise RulerError(f"{path} cannot be read: {error.strerror}.") from error
    raise RulerError(f"{path} has changed since it was fetched. Run: {_fetch_command(path.parent)}")


def _fetch_command(folder: Path) -> str:
    return "leadline ruler fetch" + ("" if folder == data_folder() else f" --to {folder}")
