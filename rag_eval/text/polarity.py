"""Negations, questions that take a yes or a no, and replies that give one."""

import re

from rag_eval.text.sentences import split_sentences

_ENGLISH = "not no never none nor neither without cannot hardly rarely nothing nobody"
_NEGATION_WORDS = f"""
    {_ENGLISH} nicht nie kein keine keinen keinem keiner keines ohne non ne pas jamais sans nunca sin não niet geen
    не нет ни без
"""
ENGLISH_NEGATIONS = frozenset(_ENGLISH.split())
_UNSPACED_NEGATIONS = "不 没 沒 未 无 無 非 ない ません"
NEGATIONS = frozenset(f"{_NEGATION_WORDS} {_UNSPACED_NEGATIONS}".split())
NEGATION = re.compile(
    rf"(?<![^\W_])(?:{'|'.join(_NEGATION_WORDS.split())})(?![^\W_])|n['’]t\b|{'|'.join(_UNSPACED_NEGATIONS.split())}",
    re.IGNORECASE,
)
"""Finds any of `NEGATIONS`, or a contraction such as "isn't"."""

_AUXILIARY = (
    r"(?:am|is|are|was|were|do|does|did|has|have|had|can|could|will|would|shall|should|may|might|must|won|"
    r"ist|sind|kann|können|darf|gibt|hat|muss|est-ce)(?:n?['’]t)?"
)
_CLOSED = re.compile(
    rf"(?:^\W*|, ){_AUXILIARY} (?!you (?:please )?(?:tell|explain|give|list|show|know))", re.IGNORECASE
)
# A "when" that a comma closes is a condition, and asks nothing.
_OPEN = re.compile(
    r"(?:^\W*(?!when\b[^,]*,)|, (?:\w+ )?)(?:what|which|who|whom|whose|when|where|why|how)\b", re.IGNORECASE
)
_YES, _NO = r"yes|yeah|yep|true|correct|ja|oui|sí|sim|да|是的", r"no|nope|false|nein|non|não|нет|不是"
_STATED = re.compile(
    r"(?:^\W*|\banswer(?: to [^.:]{1,30})?(?: is|:)\W*|\b(?:so|therefore|summary|short|conclusion|provided)[,:] )"
    rf"(?:(?P<yes>{_YES})(?=\s*(?:[^\w\s]|$))|(?P<bare>yes\b)|(?P<no>{_NO})(?=\s*(?:[,.:;!，。(*]|[-–—] |$|\n)"
    r"| (?:it|you|they|we|he|she|there|the)\b))",
    re.IGNORECASE,
)


def is_turned(first: str, second: str) -> bool:
    """Tell whether one text has a negation, and the other none."""
    return bool(NEGATION.search(first)) != bool(NEGATION.search(second))


def closed_question(text: str) -> str | None:
    """Return the first sentence that asks, if a yes or a no would answer it."""
    sentences = [text[start:end] for start, end in split_sentences(text)]
    asking = next((each for each in sentences if each.endswith(("?", "？"))), sentences[-1] if sentences else "")
    is_closed = _CLOSED.search(asking) and not _OPEN.search(asking)
    return asking if is_closed or asking.rstrip("?？").endswith("吗") else None


def is_yes_or_no_question(text: str) -> bool:
    return closed_question(text) is not None


def stated_polarity(text: str) -> bool | None:
    """Return True for a reply that says yes outright, False for no, and None for neither or both."""
    stated = {match.lastgroup != "no" for match in _STATED.finditer(text)}
    is_both = re.match(r"\W*(?:yes\W+(?:(?:and|or) )?no|no\W+(?:(?:and|or) )?yes)\s*(?:[^\w\s]|$)", text, re.IGNORECASE)
    return stated.pop() if len(stated) == 1 and not is_both else None


def without_polarity(text: str) -> str:
    """Return the reason that follows an opening yes or no."""
    return re.sub(rf"^\W*(?:{_YES}|{_NO})\s*[,.:;!，。-]\s*(?=\w)", "", text, flags=re.IGNORECASE)
