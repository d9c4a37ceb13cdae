"""A citation as it stands in the answer's text, and what the readers of its formats share."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rag_eval.text.markup import read_blocks

MOST_CITATIONS = 1000
"""In one answer. The longest in ExpertQA has under 50."""
HIDDEN = "\x00"
UNLINKED = "†"
"""Starts the name of a source that cannot be checked, such as one that only a vendor's own records can resolve."""
_CODE = re.compile(
    r"```.*?```|(?<![^\n])```.*|``[^\n]{1,500}?``|`[^`\n]++`|<code[ >][^\x00]{0,2000}?</code>|<pre[ >].{0,9000}?</pre>"
    # Mathematics. RAGFlow's marker ##1$$ opens none.
    r"|(?<!#\d)(?<!#\d\d)\$\$[^$]{1,2000}+\$\$|\\\([^\n]{1,300}?\\\)|\$\[[^$\n]{1,40}\]\$",
    re.DOTALL,
)
_RANGE = re.compile(r"(\d+)(?: ?[-–—~] ?\D{0,12}?(\d+))?")
_WIDEST_RANGE = 50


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
    more: int = 0
    """Past `MOST_CITATIONS`, one marker stands for all in its brackets: this is how many others there are."""


def numbers_in(listed: str) -> list[str]:
    """Return each number of a list such as `1, 3-5`. There are none if a range runs backwards, or too far."""
    if listed.isdecimal():
        return [str(int(listed))]
    numbers: list[int] = []
    for first, last in _RANGE.findall(listed):
        if last and not 0 < int(last) - int(first) <= _WIDEST_RANGE:
            return []
        numbers += range(int(first), int(last or first) + 1)
    return [str(number) for number in dict.fromkeys(numbers)]


def blank_out(text: str, spans: Iterable[tuple[int, int]], filler: str = HIDDEN) -> str:
    """Return the text with these spans, given in order, overwritten so that every offset is kept."""
    pieces = []
    at = 0
    for start, end in spans:
        if start >= at:
            pieces += [text[at:start], filler * (end - start)]
            at = end
    return "".join([*pieces, text[at:]])


def hide_code(text: str) -> str:
    """Blank out code and mathematics, whose brackets cite nothing."""
    if any(sign in text for sign in ("~~~", "\n\n    ", "\n\r\n    ", "\n\n\t")):
        blocks = (
            (start, start + len(text[start:end].rstrip()))
            for token, start, end in read_blocks(text, indented_code=True)
            if token.type == "fence" or (token.type == "code_block" and not _is_prose(token.content))
        )
        text = blank_out(text, blocks)
    has_code = any(sign in text for sign in "`$<\\")
    return blank_out(text, [code.span() for code in _CODE.finditer(text)]) if has_code else text


def _is_prose(indented: str) -> bool:
    """Tell a list or a cited sentence, which models indent too, from the code that Markdown takes it for."""
    line = indented.strip().partition("\n")[0].rstrip()
    is_item = line.startswith(("- ", "* ", "+ ", "• ")) or line.lstrip("0123456789").startswith((". ", ") "))
    before_marker = line.rpartition("[")[0].rstrip() if line.endswith("]") else ""
    return is_item or line.endswith(("].", "]。")) or before_marker.endswith((".", "。"))
