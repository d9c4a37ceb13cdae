"""An answer's Markdown as sentences and cells, each with the headings and lead-ins that it stands under."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from rag_eval.text.sentences import split_sentences

Place = tuple[int, int]

# Models indent prose, underline nothing and write stray tags, so those rules would only misread them.
_MARKDOWN = MarkdownIt().enable("table").disable(["inline", "code", "lheading", "html_block"])
_BULLET = re.compile(r"^([ \t]*)[•◦▪‣·–—](?=[ \t])", re.MULTILINE)
# A rule under a sentence only parts it from the next.
_UNDERLINED = re.compile(r"^(\w[^\n|]{0,60}\w\r?\n)(?:-{3,}|={3,})(?=\r?\n)", re.MULTILINE)
_BOLD_LINE = re.compile(r"(\*\*|__)[^*_]{1,80}(?<!\.)\1:?")
_INLINE_LABEL = re.compile(r"\*\*[^*\n]{1,60}(?::\*\*|\*\* ?[:–—-])|[^\W\d][\w ’'/&-]{1,30}:(?= )")
_CELL = re.compile(r"(?:\\\||[^|\n])+")
_LABEL_WORDS = 10


@dataclass(frozen=True)
class Part:
    start: int
    end: int
    kind: Literal["sentence", "item", "cell", "lead", "code"]
    leads: tuple[Place, ...] = ()
    """From the outermost. A cell's last two are its row and column."""
    block: Place | None = None
    """For code, the fenced block. The part itself is the sentence that introduces it, and is empty if none does."""


@dataclass
class _Level:
    """The document, or an open list item."""

    inherited: tuple[Place, ...] = ()
    lead: tuple[Place, ...] = ()
    """What the last block here left for the next one."""
    headings: dict[int, Place] = field(default_factory=dict)

    @property
    def leads(self) -> tuple[Place, ...]:
        return (*self.inherited, *self.headings.values(), *self.lead)


def outline(text: str) -> Iterator[Part]:
    lines = [0, *(line.end() for line in re.finditer(r"\r\n?|\n", text)), len(text)]
    tokens, levels = _MARKDOWN.parse(_UNDERLINED.sub(r"## \1", _BULLET.sub(r"\1-", text))), [_Level()]
    introduction: Part | None = None
    for at, token in enumerate(tokens):
        level = levels[-1]
        start, end = (lines[number] for number in token.map or (0, 0))
        if token.type == "list_item_open":
            levels.append(_Level(level.leads))
        elif token.type == "list_item_close":
            levels.pop()
        elif token.type.endswith("_list_close"):
            level.lead = ()
        elif token.type == "heading_open":
            yield from _heading(text, start, end, level, int(token.tag[1]))
        elif token.type == "paragraph_open":
            parts = list(_paragraph(text, start, end, levels, _opens_list(tokens[at + 3 : at + 6])))
            following = next((each for each in tokens[at + 3 : at + 9] if not each.type.endswith("_close")), token)
            introduction = parts.pop() if parts and following.type == "fence" and following.content.strip() else None
            yield from parts
        elif token.type == "table_open":
            yield from _table(text, start, end, level.leads)
        elif token.type == "fence" and token.content.strip():
            block = text.find(token.markup, start), start + len(text[start:end].rstrip())
            yield replace(introduction or Part(block[0], block[0], "code", level.leads), kind="code", block=block)
            introduction, level.lead = None, ()


def _opens_list(following: Sequence[Token]) -> bool:
    return bool(following) and following[0].type.endswith("_list_open")


def _sentences(text: str, start: int, end: int) -> list[Place]:
    return [(start + first, start + last) for first, last in split_sentences(text[start:end])]


def _heading(text: str, start: int, end: int, level: _Level, depth: int) -> Iterator[Part]:
    if places := _sentences(text, start, end):
        place = places[0][0], places[-1][1]
        level.headings = {above: each for above, each in level.headings.items() if above < depth} | {depth: place}
        level.lead = ()
        yield Part(*place, "lead")


def _paragraph(text: str, start: int, end: int, levels: list[_Level], before_list: bool) -> Iterator[Part]:
    level, places = levels[-1], _sentences(text, start, end)
    label: tuple[Place, ...] = ()
    leads, level.lead = level.leads, ()
    for first, last in places:
        sentence, is_last = text[first:last], last == places[-1][1]
        opens_line = not any(map(str.isalpha, text[max(start, text.rfind("\n", start, first)) : first]))
        ends_line = is_last or text[last : last + 4].lstrip(" ").startswith(("\n", "\r"))
        is_title = opens_line and ends_line and bool(_BOLD_LINE.fullmatch(sentence))
        if is_title and len(levels) == 1:
            yield from _heading(text, first, last, level, 7)
            leads, label = level.leads, ()
        elif sentence.rstrip("*_ ").endswith((":", "：")) or _is_label(
            sentence, is_last and before_list, is_title, end > last + 3
        ):
            yield Part(first, last, "lead", leads)
            label = ((first, last),)
            level.lead = label if is_last else ()
            leads = level.leads[: len(level.leads) - len(level.lead)]
        else:
            inline = _INLINE_LABEL.match(sentence) if opens_line else None
            yield Part(first, last, "item" if len(levels) > 1 else "sentence", leads + (() if inline else label))
            label = ((first, first + inline.end()),) if inline else label
    if before_list and not level.lead:
        level.lead = label


def _is_label(sentence: str, before_list: bool, is_title: bool, more_follows: bool) -> bool:
    """Tell a line with no colon that names what follows, as "Basic plan" above its bullets."""
    if is_title:
        return before_list or more_follows
    return before_list and len(sentence.split()) <= _LABEL_WORDS and sentence[-1] not in ".!?。"


def _table(text: str, start: int, end: int, leads: tuple[Place, ...]) -> Iterator[Part]:
    header, _, *rows = (_cells(text, *row.span()) for row in re.compile(r"[^\r\n]+").finditer(text, start, end))
    for row in rows:
        if len(header) == 1:
            yield from (Part(*cell, "item", (*leads, *header)) for cell in row)
        for column, cell in list(zip(header, row, strict=False))[1:]:
            yield Part(*cell, "cell", (*leads, row[0], column))


def _cells(text: str, start: int, end: int) -> list[Place]:
    line = text[start:end]
    found = _CELL.finditer(text, start + len(line) - len(line.lstrip()), start + len(line.rstrip()))
    return [
        (cell.end() - len(cell[0].lstrip()), cell.end() - len(cell[0].lstrip()) + len(cell[0].strip()))
        for cell in found
    ]
