"""Turns a file's bytes into text that any database can store."""

import codecs
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rag_eval.errors import DataError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19\x1c-\x1f]")
# What `surrogateescape` leaves of a byte that is not UTF-8, read as Windows-1252.
_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
# Letters that Windows-1252 shows for the accents of Mac Roman, DOS and Central European code pages.
_NOT_WESTERN = re.compile(
    r"\ufffd|[a-z][ŠŽŸ]|[^\W\d][‚ƒ„†‡ˆ‰‹›¢£¤¥§¨©¯³¹¼¾¿][^\W\d]|[ÒÔ][A-Z]?[a-z]+ .*[a-z.][ÓÕ]|[a-z]Õ[a-z]"
)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise DataError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise DataError(f"{path}: this is a folder; name a file") from None
    except (OSError, ValueError) as error:
        raise DataError(f"{path}: cannot be read ({getattr(error, 'strerror', error)})") from None


def decode(data: bytes) -> str | None:
    """The text as it is written, or None for a file that is not text."""
    if codec := _wide_codec(data):
        return data.decode(codec, "replace")
    head = data[:4096]
    if len(_CONTROL.findall(head)) > 2 + len(head) // 25:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return _decode_legacy(data)


def tidy(text: str) -> str:
    """Git and editors add and drop byte order marks and carriage returns, so offsets must not count them."""
    return storable(text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def dropped_by_tidy(text: str) -> list[int]:
    """The offsets of the characters that `tidy` takes out."""
    marks = range(len(text) - len(text.lstrip("\ufeff")))
    return [*marks, *(match.start() for match in re.finditer("\r\n", text))]


def storable(text: str) -> str:
    """PostgreSQL refuses NUL and lone surrogates. Each becomes one U+FFFD, so that no offset moves."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def storable_value(value: Any) -> Any:
    """The same for every string in parsed JSON. NaN is how pandas writes an empty cell."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, list | tuple):
        return [storable_value(item) for item in value]
    if isinstance(value, Mapping):
        return {storable(str(key)): storable_value(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value


def _wide_codec(data: bytes) -> str | None:
    for mark, codec in _MARKS:
        if data.startswith(mark):
            return codec
    even, odd = data[:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) > max(min(len(data), 4096) // 5, 8 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decode_legacy(data: bytes) -> str | None:
    escaped = data.decode(errors="surrogateescape")
    stray = len(_UNSTORABLE.findall(escaped))
    if len(escaped) - len(escaped.encode("ascii", "ignore")) >= 2 * stray:
        return escaped.translate(_STRAY_BYTES)  # UTF-8, with a few bytes pasted in from elsewhere.
    # Detectors misjudge short Western text, which is the usual case and shows by its lone accents.
    western = data.decode("cp1252", "replace")
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", data)))
    if in_runs < stray / 4 and not _NOT_WESTERN.search(western):
        return western
    from charset_normalizer import from_bytes

    best = from_bytes(data).best()
    return None if best is None else str(best)
