"""The markers of particular products, and those written as HTML."""

import re
import unicodedata
from collections.abc import Iterator

from rag_eval.citations.markers.marker import UNLINKED, Marker, numbers_in
from rag_eval.citations.sources import Sources

_RAGFLOW = re.compile(r"##(\d{1,3})\$\$")
_GRAPHRAG = re.compile(r"\[Data: ?([^\[\]\n]{1,600}+)\]")
# The private-use characters are lost when the text is copied.
_OPENAI = re.compile(
    r"\ue200(?:file)?cite\ue202([^\ue200\ue201]{1,600}+)\ue201|(?:file)?cite((?:turn\d{1,3}[a-z]{3,10}\d{1,3})+)"
)
_NUMBERS = r"\[?\d{1,3}(?:(?:[,–-] ?|\] ?\[)\d{1,3}){0,20}\]?"
_TAGGED = re.compile(
    rf"<(?P<tag>sup|cite|ref|citation|source)>(?:<a [^<>]{{0,300}}>)? ?(?P<numbers>{_NUMBERS}) ?(?:</a>)?</(?P=tag)>"
    r"|<(?P<empty>cite|ref|citation|source) (?:id|index|source)=[\"']?(?P<name>[^\"'<>]{1,200}?)[\"']? ?"
    r"(?:/>|>(?P<words>[^<>]{0,2000}+)</(?P=empty)>)"
)
_RAISED = re.compile(
    r"(?=[¹²³⁴⁵⁶⁷⁸⁹])(?:(?<=[a-z]{4})(?<!met[er]{2})(?<!met[er]{2}s)(?<!feet)(?<!inch)|(?<=[^\W\d]{2}[.,。]))"
    r"[¹²³⁴⁵⁶⁷⁸⁹][⁰¹²³⁴⁵⁶⁷⁸⁹]?(?:,[¹²³⁴⁵⁶⁷⁸⁹])*(?!\w)"
)
_HAS_A_POWER = re.compile(r"(?:\d(?<!\d[:\d]\d\d)|\)|(?<![^\W\d])(?:[^\W\d]|[ckmdnµ]m|ft|in|mi|yd|mc|sec))$")


def from_zero(number: str, sources: Sources) -> str:
    """Return the context that RAGFlow's `[ID:0]` names. It counts from 0, unless the contexts have their own ids."""
    if sources.has_own_numbers:
        return number if sources.named(number) else f"ID:{number}"
    return sources.name_at(int(number), f"ID:{number}")


def ragflow(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read RAGFlow's older marker, `##0$$`."""
    return (Marker(*match.span(), from_zero(match[1], sources)) for match in _RAGFLOW.finditer(visible))


def graphrag(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read `[Data: Reports (2, 7, +more); Entities (5)]`, whose numbers are the ids of rows in each table."""
    cited = [
        (match.span(), table.strip(",; ").lower(), number)
        for match in _GRAPHRAG.finditer(visible)
        for table, _, numbers in (part.partition("(") for part in match[1].split(")"))
        for number in numbers_in(numbers)
    ]
    if not cited:
        return
    has_tables = any(stem.endswith("s:") for stem in sources.id_stems)
    # Each table counts its own rows, so bare numbers serve as ids only where one table is cited.
    is_plain = len({table for _, table, _ in cited}) == 1 and (
        sources.has_own_numbers or any(sources.named(number) for _, _, number in cited)
    )
    for span, table, number in cited:
        name = f"{table}:{number}"
        yield Marker(*span, name if has_tables else number if is_plain else UNLINKED + name)


def openai(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read the markers that OpenAI's models write between private-use characters."""
    for match in _OPENAI.finditer(visible) if "cite" in visible else ():
        for name in (match[1] or match[2].replace("turn", "\ue202turn")).split("\ue202"):
            # Lines of the file, such as L1-L4, may follow its name.
            if name and not (name[0] == "L" and name[1:2].isdecimal()):
                is_known = sources.resolve(name) or any(stem.startswith("turn") for stem in sources.id_stems)
                yield Marker(*match.span(), UNLINKED + name if name.startswith("turn") and not is_known else name)


def raised(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read superscript digits after a word or a stop, unless a source has them there too, as a power or a footnote."""
    for match in _RAISED.finditer(visible) if not visible.isascii() else ():
        if not sources.holds(text[match.start() - 3 : match.end()]):
            names = numbers_in(unicodedata.normalize("NFKC", match[0]))
            yield from (Marker(*match.span(), name) for name in names)


def tagged(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read `<sup>1</sup>`, `<cite>1</cite>` and `<ref id="kb-7"/>`."""
    for match in _TAGGED.finditer(visible) if "<" in visible else ():
        if match["name"]:
            yield Marker(*match.span(), match["name"], prose=match["words"] or "")
            continue
        before = text[max(0, match.start() - 12) : match.start()]
        is_bare = match["tag"] == "sup" and "[" not in match["numbers"]
        # m<sup>2</sup>, 10<sup>3</sup> and <sup>14</sup>C cite nothing, though "at 07:40<sup>1</sup>" does.
        is_power = _HAS_A_POWER.search(before)
        is_isotope = text[match.end() : match.end() + 1].isupper()
        if not (is_bare and (is_power or is_isotope or sources.holds(before[-4:] + match[0]))):
            yield from (Marker(*match.span(), name) for name in numbers_in(match["numbers"]))
