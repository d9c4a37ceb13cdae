"""The drafted set as CSV, which a spreadsheet opens without changing a cell and `read_questions` reads back."""

import csv
import json
import os
import re
from pathlib import Path

from rag_eval.errors import DataError
from rag_eval.records import Question, Span
from rag_eval.text.spreadsheets import starts_a_formula

_NEAR_MISS_SHOWN = 400
_WORD = re.compile(r"[^\W\d_]{3,}")


class Sheet:
    """The file is made with its first row, and is whole after each. It never replaces one that is there."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".csv":
            raise DataError(f"{path}: the draft is a CSV file; end its name with .csv")
        if os.path.lexists(path):
            raise DataError(f"{path} is there already, and may hold a reviewer's work; move it, or choose another name")
        if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
            raise DataError(f"{path} cannot be written; choose a folder that exists and that you may write to")
        self._path, self._is_new = path, True

    def add(self, question: Question, near_miss: Span | None, logged: tuple[str, int] | None = None) -> None:
        """Add a row. A user's question is `logged`, with its id there and how often it was asked."""
        miss = near_miss and f"In {near_miss.document}: {' '.join(near_miss.text.split())[:_NEAR_MISS_SHOWN]}"
        row: dict[str, object] = {
            "id": question.id,
            "type": question.type,
            "question": _inert(question.question),
            "answer": _answer(question.answer or ""),
            "spans": _spans(question.spans),
            "tags": _inert(", ".join(question.tags)),
            "near_miss": miss,
        }
        if logged:
            row |= {"times_asked": logged[1], "logged_as": _inert(logged[0])}
            for name, value in question.model_dump(include={"history", "vars"}).items():
                row[name] = json.dumps(value, ensure_ascii=False) if value else ""
        try:
            # The byte order mark tells Excel that the text is UTF-8. Python writes it only at the start of a file.
            with self._path.open("x" if self._is_new else "a", encoding="utf-8-sig", newline="") as file:
                writer = csv.DictWriter(file, row, quoting=csv.QUOTE_ALL)
                if self._is_new:
                    writer.writeheader()
                writer.writerow(row)
        except OSError as error:
            raise DataError(f"{self._path} cannot be written ({error.strerror})") from None
        self._is_new = False


def _inert(text: str) -> str:
    return f"'{text}" if starts_a_formula(text) else text


def _answer(text: str) -> str:
    """Write an answer as a cell.

    What could be taken for a formula, a number, a date or a list is written as a list of one, such as ["007"].
    """
    is_value = any(map(str.isdigit, text)) and len(_WORD.findall(text)) < 2
    if text and (not text[0].isalnum() or is_value or text.casefold() in ("true", "false")):
        return json.dumps([text], ensure_ascii=False)
    return text


def _spans(spans: list[Span]) -> str:
    """Return a line for each, with its words first."""
    lines = (json.dumps({"text": span.text} | span.model_dump(), ensure_ascii=False) for span in spans)
    return "[" + ",\n".join(lines) + "]" if spans else ""
