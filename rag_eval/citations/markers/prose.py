"""Sources named in words: "according to passage 2", "(Passages 1 and 3)", and "[Lähde 1]" in any language."""

import re
from collections.abc import Iterator

from rag_eval.citations.markers.marker import Marker
from rag_eval.citations.sources import LABEL, SOURCE_ABROAD, Sources

_NOUNS = ("passage", "source", "document", "doc", "context", "excerpt", "chunk", *SOURCE_ABROAD)
_NUMBER = r"#?\d{1,2}(?![\w%]|[.,:/]\d)"
_MENTION = re.compile(
    rf"\b(?P<noun>{'|'.join(_NOUNS)})(?P<plural>s)? (?P<numbers>{_NUMBER}"
    rf"(?:(?: ?[-–&] ?|,? and |, ?){_NUMBER}(?(plural)|(?=[,).]| and|$))){{0,20}})",
    re.IGNORECASE,
)
_LEADS_IN = re.compile(r"(?:[(（*“] ?|\b(?:according to|see|per|in|from|based on|by) |\d[,;] |\d and )$", re.IGNORECASE)
_REPORTS = re.compile(r":| (?:also )?(?:say|state|mention|note|report|describe|explain|show|indicate|suggest|confirm)")
_UNITS = re.compile(r" (?:times|days|weeks|months|years|hours|minutes|million|billion|percent)\b")
_OF_OTHER = re.compile(r" of (?!the (?:provided|given|retrieved|context|sources|passages|documents))")
_HINT = re.compile(r"[^\W\d] #?\d")
# The vowel signs of Indic scripts and Thai are not word characters to `re`.
_LETTER = r"(?:[^\W\d_]|[\u0900-\u0e4e])"
_WORDED = re.compile(
    rf"[\[(（【](?P<word>{_LETTER}{{2,20}}+)(?:\.? [#№]? ?|: ?|(?<=[\u0e00-\uffff]))"
    r"(?P<numbers>\d{1,2}+(?:(?:[,;] ?| [^\W\d]{1,3} )(?:(?P=word) ?)?\d{1,2}+){0,9}+)"
    rf"(?: ?[,;|/–-] ?{_LETTER}{{1,12}}\.?:? ?\d{{1,4}}(?:[-–]\d{{1,4}})?)?[\])）】]"
)
_ENDS_A_CLAUSE = re.compile(r"[ \t]*(?:[^\w\s]|\n|$)")
# What else is counted in English. In other languages, only the sources can tell.
_COUNTED = re.compile(
    r"(?:step|option|fig(?:ure)?|table|section|sec|chapter|part|page|pp|article|art|clause|rule|item|point|note|phase"
    r"|stage|level|tier|type|class|grade|group|day|week|month|year|age|version|line|appendix|annex|schedule|question"
    r"|example|case|method|zone|room|gate|floor|season|episode|book|vol(?:ume)?|no|top|max|min|total|score|answer"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:s|uary|ruary|ch|il|e|y|ust|tember|ober|ember)?",
    re.IGNORECASE,
)


def worded(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    """Read a word and a number in brackets, with or without a page: `(Fuente 1)`, `[Chunk 1 | Page: 4]`.

    A word that is not known to mean a source counts if the answer uses it as one: for at least one context, in square
    brackets or at the end of a clause, and where no source has such a word of its own.
    """
    found = [(match, re.findall(r"\d+", match["numbers"])) for match in _WORDED.finditer(visible)]
    fitting = {
        match["word"]
        for match, names in found
        if any(map(sources.resolve, names)) and (match[0][0] in "[【" or _ENDS_A_CLAUSE.match(text, match.end()))
    }
    for match, names in found:
        word = match["word"]
        is_likely = word in fitting and not _COUNTED.fullmatch(word) and (match[0][0] in "[【" or not word.islower())
        if re.fullmatch(LABEL, word, re.IGNORECASE):
            is_own = not all(map(sources.resolve, names)) and sources.holds(f"{word} {names[0]}")
        else:
            is_own = not is_likely or sources.holds(f"{word} ") or sources.holds(f"{word.lower()} {names[0]}")
        if not is_own:
            yield from (Marker(*match.span(), str(int(name))) for name in names)


def mentions(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    lowered = visible.lower()
    if not any(noun in lowered for noun in _NOUNS) or not _HINT.search(lowered):
        return
    for match in _MENTION.finditer(visible):
        start, end = match.span()
        before = text[max(0, start - 16) : start]
        # The words that lead into a mention are known only in English.
        is_cued = match["noun"].lower() in ("passage", *SOURCE_ABROAD) or _LEADS_IN.search(before)
        is_cued = is_cued or _REPORTS.match(text, end)
        if not is_cued or _UNITS.match(text, end):
            continue
        names = _numbers(match["numbers"])
        # The sources may speak of a "Document 7" of their own, and "document 5 of the pack" is none of the prompt's.
        if not all(map(sources.resolve, names)) and (sources.holds(match[0]) or _OF_OTHER.match(text, end)):
            continue
        if before.endswith("(") and text.startswith(")", end):
            yield from (Marker(start - 1, end + 1, name) for name in names)
        else:
            yield from (Marker(start, end, name, prose=text[start:end]) for name in names)


def is_in_words(written: str) -> bool:
    """Tell whether a marker is worded like prose: "passage 2" or "(Passage 2)", but not "[Source 2]"."""
    return bool(_MENTION.match(written.removeprefix("(")))


def _numbers(listed: str) -> list[str]:
    ranges = re.findall(r"(\d+)(?: ?[-–] ?(\d+))?", listed)
    return [str(number) for first, last in ranges for number in range(int(first), max(int(first), int(last or 0)) + 1)]
