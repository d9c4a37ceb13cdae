"""Reads any table, whatever its format, as rows that know their place in the file."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rag_eval.errors import DataError, NoRowsError
from rag_eval.reading import fields as f
from rag_eval.reading.decoding import decode, read_bytes, read_text, storable_value, tidy
from rag_eval.reading.grids import delimited_rows, header_line, workbook_rows
from rag_eval.reading.in_memory import as_rows
from rag_eval.reading.paths import find, step_to

PYTHON_ROWS = ".rows"
"""The ending of an upload that holds a Python program's rows, one to a line. Nothing about it is guessed."""
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_MARKS = (b"%PDF-", b"\x1f\x8b", b"ARROW1")
_OPENS_JSON = re.compile(r"""\s*(?:\{|\[\s*(?:[\[\]{"]|$))""")

BATCH_BYTES = 16 * 1024**2

_T = TypeVar("_T")
_WRAPPERS = ("data", "questions", "answers", "items", "rows", "records", "results", "examples", "samples", "traces")
_ROW_KEYS = {*f.QUESTION, *f.RESPONSE, "answer", "text", "content", "choices", "candidates", "message"} - {
    "questions",
    "queries",
}
_GAP = re.compile(r"[\s\ufeff\x1a\x1e,]*")
_ID = re.compile(r"(\S{1,100})\t([^\t]+)")
_BULLET = re.compile(r"\s*(?:[-*•] |(?:Q ?)?\d{1,5}[.):] |Q: )")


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
) -> tuple[list[Row], list[str]]:
    """Return the rows as they are written, and the faults of those that could not be read.

    `place` is the JSONPath of the rows inside a document, or a sheet's name. With none, `usual_places` are tried.
    """
    data = read_bytes(path)
    faults: list[str] = []
    if path.suffix == PYTHON_ROWS:
        try:
            return _numbered(map(json.loads, data.splitlines()))
        except (ValueError, RecursionError):
            raise DataError(f"{path}: a name that ends in {PYTHON_ROWS} is for rows from Python; rename it") from None
    if data.startswith(_WORKBOOK_MARKS):
        rows = list(map(Row._make, workbook_rows(data, str(path), faults, place)))
    elif data.startswith(b"PAR1"):
        rows = _parquet_rows(data, str(path))
    elif data.startswith(_OTHER_MARKS) or (decoded := read_text(data)) is None:
        raise DataError(f"{path}: this kind of file is not read; save it as JSONL, JSON, CSV, TSV, xlsx or Parquet")
    else:
        text, suffix = _unfence(tidy(decoded.text)), path.suffix.lower()
        if decoded.guess and notes is not None:
            notes.append(f"it is not UTF-8, and its code page was guessed ({decoded.guess}); save it as UTF-8")
        if _OPENS_JSON.match(text) or suffix in (".json", ".jsonl", ".ndjson"):
            rows = _json_rows(text, str(path), faults, place, usual_places)
        elif not header_line(text) and _is_list_of_questions(text, suffix):
            rows = _line_rows(text, str(path))
        else:
            rows = list(map(Row._make, delimited_rows(text, str(path), faults)))
    if not rows and not faults:
        raise DataError(f"{path}: the file holds no rows")
    return rows, faults


def is_long_list(path: Path) -> bool:
    """Tell whether a file has a JSON object on each line, and is too large to be held in memory at once."""
    with suppress(OSError, ValueError):
        if path.stat().st_size > 2 * BATCH_BYTES:
            with path.open("rb") as file:
                lines = (file.readline(BATCH_BYTES).strip(b"\xef\xbb\xbf \r\n") for _ in range(2))
                return all(line.startswith(b"{") and line.endswith(b"}") for line in lines)
    return False


def row_batches(path: Path, faults: list[str]) -> Iterator[list[Row]]:
    """Yield the rows of a file that `is_long_list`, a few megabytes at a time."""
    number = 1
    with path.open("rb") as file:
        while lines := file.readlines(BATCH_BYTES):
            yield _objects(_line_values(map(_decoded, lines), number, str(path), faults), faults)
            number += len(lines)


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return decode(line) or line.decode(errors="replace")


def rows_in_memory(items: Iterable[Any]) -> tuple[list[Row], list[str]]:
    """Take dicts, objects or a data frame as rows. A bare string is a question."""
    return _numbered(as_rows(items))


def _numbered(items: Iterable[Any]) -> tuple[list[Row], list[str]]:
    rows, faults = [], []
    for number, item in enumerate(items, 1):
        if isinstance(item, dict | str):
            rows.append(Row(f"row {number}", {"question": item} if isinstance(item, str) else storable_value(item)))
        else:
            faults.append(f"row {number}: expected a dict such as {{'question': ...}}, but found {type(item).__name__}")
    if not rows and not faults:
        raise DataError("there are no rows")
    return rows, faults


def _parquet_rows(data: bytes, file: str) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(data), use_threads=False)
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(f"{file}: not a Parquet file that can be read ({error}); save it again") from None
    return [Row(f"{file}, row {number}", fields) for number, fields in enumerate(table.to_pylist(), 1)]


def _unfence(text: str) -> str:
    """Drop the code fence that comes with a table copied from a chat, and keep the line numbers."""
    opening = re.match(r"\s*```\w*(?=\n)", text)
    return text[opening.end() :].rstrip().removesuffix("```") if opening else text


def convert_rows(rows: Iterable[Row], faults: list[str], convert: Callable[[Row, int], _T]) -> list[_T]:
    """Convert each row with its number from 1, or raise every fault at once."""
    converted, number = [], 0
    places: dict[str, list[str]] = {}
    for number, row in enumerate(rows, 1):
        try:
            converted.append(convert(row, number))
        except (DataError, RecursionError) as error:
            causes: Any = error.faults if isinstance(error, DataError) else ["its values are nested too deeply"]
            for cause in causes:
                places.setdefault(cause, []).append(row.place)
    for cause, where in places.items():
        # A wrong column is one fault, not one for each row.
        shown = [f"{where[0]} and every later row"] if len(where) == number > 3 else where
        faults = faults + [f"{place}: {cause}" for place in shown]
    if faults:
        raise DataError(*faults)
    return converted


def drain(rows: list[Row]) -> Iterator[Row]:
    """Yield the rows and empty the list, so that each is freed once it has been converted."""
    rows.reverse()
    while rows:
        yield rows.pop()


def _json_rows(text: str, file: str, faults: list[str], path: str | None, usual_paths: Sequence[str]) -> list[Row]:
    before = len(faults)
    values = list(_values(text, file, faults))
    items = None
    if path is not None and values:
        items = _at(path if path.startswith("$") else f"${step_to(path)}", [value for _, value in values], file)
    elif len(values) == 1 and len(faults) == before:
        whole = values[0][1]
        items = next((found for usual in usual_paths if (found := find(usual, whole))), None) or _unwrap(whole, file)
    if items is not None:
        values = [(f"{file}, item {number}", item) for number, item in enumerate(items, 1)]
    if values and items and all(isinstance(item, str) for item in items):
        values = [(place, {"question": text}) for place, text in values]
    return _objects(values, faults)


def _objects(values: Iterable[tuple[str, Any]], faults: list[str]) -> list[Row]:
    rows = []
    for place, value in values:
        if not isinstance(value, dict):
            faults.append(f'{place}: expected an object such as {{"question": ...}}, but found {f.show(value)}')
        elif any(item not in (None, "") for item in value.values()):
            rows.append(Row(place, value))
    return rows


def _at(path: str, documents: list[Any], file: str) -> list[Any]:
    found = [value for document in documents for value in find(path, document)]
    if not found:
        raise NoRowsError(f"{file}: fields.rows: nothing is at {path}")
    if len(found) == 1:
        return _unwrap(found[0], file) or found
    return [item for value in found for item in (value if isinstance(value, list) else [value])]


def _values(text: str, file: str, faults: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield each top-level value, whether on one line or many."""
    lines = text.split("\n")
    one_a_line = sum(line.lstrip("\ufeff").startswith("{") and len(line.strip()) > 1 for line in lines) > 1
    if one_a_line and not text.lstrip().startswith("[") and not any(line[:1] in ("}", "]") for line in lines):
        return _line_values(lines, 1, file, faults)
    return _run_of_values(text, 1, file, faults)


def _line_values(lines: Iterable[str], first_line: int, file: str, faults: list[str]) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines, first_line):
        if not line.lstrip().startswith(("#", "//")):
            yield from _run_of_values(line.rstrip("\r\n"), number, file, faults)


def _run_of_values(text: str, first_line: int, file: str, faults: list[str]) -> Iterator[tuple[str, Any]]:
    end, counted, line = 0, 0, first_line
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = f"{file}, line {first_line + error.lineno - 1}, column {error.colno}"
            faults.append(f"{place}: not valid JSON ({_explain(error)})")
            return
        except (ValueError, RecursionError) as error:
            faults.append(f"{file}, line {line}: {error if isinstance(error, ValueError) else 'nested too deeply'}")
            return
        yield f"{file}, line {line}", value


def _explain(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not after or error.msg.startswith("Unterminated"):
        return "it stops short; the line or file may have been cut off"
    if before.endswith(",") and after[0] in "]}":
        return "remove the comma before the closing bracket"
    if after.startswith(("//", "/*", "#")):
        return "remove the comment"
    if after[0] in "'“”":
        return "use straight double quotes"
    return f"{error.msg.removesuffix(' at').lower()} at {f.show(after[:20])}"


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise ValueError(f"the key {f.show(key)} is given twice with different values; keep one")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_refuse_repeats, strict=False)


def _unwrap(value: Any, file: str) -> list[Any] | None:
    """Return the rows in a file of one value, or None if that value is itself the only row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    named = {f.plain_name(key): item for key, item in value.items()}
    if isinstance(named.get("columns"), list) and _all(named.get("data"), list):
        return [dict(zip(map(str, named["columns"]), cells, strict=False)) for cells in named["data"]]
    if _all(list(value.values()), str) and _are_questions(value):
        return [{"question": key, "answer": item} for key, item in value.items()]
    if {*_ROW_KEYS, "final_answer"} & named.keys() or _all(named.get("questions"), str):
        return _from_columns(value, file)
    is_trace = "observations" in named or "spans" in f.nested(named, "data")
    if is_trace or not {"qas", "paragraphs", "messages", "conversation_turns", "chat"}.isdisjoint(named):
        return None
    lists = [name for name, item in named.items() if item == [] or _all(item, dict)]
    wrapper = next((name for name in _WRAPPERS if name in lists), None)
    tables = dict(_tables("$", value, 3))
    if not wrapper and len(tables) > 1:
        options = " or ".join(f"--field {shlex.quote(f'rows={path}')}" for path in list(tables)[:6])
        raise DataError(f"{file}: it holds {len(tables)} tables; choose one with {options} (in a job, rag.fields)")
    if wrapper or (len(lists) == 1 and not tables):
        return list(named[wrapper or lists[0]])
    if tables:
        return tables.popitem()[1]
    if _all(list(value.values()), dict):
        inner = _unwrap(named["data"], file) if "data" in named else None
        return inner or _keyed(value)
    return None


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
    return not names.isdisjoint({*_ROW_KEYS, "messages"} - {"text", "content", "message"})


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


def _line_rows(text: str, file: str) -> list[Row]:
    lines = {number: line.strip() for number, line in enumerate(text.split("\n"), 1)}
    lines = {number: line for number, line in lines.items() if line and not re.match(r"#+ |//|[-=]{3,}$", line)}
    with_ids = {number: match for number, line in lines.items() if (match := _ID.fullmatch(line))}
    if len(with_ids) == len(lines):
        return [
            Row(f"{file}, line {number}", {"id": match[1], "question": match[2]}) for number, match in with_ids.items()
        ]
    return [
        Row(f"{file}, line {number}", {"question": line[bullet.end() :] if (bullet := _BULLET.match(line)) else line})
        for number, line in lines.items()
    ]


def _is_list_of_questions(text: str, suffix: str) -> bool:
    """Tell whether text with no header is one question a line: it is a text file, or its first lines ask."""
    lines = [line.strip() for line in text[:20_000].split("\n") if line.strip()]
    if not lines:
        return False
    if all(map(_ID.fullmatch, lines[:-1] or lines)):
        return " " in lines[0] and any(map(str.isdigit, lines[0].partition("\t")[0]))
    if "\t" in text or any(re.match(r"(?:A|Answer)\d*[:.] ", line) for line in lines):
        return False
    return suffix in (".txt", ".text", "") or all(line.endswith(("?", "？")) for line in lines[:3])
