"""Numbers in brackets: `[1]`, `[1, 2]`, `[1-3]`, `[^1]`, `[Source 2]`, `【1】`."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rag_eval.citations.markers.marker import Marker
from rag_eval.citations.sources import LABEL, Sources

_ITEM = rf"(?:\^|#|{LABEL}[ _#:.-]{{0,2}}|(?-i:[SDCPRE]))?\d{{1,9}}+"
_JOIN = r" ?(?:[,;，、；&]|,? ?and|[-–—~]) {0,2}"
_MARKER = re.compile(
    rf"[\[［【〔](?P<double>\[)? ?(?P<items>{_ITEM}(?:{_JOIN}{_ITEM}){{0,50}}+)"
    r"(?:,? ?(?:pp?\.|pages?|para\.?|section|§):? ?\d[\d.–-]{0,9}|†[^】\]\n]{0,80})?\^? ?\\?[\]］】〕](?(double)\])"
    r"(?P<link>\((?:https?:|#|/)[^\s)]{0,2000}+\))?",
    re.IGNORECASE,
)
_RANGE = re.compile(r"(\d+)(?: ?[-–—~] ?\D{0,12}?(\d+))?")
_WIDEST_RANGE = 50
_LARGEST = 999
_COMMAS = (",", ", ", "，", "-", "–")

# Brackets after a variable, or after a word for a mathematical object, are not citations.
_VARIABLE = re.compile(
    r"(?:(?<![\w'’./°-])(?:[a-z]|arr|args|argv|lst|nums|vec|dp|df|buf|idx|str)|[^\W_]_\w+|\b[a-z]{2,}[A-Z][a-z]\w*|\w\(\))$"
)
_SUBSCRIPT = re.compile(r" ?(?:[-+*/]?=|\.[a-z_]+\()")
_MATHEMATICS = re.compile(r"(?:[=∈]|\b(?:interval|tuple)(?: of| is)?) ?$")
# These are everyday words too, as in "we accept returns [1, 2]", so they decide only where a number names no context.
_MAYBE_MATHEMATICS = re.compile(r"\b(?:range|array|list|vector|matrix|shape|returns?)(?: of| is)? $")
_CHEMICAL = re.compile(r"-?[a-z]{1,30}(?:[aeio]ne|ole?|yl|uril|ate|ide|azo|lo)s?\b")
_UNIT = re.compile(r"\d [a-z]$")
LIST_HEADING = re.compile(
    r"\n[ #*]{0,6}(?:sources?|references|citations|quellen|fuentes|fontes|источники|参考文献|来源)[*:： ]{0,5}\r?\n",
    re.IGNORECASE,
)
BIBLIOGRAPHIC = re.compile(r"://|\bet al\b|[(,] ?(?:19|20)\d\d[).,;]|\b[A-Z]\.[, ]")
_LONGEST_LINE = 1000


def bracketed(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    heading = LIST_HEADING.search(visible)
    inline: set[str] = set()
    rejected_end = -1
    for match in _MARKER.finditer(visible):
        start, end = match.span()
        names = _names(match["items"], sources)
        before = text[max(0, start - 30) : start]
        if start == rejected_end or not names or not _is_citation(match, names, before, sources):
            # The second bracket of x[0][1] goes with the first.
            rejected_end = end if before[-1:].strip() else -1
            continue
        opens_line = before.rstrip(" \t-*").endswith("\n")
        is_under_heading = bool(heading and start >= heading.end())
        may_be_listed = is_under_heading or (opens_line and inline.issuperset(names))
        is_listed = may_be_listed and ((is_under_heading and opens_line) or not _is_in_prose(text, start))
        if not opens_line:
            inline.update(names)
        for name in names:
            yield Marker(start - before.endswith("\\"), end, name, is_listed=is_listed)


def _is_in_prose(text: str, at: int) -> bool:
    """Tell whether the marker's line is a sentence, which a judge must read, and not an entry in a list of sources."""
    line = text[max(0, at - _LONGEST_LINE) : at].rpartition("\n")[2] + text[at : at + _LONGEST_LINE].partition("\n")[0]
    words = _MARKER.sub("", line).strip(" \t\r-*")
    is_sentence = words.endswith(("。", "！")) or (words.endswith((".", "!")) and len(words.split()) > 3)
    return is_sentence and not BIBLIOGRAPHIC.search(words)


def _names(items: str, sources: Sources) -> list[str]:
    """Return what `[S1, S2]` names: the contexts with those ids, where ids have that form, or else the numbers."""
    numbers = expand(items)
    return (
        [items[0] + number for number in numbers] if items[1:2].isdigit() and items[0] in sources.id_stems else numbers
    )


@lru_cache(maxsize=256)
def expand(items: str) -> list[str]:
    if items.isdecimal():
        return [str(int(items))]
    numbers: list[int] = []
    for first, last in _RANGE.findall(items):
        if last and not 0 < int(last) - int(first) <= _WIDEST_RANGE:
            return []
        numbers += range(int(first), int(last or first) + 1)
    return [str(number) for number in dict.fromkeys(numbers)]


def _is_citation(match: re.Match[str], names: list[str], before: str, sources: Sources) -> bool:
    if match["items"][0].isalpha() and match["items"][1].isdigit():
        # [C4mim] is not matched, but [C4]pyridine and a paper's own [S1] are.
        return not (_CHEMICAL.match(match.string, match.end()) or sources.holds(before[-8:] + match[0]))
    if not match["items"][0].isdigit():
        return True
    if _is_notation(match, names, before):
        return False
    unknown = [int(name) for name in names if not sources.resolve(name)]
    if not unknown:
        return True
    is_index = 0 in unknown and (not match["items"].isdecimal() or before[-1:].isalnum())
    if is_index or max(unknown) > _LARGEST or (len(names) > 1 and _MAYBE_MATHEMATICS.search(before)):
        return False
    if len(names) > 1 and any(sources.holds(f"[{comma.join(re.findall(r'[0-9]+', match[0]))}]") for comma in _COMMAS):
        return False  # A range of values, or a list of references, that a source holds too.
    if len(unknown) == len(names) and min(unknown) > (9 if names[1:] else 99) and sources.holds_numbers(names):
        return False  # Values that a source gives, as in "ports [80, 443]".
    # A source's own reference number, copied with the words before it.
    return not (len(before) >= 12 and sources.holds(before[-12:] + match[0]))


def _is_notation(match: re.Match[str], names: list[str], before: str) -> bool:
    text, end = match.string, match.end()
    if _CHEMICAL.match(text, end):
        return True
    if not before[-1:].strip():
        return before.endswith("= ") or (len(names) > 1 and _MATHEMATICS.search(before) is not None)
    is_variable = _VARIABLE.search(before[-16:].rpartition(" ")[2]) and not _UNIT.search(before)
    return bool(is_variable or _SUBSCRIPT.match(text, end))
