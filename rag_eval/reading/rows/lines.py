"""Rows from a text file of one question a line, with or without an id and a tab before each."""

import re

from rag_eval.reading.rows.row import Row

_ID = re.compile(r"(\S{1,100})\t([^\t]+)")
_BULLET = re.compile(r"\s*(?:[-*•] |(?:Q ?)?\d{1,5}[.):] |Q: )")


def line_rows(text: str, file: str) -> list[Row]:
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


def is_list_of_questions(text: str, suffix: str, has_header: bool) -> bool:
    """Tell it from a table: no line names the columns, and it is a text file of questions or its first line asks."""
    lines = [line.strip() for line in text[:20_000].split("\n") if line.strip()]
    if has_header or not lines:
        return False
    if all(map(_ID.fullmatch, lines[:-1] or lines)):
        return " " in lines[0] and any(map(str.isdigit, lines[0].partition("\t")[0]))
    if "\t" in text or any(re.match(r"(?:A|Answer)\d*[:.] ", line) for line in lines):
        return False
    return suffix in (".txt", ".text", "") or all(line.endswith(("?", "？")) for line in lines[:3])
