"""Reads documents. A document's text is the same whatever machine saved or reads it."""

import json
import logging
import os
import re
import subprocess
import sys
import unicodedata
import warnings
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading import pdf_reader
from rag_eval.reading.decoding import decode, open_file, storable, storable_value, tidy
from rag_eval.reading.rows import PYTHON_ROWS, Row, convert_rows, load_rows

_PLAIN = {".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".adoc", ".asciidoc", ".org", ".tex", ".log", ""}
_HTML = {".html", ".htm", ".xhtml"}
_DOCUMENTS = {*_PLAIN, *_HTML, ".pdf", ".docx"}
_TABLES = {PYTHON_ROWS, ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet"}
_ASSETS = {".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".ico", ".css", ".js", ".woff", ".woff2", ".db", ".ini"}
_log = logging.getLogger(__name__)
_HIDDEN = {"script", "style", "template", "noscript", "svg", "title"}
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "dl", "table", "pre", "blockquote", "hr", "figure"}
_LINES = {"div", "li", "tr", "dt", "dd", "br", "section", "article", "header", "footer", "nav", "main", "aside"}
_LINES |= {"caption", "summary", "details", "option", "address", "figcaption", "form"}
SECONDS, SECONDS_A_MEGABYTE = 60, 5
"""The time that one corpus's PDFs may take together."""


class Documents(dict[str, str]):
    """Tidied texts by name. It remembers what was dropped, since offsets made on the files themselves count that."""

    def __init__(self, written: dict[str, str]) -> None:
        super().__init__((name, tidy(text)) for name, text in sorted(written.items()))
        self.dropped = {name: _dropped(text) for name, text in written.items() if len(text) != len(self[name])}


def _dropped(text: str) -> Sequence[int]:
    """Return the offsets of the characters that `tidy` takes out."""
    marks = range(len(text) - len(text.lstrip("\ufeff")))
    return array("q", [*marks, *(match.start() for match in re.finditer("\r\n", text))])


def read_corpus(path: str | os.PathLike[str]) -> dict[str, str]:
    """Return each document's text by its relative POSIX path, from a folder, a document or a table with a `text`."""
    root = Path(path)
    if not os.path.exists(root):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise DataError(f"{root}: no such file or folder; check the path of the corpus")
    if root.is_dir():
        corpus = _read_folder(root)
    else:
        corpus = _read_table(root) if root.suffix.lower() in _TABLES else _read_documents([root], root.parent)
    documents = Documents(corpus)
    if not any(text.strip() for text in documents.values()):
        raise DataError(f"{root}: no text was found; a corpus holds text, Markdown, HTML, PDF or Word (.docx) files")
    return documents


def is_plain_text(name: str) -> bool:
    """Tell whether a file of this name is read as it is written."""
    return PurePosixPath(name).suffix.lower() in _PLAIN


def _read_folder(root: Path) -> dict[str, str]:
    files = list(_walk(root, set()))
    # Tables are left out so that a file of questions and answers beside the documents is never retrieved.
    if skipped := [_name(file, root) for file in files if file.suffix.lower() not in _DOCUMENTS | _ASSETS]:
        names = ", ".join(skipped[:5]) + (f" and {len(skipped) - 5} more" if len(skipped) > 5 else "")
        _log.warning("%s: left out, since only text, Markdown, HTML, PDF and Word files are read: %s", root, names)
    return _read_documents([file for file in files if file.suffix.lower() in _DOCUMENTS], root)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise DataError(f"{folder}: cannot be read ({error.strerror})") from None
    for entry in entries:
        if entry.name.startswith((".", "~$", "__MACOSX")):
            continue
        if entry.is_dir() and entry.resolve() not in seen:
            yield from _walk(entry, seen)
        elif entry.is_file() or not entry.exists():
            yield entry


def _name(file: Path, root: Path) -> str:
    # macOS decomposes accents in file names.
    return storable(unicodedata.normalize("NFC", file.relative_to(root).as_posix()))


def _read_documents(files: list[Path], root: Path) -> dict[str, str]:
    corpus, faults = {}, []
    pdfs = _read_pdfs([file for file in files if file.suffix.lower() == ".pdf"])
    for file in files:
        try:
            corpus[_name(file, root)] = _pdf_text(pdfs[file]) if file in pdfs else _document_text(file)
        except DataError as error:
            faults.append(f"{file}: {str(error).removeprefix(f'{file}: ')}")
    if faults:
        raise DataError(*faults)
    return corpus


def _document_text(path: Path) -> str:
    with open_file(path) as file:
        if path.suffix.lower() == ".docx":
            return tidy(_docx_text(file))
        if (text := decode(file.read())) is None:
            raise DataError("this is not text; save it as UTF-8, or take it out of the corpus")
    return _html_text(tidy(text)) if path.suffix.lower() in _HTML else text


def _read_table(file: Path) -> dict[str, str]:
    corpus: dict[str, str] = {}

    def add(row: Row, number: int) -> None:
        fields = f.by_plain_name(storable_value(row.fields))
        text = f.as_text(f.pick(fields, ("text", "content", "page_content", "contents", "body")), "text")
        if text is None:
            raise DataError("no 'text'; a corpus in one table has a row for each document, with its id and text")
        name = f.as_name(f.pick(fields, ("id", "name", *f.DOCUMENT, "title")), "id") or str(number)
        if name in corpus:
            raise DataError(f"a second document is named '{name}'; give each its own id")
        corpus[name] = text

    convert_rows(*load_rows(file), add)
    return corpus


def _html_text(html: str) -> str:
    """Return what a browser shows: a line for each block, and table cells joined by " | "."""
    from bs4 import BeautifulSoup
    from bs4.element import NavigableString, Tag

    with warnings.catch_warnings(action="ignore"):
        pending: list[tuple[object, bool]] = [(BeautifulSoup(html, "html.parser"), False)]
    # Until runs of them are merged, \0 stands for a line break, \1 for a paragraph break and \2 for a space.
    pieces = []
    while pending:
        node, verbatim = pending.pop()
        if type(node) is str:
            pieces.append(node)
        elif type(node) is NavigableString:
            pieces.append(str(node) if verbatim else re.sub(r"[ \t\n\f]+", "\2", node))
        elif isinstance(node, Tag) and node.name not in _HIDDEN and not node.has_attr("hidden"):
            edge = "\1" if node.name in _PARAGRAPHS else "\0" if node.name in _LINES else ""
            follows_cell = node.name in ("td", "th") and node.find_previous_sibling(("td", "th"))
            pieces.append("\2|\2" if follows_cell else edge)
            pending += [(child, verbatim or node.name == "pre") for child in (edge, *reversed(node.contents))]
    return re.sub("[\0\1\2]+", _widest_gap, "".join(pieces)).strip() + "\n"


def _widest_gap(gap: re.Match[str]) -> str:
    return "\n\n" if "\1" in gap[0] else "\n" if "\0" in gap[0] else " "


def _docx_text(file: BinaryIO) -> str:
    import mammoth

    try:
        # Through HTML, since mammoth's plain text loses a table's rows and the space at a line break.
        html = mammoth.convert_to_html(file, convert_image=lambda image: []).value
    except Exception:  # a broken archive fails in zipfile, expat or mammoth, each with errors of its own
        raise DataError("not a Word file that can be read; save it again, with no password") from None
    return _html_text(re.sub(r"(?<=<t[dh]>)<p>|</p>(?=</t[dh]>)", "", html))


def _read_pdfs(files: Sequence[Path]) -> dict[Path, dict[str, str]]:
    """Return each file's `text`, or its `fault`. A file that uses up the time or the memory raises."""
    if not files:
        return {}
    import pypdfium2  # noqa: F401 (if it is missing, the error should come from this process)

    seconds = SECONDS + SECONDS_A_MEGABYTE * sum(file.stat().st_size for file in files if file.exists()) / 1e6
    command, paths = [sys.executable, "-P", pdf_reader.__file__], json.dumps(list(map(str, files))).encode()
    try:
        output = subprocess.run(command, input=paths, capture_output=True, timeout=seconds, check=False).stdout
        cause = "reading it crashed or ran out of memory"
    except subprocess.TimeoutExpired as late:
        output, cause = late.stdout or b"", f"it was still being read after the {seconds:,.0f} s that the PDFs may take"
    lines = output.split(b"\n")[:-1]
    if len(lines) < len(files):
        raise DataError(f"{files[len(lines)]}: {cause}; give its text in its place, or take it out of the corpus")
    return dict(zip(files, map(json.loads, lines), strict=True))


def _pdf_text(found: dict[str, str]) -> str:
    if not found.get("text", "").strip():
        scan = "the PDF holds no text, as a scan does; run OCR on it, or take it out of the corpus"
        raise DataError(found.get("fault", scan))
    # PDFium marks a hyphen at the end of a line, where it has joined the two halves of a word.
    return tidy(found["text"].replace("\2", "").replace("\ufffe", "") + "\n")
