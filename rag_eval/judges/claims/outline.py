"""An answer's Markdown as sentences and cells, each with the headings and lead-ins that it stands under."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal

from rag_eval.text.markup import Block, read_blocks
from rag_eval.text.sentences import split_sentences

Place = tuple[int, int]

_BULLET = re.compile(r"^([ \t]*)[•◦▪‣·–—](?=[ \t])", re.MULTILINE)
_INLINE_LABEL = re.compile(r"\*\*[^*\n]{1,60}(?::\*\*|\*\* ?[:–—-])|[^\W\d][\w ’'/&-]{1,30}:(?= )")
_LABEL_WORDS, _LONGEST_TITLE = 10, 80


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
    """Yield the parts of an answer in the order in which they stand."""
    blocks, levels = read_blocks(_BULLET.sub(r"\1-", text), indented_code=False), [_Level()]
    introduction: Part | None = None
    for at, (token, start, end) in enumerate(blocks):
        level = levels[-1]
        if token.type == "list_item_open":
            levels.append(_Level(level.leads))
        elif token.type == "list_item_close":
            levels.pop()
        elif token.type.endswith("_list_close"):
            level.lead = ()
        elif token.type == "heading_open" and (token.markup[0] == "#" or _is_a_name(blocks[at + 1].token.content)):
            yield from _heading(text, start, end, level, int(token.tag[1]))
        # A rule under a sentence only parts it from the next, though Markdown makes a heading of it.
        elif token.type in ("paragraph_open", "heading_open"):
            following = next((b.token for b in blocks[at + 3 : at + 9] if b.token.nesting >= 0), token)
            before_list = following.type.endswith("_list_open") and following.level == token.level
            parts = list(_paragraph(text, start, end, levels, before_list))
            introduction = parts.pop() if parts and following.type == "fence" and following.content.strip() else None
            yield from parts
        elif token.type == "table_open":
            yield from _table(text, blocks[at:], level.leads)
        elif token.type == "fence" and token.content.strip():
            block = text.find(token.markup, start), start + len(text[start:end].rstrip())
            yield replace(introduction or Part(block[0], block[0], "code", level.leads), kind="code", block=block)
            introduction, level.lead = None, ()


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
        is_title, heads_list = opens_line and ends_line and _is_bold(sentence), is_last and before_list
        # A line with no colon may name what follows too, as "Basic plan" does above its bullets.
        is_label = (heads_list or end > last + 3) if is_title else heads_list and _is_a_name(sentence)
        if is_title and len(levels) == 1:
            yield from _heading(text, first, last, level, 7)
            leads, label = level.leads, ()
        elif is_label or sentence.rstrip("*_ ").endswith((":", "：")):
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


def _is_a_name(line: str) -> bool:
    return len(line.split()) <= _LABEL_WORDS and "\n" not in line and not line.endswith(tuple(".!?。"))


def _is_bold(line: str) -> bool:
    """Tell whether a line is all in bold and is no sentence, as a title is."""
    words = line.removesuffix(":")[2:-2]
    is_title = 0 < len(words) <= _LONGEST_TITLE and not words.endswith(".") and {"*", "_"}.isdisjoint(words)
    return is_title and line.removesuffix(":") in (f"**{words}**", f"__{words}__")


def _table(text: str, blocks: Sequence[Block], leads: tuple[Place, ...]) -> Iterator[Part]:
    """Yield the cells of the table with which the blocks start."""
    rows: list[list[Place]] = []
    for token, start, _ in takewhile(lambda block: block.token.type != "table_close", blocks):
        if token.type == "tr_open":
            rows.append([])
            end = start
        elif token.type == "inline":
            # The parser gives a cell's words, but not their place in the line.
            written = token.content.replace("|", "\\|")
            first = max(text.find(written, end), end)
            rows[-1].append((first, end := first + len(written)))
    header, *body = rows
    for name, *cells in body:
        if not cells:
            yield Part(*name, "item", (*leads, *header))
        for column, cell in zip(header[1:], cells, strict=True):
            yield Part(*cell, "cell", (*leads, name, column))
