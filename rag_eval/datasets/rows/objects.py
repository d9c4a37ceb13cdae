"""Rows from JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rag_eval.datasets import fields as f
from rag_eval.datasets.rows.row import Row
from rag_eval.errors import DataError

_WRAPPERS = ("data", "questions", "answers", "items", "rows", "records", "results", "examples", "samples", "traces")
_ROW_KEYS = {*f.QUESTION, *f.RESPONSE, "answer", "text", "content", "choices", "candidates", "message"} - {"questions"}
_GAP = re.compile(r"[\s\ufeff\x1a\x1e,]*")


def json_rows(text: str, file: str, faults: list[str]) -> list[Row]:
    before = len(faults)
    values = list(_values(text, file, faults))
    if len(values) == 1 and len(faults) == before and (items := _unwrap(values[0][1], file)) is not None:
        values = [(f"{file}, item {number}", item) for number, item in enumerate(items, 1)]
    rows = []
    for place, value in values:
        if not isinstance(value, dict):
            faults.append(f'{place}: expected an object such as {{"question": ...}}, but found {f.show(value)}')
        elif any(item not in (None, "") for item in value.values()):
            rows.append(Row(place, value))
    return rows


def _values(text: str, file: str, faults: list[str]) -> Iterator[tuple[str, Any]]:
    """Each top-level value, whether on one line or many."""
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_repeats, strict=False)
    lines = text.split("\n")
    one_a_line = sum(line.lstrip("\ufeff").startswith("{") and len(line.strip()) > 1 for line in lines) > 1
    if one_a_line and not text.lstrip().startswith("[") and not any(line[:1] in ("}", "]") for line in lines):
        for number, line in enumerate(lines, 1):
            if not line.lstrip().startswith(("#", "//")):
                yield from _run_of_values(decoder, line, number, file, faults)
    else:
        yield from _run_of_values(decoder, text, 1, file, faults)


def _run_of_values(
    decoder: json.JSONDecoder, text: str, first_line: int, file: str, faults: list[str]
) -> Iterator[tuple[str, Any]]:
    end, counted, line = 0, 0, first_line
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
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


def _unwrap(value: Any, file: str) -> list[Any] | None:
    """The rows in a file of one value, or None if that value is itself the only row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    named = {f.plain_name(key): item for key, item in value.items()}
    if isinstance(named.get("columns"), list) and _all(named.get("data"), list):
        return [dict(zip(map(str, named["columns"]), cells, strict=False)) for cells in named["data"]]
    if _ROW_KEYS & named.keys() or _all(named.get("questions"), str):
        return _from_columns(value, file)
    lists = [name for name, item in named.items() if item == [] or _all(item, dict)]
    if wrapper := next((name for name in _WRAPPERS if name in lists), lists[0] if len(lists) == 1 else None):
        return None if "qas" in named or "paragraphs" in named else list(named[wrapper])
    if _all(list(value.values()), dict):
        inner = _unwrap(named["data"], file) if "data" in named else None
        return inner or [{"id": key, **item} for key, item in value.items()]
    return None


def _from_columns(value: dict[str, Any], file: str) -> list[Any] | None:
    """A list for each column, as RAGAS's examples have it, or an object by row number, as pandas writes."""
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
