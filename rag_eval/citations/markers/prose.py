"""Sources that are named in words.

They may stand in a closing list or a last line such as `SOURCES: a.md, b.md`, in a sentence such as "according to
passage 2" or "laut Quelle 2", or by their titles alone.
"""

import re
from collections.abc import Iterator

from rag_eval.citations.markers.marker import HIDDEN, UNLINKED, Marker, numbers_in
from rag_eval.citations.sources import FILE_ENDING, NOTHING, SOURCE_ABROAD, SOURCES, Sources, is_file
from rag_eval.text.markup import plain
from rag_eval.text.normalise import Normalised, normalise
from rag_eval.text.units import UNITS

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
ACCORDING_TO = (
    "laut|gemäß|selon|d'après|d’après|según|de acuerdo con|segundo|de acordo com|secondo|volgens|według|согласно"
)
"""How other languages than English say "according to"."""
_NOUNS = ("passage", "source", "document", "doc", "context", "excerpt", "chunk", *SOURCE_ABROAD)
_NUMBER = r"#?\d{1,2}(?![\w%]|[.,:/]\d)"
_MENTION = re.compile(
    rf"\b(?P<noun>{'|'.join(_NOUNS)})(?P<plural>s)? (?P<numbers>{_NUMBER}"
    rf"(?:(?: ?[-–&] ?|,? and |, ?){_NUMBER}(?(plural)|(?=[,).]| and|$))){{0,20}})",
    re.IGNORECASE,
)
_LEADS_IN = re.compile(r"(?:[(（*“] ?|\b(?:according to|see|per|in|from|based on|by) |\d[,;] |\d and )$", re.IGNORECASE)
_REPORTS = ("say", "state", "mention", "note", "report", "describe", "explain", "show", "indicate", "suggest")
_CREDIT = re.compile(
    rf"(?:^|[(（。]|[.!?] )[ *_#>-]*+(?:{SOURCES})[*_]*+ ?[:：][\s*_-]*+(?P<name>(?:[^()（）\n]|\([^()\n]*+\))++)",
    re.IGNORECASE | re.MULTILINE,
)
_ADDRESS = re.compile(r"https?://[^\s<>()\[\]\"“”]*[\w/]")
_WRITINGS = ("article", "paper", "report", "document", "page", "post", "section", "titled", "entitled")
_AS_WORDS = str.maketrans("_-‑", "   ")
_SHORTEST_TITLE = 4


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


def mentions(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read a word for a source with its number, unless the word is a verb, as in "we source 3 kinds"."""
    lowered = visible.lower()
    for match in _MENTION.finditer(visible) if any(noun in lowered for noun in _NOUNS) else ():
        start, end = match.span()
        before, after = text[max(0, start - 16) : start], text[end : end + 30].removeprefix(" also")
        next_word = after[1:].partition(" ")[0].rstrip(".,")
        # The words around a mention are known only in English.
        is_plain = match["noun"].lower() in ("passage", *SOURCE_ABROAD)
        is_cued = is_plain or _LEADS_IN.search(before) or after.startswith(":") or next_word.startswith(_REPORTS)
        if not is_cued or next_word in UNITS:
            continue
        # "Passage 3-2" is a part of passage 3.
        names = numbers_in(match["numbers"]) or numbers_in(match["numbers"].partition("-")[0])
        # The sources may speak of a "Document 7" of their own, and "document 5 of the pack" is none of the prompt's.
        if all(map(sources.resolve, names)) or not (sources.holds(match[0]) or (next_word == "of" and not is_plain)):
            yield from (Marker(start, end, name, prose=text[start:end]) for name in names)


def is_in_words(written: str) -> bool:
    """Tell whether a marker is worded like prose: "passage 2" or "(Passage 2)", but not "[Source 2]"."""
    return bool(_MENTION.match(written.lstrip("( ")))


def titles(text: str, sources: Sources) -> list[Marker]:
    """Read the sources that an answer with no marker names by address, title or file, or after "Source:"."""
    if linked := [Marker(*url.span(), url[0]) for url in _ADDRESS.finditer(text) if sources.named(url[0])]:
        return linked
    credits = [
        Marker(*credit.span("name"), name[:80])
        for credit in _CREDIT.finditer(text)
        if (name := plain(credit["name"]).strip("_ .")).lower() not in NOTHING
        # A passage may credit a source of its own, which the answer repeats.
        and not sources.holds(credit[0].strip("(.!? "))
    ]
    found = [
        title
        for title in _titles_in(text, sources)
        if any(credit.start <= title.start < credit.end for credit in credits) or _is_cued(text, title)
    ]
    # Words after "Source:" that are no context's title may still describe one, so they are never taken for a miss.
    return found or [credit._replace(name=UNLINKED + credit.name) for credit in credits]


def possible_title(text: str, question: str, sources: Sources) -> str | None:
    """Return words that may name a source, or may only be the answer's subject, as an encyclopedia's titles are.

    They are a context's title, which the answer can have taken neither from the question nor from a passage's text.
    """
    written = (text[title.start : title.end] for title in _titles_in(text, sources))
    names = (each for each in written if " " in normalise(each) and not each.islower())
    return next((name for name in names if name.lower() not in question.lower() and not sources.speaks_of(name)), None)


def _titles_in(text: str, sources: Sources) -> list[Marker]:
    found: dict[int, Marker] = {}
    words = Normalised(text.translate(_AS_WORDS))
    for title, name in sources.titles.items():
        needle = normalise(title.translate(_AS_WORDS))
        for start, end in words.occurrences(needle) if len(needle.encode()) >= _SHORTEST_TITLE else ():
            found.setdefault(start, Marker(start, end, name))
    return sorted(found.values())


def _is_cued(text: str, title: Marker) -> bool:
    """Tell whether the words around a title show it to be a source, and not the answer's subject.

    It has its file's extension or a link, follows "according to", or stands in quotation marks after "the article".
    """
    lead, line = text[max(0, title.start - 30) : title.start], text[title.end : title.end + 80].partition("\n")[0]
    before = " " + lead.lower().rstrip(" *_\"“'‘«")
    cues = tuple(f" {cue}" for cue in ("according to", *ACCORDING_TO.split("|")))
    is_a_writing = lead.endswith(tuple("\"“'‘«*")) and before.endswith(_WRITINGS)
    is_credited = before.endswith(cues) or before.rpartition(" ")[0].endswith(cues)
    return is_a_writing or is_credited or "(http" in line or bool(FILE_ENDING.match(text, title.end))
