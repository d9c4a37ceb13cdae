"""Turns a file's bytes into text that any database can store."""

import codecs
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rag_eval.errors import DataError

# What Windows and Excel save. Among all the code pages that the library knows, rare ones win on short texts.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251", "cp1252"),
    *("cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "big5", "cp949"),
]
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Decoded(NamedTuple):
    text: str
    """As it is written, with its byte order mark."""
    guess: str | None
    """The code page, if it is not Unicode and so could only be guessed."""


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise DataError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise DataError(f"{path}: this is a folder; name a file") from None
    except (OSError, ValueError) as error:
        raise DataError(f"{path}: cannot be read ({getattr(error, 'strerror', error)})") from None


def read_text(data: bytes) -> Decoded | None:
    """Return the text of a file, or None for one that is not text."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding=None)
    if (encoding := found["encoding"]) is None:
        return None
    is_unicode = encoding.lower().startswith(("utf", "ascii"))
    has_mark = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return Decoded("\ufeff" * has_mark + data.decode(encoding, errors="replace"), None if is_unicode else encoding)


def decode(data: bytes) -> str | None:
    decoded = read_text(data)
    return None if decoded is None else decoded.text


def tidy(text: str) -> str:
    """Drop byte order marks and carriage returns: Git and editors change them, so offsets must not count them."""
    return storable(text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def dropped_by_tidy(text: str) -> list[int]:
    """Return the offsets of the characters that `tidy` takes out."""
    marks = range(len(text) - len(text.lstrip("\ufeff")))
    return [*marks, *(match.start() for match in re.finditer("\r\n", text))]


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL refuses, by one U+FFFD each, so that no offset moves."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def storable_value(value: Any) -> Any:
    """Make every string in parsed JSON storable. NaN is how pandas writes an empty cell."""
    if isinstance(value, str):
        return storable(value)
    if value is None or type(value) in (int, bool):
        return value
    if isinstance(value, list | tuple):
        return [storable_value(item) for item in value]
    if isinstance(value, Mapping):
        return {storable(str(key)): storable_value(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value
