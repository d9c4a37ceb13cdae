"""Reads any table, whatever its format, as rows that know their place in the file."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from rag_eval.errors import DataError
from rag_eval.reading.decoding import read_bytes, read_text, storable_value, tidy
from rag_eval.reading.fields import plain_name
from rag_eval.reading.in_memory import as_rows
from rag_eval.reading.rows.grids import delimited_rows, has_header, workbook_rows
from rag_eval.reading.rows.lines import is_list_of_questions, line_rows
from rag_eval.reading.rows.objects import json_rows
from rag_eval.reading.rows.row import Row

__all__ = ["Row", "convert_rows", "drain", "load_rows", "read_rows", "rows_in_memory"]

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_MARKS = (b"%PDF-", b"\x1f\x8b", b"ARROW1")
_OPENS_JSON = re.compile(r"""\s*(?:\{|\[\s*(?:[\[\]{"]|$))""")

_T = TypeVar("_T")


def read_rows(path: str | PathLike[str]) -> list[Row]:
    """Return the rows of a JSONL, JSON, CSV, Excel or Parquet file, keyed in snake case. CSV cells stay strings."""
    return convert_rows(
        *load_rows(Path(path)),
        lambda row, _: Row(row.place, {plain_name(key): storable_value(value) for key, value in row.fields.items()}),
    )


def load_rows(
    path: Path, place: str | None = None, usual_places: Sequence[str] = (), notes: list[str] | None = None
) -> tuple[list[Row], list[str]]:
    """Return the rows as they are written, and the faults of those that could not be read.

    `place` is the JSONPath of the rows inside a document, or a sheet's name. With none, `usual_places` are tried.
    """
    data = read_bytes(path)
    faults: list[str] = []
    if data.startswith(_WORKBOOK_MARKS):
        rows = workbook_rows(data, str(path), faults, place)
    elif data.startswith(b"PAR1"):
        rows = _parquet_rows(data, str(path))
    elif data.startswith(_OTHER_MARKS) or (decoded := read_text(data)) is None:
        raise DataError(f"{path}: this kind of file is not read; save it as JSONL, JSON, CSV, TSV, xlsx or Parquet")
    else:
        text, suffix = _unfence(tidy(decoded.text)), path.suffix.lower()
        if decoded.guess and notes is not None:
            notes.append(f"it is not UTF-8, and its code page was guessed ({decoded.guess}); save it as UTF-8")
        if _OPENS_JSON.match(text) or suffix in (".json", ".jsonl", ".ndjson"):
            rows = json_rows(text, str(path), faults, place, usual_places)
        elif is_list_of_questions(text, suffix, has_header(text)):
            rows = line_rows(text, str(path))
        else:
            rows = delimited_rows(text, str(path), faults)
    if not rows and not faults:
        raise DataError(f"{path}: the file holds no rows")
    return rows, faults


def rows_in_memory(items: Iterable[Any]) -> tuple[list[Row], list[str]]:
    """Take dicts, objects or a data frame as rows. A bare string is a question."""
    rows, faults = [], []
    for number, item in enumerate(as_rows(items), 1):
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
