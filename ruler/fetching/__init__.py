"""Fills a folder with RULERv2's wording and data. It is the one step that uses the network."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from ruler.errors import RulerError
from ruler.fetching import reading
from ruler.fetching.downloads import PINS, Report, download, find
from ruler.sources import v1, v2

_DEV_DOCUMENTS = "HotpotQA's dev documents in place of its training documents"


def fetch(
    folder: Path | None = None,
    source: Path | None = None,
    substitute_mmlu: Path | None = None,
    substitute_hotpotqa: bool = False,
    report: Report = lambda step, done, total: None,
) -> dict[str, v2.ManifestEntry]:
    """Fill the folder and return its manifest. If `source` holds the makers' files, nothing is downloaded."""
    target = v2.data_folder(folder)
    if source is not None and not source.is_dir():
        raise RulerError(f"{source} is not a folder. Name the one that holds the downloaded files.")
    try:
        exam = reading.substitute_mmlu(substitute_mmlu) if substitute_mmlu else None
        target.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target, prefix="partial-") as scratch:
            store = _DataFolder(target, Path(scratch), source, report)
            if store.lacks(v2.WORDING):
                store.write(v2.WORDING, [reading.wording(store.original("wheel"))])
            if substitute_mmlu and exam:
                label = f"{substitute_mmlu.name} in place of MMLU"
                store.write(v2.MMLU_TARGETS, exam[0], label)
                store.write(v2.MMLU_DISTRACTORS, exam[1], label)
            else:
                _mmlu(store)
            if substitute_hotpotqa:
                store.write(v2.HOTPOTQA_DISTRACTORS, v1.hotpotqa().documents, _DEV_DOCUMENTS)
            elif store.lacks(v2.HOTPOTQA_DISTRACTORS):
                parts = [store.original("hotpotqa 1"), store.original("hotpotqa 2")]
                store.write(v2.HOTPOTQA_DISTRACTORS, reading.hotpotqa(parts))
    except OSError as error:
        raise RulerError(f"{error.filename or target}: {error.strerror}. Check the path and the disk.") from error
    return v2.read_manifest(target)


def _mmlu(store: "_DataFolder") -> None:
    for name, pin in ((v2.MMLU_TARGETS, "mmlu test"), (v2.MMLU_DISTRACTORS, "mmlu train")):
        if store.lacks(name):
            store.write(name, reading.mmlu(store.original(pin), PINS[pin].rows))


class _DataFolder:
    def __init__(self, folder: Path, scratch: Path, source: Path | None, report: Report) -> None:
        self._folder = folder
        self._scratch = scratch
        self._source = source
        self._report = report

    def lacks(self, name: str) -> bool:
        """Whether the makers' own data is still wanted, once it has been copied from an earlier fetch if it can be."""
        kept = _sound_entry(self._folder, name)
        if kept and not kept.substitute:
            return False
        earlier = _sound_entry(self._source, name) if self._source else None
        if self._source and earlier:
            shutil.copyfile(self._source / name, self._scratch / name)
            self._keep(name, earlier.substitute)
        return earlier is None

    def original(self, pin: str) -> Path:
        return find(PINS[pin], self._source) if self._source else download(PINS[pin], self._scratch, self._report)

    def write(self, name: str, rows: Iterable[object], substitute: str | None = None) -> None:
        self._report(f"Writing {name}", 0, None)
        with (self._scratch / name).open("wb") as file:
            file.writelines(json.dumps(row).encode() + b"\n" for row in rows)
        self._keep(name, substitute)
        self._report(f"Writing {name}", 1, 1)

    def _keep(self, name: str, substitute: str | None) -> None:
        manifest = v2.read_manifest(self._folder) | {
            name: v2.ManifestEntry(v2.checksum(self._scratch / name), substitute)
        }
        (self._scratch / v2.MANIFEST).write_text(json.dumps({key: asdict(entry) for key, entry in manifest.items()}))
        # Renamed into place, so that a run which has the old file open keeps reading it whole.
        for file in (name, v2.MANIFEST):
            (self._scratch / file).replace(self._folder / file)


def _sound_entry(folder: Path, name: str) -> v2.ManifestEntry | None:
    entry = v2.read_manifest(folder).get(name)
    return entry if entry and (folder / name).is_file() and v2.checksum(folder / name) == entry.sha256 else None
