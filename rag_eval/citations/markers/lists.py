"""A closing list of sources: its entries under a heading, or a last line such as `SOURCES: a.md, b.md`."""

import re
from collections.abc import Iterator

from rag_eval.citations.markers.marker import HIDDEN, Marker
from rag_eval.citations.names import FILE_ENDING, SOURCES, is_file
from rag_eval.citations.sources import Sources

_USED = "used|consulted|cited|referenced|utilizadas|consultadas|utilisées|consultées"
_HEADING = re.compile(
    rf"(?:\n[ *#]{{0,6}}(?i:(?:{SOURCES})(?: (?:{_USED}))?)|SOURCES?(?=\**:))(?:(?P<alone>[*:： ]{{0,5}}\r?\n)|\**:\**)"
)
_ENTRY = re.compile(
    r"^[ \t*•-]*+(?:\[\^?(?P<number>\d{1,3})\]:?|\d{1,3}[.)])?[ *]*+"
    rf"(?:`?(?P<file>[^\s`*\[\]()\"“:]{{1,200}}?{FILE_ENDING.pattern})`?)?"
    r"(?:[^\n\"“]{0,100}+[\"“](?P<quote>[^\n\"”]{20,1000}+)[\"”][.* ]*$)?",
    re.MULTILINE,
)
_BIBLIOGRAPHIC = re.compile(r"://|\bet al\b|[(,] ?(?:19|20)\d\d[).,;]|\b[A-Z]\.[, ]")
_LONGEST_LINE, _LONGEST_LIST = 1000, 4000


def list_start(text: str, earliest: int = 0) -> int:
    """Return the offset after a line that only says "Sources", or the text's length if there is none."""
    return next((heading.end() for heading in _headings(text, earliest) if heading["alone"]), len(text))


def _headings(text: str, earliest: int) -> list[re.Match[str]]:
    return list(_HEADING.finditer(text, earliest)) if "\n" in text or "SOURCE" in text else []


def is_entry(text: str, at: int) -> bool:
    """Tell whether the line at this offset describes a source. If it is a sentence, a judge must read it."""
    line = text[max(0, at - _LONGEST_LINE) : at].rpartition("\n")[2] + text[at : at + _LONGEST_LINE].partition("\n")[0]
    first, *others = line.split("[")
    words = (first + "".join(piece.partition("]")[2] for piece in others)).strip(" \t\r-*")
    is_sentence = words.endswith(("。", "！")) or (words.endswith((".", "!")) and len(words.split()) > 3)
    return not is_sentence or _BIBLIOGRAPHIC.search(words) is not None


def entries(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read what an entry of a closing list of sources says beside its number: a file's name, and a quote."""
    for entry in _ENTRY.finditer(text, list_start(visible, max(0, len(text) - _LONGEST_LIST))):
        file, quote = entry["file"], entry["quote"]
        # A file that a passage speaks of may be named in its own right.
        is_unknown = file and not sources.resolve(file) and not sources.holds(file)
        if is_unknown and any(is_file(context.document or "") for context in sources.contexts):
            yield Marker(*entry.span("file"), file, is_listed=True)
        name = entry["number"] or (file if file and sources.resolve(file) else None)
        before = text[entry.start() : entry.start("quote") - 1].rstrip(" *")
        if name and quote and _is_wording(quote, before) and not _BIBLIOGRAPHIC.search(before):
            yield Marker(entry.start("quote") - 1, entry.end("quote") + 1, name, quote, is_listed=True)


def _is_wording(quote: str, before: str) -> bool:
    """Tell a quote from a title, which stands in quotation marks too, but is no sentence and has more capitals."""
    words = [word for word in quote.split() if len(word) > 3]
    is_sentence = quote.endswith((".", "…", "。")) or (len(words) > 4 and before.endswith((":", "-", "–", "—")))
    return is_sentence and (quote.endswith("。") or 2 * sum(word[0].isupper() for word in words[1:]) < len(words))


def last_line(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read the names that follow the last "Sources:", up to an empty line."""
    for heading in _headings(visible, max(0, len(text) - _LONGEST_LIST))[-1:]:
        listed = visible[heading.end() :].strip().partition("\n\n")[0]
        names = [name for line in listed.split("\n") if HIDDEN not in line for name in sources.names_in(line)]
        # In capitals it is LangChain's format. Otherwise it may be prose, and counts where it names contexts or files.
        is_formal = "SOURCE" in heading[0] and ":" in heading[0]
        for name in names:
            if sources.is_name(name) or (is_formal and len(name.split()) <= 4):
                yield Marker(heading.start(), visible.index(listed, heading.end()) + len(listed), name, is_listed=True)
