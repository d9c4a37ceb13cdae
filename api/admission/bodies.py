"""Finds what JSON can say but neither the parser nor the store can take."""

import json
import math
import re
from itertools import accumulate

from starlette.exceptions import HTTPException

DEEPEST = 64
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_BRACKETS = bytes(set(range(256)) - set(_STEPS))
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def check_nesting(body: bytes) -> None:
    brackets = _STRING.sub(b"", body).translate(None, _NOT_BRACKETS)
    if DEEPEST + 1 in accumulate(map(_STEPS.__getitem__, brackets)):
        raise HTTPException(422, f"The body is nested over {DEEPEST} levels deep; flatten it")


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
