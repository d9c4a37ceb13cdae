"""Turns a file's bytes into text that any database can store."""

import codecs
import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rag_eval.errors import DataError

# What Windows and Excel save. Among all the code pages that the library knows, rare ones win on short texts.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251", "cp1252"),
    *("cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "big5", "cp949"),
]
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_OPENING, _SAMPLE = 65_536, 262_144


@contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise DataError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise DataError(f"{path}: this is a folder; name a file") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror or 'it is a pipe; save it as a file'})") from None


def encoding_of(lines: Iterable[bytes]) -> str | None:
    """Return the encoding of a file, or None if it is not text. Past its opening, lines of ASCII tell nothing."""
    import chardet

    sample = bytearray()
    for line in lines:
        sample += line if len(sample) < _OPENING or not line.isascii() else b""
        if len(sample) > _SAMPLE and not line.isascii():
            break
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, no_match_encoding=None)
    return found["encoding"]


def decode(data: bytes) -> str | None:
    """Return a file's text with its byte order mark, or None if it is not text."""
    has_mark = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = encoding_of(io.BytesIO(data))
    return encoding and "\ufeff" * has_mark + data.decode(encoding, errors="replace")


def tidy(text: str) -> str:
    """Drop byte order marks and carriage returns: Git and editors change them, so offsets must not count them."""
    return storable(text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL refuses, by one U+FFFD each, so that no offset moves."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def storable_value(value: Any) -> Any:
    """Make every string in parsed JSON storable. NaN is how pandas writes an empty cell."""
    if isinstance(value, str):
        return value if value.isascii() and "\0" not in value else storable(value)
    if isinstance(value, (list, tuple)):
        return list(map(storable_value, value))
    if isinstance(value, dict):
        return {storable(str(key)): storable_value(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value
