"""Rows from CSV, TSV and workbooks: grids of cells with a header somewhere near the top."""

import csv
import io
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import islice
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.rows.row import NoRowsError, Row

_KNOWN = {*f.ID, *f.QUESTION, *f.RESPONSE, *f.REFERENCE, *f.CONTEXTS, *f.DOCUMENT, *f.START}
_KNOWN |= {"answer", "context", "references", "spans", "type", "text", "end", "tags", "label", "claim"}
_TOP = 40
_UNIT = re.compile(r"[(\[]?(?:|-+|ms|s|tokens|chars|characters|USD|\$)[)\]]?")
_FOOTER = re.compile(
    r"(?:grand |sub)?totals?(?::|$)|(?:exported|generated|printed) (?:on|by|at|from)\b|\(?\d+ rows?\)?$", re.I
)

_Grid = list[tuple[int, list[Any]]]
"""The rows that are not blank, each with its number in the file."""

csv.field_size_limit(2**31 - 1)


def delimited_rows(text: str, file: str, faults: list[str]) -> list[Row]:
    text = text.rstrip("\x1a").replace("\n\ufeff", "\n")
    delimiters = ",\t;|"
    if declared := re.match(r'"?sep=(.)"?.*', text, re.IGNORECASE):
        delimiters, text = declared[1], text[declared.end() :]
    tops = {mark: list(islice(_split(text, mark), _TOP)) for mark in delimiters}
    delimiter = max(tops, key=lambda mark: _fit(tops[mark]))
    if not (top := tops[delimiter]):
        return []
    padded = any(cell.startswith(" ") for cell in top[_find_header(top)][1][1:])
    try:
        grid = list(_split(text, delimiter, strict=True, skipinitialspace=padded))
    except csv.Error as error:
        grid = _split_loosely(text, delimiter, padded)
        if not grid:
            raise DataError(
                f"{file}, line {error}: a cell opens with a quotation mark that is not closed at its end; "
                'close it, and write a quotation mark inside a cell as ""'
            ) from None
    return _rows(grid, f"{file}, line", faults)


def has_header(text: str) -> bool:
    """Tell whether a line near the top holds the usual name of a column."""
    return any(_count_known(re.split("[,\t;|]", line)) for line in text[:20_000].split("\n")[:_TOP] if "?" not in line)


def _split(text: str, delimiter: str, **dialect: Any) -> Iterator[tuple[int, list[Any]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, **dialect)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _split_loosely(text: str, delimiter: str, padded: bool) -> _Grid:
    """Allow spaces after a closing quotation mark, and TSV that quotes nothing. Every row must then be whole."""
    try:
        if delimiter == "\t":
            grid = list(_split(text, delimiter, quoting=csv.QUOTE_NONE))
        else:
            trimmed = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
            grid = list(_split(trimmed, delimiter, strict=True, skipinitialspace=padded))
    except csv.Error:
        return []
    return grid if len({len(cells) for _, cells in grid[_find_header(grid) :]}) == 1 else []


def workbook_rows(data: bytes, file: str, faults: list[str], sheet: str | None = None) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: _grid(book.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in shown}
    except CalamineError as error:
        raise DataError(f"{file}: not a workbook that can be read ({error}); save it again as xlsx or CSV") from None
    known = {name: _fit(grid[:_TOP])[0] for name, grid in sheets.items() if len(grid) > 1}
    tables = [name for name in known if known[name] >= min(max(known.values()), 2)]
    if sheet is not None:
        if sheet not in known:
            raise NoRowsError(f"{file}: fields.rows: no sheet '{sheet}' holds a table; there are {f.show(list(known))}")
        tables = [sheet]
    if len(tables) > 1:
        raise DataError(
            f"{file}: the sheets {', '.join(map(repr, tables))} each hold a table; save one as its own file, "
            f"or choose it with --field {shlex.quote(f'rows={tables[0]}')} (in a job, rag.fields)"
        )
    return _rows(sheets[tables[0]], f"{file}, sheet '{tables[0]}', row", faults) if tables else []


def _grid(rows: list[list[Any]]) -> _Grid:
    return [(number, list(map(_cell, cells))) for number, cells in enumerate(rows, 1) if _filled(cells)]


def _cell(value: Any) -> Any:
    if isinstance(value, date | time | timedelta):
        return str(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _filled(cells: list[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _count_known(cells: list[Any]) -> int:
    return len({f.plain_name(cell) for cell in cells if isinstance(cell, str) and len(cell) < 40} & _KNOWN)


def _fit(top: _Grid) -> tuple[int, int, int]:
    """Score how much the cells look like a table: known names, rows as wide as the header, and its width."""
    if not top:
        return 0, 0, 0
    at = _find_header(top)
    width = len(top[at][1])
    return _count_known(top[at][1]), sum(len(cells) == width > 1 for _, cells in top[at:]), width


def _find_header(grid: _Grid) -> int:
    top = [cells for _, cells in grid[:_TOP]]
    usual = Counter(map(_filled, top)).most_common(1)[0][0]
    widest = next(at for at, cells in enumerate(top) if _filled(cells) >= usual)
    named = max(range(len(top)), key=lambda at: (min(_count_known(top[at]), 2), -at))
    # A title may be a known name, such as "Questions", and so may a value under an unknown header.
    return (
        named
        if _count_known(top[named]) > 1
        or (_count_known(top[named]) and _filled(top[named]) >= usual and named <= widest + 2)
        else widest
    )


def _rows(grid: _Grid, place: str, faults: list[str]) -> list[Row]:
    at = _find_header(grid)
    line, header = grid[at]
    names = [str(cell).strip().lstrip("#").strip() for cell in header]
    for name, count in Counter(map(f.plain_name, names)).items():
        if name and count > 1:
            raise DataError(f"{place} {line}: {count} columns are named '{name}'; rename or remove all but one")
    body = [(line, cells) for line, cells in grid[at + 1 :] if cells != header]
    if body and all(_UNIT.fullmatch(str(cell).strip()) for cell in body[0][1]):
        body.pop(0)
    while body and len(names) > 1 and _is_footer(body[-1][1]):
        body.pop()
    rows = []
    for line, cells in body:
        if _filled(cells[len(names) :]):
            faults.append(
                f"{place} {line}: {len(cells)} cells under {len(names)} column names; "
                "put double quotes around a cell that holds the separator"
            )
        else:
            cells = cells + [""] * (len(names) - len(cells))
            rows.append(Row(f"{place} {line}", {name: cell for name, cell in zip(names, cells, strict=False) if name}))
    return rows


def _is_footer(cells: list[Any]) -> bool:
    """Tell a footer: it opens its row, and only figures follow. "# of days?" with the answer 30 is a question."""
    first, *others = [text for cell in cells if (text := str(cell).strip())]
    if first.endswith(("?", "？")) or any(re.search(r"[^\W\d]", text) for text in others):
        return False
    return bool(_FOOTER.match(first)) or (first.startswith("# ") and not others)
