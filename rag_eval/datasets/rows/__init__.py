"""Reads any table, whatever its format, as rows that know their place in the file."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from rag_eval.datasets.decoding import decode, read_bytes, storable_value, tidy
from rag_eval.datasets.fields import plain_name
from rag_eval.datasets.rows.grids import delimited_rows, workbook_rows
from rag_eval.datasets.rows.objects import json_rows
from rag_eval.datasets.rows.row import Row
from rag_eval.errors import DataError

__all__ = ["Row", "convert_rows", "load_rows", "read_rows"]

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_MARKS = (b"PAR1", b"%PDF-", b"\x1f\x8b", b"ARROW1")
_OPENS_JSON = re.compile(r"""\s*(?:\{|\[\s*(?:[\[\]{"]|$))""")

_T = TypeVar("_T")


def read_rows(path: str | PathLike[str]) -> list[Row]:
    """The rows of a JSONL, JSON, CSV, TSV or Excel file, with keys in lower snake case. CSV cells stay strings."""
    return convert_rows(
        *load_rows(Path(path)),
        lambda row, _: Row(row.place, {plain_name(key): storable_value(value) for key, value in row.fields.items()}),
    )


def load_rows(path: Path) -> tuple[list[Row], list[str]]:
    """The rows as they are written, and the faults of those that could not be read."""
    data = read_bytes(path)
    faults: list[str] = []
    if data.startswith(_WORKBOOK_MARKS):
        rows = workbook_rows(data, str(path), faults)
    elif data.startswith(_OTHER_MARKS) or (text := decode(data)) is None:
        raise DataError(f"{path}: this kind of file is not read; save it as JSONL, JSON, CSV, TSV or xlsx")
    elif _OPENS_JSON.match(text := _unfence(tidy(text))) or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        rows = json_rows(text, str(path), faults)
    else:
        rows = delimited_rows(text, str(path), faults)
    if not rows and not faults:
        raise DataError(f"{path}: the file holds no rows")
    return rows, faults


def _unfence(text: str) -> str:
    """Drops the code fence that comes with a table copied from a chat, and keeps the line numbers."""
    opening = re.match(r"\s*```\w*(?=\n)", text)
    return text[opening.end() :].rstrip().removesuffix("```") if opening else text


def convert_rows(rows: list[Row], faults: list[str], convert: Callable[[Row, int], _T]) -> list[_T]:
    """Convert each row with its number from 1, or raise every fault at once."""
    converted = []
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
        shown = [f"{where[0]} and every later row"] if len(where) == len(rows) > 3 else where
        faults = faults + [f"{place}: {cause}" for place in shown]
    if faults:
        raise DataError(*faults)
    return converted
