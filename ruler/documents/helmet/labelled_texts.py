"""The five classification sets behind HELMET's many-shot category, read from their own makers' files."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from ruler.documents import files
from ruler.documents.files import Text
from ruler.documents.helmet import archive
from ruler.errors import RulerError

_TREC = "https://cogcomp.seas.upenn.edu/Data/QA/QC"
_BANKING = "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
_CLINC = "clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data"
_NLU = "xliuhw/NLU-Evaluation-Data/f6071b496b17d71e6eb43f543af0707f4ff30557/AnnotatedData"
_FIX = "use the file as its makers publish it"


class Example(NamedTuple):
    label: str
    text: str


class Splits(NamedTuple):
    train: list[Example]
    test: list[Example]


class _ClassificationSet(NamedTuple):
    classes: int
    shots: tuple[int, ...]
    """A prompt holds this many labelled examples at each of HELMET's lengths."""
    repository: str | None
    names: tuple[str, ...]
    read: Callable[..., Splits]


class _ClincFile(files.SuiteRow):
    train: list[tuple[Text, Text]]
    oos_train: list[tuple[Text, Text]]
    val: list[tuple[Text, Text]]
    oos_val: list[tuple[Text, Text]]


def read_set(title: str, data: Path | None) -> Splits | None:
    """Read a set, or return None if the user's data lacks one of its files."""
    known = SETS[title]
    paths = [archive.local(data, name) if data else _download(known.repository, name) for name in known.names]
    if not all(paths):
        return None
    return Splits(*([each for each in split if each.text and each.label] for split in known.read(*paths)))


def _download(repository: str | None, name: str) -> Path:
    return files.from_web(
        files.on_github(repository, name) if repository else f"{_TREC}/{name}", archive.cache() / name
    )


def _text(path: Path) -> str:
    # TREC's training file has one byte that is in no encoding.
    with files.open_file(path) as file:
        return file.read().decode(errors="replace").replace("\0", "\ufffd")


def _trec(fine: bool, *paths: Path) -> Splits:
    def examples(path: Path) -> Iterator[Example]:
        for number, line in enumerate(map(str.strip, io.StringIO(_text(path), newline=None)), 1):
            if found := re.fullmatch(r"(([A-Z]+):[a-z]+)\s+(.+)", line):
                yield Example(found[1] if fine else found[2], found[3])
            elif line:
                raise RulerError(f"{path}, line {number}: expected a class such as NUM:date, then a question; {_FIX}")

    return Splits(*(list(examples(path)) for path in paths))


def _columns(path: Path, delimiter: str, *names: str) -> Iterator[list[str]]:
    rows = csv.reader(io.StringIO(_text(path), newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        header = next(rows, [])
        if not set(names) <= set(header):
            raise RulerError(f"{path} should begin with the columns {delimiter.join(names)}; {_FIX}")
        for row in filter(any, rows):
            if len(row) != len(header):
                raise csv.Error(f"{len(row)} fields under {len(header)} columns")
            yield [row[header.index(name)].strip() for name in names]
    except csv.Error as error:
        raise RulerError(f"{path}, line {rows.line_num}: {error}; {_FIX}") from None


def _banking(*paths: Path) -> Splits:
    return Splits(
        *([Example(label, text) for text, label in _columns(path, ",", "text", "category")] for path in paths)
    )


def _clinc(path: Path) -> Splits:
    whole = files.read_object(path, _ClincFile)
    splits = (whole.train + whole.oos_train, whole.val + whole.oos_val)
    return Splits(*([Example(label, text) for text, label in split] for split in splits))


def _nlu(path: Path) -> Splits:
    """Read the commands without their marks of entities. The set has no splits, so a tenth is held out."""
    rows = _columns(path, ";", "scenario", "intent", "answer_annotation")
    examples = sorted(
        Example(f"{scenario}_{intent}", re.sub(r"\[[^\[\]]+?\s:+\s([^\[\]]+)\]", r"\1", text))
        for scenario, intent, text in rows
        if text != "null"
    )
    Random(0).shuffle(examples)
    return Splits(examples[len(examples) // 10 :], examples[: len(examples) // 10])


_TREC_FILES = ("train_5500.label", "TREC_10.label")
SETS = {
    "TREC coarse": _ClassificationSet(6, (400, 800, 1600, 3300, 6600), None, _TREC_FILES, partial(_trec, False)),
    "TREC fine": _ClassificationSet(50, (400, 800, 1600, 3200, 6400), None, _TREC_FILES, partial(_trec, True)),
    "BANKING77": _ClassificationSet(77, (360, 720, 1450, 2900, 5900), _BANKING, ("train.csv", "test.csv"), _banking),
    "CLINC150": _ClassificationSet(151, (440, 880, 1750, 3525, 7050), _CLINC, ("data_oos_plus.json",), _clinc),
    "NLU": _ClassificationSet(
        68, (510, 1020, 2040, 4080, 8296), _NLU, ("NLU-Data-Home-Domain-Annotated-All.csv",), _nlu
    ),
}
FILE_NAMES = list(dict.fromkeys(name for each in SETS.values() for name in each.names))
