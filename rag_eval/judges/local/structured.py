"""Tables, JSON and code in a context, as rows that read like sentences and that each name what they are about."""

import ast
import html
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rag_eval.text.sentences import split_sentences


class Row(NamedTuple):
    start: int
    end: int
    text: str


_BLOCK = re.compile(
    r"^[ \t]*+(?P<fence>```+)[^\n`]*+\n(?P<code>(?:.*\n){1,30}?)[ \t]*+(?P=fence)$"
    r"|^[^\n|]*\|.*\n[ \t]*\|?[ \t]*:?-+:?[ \t]*\|[-:| \t\r]*(?:\n[^\n|]*\|.*)+"
    r"|<table\b(?s:(?:(?!<table\b).)*?)</table>"
    r"|^(?:[^\t\n]+\t[^\n]+(?:\n|$)){3,}",
    re.MULTILINE | re.IGNORECASE,
)
_HTML_ROW = re.compile(r"<tr\b(?:(?!<tr\b).)*?</tr>", re.DOTALL | re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]+")
_NAME_KEYS = ("name", "title", "product", "plan", "item", "model", "label")
_LONGEST_ROW, _LONGEST_VALUE, _LONGEST_JSON = 240, 120, 2_000_000


def structured_parts(text: str) -> Iterator[tuple[int, int, list[Row]]]:
    """Yield the place and the rows of each table and short block of code, or of the whole text if it is JSON."""
    if (data := parse_records(text)) is not None:
        yield 0, len(text), list(_Records(text).rows(data, ""))
        return
    for table in _BLOCK.finditer(text):
        if code := " ".join((table["code"] or "").replace("$ ", "").split()):
            yield *table.span(), [Row(table.start("fence"), table.end(), code)]
        elif not table["fence"] and (rows := list(_table_rows(table))):
            yield *table.span(), rows


def _table_rows(table: re.Match[str]) -> Iterator[Row]:
    is_html = table[0][:6].lower() == "<table"
    lines = [
        (line.span(), _cells(line[0], is_html))
        for line in (_HTML_ROW if is_html else _LINE).finditer(table.string, *table.span())
    ]
    lines = [(place, cells) for place, cells in lines if any(cell.strip(":- ") for cell in cells)]
    if lines and len(lines[0][1]) == 2:
        # The first line of two columns is as often a key and its value as a header.
        yield Row(*lines[0][0], ": ".join(lines[0][1]))
    for place, cells in lines[1:]:
        header = lines[0][1] + [""] * len(cells)
        facts = [f"{column}: {cell}" if column else cell for column, cell in zip(header, cells, strict=False) if cell]
        yield from (Row(*place, text) for text in _grouped(facts[0] + ". ", facts[1:]))


def _cells(line: str, is_html: bool) -> list[str]:
    if is_html:
        cells = re.split(r"(?i)<t[dh]\b[^<>]*>", line)[1:]
        return [" ".join(html.unescape(re.sub(r"<[^<>]*>", " ", cell)).split()) for cell in cells]
    return [cell.strip(" \t*") for cell in (line.strip().strip("|").split("|") if "|" in line else line.split("\t"))]


def _grouped(name: str, facts: list[str]) -> Iterator[str]:
    """Yield the facts in as few rows as hold them, each after the name."""
    row = ""
    for fact in facts:
        if row and len(row) + len(fact) > _LONGEST_ROW:
            yield name + row
            row = ""
        row = f"{row}; {fact}" if row else fact
    yield name + row


def parse_records(text: str) -> Any:
    """Return the JSON, or the printed Python dict or list, that the whole text is."""
    text = text.strip().removeprefix("```json").strip("`\n ")
    if len(text) > _LONGEST_JSON or not text.lstrip("[ \t\r\n").startswith("{"):
        return None
    for parse in (
        lambda: json.loads(text),
        lambda: ast.literal_eval(text),
        lambda: list(map(json.loads, text.split("\n"))),
    ):
        try:
            return parse()
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


class _Records:
    """Walks parsed JSON in the order of its text, to give each row a place there."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def rows(self, data: Any, path: str, depth: int = 0) -> Iterator[Row]:
        if not isinstance(data, dict) or depth > 20:
            yield from self._items(data, path, depth)
            return
        name = next((str(data[key]) for key in _NAME_KEYS if isinstance(data.get(key), str)), "")
        path += f"{name}: " if 0 < len(name) <= _LONGEST_VALUE else ""
        facts, places = [], []
        for key, value in data.items():
            start, label = self._seek(str(key)), re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", str(key))
            if (spelled := _spelled(value)) is None:
                yield from self.rows(value, f"{path}{label}: ", depth + 1)
            else:
                facts.append(f"{label}: {spelled}")
                self._seek(spelled, within=len(spelled) + 8)
                places += [start, self._at]
        if facts:
            yield from (Row(places[0], places[-1], text) for text in _grouped(path, facts))

    def _items(self, data: Any, path: str, depth: int) -> Iterator[Row]:
        if isinstance(data, list) and depth <= 20:
            for item in data:
                yield from self.rows(item, path, depth + 1)
            return
        text = str(data)
        for number, (start, end) in enumerate(split_sentences(text)):
            first = self._seek(text[start : min(end, start + 20)], within=len(text))
            yield Row(first, min(first + end - start, len(self._text)), ("" if number else path) + text[start:end])

    def _seek(self, words: str, within: int = _LONGEST_JSON) -> int:
        found = self._text.find(words, self._at, self._at + within)
        if found < 0:
            return self._at
        self._at = found + len(words)
        return found


def _spelled(value: Any) -> str | None:
    """Return a short value in words, and None for one that needs rows of its own."""
    if isinstance(value, list):
        items = [None if isinstance(item, list) else _spelled(item) for item in value]
        text = None if None in items else ", ".join(filter(None, items)) or "none"
    elif isinstance(value, bool) or value is None:
        text = {True: "yes", False: "no", None: "unknown"}[value]
    else:
        text = None if isinstance(value, dict) else str(value)
    return text if text is not None and len(text) <= _LONGEST_VALUE else None
