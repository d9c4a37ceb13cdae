"""Sources named in words: "according to passage 2", "(Passages 1 and 3)"."""

import re
from collections.abc import Iterator

from rag_eval.citations.markers.marker import Marker
from rag_eval.citations.sources import Sources

_NOUNS = ("passage", "source", "document", "doc", "context", "excerpt", "chunk")
_NUMBER = r"#?\d{1,2}(?![\w%]|[.,:/]\d)"
_MENTION = re.compile(
    rf"\b(?P<noun>{'|'.join(_NOUNS)})(?P<plural>s)? (?P<numbers>{_NUMBER}"
    rf"(?:(?: ?[-–&] ?|,? and |, ?){_NUMBER}(?(plural)|(?=[,).]| and|$))){{0,20}})",
    re.IGNORECASE,
)
_LEADS_IN = re.compile(r"(?:[(（] ?|\b(?:according to|see|per|in|from|based on|by) |\d[,;] |\d and )$", re.IGNORECASE)
_REPORTS = re.compile(r":| (?:also )?(?:say|state|mention|note|report|describe|explain|show|indicate|suggest|confirm)")
_UNITS = re.compile(r" (?:times|days|weeks|months|years|hours|minutes|million|billion|percent)\b")
_OF_OTHER = re.compile(r" of (?!the (?:provided|given|retrieved|context|sources|passages|documents))")
_HINT = re.compile(r"[estck] #?\d")


def mentions(visible: str, text: str, sources: Sources) -> Iterator[Marker]:
    lowered = visible.lower()
    if not any(noun in lowered for noun in _NOUNS) or not _HINT.search(lowered):
        return
    for match in _MENTION.finditer(visible):
        start, end = match.span()
        before = text[max(0, start - 16) : start]
        is_cued = match["noun"].lower() == "passage" or _LEADS_IN.search(before) or _REPORTS.match(text, end)
        if not is_cued or _UNITS.match(text, end):
            continue
        names = _numbers(match["numbers"])
        # The sources may speak of a "Document 7" of their own, and "document 5 of the pack" is none of the prompt's.
        if not all(map(sources.resolve, names)) and (sources.holds(match[0]) or _OF_OTHER.match(text, end)):
            continue
        if before.endswith("(") and text.startswith(")", end):
            yield from (Marker(start - 1, end + 1, name) for name in names)
        else:
            yield from (Marker(start, end, name, prose=match[0]) for name in names)


def _numbers(listed: str) -> list[str]:
    ranges = re.findall(r"(\d+)(?: ?[-–] ?(\d+))?", listed)
    return [str(number) for first, last in ranges for number in range(int(first), max(int(first), int(last or 0)) + 1)]
