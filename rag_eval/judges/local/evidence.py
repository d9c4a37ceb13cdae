"""Finds the few sentences that bear on a claim, in contexts of any length.

It first picks the places that are about the claim, by words and by embedding, and then looks at those places alone.
No place's score depends on the rest of the text, so unrelated passages seldom matter, however many there are.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_eval.judges.local.pieces import Piece, split_pieces
from rag_eval.judges.local.words import GLUE, NOT, term, terms, tokens
from rag_eval.records import Context
from rag_eval.text.literals import stands_in
from rag_eval.weights import pretrained

EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# All in characters. Nearly any word stands somewhere in a long context, so words count only within the neighbourhood.
_NEIGHBOURHOOD = 2400
_PREMISE = 600
_MOST_PLACES, _MOST_CHOSEN = 8, 4
# A stretch with few of a claim's words is searched only if it is this much on the topic, beside the best stretch.
_RELATED = 0.7
_IMPLIED_SCALE = re.compile(
    r"\bin (?:thousands|millions|billions)\b|\((?:\W?m|\W?bn|\W?000s?|millions)\)", re.IGNORECASE
)

Scores = NDArray[np.float32]
"""One for each piece of the contexts."""


@dataclass(frozen=True)
class Found:
    neighbourhood: list[Piece]
    premise: list[Piece]
    best: Piece
    has_implied_scale: bool
    """Whether a context of the premise says that its figures are in thousands, millions or billions."""
    rival: Piece | None
    """In a list of options, the entry that says what the claim says of another."""


class SourceIndex:
    """The contexts of one answer. Its question and its whole text tell which of their stretches are on the topic."""

    def __init__(self, contexts: Sequence[Context], question: str, answer: str) -> None:
        unique = {(context.title, context.text): context for context in reversed(contexts)}
        kept = list(reversed(unique.values()))
        self._pieces = [piece for number, context in enumerate(kept) for piece in split_pieces(number, context)]
        self._scaled = {number for number, context in enumerate(kept) if _IMPLIED_SCALE.search(context.text or "")}
        self._contexts = np.array([piece.context for piece in self._pieces])
        self._vectors = _embed([piece.text for piece in self._pieces])
        self._holders: dict[str, list[int]] = defaultdict(list)
        for number, piece in enumerate(self._pieces):
            for stem in piece.topic:
                self._holders[stem].append(number)
        stretches = np.zeros_like(self._vectors)
        for number, row in enumerate(stretches):
            row += self._vectors[[number, *self._around(number, 2)]].sum(0)
        stretches /= np.linalg.norm(stretches, axis=1, keepdims=True) + 1e-9
        self._on_topic = stretches @ _embed([question, answer]).sum(0) + self._share(_weights(question, 1), 2)

    def find(self, claim: str, setting: str = "") -> Found | None:
        """Return None if the contexts have no text. `setting` is the claim's lead-in, whose words count for less."""
        if not self._pieces:
            return None
        weights = _weights(setting, 0.7) | _weights(claim, 1)
        likeness = self._vectors @ _embed([f"{setting} {claim}"])[0]
        held = self._share(weights, 2)
        scores = (likeness + self._share(weights, 0) + held / 2 + 0.8 * self._on_topic).round(4)
        best = scores.argmax()
        is_on_topic = self._on_topic >= min(self._on_topic[best], _RELATED * self._on_topic[best])
        related = np.flatnonzero(is_on_topic | (held >= 0.5) | (held > held[best]))
        places = related[np.argsort(-scores[related], kind="stable")[:_MOST_PLACES]].tolist()
        order = [number for place in places for number in (place, *self._around(place, 1))]
        order += [number for reach in (2, 4, 30) for place in places for number in self._around(place, reach)]
        near = self._within(_NEIGHBOURHOOD, order)
        named, unnamed = _entries([self._pieces[number] for number in near], f"{setting} {claim}")
        # A claim that names one option of a list would otherwise pass on what is said of the next.
        near = [number for number in near if self._pieces[number] not in unnamed]
        premise = self._premise(weights, near, likeness)
        placed = next((number for number in premise if self._pieces[number].place), premise[0])
        return Found(
            neighbourhood=[self._pieces[number] for number in sorted(near)],
            premise=[self._pieces[number] for number in sorted(premise)],
            best=self._pieces[placed],
            has_implied_scale=any(self._pieces[number].context in self._scaled for number in premise),
            rival=_rival(claim, named, unnamed, [self._pieces[number] for number in near]),
        )

    def _share(self, weights: dict[str, float], reach: int) -> Scores:
        """Return the share of these words that each piece holds, together with those within reach of it."""
        held = np.zeros((len(weights), len(self._pieces)), bool)
        for row, stem in zip(held, weights, strict=True):
            row[self._holders.get(stem, [])] = True
        same = self._contexts[1:] == self._contexts[:-1]
        for _ in range(reach):
            before = held.copy()
            held[:, 1:] |= before[:, :-1] & same
            held[:, :-1] |= before[:, 1:] & same
        shares: Scores = np.array(list(weights.values()), np.float32) @ held / (sum(weights.values()) or 1)
        return shares

    def _premise(self, wanted: dict[str, float], near: list[int], likeness: Scores) -> list[int]:
        """Return sentences that cover the claim's words between them, and unless they cover all, their neighbours."""
        # "Costs $19" under the heading "Basic" is about Basic.
        words = {number: self._pieces[number].topic for number in near}
        counts = Counter(stem for number in near for stem in words[number] if stem in wanted)
        rarity = {stem: wanted[stem] * math.log(1 + len(near) / count) for stem, count in counts.items()}
        weights, total, chosen = dict(rarity), sum(rarity.values()) or 1, list[int]()
        # Words tell less, and the embedding more, the fewer of the claim's words there are to find.
        by_meaning = 1.5 - sum(wanted[stem] for stem in rarity) / (sum(wanted.values()) or 1)
        for _ in range(min(_MOST_CHOSEN, len(near))):
            gains = {n: math.fsum(weights.get(stem, 0) for stem in words[n]) / total for n in near if n not in chosen}
            best = max(gains, key=lambda n: round(gains[n] + by_meaning * float(likeness[n]), 4))
            if chosen and gains[best] < 0.12:
                break
            chosen.append(best)
            weights |= {stem: rarity[stem] / 5 for stem in words[best] if stem in rarity}
        if wanted.keys() <= {stem for number in chosen for stem in words[number]}:
            return self._within(_PREMISE, self._with_needs(chosen))
        alike = max((n for n in near if n not in chosen), key=likeness.__getitem__, default=chosen[0])
        beside = [number for match in chosen for number in self._around(match, 1) if number in near]
        return self._within(_PREMISE, self._with_needs([*chosen, *beside[:2], alike, *beside[2:]]))

    def _with_needs(self, numbers: list[int]) -> list[int]:
        return [number - back for number in numbers for back in (0, *self._pieces[number].needs)]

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


def _entries(pieces: list[Piece], claim: str) -> tuple[list[Piece], list[Piece]]:
    """Return the entries of lists of options that the claim names, and if it names any, those that it does not."""
    entries = [piece for piece in pieces if piece.entry]
    named = [piece for piece in entries if stands_in(piece.entry, claim)]
    return named, [piece for piece in entries if named and piece not in named]


def _rival(claim: str, named: list[Piece], unnamed: list[Piece], near: list[Piece]) -> Piece | None:
    """Return an entry that has half of the claim's words, if no other sentence nearby has as many."""
    words = set(terms(claim)) - GLUE - {stem for piece in named for stem in terms(piece.entry)}
    best = max([*near, *unnamed], key=lambda piece: len(words & piece.topic))
    return best if best in unnamed and NOT not in words and 2 * len(words & best.topic) >= len(words) else None


def _weights(text: str, weight: float) -> dict[str, float]:
    return {stem: weight * (0.3 if stem in GLUE else 1) for stem in terms(text)}


def _embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """Return for each text the mean of its words' vectors, as a unit vector.

    Only the encoder's table of word vectors is used. Its layers would take a minute over 128K tokens.
    """
    words = [" ".join(word.lower() for word in tokens(text) if term(word)) for text in texts]
    with pretrained(EMBEDDER, "AutoModel") as (tokenizer, model):
        ids = tokenizer(words, add_special_tokens=False, truncation=True, max_length=512)["input_ids"] if words else []
        table, centre = _word_vectors(model)
    vectors = np.array([table[each].mean(0) - centre if each else 0 * centre for each in ids]).reshape(-1, len(centre))
    units: NDArray[np.float32] = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    return units


@cache
def _word_vectors(model: Any) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the table, and what its common words share, which would make all texts look alike."""
    table = model.get_input_embeddings().weight.numpy()
    return table, table[1000:30_000].mean(0)
