"""Answers that name the right thing only among several others."""

import re
from collections.abc import Callable
from statistics import fmean

_SEPARATOR = re.compile(r"(?:,(?!\d{3})|[;，、\n]|\s/\s|\b(?:or|oder)\b|或者?)+", re.IGNORECASE)
_OR = re.compile(r"\b(?:or|oder)\b|或", re.IGNORECASE)
_DOUBT = re.compile(
    r"\b(?:either|(?:could|may|might) be|maybe|perhaps|possibl[ey]|one of|candidates|options|entweder)\b", re.IGNORECASE
)
_ITEM_TERMS, _LONGEST_ITEM = 4, 250


def may_be_a_list(answer: str) -> bool:
    """Rule out most answers without splitting them into words."""
    items = _SEPARATOR.split(answer)
    # A calculation and a table of values are no lists of guesses.
    is_working = "=" in answer or answer.count(": ") > 1
    return not is_working and (len(items) > 3 or bool(_OR.search(answer))) and max(map(len, items)) <= _LONGEST_ITEM


def lists_candidates(answer: str, wanted: set[str], new_terms: Callable[[str], set[str]]) -> bool:
    """Tell whether the answer is a list of alternatives, of which one alone has the wanted terms.

    `new_terms` gives a text's terms less the question's.
    """
    parts = [part for part in _SEPARATOR.split(_DOUBT.sub("", answer)) if new_terms(part)]
    place = next((place for place, part in enumerate(parts) if wanted <= new_terms(part)), None)
    if place is None or len(new_terms(parts[place]) - wanted) > (1 if place else _ITEM_TERMS):
        return False
    # A sentence has commas, "or" and "may be" for other reasons too, but its parts are clauses and not items.
    is_hedged, has_or = bool(_DOUBT.search(answer)), bool(_OR.search(answer))
    is_alone = new_terms(parts[place]) == wanted and len(parts[place].split()) <= len(wanted) + 3
    longest = _ITEM_TERMS * (2 if is_hedged or is_alone else 1)
    others = [part for part in parts if not wanted <= new_terms(part)]
    items = [part for part in others if len(new_terms(part) if part is parts[0] else part.split()) <= longest]
    if not is_hedged and len(others) < 3:
        items = [part for part in items if _has_a_number(new_terms(part)) == _has_a_number(wanted)]
    is_bare = not place or len(parts[place].split()) <= 2 * len(wanted) + 2
    is_list = is_hedged or has_or or fmean(len(new_terms(part)) for part in parts) <= _ITEM_TERMS
    least = (1 if is_hedged else 2) if has_or else 3
    return is_bare and is_list and len(items) >= max(least, 0.75 * len(others))


def _has_a_number(terms: set[str]) -> bool:
    return any(term[0].isdigit() for term in terms)
