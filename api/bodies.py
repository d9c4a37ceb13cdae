"""Unpacks a body, and finds what JSON can say but neither the parser nor the store can take."""

import asyncio
import json
import math
import re
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from leadline.errors import InputError
from leadline.monitors.ingest import refuse_too_many

DEEPEST = 64
MOST_PARTS = 2_000_000
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_PIECE_BYTES = 1024**2
_GZIP, _NOT_GZIP = 16 + zlib.MAX_WBITS, "The body is not gzip, or is cut off; send it again"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def unpacked(receive: Receive) -> Receive:
    """Unpack gzip a piece at a time, so that the body is counted, and waits for its turn, as if it had come plain."""
    unpacker, packed, has_more = zlib.decompressobj(_GZIP), b"", True

    async def unpacking() -> Message:
        nonlocal unpacker, packed, has_more
        if not packed and (has_more or unpacker.eof):
            message = await receive()
            if message["type"] != "http.request":
                return message
            packed, has_more = message.get("body", b""), message.get("more_body", False)
        await asyncio.sleep(0)  # Other requests get their turn between pieces.
        # A body may be several files of gzip, one after the other.
        unpacker = zlib.decompressobj(_GZIP) if unpacker.eof and packed else unpacker
        try:
            piece = unpacker.decompress(packed, _PIECE_BYTES // 4)
        except zlib.error:
            raise HTTPException(400, _NOT_GZIP) from None
        packed = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
        if not (piece or packed or has_more or unpacker.eof):
            raise HTTPException(400, _NOT_GZIP)
        return {"type": "http.request", "body": piece, "more_body": bool(packed or has_more or not unpacker.eof)}

    return unpacking


def check_batch(body: bytes) -> None:
    """Refuse a list of too many answers, which would take a gigabyte to parse, without parsing it."""
    rows = 1
    for depths, marks in _structure(body):
        rows += int(np.count_nonzero((depths == 1) & (marks == ord(","))))
        if body[:1000].lstrip().startswith(b"["):
            try:
                refuse_too_many(rows)
            except InputError as error:
                raise HTTPException(422, str(error)) from None


def check_nesting(body: bytes) -> None:
    for _ in _structure(body):
        pass


def _structure(body: bytes) -> Iterator[tuple[Any, Any]]:
    """Yield the brackets and commas outside strings, a piece at a time, each with the depth after it."""
    depth, parts, is_quoted, escape = 0, 0, False, b""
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
        if depths.max() > DEEPEST:
            raise HTTPException(422, f"The body is nested over {DEEPEST} levels deep; flatten it")
        yield depths[~quoted], marks[~quoted]
        if parts > MOST_PARTS:
            raise HTTPException(422, f"The body holds over {MOST_PARTS:,} objects and lists; send smaller batches")


def check_values(body: bytes) -> None:
    check_nesting(body)
    try:
        _check(json.loads(body), "")
    except (ValueError, RecursionError):
        raise HTTPException(422, "The body is not JSON; send it as such, in UTF-8") from None


def _check(value: object, place: str) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _check(key, place)
            _check(item, f"{place}.{key[:80]}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check(item, f"{place}[{index}]")
    elif fault := _fault(value):
        raise HTTPException(422, f"{place.lstrip('.') or 'The body'}: {fault}")


def _fault(value: object) -> str | None:
    if isinstance(value, str) and _UNSTORABLE.search(value):
        return "the text holds a NUL or half of a surrogate pair; remove it"
    if isinstance(value, float) and not math.isfinite(value):
        return "should be a finite number"
    if isinstance(value, int) and abs(value) >= 2**63:
        return "this number is too large; write it as text"
    return None
