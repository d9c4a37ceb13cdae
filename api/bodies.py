"""Unpacks a body, and finds what JSON can say but neither the parser nor the store can take."""

import asyncio
import json
import math
import re
import zlib
from collections.abc import AsyncIterator, Iterator

import numpy as np
from starlette.exceptions import HTTPException

from leadline.monitors.ingest import MOST_ROWS, TOO_MANY_ROWS

Chunks = AsyncIterator[bytes]
DEEPEST = 64
MOST_PARTS = 2_000_000
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_PIECE_BYTES = 1024**2
_GZIP, _NOT_GZIP = 16 + zlib.MAX_WBITS, "The body is not gzip, or is cut off; send it again"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


async def unpacked(chunks: Chunks) -> Chunks:
    """Unpack gzip a piece at a time, so that the body is counted, and waits for its turn, as if it had come plain."""
    unpacker = zlib.decompressobj(_GZIP)
    async for packed in chunks:
        while packed:
            # A body may be several files of gzip, one after the other.
            unpacker = zlib.decompressobj(_GZIP) if unpacker.eof else unpacker
            try:
                yield unpacker.decompress(packed, _PIECE_BYTES // 4)
            except zlib.error:
                raise HTTPException(400, _NOT_GZIP) from None
            packed = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
            await asyncio.sleep(0)  # Other requests get their turn between pieces.
    if not unpacker.eof:
        raise HTTPException(400, _NOT_GZIP)


def fault_in_batch(body: bytes) -> str | None:
    """Find a list of too many answers, which would take a gigabyte to parse, without parsing it."""
    return fault_in_nesting(body, counts_rows=body[:1000].lstrip().startswith(b"["))


def fault_in_nesting(body: bytes, *, counts_rows: bool = False) -> str | None:
    """Go through the brackets and commas outside strings, a piece at a time, and say which limit they pass."""
    depth, parts, rows, is_quoted, escape = 0, 0, 1, False, b""
    for start in range(0, len(body), _PIECE_BYTES):
        piece = (escape + body[start : start + _PIECE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if piece.endswith(b"\\") else b""
        marks = np.frombuffer(piece.translate(None, _NOT_STRUCTURE), np.uint8)
        if not len(marks):
            continue
        quoted = np.logical_xor.accumulate(marks == ord('"')) ^ is_quoted
        steps = _STEPS[marks] * ~quoted
        depths = depth + steps.cumsum()
        depth, parts, is_quoted = depths[-1], parts + int(np.count_nonzero(steps == 1)), quoted[-1]
        rows += int(np.count_nonzero((depths == 1) & (marks == ord(",")) & ~quoted))
        if depths.max() > DEEPEST:
            return f"The body is nested over {DEEPEST} levels deep; flatten it"
        if counts_rows and rows > MOST_ROWS:
            return TOO_MANY_ROWS
        if parts > MOST_PARTS:
            return f"The body holds over {MOST_PARTS:,} objects and lists; send smaller batches"
    return None


def fault_in_values(body: bytes) -> str | None:
    try:
        return fault_in_nesting(body) or next(_faults(json.loads(body), ""), None)
    except (ValueError, RecursionError):
        return "The body is not JSON; send it as such, in UTF-8"


def _faults(value: object, place: str) -> Iterator[str]:
    name = place.lstrip(".") or "The body"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _faults(key, place)
            yield from _faults(item, f"{place}.{key[:80]}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _faults(item, f"{place}[{index}]")
    elif isinstance(value, str) and _UNSTORABLE.search(value):
        yield f"{name}: the text holds a NUL or half of a surrogate pair; remove it"
    elif isinstance(value, float) and not math.isfinite(value):
        yield f"{name}: should be a finite number"
    elif isinstance(value, int) and abs(value) >= 2**63:
        yield f"{name}: this number is too large; write it as text"
