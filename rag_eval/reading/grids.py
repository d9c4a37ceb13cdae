"""Rows from CSV, TSV and workbooks: grids of cells with a header somewhere near the top."""

import csv
import io
import re
import shlex
from collections import Counter
from datetime import date, time, timedelta
from itertools import zip_longest
from typing import Any, BinaryIO

from rag_eval.errors import DataError, NoRowsError
from rag_eval.reading import fields as f

_KNOWN = {*f.ID, *f.QUESTION, *f.RESPONSE, *f.REFERENCE, *f.CONTEXTS, *f.DOCUMENT, *f.START}
_KNOWN |= {"answer", "context", "references", "spans", "type", "text", "end", "tags", "label", "claim"}
_TOP, _SAMPLED_CHARACTERS = 40, 50_000
_DELIMITERS = ",\t;|"
_AS_COMMAS = str.maketrans(_DELIMITERS, ",,,,")
_UNITS = {"", "ms", "s", "tokens", "chars", "characters", "USD", "$"}
_FOOTER = re.compile(r"(grand |sub)?totals?(:|$)|(exported|generated|printed) (on|by|at|from)\b|\(?\d+ rows?\)?$", re.I)

_Grid = list[tuple[int, list[Any]]]
"""The rows that are not blank, each with its number in the file."""
_Rows = list[tuple[str, dict[str, Any]]]
"""Each row's place in the file, and its cells by the names of their columns."""

csv.field_size_limit(2**31 - 1)


def delimited_rows(text: str, file: str, faults: list[str]) -> _Rows:
    from clevercsv import Detector

    text = text.rstrip("\x1a").replace("\n\ufeff", "\n")
    header = header_line(text)
    # The text of answers is full of commas, so only a mark that stands between the columns' names is on offer.
    marks = [mark for mark in _DELIMITERS if mark in header or not header]
    sample = text[text.index(header) :][:_SAMPLED_CHARACTERS]
    dialect = Detector().detect(sample, delimiters=marks or [","])
    # Only tab-separated files are written with no quoting at all.
    is_unquoted = dialect and dialect.delimiter == "\t" and '"' in sample and not dialect.quotechar
    reader = csv.reader(
        io.StringIO(text),
        delimiter=(dialect and dialect.delimiter) or next(iter(marks), ","),
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
        skipinitialspace=", " in header or "; " in header,
        strict=True,
    )
    grid, line = [], 1
    try:
        for cells in reader:
            grid += [(line, cells)] if _filled(cells) else []
            line = reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"{file}, line {line}: a cell opens with a quotation mark that is not closed at its end; "
            'close it, and write a quotation mark inside a cell as ""'
        ) from None
    return _rows(grid, f"{file}, line", faults) if grid else []


def header_line(text: str) -> str:
    """Return the line near the top that holds the most of the usual names of columns, if any holds one."""
    lines = [line for line in text[:20_000].split("\n")[:_TOP] if "?" not in line]
    known = {line: min(_count_known(line.translate(_AS_COMMAS).split(",")), 2) for line in lines}
    best = max(known, key=lambda line: (known[line], any(mark in line for mark in _DELIMITERS)), default="")
    return best if known.get(best) else ""


def workbook_rows(data: BinaryIO, file: str, faults: list[str], sheet: str | None = None) -> _Rows:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(data)
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: _grid(book.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in shown}
    except CalamineError as error:
        raise DataError(f"{file}: not a workbook that can be read ({error}); save it again as xlsx or CSV") from None
    known = {name: _count_known(grid[_find_header(grid)][1]) for name, grid in sheets.items() if len(grid) > 1}
    tables = [sheet] if sheet else [name for name in known if known[name] >= min(max(known.values()), 2)]
    if sheet is not None and sheet not in known:
        raise NoRowsError(f"{file}: fields.rows: no sheet '{sheet}' holds a table; there are {f.show(list(known))}")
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


def _find_header(grid: _Grid) -> int:
    top = [cells for _, cells in grid[:_TOP]]
    usual = Counter(map(_filled, top)).most_common(1)[0][0]
    widest = next(at for at, cells in enumerate(top) if _filled(cells) >= usual)
    named = max(range(len(top)), key=lambda at: (min(_count_known(top[at]), 2), -at))
    # A title may be a known name, such as "Questions", and so may a value under an unknown header.
    is_header = _count_known(top[named]) and _filled(top[named]) >= usual and named <= widest + 2
    return named if is_header or _count_known(top[named]) > 1 else widest


def _rows(grid: _Grid, place: str, faults: list[str]) -> _Rows:
    at = _find_header(grid)
    line, header = grid[at]
    names = [str(cell).strip().lstrip("#").strip() for cell in header]
    body = [(line, cells) for line, cells in grid[at + 1 :] if cells != header]
    # pandas writes an index again beside the column that it was made from, which does no harm.
    for name, count in Counter(map(f.plain_name, names)).items():
        same = [at for at, each in enumerate(names) if count > 1 and f.plain_name(each) == name]
        if name and same and any(len({str(cells[at : at + 1]) for at in same}) > 1 for _, cells in body):
            raise DataError(f"{place} {line}: {count} columns are named '{name}'; rename or remove all but one")
    if body and all(str(cell).strip("()[]- ") in _UNITS for cell in body[0][1]):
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
            rows.append((f"{place} {line}", {n: cell for n, cell in zip_longest(names, cells, fillvalue="") if n}))
    return rows


def _is_footer(cells: list[Any]) -> bool:
    """Tell a footer: it opens its row, and only figures follow. "# of days?" with the answer 30 is a question."""
    first, *others = [text for cell in cells if (text := str(cell).strip())]
    if first.endswith(("?", "？")) or any(map(str.isalpha, "".join(others))):
        return False
    return bool(_FOOTER.match(first)) or (first.startswith("# ") and not others)
