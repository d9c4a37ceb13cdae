"""The scorers of RULER and RULERv2."""

import re
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

_CONTROL = re.compile(r"[\x00-\x1f]")
_DOCUMENT_HEADER = re.compile(r"Document \d+:")
_STATED_LETTER = re.compile(r"answer[*_]{0,2}\s*:[\s*_]{0,2}\s*([a-z])(?![a-z0-9])", re.IGNORECASE)
_BOX = "\\boxed"


def official_score(scorer: str, reply: str, references: Sequence[str]) -> float:
    scores = reference_scores(scorer, reply, references)
    return max(scores) if scorer in ("part", "soft_part") else sum(scores) / len(scores)


def reference_scores(scorer: str, reply: str, references: Sequence[str]) -> list[float]:
    text = scored_text(scorer, reply)
    if scorer == "choice":
        letter = boxed_letter(text) or "".join(_STATED_LETTER.findall(text)[-1:]).upper()
        return [float(letter == reference) for reference in references]
    text = text.lower()
    if scorer in ("all", "part"):
        return [float(reference.lower() in text) for reference in references]
    return [_soft(text, reference.lower()) for reference in references]


def scored_text(scorer: str, reply: str) -> str:
    """Return the part of a reply that counts."""
    if scorer in ("all", "part"):
        return _CONTROL.sub("\n", reply.strip()).strip()
    if scorer == "soft_last":
        return reply.split("\n\n")[-1]
    return _without_documents(reply) if scorer == "soft_part" else reply


def boxed_letter(text: str) -> str | None:
    _, box, rest = text.rpartition(_BOX)
    if not box or not rest.startswith("{"):
        return None
    depth = 0
    for end, character in enumerate(rest):
        depth += (character == "{") - (character == "}")
        if depth == 0:
            inside = rest[1:end].strip()
            return inside.upper() if len(inside) == 1 else "".join(re.findall(r"\b[A-Z]\b", inside)[-1:]) or None
    return None


def _soft(text: str, reference: str) -> float:
    if reference in text:
        return 1.0
    words = reference.split()
    return max(0.0, 1 - Levenshtein.distance(text.split(), words) / len(words))


def _without_documents(text: str) -> str:
    """Drop each copied document, from its header to the next empty line."""
    kept, start = [], 0
    while (header := _DOCUMENT_HEADER.search(text, start)) and (end := text.find("\n\n", header.end())) >= 0:
        kept.append(text[start : header.start()])
        start = end + 2
    return "".join(kept) + text[start:]
