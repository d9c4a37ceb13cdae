"""Reads any table, whatever its format, as rows that know their place in the file."""

import io
import json
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rag_eval.errors import DataError, NoRowsError
from rag_eval.reading import fields as f
from rag_eval.reading.decoding import encoding_of, open_file, storable, storable_value
from rag_eval.reading.grids import delimited_rows, header_line, workbook_rows
from rag_eval.reading.in_memory import as_rows
from rag_eval.reading.mapping import find, step_to

PYTHON_ROWS = ".rows"
"""The ending of an upload that holds a Python program's rows, one to a line. Nothing about it is guessed."""
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_MARKS = (b"%PDF-", b"\x1f\x8b", b"ARROW1")
_T = TypeVar("_T")
_WRAPPERS = ("data", "questions", "answers", "items", "rows", "records", "results", "examples", "samples", "traces")
_ROW_KEYS = {*f.QUESTION, *f.RESPONSE, "answer", "final_answer", "choices", "candidates"} - {"questions", "queries"}
_ONE_ROW = {"observations", "qas", "paragraphs", "messages", "conversation_turns", "chat"}
"""Keys that hold a list, and yet show that their object is one row."""
_GAP = re.compile(r"[\s\ufeff\x1a\x1e,]*")
_NUMBERED = re.compile(r"(?P<id>\S{1,100})\t|[-*•] |(?:Q ?)?\d{1,5}[.):] |Q: |")
"""What may stand before the question on a line."""


class Row(NamedTuple):
    place: str
    """The file and line, as a message should name them."""
    fields: dict[str, Any]


def read_rows(path: str | PathLike[str]) -> list[Row]:
    """Return the rows of a JSONL, JSON, CSV, Excel or Parquet file, keyed in snake case. CSV cells stay strings."""
    return convert_rows(
        *load_rows(Path(path)),
        lambda row, _: Row(row.place, {f.plain_name(key): storable_value(value) for key, value in row.fields.items()}),
    )


def load_rows(
    path: Path, place: str | None = None, usual_places: Sequence[str] = (), notes: list[str] | None = None
) -> tuple[Iterable[Row], list[str]]:
    """Return the rows as they are written, and a list that gains the faults of those that cannot be read.

    JSON Lines are read as they are asked for. `place` is the JSONPath of the rows inside a document, or a sheet's
    name. With none, `usual_places` are tried.
    """
    faults: list[str] = []
    with open_file(path) as file:
        mark = file.read(6)
        file.seek(0)
        if path.suffix == PYTHON_ROWS:
            return _objects(_json_lines(path, "utf-8", "row", faults), faults), faults
        if mark.startswith(_WORKBOOK_MARKS):
            rows: Iterable[Row] = map(Row._make, workbook_rows(file, str(path), faults, place))
        elif mark.startswith(b"PAR1"):
            rows = _parquet_rows(file.read(), str(path))
        elif mark.startswith(_OTHER_MARKS) or (encoding := encoding_of(file)) is None:
            raise DataError(f"{path}: this kind of file is not read; save it as JSONL, JSON, CSV, TSV, xlsx or Parquet")
        else:
            if notes is not None and not encoding.lower().startswith(("utf", "ascii")):
                notes.append(f"it is not UTF-8, and its code page was guessed ({encoding}); save it as UTF-8")
            rows = _text_rows(path, encoding, faults, place, usual_places)
    first = list(islice(rows := iter(rows), 1))
    if not first and not faults:
        raise DataError(f"{path}: the file holds no rows")
    return chain(first, rows), faults


def _text_rows(path: Path, encoding: str, faults: list[str], place: str | None, usual: Sequence[str]) -> Iterable[Row]:
    opening = [line.strip("\ufeff, \t\n") for _, line in islice(_lines(path, encoding), 2)]
    if len(opening) == 2 and opening[0].startswith("{") and opening[0].endswith("}"):
        values = _json_lines(path, encoding, f"{path}, line", faults)
        return _objects(values if place is None else _items(list(values), str(path), place, ()), faults)
    text = storable(path.read_text(encoding, "replace").lstrip("\ufeff"))
    if text.lstrip().startswith("```"):
        # A table that was copied from a chat comes in a code fence. Its line stays, so that the others' numbers do.
        text = "\n" + text.lstrip().partition("\n")[2].rstrip().removesuffix("```")
    is_json = "".join(text[:200].split())[:2] in ("[", "[[", "[]", "[{", '["') or text.lstrip().startswith("{")
    if is_json or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        found = list(_values(text, f"{path}, line", 1, faults))
        return _objects(found if faults else _items(found, str(path), place, usual), faults)
    if not header_line(text) and (rows := _question_lines(text, path)):
        return rows
    return map(Row._make, delimited_rows(text, str(path), faults))


def rows_in_memory(items: Iterable[Any]) -> tuple[Iterable[Row], list[str]]:
    """Take dicts, objects or a data frame as rows. A bare string is a question."""
    faults: list[str] = []
    if not (values := storable_value(as_rows(items))):
        raise DataError("there are no rows")
    return _objects(((f"row {number}", value) for number, value in enumerate(values, 1)), faults), faults


def _objects(values: Iterable[tuple[str, Any]], faults: list[str]) -> Iterator[Row]:
    for place, value in values:
        if isinstance(value, str) and ", line " not in place:
            yield Row(place, {"question": value})
        elif not isinstance(value, dict):
            faults.append(f'{place}: expected an object such as {{"question": ...}}, but found {f.show(value)}')
        elif any(item not in (None, "") for item in value.values()):
            yield Row(place, value)


def _parquet_rows(data: bytes, file: str) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(data), use_threads=False)
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(f"{file}: not a Parquet file that can be read ({error}); save it again") from None
    return [Row(f"{file}, row {number}", fields) for number, fields in enumerate(table.to_pylist(), 1)]


def convert_rows(rows: Iterable[Row], faults: list[str], convert: Callable[[Row, int], _T]) -> list[_T]:
    return list(converted(rows, faults, convert))


def converted(rows: Iterable[Row], faults: list[str], convert: Callable[[Row, int], _T]) -> Iterator[_T]:
    """Convert each row with its number from 1. After the last, raise every fault at once."""
    places: dict[str, list[str]] = {}
    for number, row in enumerate(rows, 1):
        try:
            yield convert(row, number)
        except (DataError, RecursionError) as error:
            for cause in error.faults if isinstance(error, DataError) else ["its values are nested too deeply"]:
                places.setdefault(cause, []).append(row.place)
    for cause, where in places.items():
        # A wrong column is one fault, not one for each row.
        shown = [f"{where[0]} and every later row"] if len(where) == number > 3 else where
        faults = faults + [f"{place}: {cause}" for place in shown]
    if faults:
        raise DataError(*faults)


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, unless it is blank, a comment or a code fence."""
    with open_file(path) as file, io.TextIOWrapper(file, encoding, "replace") as lines:
        for number, line in enumerate(lines, 1):
            if not line.isspace() and not line.lstrip().startswith(("#", "//", "```")):
                yield number, line


def _json_lines(path: Path, encoding: str, place: str, faults: list[str]) -> Iterator[tuple[str, Any]]:
    return (value for number, line in _lines(path, encoding) for value in _values(line, place, number, faults))


def _values(text: str, place: str, first_line: int, faults: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield each of the values that follow one another in the text, up to the first that is not JSON."""
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_repeats, strict=False)
    end, counted, line = 0, 0, first_line
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            at = first_line + text.count("\n", 0, min(error.pos, len(text.rstrip())))
            faults.append(f"{place} {at}, column {error.colno}: not valid JSON ({_explain(error)})")
            return
        except (ValueError, RecursionError) as error:
            faults.append(f"{place} {line}: {error if isinstance(error, ValueError) else 'nested too deeply'}")
            return
        yield f"{place} {line}", value


def _explain(error: json.JSONDecodeError) -> str:
    if not (rest := error.doc[error.pos :].strip()) or error.msg.startswith("Unterminated"):
        return "it stops short; the line or file may have been cut off"
    return f"at {f.show(rest[:20])}; JSON has straight double quotes, no comments, and no comma after a last item"


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    for key, value in pairs if len(fields) < len(pairs) else ():
        if fields[key] != value:
            raise ValueError(f"the key {f.show(key)} is given twice with different values; keep one")
    return fields


def _items(values: list[tuple[str, Any]], file: str, path: str | None, usual: Sequence[str]) -> list[tuple[str, Any]]:
    """Return the rows at the user's path, or those inside a file's only value, or else the values themselves."""
    items = None
    if path is not None:
        path = path if path.startswith("$") else f"${step_to(path)}"
        if not (found := [each for _, value in values for each in find(path, value)]):
            raise NoRowsError(f"{file}: fields.rows: nothing is at {path}")
        items = _unwrap(found[0], file) if len(found) == 1 else None
        items = items or [item for each in found for item in (each if isinstance(each, list) else [each])]
    elif len(values) == 1:
        items = next(filter(None, (find(each, values[0][1]) for each in usual)), None) or _unwrap(values[0][1], file)
    return values if items is None else [(f"{file}, item {number}", item) for number, item in enumerate(items, 1)]


def _unwrap(value: Any, file: str) -> list[Any] | None:
    """Return the rows in a file of one value, or None if that value is itself the only row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    named = {f.plain_name(key): item for key, item in value.items()}
    if isinstance(named.get("columns"), list) and _all(named.get("data"), list):
        return [dict(zip(map(str, named["columns"]), cells, strict=False)) for cells in named["data"]]
    if _all(list(value.values()), str) and _are_questions(value):
        return [{"question": key, "answer": item} for key, item in value.items()]
    if {*_ROW_KEYS, "text", "content", "message"} & named.keys() or _all(named.get("questions"), str):
        return _from_columns(value, file)
    if _ONE_ROW & named.keys() or "spans" in f.nested(named, "data"):
        return None
    lists = {name: item for name, item in named.items() if item == [] or _all(item, dict)}
    if (wrapped := f.pick(lists, _WRAPPERS)) is not None:
        return list(wrapped)
    tables = dict(_tables("$", value, 3)) or (lists if len(lists) == 1 else {})
    if len(tables) > 1:
        options = " or ".join(f"--field {shlex.quote(f'rows={path}')}" for path in list(tables)[:6])
        raise DataError(f"{file}: it holds {len(tables)} tables; choose one with {options} (in a job, rag.fields)")
    if tables:
        return tables.popitem()[1]
    return (_unwrap(named.get("data"), file) or _keyed(value)) if _all(list(value.values()), dict) else None


def _tables(path: str, value: Any, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield the lists of rows inside a document, and the objects of rows by key, each with its path."""
    if _all(value, dict) and _is_row(value[0]):
        yield path, value
    elif isinstance(value, dict) and _all(list(value.values()), dict) and all(map(_is_row, value.values())):
        yield path, _keyed(value)
    elif isinstance(value, dict) and depth:
        for key, item in value.items():
            yield from _tables(path + step_to(key), item, depth - 1)


def _is_row(item: dict[str, Any]) -> bool:
    names = {f.plain_name(key.rpartition(".")[2]) for key, value in item.items() if not isinstance(value, int | float)}
    return not names.isdisjoint({*_ROW_KEYS, "messages"})


def _keyed(rows: dict[str, dict[str, Any]]) -> list[Any]:
    """Make a list of rows that are filed under their ids, or under their questions."""
    name = "question" if _are_questions(rows) else "id"
    return [{name: key, **item} for key, item in rows.items()]


def _are_questions(keys: Collection[str]) -> bool:
    return all(" " in key or key.endswith("？") for key in keys) and any(key.endswith(("?", "？")) for key in keys)


def _from_columns(value: dict[str, Any], file: str) -> list[Any] | None:
    """Turn columns into rows: a list for each, as RAGAS has it, or an object by row number, as pandas writes."""
    columns = list(value.values())
    if _all(columns, dict) and all(key.isdigit() for column in columns for key in column):
        return [{name: column.get(key) for name, column in value.items()} for key in columns[0]]
    if not _all(columns, list):
        return None
    if len(set(map(len, columns))) > 1:
        sizes = ", ".join(f"{name} has {len(column)}" for name, column in value.items())
        raise DataError(f"{file}: the columns differ in length ({sizes}); give each a value for every row")
    return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _all(items: Any, kind: type) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(item, kind) for item in items)


def _question_lines(text: str, path: Path) -> list[Row]:
    """Read text with no header as one question a line, if it is a text file, has ids, or its first lines ask."""
    rows = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        is_heading = line.startswith(("# ", "## ", "### ", "//")) or not line.strip("-=")
        if not is_heading and (before := _NUMBERED.match(line)):
            rows.append(Row(f"{path}, line {number}", before.groupdict("") | {"question": line[before.end() :]}))
    ids, asked = ([row.fields[name] for row in rows] for name in ("id", "question"))
    if not rows or any("\t" in each or each.startswith(("A: ", "A. ", "A1: ", "A1. ", "Answer:")) for each in asked):
        return []
    if any(ids):
        return rows if all(ids) and " " in asked[0] and any(map(str.isdigit, ids[0])) else []
    is_text = path.suffix.lower() in (".txt", ".text", "")
    return rows if is_text or all(each.endswith(("?", "？")) for each in asked[:3]) else []
