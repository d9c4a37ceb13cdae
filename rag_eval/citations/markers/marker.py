"""A citation as it stands in the answer's text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

HIDDEN = "\x00"
_CODE = re.compile(r"```.*?```|(?<![^\n])```.*|`[^`\n]++`|\$\$[^$]{1,2000}+\$\$", re.DOTALL)


class Marker(NamedTuple):
    """`[1, 2]` makes two markers with one span."""

    start: int
    end: int
    name: str
    quote: str | None = None
    prose: str = ""
    """What is left of it when the answer is read as prose."""
    is_listed: bool = False
    """It stands in a list of sources, so it backs no sentence of its own."""


def blank_out(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text with these spans, given in order, overwritten so that every offset is kept."""
    pieces = []
    at = 0
    for start, end in spans:
        if start >= at:
            pieces += [text[at:start], HIDDEN * (end - start)]
            at = end
    return "".join([*pieces, text[at:]])


def hide_code(text: str) -> str:
    return blank_out(text, [code.span() for code in _CODE.finditer(text)]) if "`" in text or "$$" in text else text
