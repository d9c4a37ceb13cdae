"""HELMET's many-shot category: classify a text from hundreds of examples, whose labels are shuffled numbers.

Its five classification sets are read from their own makers' files.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path
from random import Random
from typing import NamedTuple

from ruler.documents import files
from ruler.documents.cases import Benchmark, LoadOptions, Question, Room, Suite, SuiteCase
from ruler.documents.files import Text
from ruler.documents.helmet import archive, protocol
from ruler.documents.helmet.wording import MakersCode, render
from ruler.errors import RulerError

_TREC = "https://cogcomp.seas.upenn.edu/Data/QA/QC"
_BANKING = "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
_CLINC = "clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data"
_NLU = "xliuhw/NLU-Evaluation-Data/f6071b496b17d71e6eb43f543af0707f4ff30557/AnnotatedData"
_FIX = "use the file as its makers publish it"
_QUESTIONS = 500
_OWN = (
    'Each text below has a class. Reply with "class:" and the last one\'s number.\n\n{context}\n\n{question}',
    "class:",
)
_HOW_CUT = "The last examples go, as in the official protocol, but whole, and one of the right class stays."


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
    url = files.on_github(repository, name) if repository else f"{_TREC}/{name}"
    return files.from_web(url, archive.cache() / name)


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
    splits = (_columns(path, ",", "text", "category") for path in paths)
    return Splits(*([Example(label, text) for text, label in split] for split in splits))


def _clinc(path: Path) -> Splits:
    with files.open_file(path) as file:
        whole = files.parse_object(file.read(), _ClincFile, str(path))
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


def load(options: LoadOptions) -> Benchmark:
    code = MakersCode.read(options.data)
    frame, cue = code.frame("load_icl", _OWN, options.chat), code.named("load_icl", "system_template", _OWN[1])
    item, labels = code.named("load_icl", "item_template", "{text}\nclass: {label}"), code.labels

    def cases(part: str, classes: dict[str, list[Example]], number: int, asked: Example, room: Room) -> list[SuiteCase]:
        random = Random(f"{options.seed} {asked.text}")
        names = dict(zip(classes, map(str, random.sample(range(len(classes)), len(classes))), strict=True))
        shots = _shots(classes, protocol.at_length(SETS[part].shots, options.length), random)
        pieces = [render(item, text=shot.text, label=names[shot.label]) for shot in shots]

        def make(kept: list[int]) -> SuiteCase:
            return SuiteCase(
                id=str(number),
                question=asked.text,
                text=render(frame, context="\n\n".join(pieces[place] for place in kept), question=asked.text),
                chat=options.chat,
                references=[names[asked.label]],
                scorer="label",
                cue=cue,
                part=part,
                groups={"data set": part},
            )

        return [room.cut(make, pieces, [place for place, shot in enumerate(shots) if shot.label == asked.label][:1])]

    parts: dict[str, list[Question] | None] = dict.fromkeys(SETS)
    for part, official in SETS.items():
        if splits := read_set(part, options.data):
            classes = _by_class(splits.train)
            if len(classes) != official.classes:
                labels.append(f"{part} has {len(classes)} classes here, where the official one has {official.classes}.")
            order = _in_asking_order([each for each in splits.test if each.label in classes], options.seed)
            parts[part] = [partial(cases, part, classes, number, asked) for number, asked in enumerate(order)]
    return protocol.benchmark(parts, options, labels, files=FILE_NAMES, how_cut=_HOW_CUT, questions=_QUESTIONS)


def _by_class(examples: list[Example]) -> dict[str, list[Example]]:
    classes: dict[str, list[Example]] = {}
    for example in sorted(examples):
        classes.setdefault(example.label, []).append(example)
    return classes


def _in_asking_order(test: list[Example], seed: int) -> list[Example]:
    """Shuffle the test texts. Where the makers draw from them, each class is asked equally often, as far as it goes."""
    random = Random(seed)
    if len(test) <= _QUESTIONS:
        return random.sample(sorted(test), len(test))
    rounds = zip_longest(*(random.sample(each, len(each)) for each in _by_class(test).values()))
    return [example for each in rounds for example in random.sample(each, len(each)) if example]


def _shots(classes: dict[str, list[Example]], count: int, random: Random) -> list[Example]:
    """Draw rounds that have one example of each class. A small class repeats its examples."""
    rounds = -(-count // len(classes))
    columns = [(random.sample(each, min(rounds, len(each))) * rounds)[:rounds] for each in classes.values()]
    return [shot for each in zip(*columns, strict=True) for shot in random.sample(each, len(each))][:count]


SUITE = Suite("HELMET many-shot", load, output_tokens=20, is_bare=True, least_room=3000)
