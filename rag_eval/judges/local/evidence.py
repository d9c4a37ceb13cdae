"""Finding the few sentences that bear on a claim, in contexts of any length."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rag_eval.judges.base import Evidence
from rag_eval.judges.local.words import terms
from rag_eval.records import Context
from rag_eval.text.sentences import split_sentences

# All in characters. Nearly any word stands somewhere in a long context, so words count only within the neighbourhood.
_NEIGHBOURHOOD = 2000
_PREMISE = 600
_LONGEST_PIECE = 400
_BEST_MATCHES = 40


@dataclass(frozen=True)
class Piece:
    """A sentence of a context, or its title, which has no place in the text."""

    context: int
    text: str
    terms: tuple[str, ...]
    place: Evidence | None


@dataclass(frozen=True)
class Found:
    neighbourhood: list[Piece]
    premise: list[Piece]
    best: Piece | None


class Sources:
    def __init__(self, contexts: Sequence[Context]) -> None:
        unique = {(context.title, context.text): context for context in reversed(contexts)}
        kept = reversed(unique.values())
        self._pieces = [piece for number, context in enumerate(kept) for piece in _pieces(number, context)]
        self._holders: dict[str, list[int]] = defaultdict(list)
        for number, piece in enumerate(self._pieces):
            for term in set(piece.terms):
                self._holders[term].append(number)

    def find(self, claim: Sequence[str]) -> Found:
        """`claim` is the claim's terms."""
        rarity = {
            term: math.log(1 + len(self._pieces) / len(self._holders[term])) for term in claim if term in self._holders
        }
        near = self._neighbourhood(rarity)
        premise = self._premise(claim, near, rarity)
        placed = [self._pieces[number] for number in premise if self._pieces[number].place]
        return Found(
            neighbourhood=[self._pieces[number] for number in sorted(near)],
            premise=[self._pieces[number] for number in sorted(premise)],
            best=placed[0] if placed and rarity else None,
        )

    def _neighbourhood(self, rarity: dict[str, float]) -> list[int]:
        """The best-matching sentences with those around them, best first. Short contexts are taken whole."""
        scores: dict[int, float] = defaultdict(float)
        for term, weight in rarity.items():
            holders = set(self._holders[term])
            for number in holders:
                scores[number] += weight
            for number in {beside for holder in holders for beside in self._around(holder, 1)} - holders:
                scores[number] += weight / 2
        best = heapq.nsmallest(_BEST_MATCHES, scores, key=lambda number: (-scores[number], number))
        order = [number for match in best for number in (match, *self._around(match, 2))]
        return self._within(_NEIGHBOURHOOD, [*order, *range(min(len(self._pieces), 200))])

    def _premise(self, claim: Sequence[str], near: list[int], rarity: dict[str, float]) -> list[int]:
        """Sentences that cover the claim's words between them, and unless they cover all, their neighbours."""
        weights, chosen = dict(rarity), list[int]()
        for _ in range(min(4, len(near))):
            gains = {n: math.fsum(weights.get(term, 0) for term in set(self._pieces[n].terms)) for n in near}
            best = max((number for number in near if number not in chosen), key=gains.__getitem__)
            if chosen and gains[best] < 0.12 * sum(rarity.values()):
                break
            chosen.append(best)
            weights |= {term: rarity[term] / 5 for term in self._pieces[best].terms if term in rarity}
        covered = set(claim) <= {term for number in chosen for term in self._pieces[number].terms}
        beside = [] if covered else [n for reach in (1, 2) for match in chosen for n in self._around(match, reach)]
        return self._within(_PREMISE, chosen + beside)

    def _around(self, number: int, reach: int) -> list[int]:
        others = (number + side * step for step in range(1, reach + 1) for side in (-1, 1))
        context = self._pieces[number].context
        return [other for other in others if 0 <= other < len(self._pieces) and self._pieces[other].context == context]

    def _within(self, budget: int, order: list[int]) -> list[int]:
        taken = []
        for number in dict.fromkeys(order):
            if len(self._pieces[number].text) <= budget:
                budget -= len(self._pieces[number].text)
                taken.append(number)
        return taken


def _pieces(number: int, context: Context) -> Iterator[Piece]:
    if context.title and context.title.strip():
        title = context.title[:_LONGEST_PIECE]
        yield Piece(number, title, tuple(terms(title)), None)
    text = context.text or ""
    for sentence in split_sentences(text):
        for start, end in _cut(text, *sentence):
            place = Evidence(context=context.id, start=start, end=end)
            yield Piece(number, text[start:end], tuple(terms(text[start:end])), place)


def _cut(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A run-on sentence in even parts, cut at a comma or a space where there is one."""
    while end - start > _LONGEST_PIECE:
        target = start + (end - start) // math.ceil((end - start) / (_LONGEST_PIECE * 0.8))
        cuts = (text.find(mark, target - 60, target + 60) + len(mark) for mark in ("; ", ", ", " "))
        cut = next((cut for cut in cuts if cut > target - 60), target)
        yield start, cut
        start = cut
    yield start, end
