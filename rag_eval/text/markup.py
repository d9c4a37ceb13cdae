"""Markdown and HTML: the blocks of a text, and what a reader does not see, and so does not quote."""

import html
import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Normalising drops a soft hyphen, so it can stand in for markup without moving any offset.
_UNSEEN = "\u00ad"
_SIGNS = (*"*_<>&\\•#", "](", "-\n", "-\r", "- ", "+ ")
_NOT_WORDS = dict.fromkeys([*range(0x1F300, 0x1FB00), *range(0x2600, 0x2605), *map(ord, f"✨\ufe0f`{_UNSEEN}")])
_ENTITY = re.compile(r"&(?:[a-z]{2,8}|#\d{1,6}|#x[\da-fA-F]{1,5});")
_MARKUP = re.compile(
    "|".join(
        [
            r"(!?\[)[^\[\]\n]{1,300}+(\]\([^\s()]{1,2000}+\))",
            r"(?<![\w*])(\*{1,3}+)(?!\s)[^*\n]{1,300}+(?<!\s)(\*{1,3}+)(?!\w)",
            r"(?<![\w}|])(_{1,2}+)(?!\s)[^_\n]{1,300}+(?<!\s)(_{1,2}+)(?!\w)",
            r"(</?(?:b|i|u|em|strong|mark|code|span|a|p|li|ul|ol|br ?/?)(?: [\w-]++=[^<>]{0,500}+)?>)",
            r"(\\)[\"'_*$#\[\]().!-]",
            # A bullet, or the sign of a heading or block quotation. Before a number it may mean "less" or "more than".
            r"(?<![^\n]) {0,8}+([-*+•>]|#{1,6}) (?=[^\W\d]|[*\[])",
            # A word that is broken across lines.
            r"(-(?<=[^\W\d_]-)\r?\n)(?=[^\W\d_])",
        ]
    )
)


class Block(NamedTuple):
    """A token of markdown-it, with the offsets of the lines that it covers."""

    token: "Token"
    start: int
    end: int


def read_blocks(text: str, *, indented_code: bool) -> list[Block]:
    """Parse the text as Markdown. Models indent prose too, so that is read as code only with `indented_code`."""
    lines = [0, *(line.end() for line in re.finditer(r"\r\n?|\n", text)), len(text)]
    return [Block(token, *(lines[at] for at in token.map or (0, 0))) for token in _parser(indented_code).parse(text)]


@cache
def _parser(indented_code: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A stray tag would make all the lines after it one block of HTML.
    return MarkdownIt().enable("table").disable(["inline", "html_block", *([] if indented_code else ["code"])])


def plain(markdown: str) -> str:
    """Return the words that a reader sees, on one line and without emoji."""
    # A sentence may be cut out of a longer stretch of emphasis, and hold only one of its two ends.
    shown = hide_markup(" ".join(markdown.replace("<br", " <br").split())).replace("**", "").translate(_NOT_WORDS)
    return " ".join(shown.strip("*").split())


def hide_markup(text: str) -> str:
    """Return the text as it is shown, at the same offsets."""
    if not any(sign in text for sign in _SIGNS):
        return text
    # The second pass is for one inside another, such as a link in bold.
    return _ENTITY.sub(_decode, _MARKUP.sub(_hide, _MARKUP.sub(_hide, text)))


def _hide(match: re.Match[str]) -> str:
    shown = list(match[0])
    for start, end in match.regs[1:]:
        if start >= 0:
            shown[start - match.start() : end - match.start()] = _UNSEEN * (end - start)
    return "".join(shown)


def _decode(entity: re.Match[str]) -> str:
    return html.unescape(entity[0]).ljust(len(entity[0]), _UNSEEN)
