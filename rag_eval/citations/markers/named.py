"""Sources cited by name: `[refunds.md]`, `[Source: refunds.md]`, `【4:0†source】` and a last line `SOURCES: a, b`."""

import re
from collections.abc import Iterator

from rag_eval.citations.markers.marker import HIDDEN, Marker
from rag_eval.citations.sources import LABEL, Sources

_BRACKET = re.compile(r"[\[［【]\^?([^\[\]［］【】\n\x00]{1,300}+)[\]］】](?:\(([^\s)]{1,2000}+)\))?")
_PARENTHESIS = re.compile(rf"\({LABEL}: ?([^()\n\x00]{{1,300}}+)\)", re.IGNORECASE)
_LABELLED = re.compile(rf"{LABEL} ?[:：] ?(.+)", re.IGNORECASE)
_ASSISTANTS = re.compile(r"\d+:\d+†(.*)")
_FILE = re.compile(r"[\w./-]+\.(?:md|txt|pdf|html?|docx?|rst)(?:#[\w=-]+)?", re.IGNORECASE)
_SOURCES_LINE = re.compile(r"(?:\n[ *#]{0,6}(?i:sources?)|SOURCES?)\**:\**")
_SEPARATOR = re.compile(r"[,;，、\n]")
_NOTHING = ("", "none", "n/a", "na")
_LONGEST_LIST = 4000
UNLINKED = "†"
"""Starts the name of a marker that only the vendor's annotations can resolve."""


def bracketed(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    markers = [Marker(*m.span(), name) for m in _BRACKET.finditer(visible) for name in _names(m[1], m[2], sources)]
    for match in _PARENTHESIS.finditer(visible):
        # "(Source: WHO)" is as often a remark as a citation.
        names = [name for name in _split(match[1], sources) if _names_a_source(name, sources)]
        markers += [Marker(*match.span(), name) for name in names]
    for marker in sorted(markers, key=lambda marker: marker.start):
        # A link's words stay in the prose.
        label, is_link, _ = text[marker.start + 1 : marker.end].partition("](")
        yield marker._replace(prose=label if is_link else "")


def _names(inside: str, link: str | None, sources: Sources) -> list[str]:
    if link:
        return [name for name in (link, inside) if sources.named(name)][:1]
    if assistants := _ASSISTANTS.fullmatch(inside):
        return [assistants[1] if sources.named(assistants[1]) else UNLINKED + inside]
    if labelled := _LABELLED.fullmatch(inside):
        return _split(labelled[1], sources)
    names = _split(inside, sources)
    # What the format for numbers turned down stays turned down.
    is_cited = names and all(
        not name.isdigit() and (sources.named(name) or _is_like_an_id(name, sources)) for name in names
    )
    return names if is_cited else []


def _names_a_source(name: str, sources: Sources) -> bool:
    return bool(sources.resolve(name) or _FILE.fullmatch(name)) or (name.isdecimal() and len(name) <= 2)


def _is_like_an_id(name: str, sources: Sources) -> bool:
    """A file name, or `kb-9` beside contexts called `kb-1` and `kb-2`: a citation of something not retrieved."""
    stem = name.rstrip("0123456789")
    return bool(_FILE.fullmatch(name)) or (stem != name and stem in sources.id_stems)


def _split(names: str, sources: Sources) -> list[str]:
    if sources.named(names):
        return [names.strip()]
    cleaned = (name.strip(f" \t\r-*•.[]{HIDDEN}") for name in _SEPARATOR.split(names))
    return [
        name for name in cleaned if name.lower() not in _NOTHING and not re.fullmatch(r"(?:pp?\.|page) ?[\d–-]+", name)
    ]


def sources_line(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    if "ource" not in visible and "OURCE" not in visible:
        return
    heads = list(_SOURCES_LINE.finditer(visible, max(0, len(text) - _LONGEST_LIST)))
    if not heads:
        return
    head = heads[-1]
    listed = visible[head.end() :].strip().partition("\n\n")[0]
    names = [
        name for line in listed.split("\n") if HIDDEN not in line for name in _split(line.strip(" -*•\r"), sources)
    ]
    # In capitals it is LangChain's format. Otherwise it may be prose, and counts where it names contexts or files.
    is_formal = "SOURCE" in head[0]
    for name in names:
        if _names_a_source(name, sources) or (is_formal and len(name.split()) <= 4):
            yield Marker(head.start(), visible.index(listed, head.end()) + len(listed), name, is_listed=True)
