"""Sources cited by name: `[refunds.md]`, `[Source: refunds.md]`, `【4:0†source】` and a last line `SOURCES: a, b`."""

import re
from collections.abc import Iterator

from rag_eval.citations.markers.marker import HIDDEN, UNLINKED, Marker
from rag_eval.citations.markers.numbers import BIBLIOGRAPHIC, LIST_HEADING
from rag_eval.citations.names import FILE, FILE_ENDING, LOCATOR, split_locator
from rag_eval.citations.sources import LABEL, Sources

_BRACKET = re.compile(r"[\[［【]\^?([^\[\]［］【】\n\x00]{1,300}+)[\]］】](?:\(([^\s)]{1,2000}+)\))?")
_PARENTHESIS = re.compile(rf"\({LABEL}: ?([^()\n\x00]{{1,300}}+)\)", re.IGNORECASE)
_LABELLED = re.compile(rf"(?:{LABEL}(?:[ _]?id)?|id|file) ?[:：=] ?(.+)", re.IGNORECASE)
_ASSISTANTS = re.compile(r"\d+:\d+†(.*)")
_SOURCES_LINE = re.compile(r"(?:\n[ *#]{0,6}(?i:sources?)|SOURCES?)\**:\**")
_SEPARATOR = re.compile(r"[,;，、\n]")
_NOTHING = ("", "none", "n/a", "na")
_LONGEST_LIST = 4000
_ENTRY = re.compile(
    r"^[ \t*•-]*+(?:\[\^?(?P<number>\d{1,3})\]:?|\d{1,3}[.)])?[ *]*+"
    rf"(?:`?(?P<file>[^\s`*\[\]()\"“:]{{1,200}}?{FILE_ENDING.pattern})`?)?"
    r"(?:[^\n\"“]{0,100}+[\"“](?P<quote>[^\n\"”]{20,1000}+)[\"”][.* ]*$)?",
    re.MULTILINE,
)


def bracketed(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    markers = [Marker(*m.span(), name) for m in _BRACKET.finditer(visible) for name in _names(m[1], m[2], sources)]
    for match in _PARENTHESIS.finditer(visible):
        # "(Source: WHO)" is as often a remark as a citation.
        given = _without_sections(_split(match[1], sources), sources)
        names = [name for name in given if _names_a_source(name, sources)]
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
        return _without_sections(_split(labelled[1], sources), sources)
    names = _without_sections(_split(inside, sources), sources)
    # What the format for numbers turned down stays turned down.
    is_cited = names and all(
        not name.isdigit() and (sources.named(name) or _is_like_an_id(name, sources)) for name in names
    )
    return names if is_cited else []


def _without_sections(names: list[str], sources: Sources) -> list[str]:
    """Drop what follows a file's name and is no source, as in [rules.pdf, Late fees]: it says where in the file."""
    if len(names) < 2 or not _is_file(names[0]):
        return names
    return [name for name in names if _is_file(name) or (sources.named(name) and not name.isdigit())]


def _is_file(name: str) -> bool:
    return FILE.fullmatch(split_locator(name)[0]) is not None


def _names_a_source(name: str, sources: Sources) -> bool:
    return bool(sources.resolve(name) or _is_file(name)) or (name.isdecimal() and len(name) <= 2)


def _is_like_an_id(name: str, sources: Sources) -> bool:
    """Tell whether it is a file name, or `kb-9` beside a context `kb-1`: a citation of something not retrieved."""
    stem = name.rstrip("0123456789")
    return bool(_is_file(name)) or (stem != name and stem in sources.id_stems)


def _split(names: str, sources: Sources) -> list[str]:
    if sources.named(names) and len(FILE_ENDING.findall(names)) < 2:
        return [names.strip()]
    found: list[str] = []
    for part in _SEPARATOR.split(names):
        name = part.strip(f" \t\r-*•.[]{HIDDEN}")
        name = labelled[1] if (labelled := _LABELLED.fullmatch(name)) else name
        if LOCATOR.fullmatch(name) and not sources.resolve(name):
            found[-1:] = [f"{last}, {name}" if _is_file(last) else last for last in found[-1:]]
        elif name.lower() not in _NOTHING:
            found.append(name)
    return found


def entries(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read what an entry of a closing list of sources says beside its number: a file's name, and a quote."""
    heading = LIST_HEADING.search(visible, max(0, len(text) - _LONGEST_LIST))
    has_files = heading and any(_is_file(context.document or "") for context in sources.contexts)
    for entry in _ENTRY.finditer(text, heading.end()) if heading else ():
        file, quote = entry["file"], entry["quote"]
        # A file that a passage speaks of may be named in its own right.
        if file and has_files and not sources.resolve(file) and not sources.holds(file):
            yield Marker(*entry.span("file"), file, is_listed=True)
        name = entry["number"] or (file if file and sources.resolve(file) else None)
        before = text[entry.start() : entry.start("quote") - 1].rstrip(" *")
        if name and quote and _is_wording(quote, before) and not BIBLIOGRAPHIC.search(before):
            yield Marker(entry.start("quote") - 1, entry.end("quote") + 1, name, quote, is_listed=True)


def _is_wording(quote: str, before: str) -> bool:
    """Tell a quote from a title, which stands in quotation marks too, but is no sentence and has more capitals."""
    words = [word for word in quote.split() if len(word) > 3]
    is_sentence = quote.endswith((".", "…", "。")) or (len(words) > 4 and before.endswith((":", "-", "–", "—")))
    return is_sentence and (quote.endswith("。") or 2 * sum(word[0].isupper() for word in words[1:]) < len(words))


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
