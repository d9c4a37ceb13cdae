"""The text of PDFs, read in another process: a small file can keep PDFium busy for hours, and only a kill stops it."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from rag_eval.errors import DataError
from rag_eval.reading import pdf_reader

SECONDS, SECONDS_A_MEGABYTE = 60, 5
"""The time that one corpus's PDFs may take together."""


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
