"""Markers whose form is declared: quotes such as `[1: "exact words"]` and `[ 2 exact words ]`, and a user's own."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rag_eval.citations.markers.marker import Marker, numbers_in
from rag_eval.citations.matching import Quote
from rag_eval.citations.sources import LABEL, Sources

_OPEN, _CLOSE = "\"“„«「『'‘", "\"”“»」』'’"
_NAME = rf"(?:(?i:{LABEL}) ?)?(?P<name>\d{{1,4}})"
_HEAD = re.compile(
    rf"[\[［【][ ^]?(?:(?P<others>(?:\d{{1,4}}, ?){{0,9}}){_NAME}"
    rf"|(?P<id>[\w./#-]{{1,80}}+(?: [\w./#-]{{1,40}}+){{0,8}}+))"
    rf"(?: ?[:：]\s{{0,3}}|(?:,| [-–—|])? (?=[\"“]))(?P<open>[{_OPEN}])?"
)
_TAIL = re.compile(rf"[{_CLOSE}][.,;。]?\s{{0,3}}[\]］】]")
_NEXT_QUOTE = re.compile(rf"[\"”] ?[,;] ?(?:{_NAME} ?[:：] ?)[\"“]|[\"”](?:[,;] ?| and )[\"“]")
_PADDED = re.compile(r"\[ (\d{1,3}) ((?:[^\[\]]|\[[^\[\]]{0,80}+\])++)(?<= )\]")
_SLOT = re.compile(r"\{(id|number|index|quote|any)\}")
_LONGEST = 80
_NUMBERS = r"\d{1,4}+(?:[,;] ?\d{1,4}+){0,20}+"


def after_colon(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read quotes that follow the name of their source."""
    if not any(sign in visible for sign in ':："“'):
        return
    heads = [head for head in _HEAD.finditer(visible) if head["name"] or (head["open"] and sources.named(head["id"]))]
    for head, limit in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=False):
        for marker in _read(head, limit, text):
            yield from _share(marker, numbers_in(head["others"] or ""), sources)


def _share(marker: Marker, others: list[str], sources: Sources) -> Iterator[Marker]:
    """Make a citation for each of a marker's sources.

    In `[1, 2: "words"]` the quote belongs to the context that holds it, and the rest are pointers.
    """
    names = list(dict.fromkeys([*others, marker.name]))
    holding = (name for name in names if others and sources.find(Quote(marker.quote or ""), sources.resolve(name)))
    quoted = next(holding, marker.name) if marker.quote else None
    return (marker._replace(name=name, quote=marker.quote if name == quoted else None) for name in names)


def _read(head: re.Match[str], limit: int, text: str) -> Iterator[Marker]:
    name = head["name"] or head["id"]
    tail = _TAIL.search(text, head.end(), limit) if head["open"] else None
    bracket = min((at for mark in "]］】" if (at := text.find(mark, head.end(), limit)) >= 0), default=None)
    if bracket is None:
        # The reply was cut off inside the quote.
        yield from [Marker(head.start(), head.end(), name)] if head["open"] else []
        return
    words, end = (text[head.end() : tail.start()], tail.end()) if tail else (text[head.end() : bracket], bracket + 1)
    if not head["open"]:
        # [12:30] and [0:5] cite nothing, and [2: p. 14] quotes nothing.
        if head[0][-1].isspace() and any(map(str.isalpha, words)):
            yield Marker(head.start(), end, name, words if len(words.split()) > 2 else None)
        return
    if not tail and (close := max(map(words.rfind, '"”»」'))) > 0:
        words = words[:close]
    at = 0
    for following in _NEXT_QUOTE.finditer(words):
        yield Marker(head.start(), end, name, words[at : following.start()])
        name, at = following["name"] or name, following.end()
    yield Marker(head.start(), end, name, words[at:])


def padded(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read markers whose quoted words are part of the sentence, as in the QuoteSum data set."""
    for match in _PADDED.finditer(visible):
        words = text[match.start(2) : match.end(2)].strip()
        # [ 1 , 2 ] and [ 1 : "words" ] are other formats.
        is_list = not words.strip("0123456789 ,;–-") and not words.replace(",", "").isdecimal()
        if not is_list and not words.startswith((': "', ':"', ": “", "：“")):
            yield Marker(match.start(), match.end(), match[1], words, prose=words)


@lru_cache(maxsize=64)
def compile_marker(pattern: str) -> re.Pattern[str]:
    """Turn a marker's template into its expression, or raise a ValueError that says how to write one.

    A template such as `<<{id}>>` is no regular expression, so one from an API caller cannot take long to match.
    """
    pieces = _SLOT.split(pattern)
    literals, slots = pieces[::2], pieces[1::2]
    pointers = [slot for slot in slots if slot in ("id", "number", "index")]
    if len(pointers) != 1 or slots.count("quote") > 1 or len(pattern) > _LONGEST:
        raise ValueError(
            f"write the marker as answers have it, in at most {_LONGEST} characters, with one of {{id}}, {{number}} "
            "(from 1) or {index} (from 0) in place of the source, such as '<<{id}>>'; it is no regular expression"
        )
    if not all(literals[:-1]) or not literals[0].strip():
        raise ValueError("a marker starts with some fixed text, and has some between its placeholders")
    expression = re.escape(literals[0])
    for slot, following in zip(slots, literals[1:], strict=True):
        # Each slot runs up to the fixed text after it and gives nothing back, so matching is linear.
        free = rf"(?:(?!{re.escape(following)})[^\n\x00]){{1,{1000 if slot == 'quote' else 200}}}+"
        body = _NUMBERS if slot in ("number", "index") else free if following else r"[\w-]{1,200}+(?:\.\w{1,9}+)?"
        expression += (f"(?:{body})?" if slot == "any" else f"(?P<{slot}>{body})") + re.escape(following)
    return re.compile(expression)


def own(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read markers in the form that the user has given."""
    for match in compile_marker(sources.marker).finditer(visible) if sources.marker else ():
        slots = match.groupdict()
        written = slots.get("id") or slots.get("number") or slots["index"]
        for name in [written] if "id" in slots and sources.named(written) else written.replace(";", ",").split(","):
            name = name.strip()
            if "id" not in slots:
                index = int(name) - ("number" in slots)
                name = sources.name_at(index, f"index {index}") if index >= 0 else "ID:0"
            yield Marker(*match.span(), name, slots.get("quote"))
