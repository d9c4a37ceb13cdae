"""A context as sentences and rows, each knowing the heading or lead-in that it stands under."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rag_eval.judges.base import Evidence
from rag_eval.judges.local.structured import Row, structured_parts
from rag_eval.judges.local.words import terms
from rag_eval.records import Context
from rag_eval.text.markup import plain
from rag_eval.text.quantities import Quantity, find_quantities
from rag_eval.text.sentences import split_sentences

_LONGEST_PIECE, _LONGEST_HEADING = 400, 120
_LEANS_BACK = re.compile(
    r"(?:It|Its|They|Their|He|His|She|Her|This|These|That|Those|Otherwise|You(?: \w+){1,3} (?:this|these))\b"
)
_HEADING = re.compile(r"\s*(?:#{1,6} .*|\*\*[^*]+\*\*:?\s*)")
_ENTRY = re.compile(r"(?:[\w ]{1,20}: )?[*\[]*`([\w.-]+)[^`]*`(?!,| or | and | / )")
_ITEM = re.compile(r"\s*(?:[-*+•·▪◦‣–]|\d{1,3}[.)])\s")


@dataclass(frozen=True)
class Piece:
    """A sentence or row of a context, or its title, which has no place in the text."""

    context: int
    text: str
    terms: tuple[str, ...]
    place: Evidence | None
    needs: tuple[int, ...]
    """How far back the pieces lie without which it would be misread: its heading, lead-in or antecedent."""
    topic: frozenset[str]
    """Its terms and theirs."""
    entry: str = ""
    """The option or variable that it describes, if it is an item or a row that opens with one."""

    @cached_property
    def quantities(self) -> list[Quantity]:
        return find_quantities(self.text)


def split_pieces(number: int, context: Context) -> list[Piece]:
    pieces: list[Piece] = []
    above: dict[str, int] = {}
    if context.title and context.title.strip():
        title = context.title[:_LONGEST_PIECE]
        pieces.append(Piece(number, title, tuple(terms(title)), None, (), frozenset(terms(title))))
        above["title"] = 0
    text = context.text or ""
    for row, is_prose in _rows(text):
        role = _role(text, row) if is_prose else "item"
        if role != "item":
            above.pop("lead-in", None)
        if role == "heading":
            above.pop("heading", None)
        needs = {len(pieces) - at for at in above.values()}
        if pieces and (_LEANS_BACK.match(row.text) or text.startswith("```", row.start)):
            needs |= {1, 2} if len(pieces) > 1 and _LEANS_BACK.match(pieces[-1].text) else {1}
        if role in ("heading", "lead-in"):
            above[role] = len(pieces)
        place = Evidence(context=context.id, start=row.start, end=row.end)
        # The claim is read without its Markdown, so the evidence is too.
        words = plain(row.text) or row.text
        own = tuple(terms(words))
        topic = frozenset(own).union(*(pieces[-back].terms for back in needs))
        entry = _ENTRY.match(row.text) if role == "item" else None
        pieces.append(Piece(number, words, own, place, tuple(sorted(needs)), topic, entry[1] if entry else ""))
    return pieces


def _role(text: str, row: Row) -> str:
    before = text[max(row.start - 12, 0) : row.start]
    opens_line = "\n" in before or row.start < 12
    before = before.rpartition("\n")[2]
    opens_line = opens_line and not any(map(str.isalpha, before))
    ends_line = text[row.end : row.end + 3].lstrip(" ")[:1] in ("\n", "\r", "")
    if opens_line and ends_line and len(row.text) <= _LONGEST_HEADING and _HEADING.fullmatch(before + row.text):
        return "heading"
    if row.text.rstrip("* ").endswith((":", "：")):
        return "lead-in"
    if opens_line and _ITEM.match(before):
        return "item"
    if opens_line and ends_line and len(row.text.split()) <= 8 and row.text[-1].isalnum():
        # A bare short line heads the bullets under it, and is otherwise one of a list without bullets.
        return "lead-in" if _ITEM.match(text[row.end : row.end + 12]) else "item"
    return "sentence"


def _rows(text: str) -> Iterator[tuple[Row, bool]]:
    at = 0
    for start, end, rows in [*structured_parts(text), (len(text), len(text), [])]:
        for first, last in _sentences(text[at:start]):
            yield from ((Row(*cut, text[slice(*cut)]), True) for cut in _cut(text, at + first, at + last))
        for row in rows:
            yield from ((row._replace(text=row.text[slice(*cut)]), False) for cut in _cut(row.text, 0, len(row.text)))
        at = end


def _sentences(text: str) -> list[tuple[int, int]]:
    """A short remark in brackets, such as "(Default 20)", is of no use without the sentence before it."""
    places: list[tuple[int, int]] = []
    for start, end in split_sentences(text):
        is_remark = places and text[start] == "(" and text[end - 1] == ")" and end - start <= _LONGEST_HEADING
        places.append((places.pop()[0] if is_remark else start, end))
    return places


def _cut(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield a run-on sentence in even parts, cut at a comma or a space where there is one."""
    while end - start > _LONGEST_PIECE:
        target = start + (end - start) // math.ceil((end - start) / (_LONGEST_PIECE * 0.8))
        cuts = (text.find(mark, target - 60, target + 60) + len(mark) for mark in ("; ", ", ", " "))
        cut = next((cut for cut in cuts if cut > target - 60), target)
        yield start, cut
        start = cut
    yield start, end
