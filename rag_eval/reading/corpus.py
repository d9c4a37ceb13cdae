"""Reads documents. A document's text is the same whatever machine saved or reads it."""

import io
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

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading import pdf_reader
from rag_eval.reading.decoding import decode, dropped_by_tidy, read_bytes, storable, storable_value, tidy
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
        self.dropped = {
            name: array("q", dropped_by_tidy(text)) for name, text in written.items() if len(text) != len(self[name])
        }


def read_corpus(path: str | os.PathLike[str]) -> dict[str, str]:
    """Return each document's text by its relative POSIX path, from a folder, a document or a table with a `text`."""
    root = Path(path)
    if not os.path.exists(root):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise DataError(f"{root}: no such file or folder; check the path of the corpus")
    if root.is_dir():
        corpus = _read_folder(root)
    elif root.suffix.lower() in _TABLES:
        corpus = _read_table(root)
    else:
        corpus = {_name(root.name): _read_document(root, _pdfs([root]))}
    documents = Documents(corpus)
    if not any(text.strip() for text in documents.values()):
        raise DataError(f"{root}: no text was found; a corpus holds text, Markdown, HTML, PDF or Word (.docx) files")
    return documents


def is_plain_text(name: str) -> bool:
    """Tell whether a file of this name is read as it is written."""
    return PurePosixPath(name).suffix.lower() in _PLAIN


def _read_folder(root: Path) -> dict[str, str]:
    corpus, skipped = {}, []
    faults: list[str] = []
    files = list(_walk(root, set()))
    pdfs = _pdfs(files)
    for file in files:
        name = _name(file.relative_to(root).as_posix())
        # Tables are left out so that a file of questions and answers beside the documents is never retrieved.
        if file.suffix.lower() in _DOCUMENTS:
            try:
                corpus[name] = _read_document(file, pdfs)
            except DataError as error:
                faults += error.faults
        elif file.suffix.lower() not in _ASSETS:
            skipped.append(name)
    if faults:
        raise DataError(*faults)
    if skipped:
        names = ", ".join(skipped[:5]) + (f" and {len(skipped) - 5} more" if len(skipped) > 5 else "")
        _log.warning("%s: left out, since only text, Markdown, HTML, PDF and Word files are read: %s", root, names)
    return corpus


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


def _name(path: str) -> str:
    # macOS decomposes accents in file names.
    return storable(unicodedata.normalize("NFC", path))


def _pdfs(files: list[Path]) -> dict[Path, str | DataError]:
    return pdf_texts([file for file in files if file.suffix.lower() == ".pdf"])


def _read_document(file: Path, pdfs: dict[Path, str | DataError]) -> str:
    if isinstance(read := pdfs.get(file), DataError):
        raise DataError(f"{file}: {read}")
    if read is not None:
        return tidy(read)
    data, suffix = read_bytes(file), file.suffix.lower()
    try:
        if suffix == ".docx":
            return tidy(docx_text(data))
        text = decode(data)
        if text is None:
            raise DataError("this is not text; save it as UTF-8, or take it out of the corpus")
        return html_text(tidy(text)) if suffix in _HTML else text
    except DataError as error:
        raise DataError(f"{file}: {error}") from None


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


def html_text(html: str) -> str:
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


def docx_text(data: bytes) -> str:
    import mammoth

    try:
        # Through HTML, since mammoth's plain text loses a table's rows and the space at a line break.
        html = mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda image: []).value
    except Exception:  # a broken archive fails in zipfile, expat or mammoth, each with errors of its own
        raise DataError("not a Word file that can be read; save it again, with no password") from None
    return html_text(re.sub(r"(?<=<t[dh]>)<p>|</p>(?=</t[dh]>)", "", html))


def pdf_texts(files: Sequence[Path]) -> dict[Path, str | DataError]:
    """Return each file's text, or its fault. A file that uses up the time or the memory raises."""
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
    return {file: _text(json.loads(line)) for file, line in zip(files, lines, strict=True)}


def _text(found: dict[str, str]) -> str | DataError:
    if not found.get("text", "").strip():
        scan = "the PDF holds no text, as a scan does; run OCR on it, or take it out of the corpus"
        return DataError(found.get("fault", scan))
    # PDFium marks a hyphen at the end of a line, where it has joined the two halves of a word.
    return re.sub("[\2\ufffe]", "", found["text"]) + "\n"
