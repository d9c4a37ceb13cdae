"""What the words of a claim and the entailment model say about its support."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rag_eval.judges.base import Evidence
from rag_eval.judges.claims import Statement
from rag_eval.judges.local.evidence import Found, Piece, Sources
from rag_eval.judges.local.words import GLUE, NOT, term, terms, tokens

Entails = Callable[[str, str], float]
"""The log-odds that a premise entails a hypothesis."""

# About where the entailment model's log-odds level off.
_CERTAIN = 7.0
# Words that agree this far count as one, as "absorbs" and "absorbent" do.
_PREFIX = 5
_FRAGMENT_WORDS = 3
_FIRM_DOUBT, _FIRM_DOUBT_OF_FRAGMENT = 0.7, 0.3


@dataclass(frozen=True)
class Reading:
    signals: dict[str, float]
    evidence: Evidence | None
    reason: str
    """What to say if the claim is found unsupported."""


def read(claim: Statement, question: str, sources: Sources, entails: Entails) -> Reading | None:
    """None when there is no text to read it against."""
    own, asked = terms(claim.text), terms(question)
    found = sources.find(own + asked if claim.restated else own)
    if not found.premise:
        return None
    new = _new_words(claim.text, found.neighbourhood)
    # What the question supplied is not the answer's invention, and "one" is seldom a figure.
    invented = {stem: word for stem, word in new.items() if stem not in asked}
    words = tokens(claim.text)
    figures = {stem: word for word in words if (stem := term(word))[:1].isdigit()}
    figures = {stem: word for stem, word in figures.items() if stem not in asked and word.lower() != "one"}
    numbers = [word for stem, word in figures.items() if stem in invented]
    names = [word for word in words[1:] if word[0].isupper() and len(word) > 2 and term(word) in invented]
    doubt = -max(-1, min(_entailment(claim, found, entails) / _CERTAIN, 1))
    denied = (
        doubt > _FIRM_DOUBT_OF_FRAGMENT if _is_fragment(claim) else doubt > _FIRM_DOUBT and _mirrors(own, found.best)
    )
    signals = {
        "new_share": len(new) / (len(set(own)) + 2),
        "new_count": math.log1p(len(invented)),
        # A contradiction needs only one new word.
        "more_new": math.log(max(len(invented), 1)),
        "new_number": float(bool(numbers)),
        "new_name": float(bool(names)),
        "moved_number": float(_is_moved(figures.keys(), own, found.neighbourhood)),
        "negation": float(_flips(own, found.premise)),
        "doubt": doubt,
        "denied": float(denied),
    }
    return Reading(signals, found.best.place if found.best else None, _reason(numbers + names, list(invented.values())))


def _new_words(text: str, near: list[Piece]) -> dict[str, str]:
    """The claim's words that stand nowhere near its evidence, by their stems."""
    known = {_clipped(stem) for piece in near for stem in piece.terms}
    stems = ((term(word), word) for word in tokens(text))
    return {stem: word for stem, word in stems if stem and stem not in GLUE and _clipped(stem) not in known}


def _clipped(stem: str) -> str:
    return stem if stem[0].isdigit() else stem[:_PREFIX]


def _is_moved(figures: Collection[str], claim: Sequence[str], near: list[Piece]) -> bool:
    """Whether a figure has neither of the neighbouring words that it has in the evidence."""
    known = {pair for piece in near for pair in pairwise(piece.terms)}
    placed = {stem for pair in pairwise(claim) if pair in known for stem in pair}
    return len(claim) > 1 and not placed.issuperset(figures)


def _flips(claim: Sequence[str], premise: list[Piece]) -> bool:
    """Whether a word that one side negates stands on the other side only without a negation."""
    ours, theirs = _polarities([claim]), _polarities([piece.terms for piece in premise])
    return any(ours[stem].isdisjoint(theirs[stem]) for stem in ours.keys() & theirs.keys())


def _polarities(sentences: Sequence[Sequence[str]]) -> dict[str, set[bool]]:
    negated: dict[str, set[bool]] = {}
    for stems in sentences:
        for before, stem in pairwise(["", *stems]):
            negated.setdefault(stem, set()).add(before == NOT)
    return negated


def _mirrors(claim: Sequence[str], piece: Piece | None) -> bool:
    """Whether one sentence is about just what the claim is about, give or take a word."""
    ours, theirs = set(claim) - {NOT}, set(piece.terms if piece else ())
    return len(ours - theirs) <= 1 and len(ours & theirs) >= max(2, 0.4 * len(theirs))


def _is_fragment(claim: Statement) -> bool:
    return claim.restated is not None and len(claim.text.split()) <= _FRAGMENT_WORDS


def _entailment(claim: Statement, found: Found, entails: Entails) -> float:
    premise = " ".join(piece.text for piece in found.premise)
    if claim.restated and _is_fragment(claim):
        return entails(premise, claim.restated)
    if any(_is_copied(claim.text, piece) for piece in found.premise):
        return _CERTAIN
    return max(entails(premise, reading) for reading in (claim.text, claim.restated) if reading)


def _is_copied(text: str, piece: Piece) -> bool:
    """A whole sentence, word for word. A part of one may have lost its "it is a myth that" or its "unless"."""
    ours, theirs = (each.casefold().rstrip(".!。").split() for each in (text, piece.text))
    return ours == theirs or (ours == theirs[1:] and theirs[0].isdigit() and piece.text.split()[1].istitle())


def _reason(particulars: list[str], words: list[str]) -> str:
    if missing := list(dict.fromkeys(particulars or words))[:6]:
        return f"Not found near the closest evidence: {', '.join(missing)}."
    return "Its words are in the contexts, but the closest evidence does not say this."
