"""Sources in brackets, by number or by name: `[1, 2]`, `[Source 2]`, `(Fuente 1)`, `[ID:0]`, `[refunds.md]`."""

import re
from collections.abc import Iterator

from rag_eval.citations.markers.marker import UNLINKED, Marker, numbers_in
from rag_eval.citations.markers.products import from_zero
from rag_eval.citations.markers.prose import is_entry, list_start
from rag_eval.citations.sources import LABEL, LOCATOR, Sources, is_file, is_label, without_label
from rag_eval.text.moments import MONTHS

_SQUARE = re.compile(
    r"\\?[\[［【〔](?P<double>\[)?(?P<inside>[^\[\]［］【】〔〕\n\x00]{1,300}?)\\?[\]］】〕](?(double)\])"
    r"(?:\((?P<link>[!-(*-~]{1,2000}+|[^\s)/]{0,200}+/[^\s)]{1,2000}+)\))?"
)
_ROUND = re.compile(r"[(（](?P<inside>[^()（）\n\x00]{1,300}+)[)）]")
# The vowel signs of Indic scripts and Thai are not word characters to `re`.
_LETTER = r"(?:[^\W\d_]|[\u0900-\u0e4e])"
_JOIN = r" ?(?:[,;，、；&]|,? ?and|[-–—~]) {0,2}"
# After a word, the "and" between the numbers and the "page" behind them may be in any language.
_NUMBERED = re.compile(
    rf"[ ^#]?(?:(?P<word>{_LETTER}{{1,20}}+)(?P<gap>[ _#№:：.-]{{0,3}}+))?(?P<numbers>\d{{1,9}}+"
    rf"(?:(?(word)(?:{_JOIN}| [^\W\d]{{1,3}} )|{_JOIN})(?:(?:(?P=word)|{LABEL})[ _#:.-]{{0,2}}|[\^#])?\d{{1,9}}+)*+)"
    rf"(?:,? ?(?:{LOCATOR.pattern})|†.*|(?(word) ?[,;|/–-] ?{_LETTER}{{1,12}}\.?:? ?[\d–-]{{1,9}}))?\^? ?",
    re.IGNORECASE,
)
_VARIABLE = re.compile(
    r"(?:(?<![\w'’./°-])(?:(?<!\d )[a-z]|arr|args|argv|lst|nums|vec|dp|df|buf|idx|str)"
    r"|[^\W_]_\w+|\b[a-z]{2,}[A-Z][a-z]\w*|\w\(\))$"
)
_CHEMICAL = re.compile(r"-?[a-z]{1,30}(?:[aeio]ne|ole?|yl|uril|ate|ide|azo|lo)s?\b")
# These are everyday words too, as in "we accept returns [1, 2]", so they decide only where a number names no context.
_MATHEMATICAL = ("interval", "tuple", "range", "array", "list", "vector", "matrix", "shape", "return", "returns")
# What else is counted in English. In other languages, only the sources can tell.
_COUNTED = """
    step option fig figure table section sec chapter part page pp article art clause rule item point note phase stage
    level tier type class grade group day week month year age version line appendix annex schedule question example
    case method zone room gate floor season episode book vol volume no top max min total score answer
"""
_NO_SOURCES = {word + plural for word in (*_COUNTED.split(), *MONTHS) for plural in ("", "s")}


def square(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read what stands in square brackets, and tell the entries of a list of sources from the text's own markers."""
    heading_end, inline = list_start(visible), set[str]()
    for group, names, is_numbered in _read(list(_SQUARE.finditer(visible)), sources):
        start, end = group.span()
        opens_line = text[max(0, start - 30) : start].rstrip(" \t-*").endswith("\n")
        is_under_heading = start >= heading_end
        may_be_listed = is_numbered and (is_under_heading or (opens_line and inline.issuperset(names)))
        is_listed = may_be_listed and ((is_under_heading and opens_line) or is_entry(text, start))
        inline.update(() if opens_line else names)
        # A link's words stay in the prose.
        prose = text[slice(*group.span("inside"))] if group["link"] and not is_numbered else ""
        yield from (Marker(start, end, name, prose=prose, is_listed=is_listed) for name in names)


def rounded(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read what stands in round brackets. Prose has many of those, so it takes a word to make one a citation."""
    for group, names, _ in _read(list(_ROUND.finditer(visible)), sources):
        yield from (Marker(*group.span(), name) for name in names)


def _read(groups: list[re.Match[str]], sources: Sources) -> Iterator[tuple[re.Match[str], list[str], bool]]:
    """Yield each pair of brackets that cites, with the names in it and whether those are numbers."""
    parsed = [(group, _NUMBERED.fullmatch(group["inside"])) for group in groups]
    used = {
        found["word"]
        for group, found in parsed
        if found and found["word"] and _is_used_as_a_source(group, found, sources)
    }
    subscript_end = -1
    for group, found in parsed:
        is_bare = found and not found["word"]
        names = [] if is_bare or (found and _has_known_word(found)) else _names(group, sources)
        # The second bracket of x[0][1] goes with the first.
        numbers = found and not names and group.start() != subscript_end and _numbers(group, found, used, sources)
        if names or numbers:
            yield group, numbers or names, bool(numbers)
        elif is_bare and _before(group)[-1:].strip():
            subscript_end = group.end()


def _is_square(group: re.Match[str]) -> bool:
    return group.re is _SQUARE


def _before(group: re.Match[str]) -> str:
    return group.string[max(0, group.start() - 30) : group.start()]


def _has_known_word(found: re.Match[str]) -> bool:
    return is_label(found["word"]) or found["word"] == "ID"


def _is_used_as_a_source(group: re.Match[str], found: re.Match[str], sources: Sources) -> bool:
    """Tell whether an unknown word cites a context here: in square brackets, or at the end of a clause."""
    word, following = found["word"], group.string[group.end() : group.end() + 9].lstrip(" \t")
    is_placed = _is_square(group) or not (following[:1].isalnum() or word.islower())
    is_apart = found["gap"] in (" ", ". ", " #", " №", " # ", " № ", ":", ": ") or word[-1:] >= "\u0e00"
    is_likely = len(word) > 1 and is_placed and is_apart and word.lower() not in _NO_SOURCES
    return is_likely and any(map(sources.resolve, numbers_in(found["numbers"])))


def _numbers(group: re.Match[str], found: re.Match[str], used: set[str], sources: Sources) -> list[str]:
    """Return the contexts that these numbers cite, or none if they are something else."""
    word, names, is_square = found["word"], numbers_in(found["numbers"]), _is_square(group)
    if not names or not word:
        return names if names and is_square and (found[0][0] in "^#" or _is_citation(group, names, sources)) else []
    if word == "ID":
        is_own = not is_square and sources.holds(found[0])
        names = [each for each in names if is_square or sources.named(each) or int(each) < len(sources.contexts)]
        return [] if is_own else [from_zero(name, sources) for name in names]
    if word in tuple("SDCPRE") and is_square and not found["gap"]:
        # [C4]pyridine and a paper's own [S1] cite nothing.
        is_own = bool(_CHEMICAL.match(group.string, group.end())) or sources.holds(_before(group)[-8:] + group[0])
        return [] if is_own else [word + name if word in sources.id_stems else name for name in names]
    if is_label(word) and is_square:
        return names
    if is_label(word):
        is_own = not all(map(sources.resolve, names)) and sources.holds(f"{word} {names[0]}")
    else:
        is_own = word not in used or sources.holds(f"{word} ") or sources.holds(f"{word.lower()} {names[0]}")
    return [] if is_own or max(map(int, names)) > 99 else names


def _is_citation(group: re.Match[str], names: list[str], sources: Sources) -> bool:
    """Tell bare numbers that cite from those of a program, of mathematics, of chemistry or of a source."""
    before, after = _before(group), group.string[group.end() : group.end() + 40]
    is_attached = before[-1:].strip() and (_VARIABLE.search(before) or "=" in after[:3])
    if is_attached or _CHEMICAL.match(after) or before.endswith(("= ", "∈ ", "∈")):
        return False
    unknown = [int(name) for name in names if not sources.resolve(name)]
    if not unknown:
        return True
    if max(unknown) > 999 or (0 in unknown and (len(names) > 1 or before[-1:].isalnum())):
        return False
    if len(names) > 1 and before.removesuffix(" of ").removesuffix(" is ").strip().rpartition(" ")[2] in _MATHEMATICAL:
        return False
    written = group["inside"].replace(" ", "")
    if len(names) > 1 and any(sources.holds(f"[{written.replace(',', comma)}]") for comma in (",", ", ", "，", "-")):
        return False  # A range of values, or a list of references, that a source holds too.
    if len(unknown) == len(names) and min(unknown) > (9 if names[1:] else 99) and sources.holds_numbers(names):
        return False  # Values that a source gives, as in "ports [80, 443]".
    # A source's own reference number, copied with the words before it, or after it if it opens the answer.
    around = before[-12:], after[: max(12 - len(before), 0)]
    return not (len("".join(around)) >= 12 and sources.holds(group[0].join(around)))


def _names(group: re.Match[str], sources: Sources) -> list[str]:
    """Return the ids, files or titles that the brackets cite."""
    inside = group["inside"].removeprefix("^")
    is_labelled = without_label(inside) != inside
    if not _is_square(group):
        # "(Source: WHO)" is as often a remark as a citation.
        return list(filter(sources.is_name, sources.names_in(without_label(inside)))) if is_labelled else []
    if group["link"]:
        return [name for name in (group["link"], inside) if sources.named(name)][:1]
    # OpenAI's Assistants write 【4:0†source】.
    place, dagger, file = inside.partition("†")
    if dagger and place.replace(":", "").isdecimal():
        return [file if sources.named(file) else UNLINKED + inside]
    names = sources.names_in(without_label(inside))
    # A file's name, or `kb-9` beside a context `kb-1`, is a citation even if it was not retrieved.
    known = (sources.named(name) or is_file(name) or sources.is_like_an_id(name) for name in names)
    return names if is_labelled or (all(known) and not any(map(str.isdigit, names))) else []
