"""Small edits that make a supported claim false. RAGTruth's answers hold too few contradictions to fit on alone."""

import random
import re

_OPPOSITES = (
    "more/less higher/lower larger/smaller increase/decrease increases/decreases before/after hot/cold high/low "
    "first/last top/bottom long/short longer/shorter best/worst most/least always/never minutes/hours days/weeks "
    "inside/outside same/different add/remove good/bad large/small with/without above/below all/none"
)
_OPPOSITE = {a: b for pair in _OPPOSITES.split() for a, b in (pair.split("/"), pair.split("/")[::-1])}
_NUMBER = re.compile(r"(?<![\w.,/])\d+(?![\w/]|[.,]\d)")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]{2,}\b")


def plant(claim: str, context: str, chance: random.Random) -> dict[str, str]:
    """The claim with each kind of fault that it allows. Replacements come from the context where they can."""
    edits = {
        "number": _swap(_NUMBER, claim, [*_NUMBER.findall(context)[:3], str(chance.randint(2, 99))], chance),
        "name": _swap(_NAME, claim, [*_NAME.findall(context)[:3], "Hartley"], chance),
        "negation": _negate(claim),
        "opposite": re.sub(rf"\b(?:{'|'.join(_OPPOSITE)})\b", lambda word: _OPPOSITE[word[0]], claim, count=1),
    }
    return {kind: edited for kind, edited in edits.items() if edited != claim}


def _swap(pattern: re.Pattern[str], claim: str, others: list[str], chance: random.Random) -> str:
    others = [other for other in others if other not in claim]
    return pattern.sub(chance.choice(others), claim, count=1) if others else claim


def _negate(claim: str) -> str:
    if " not " in claim:
        return claim.replace(" not ", " ", 1)
    return re.sub(r"\b(is|are|was|were|can|will|should|must)\b", r"\1 not", claim, count=1)
