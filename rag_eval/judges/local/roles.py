"""How the local judge tells an answer's claims from its refusals and asides, and a refusal from an answer."""

import math
import threading
import time
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rag_eval.errors import DataError
from rag_eval.judges.base import Role
from rag_eval.judges.claims import Statement
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.local import role_model
from rag_eval.judges.local.role_model import ASIDE, CLAIM, INSTEAD, REFUSAL, Floats
from rag_eval.judges.words import WordJudge
from rag_eval.text.refusals import is_plain_refusal
from rag_eval.text.sentences import split_sentences

# To set a claim aside hides an invention, so another class must beat it by these log-odds.
_LEAN = np.array([0, 0.5, 2, 1], np.float32)
# A list's items are steps and facts, which are often worded like advice.
_LISTED_LEAN = np.array([0, 1, 0.5, 0], np.float32)
# Likewise a refusal's claims are not checked, so a reply with any leans towards being an answer.
_MIXED_LEAN = 0.5
# A passage's sentence that shares this much of a statement's letters may be its source, and the claim's odds rise
# with their likeness. A clear refusal is like the passages on its subject too, so only the same words overturn one.
_SHARED_LETTERS, _UNLIKE, _RISE, _MOST_RISE = 0.3, 0.55, 12, 3
_SAME_LETTERS, _SAME = 0.5, 0.95
_NEAREST, _SHORTEST_SOURCED, _MOST_COMPARED = 2, 15, 12
_SECONDS_BEFORE_RELOADING = 3600


def read_roles(exchange: Exchange) -> Roles:
    classes = _classes(exchange.statements, exchange.passages)
    refused = is_plain_refusal(exchange.reply) or _refuses(exchange, classes)
    # Unless the reply refuses, a remark on what the sources cover is checked, since it may be invented.
    roles: dict[int, Role] = {CLAIM: "claim", REFUSAL: "refusal", ASIDE: "aside"}
    roles[INSTEAD] = "aside" if refused else "claim"
    return exchange.with_roles([roles[each] for each in classes], refused=refused)


class RefusalReader(WordJudge):
    """The judge of every answer that a monitor receives. It only tells refusals from answers, and that cheaply.

    While the encoder cannot be loaded it goes by the short list of refusals, and `problem` says why.
    """

    def __init__(self, problem: str | None = None) -> None:
        """Given a `problem`, it never tries to load the encoder."""
        self.problem, self._next_try = problem, math.inf if problem else 0
        # Or each waiting thread would try to load it too.
        self._turn = threading.Lock()

    def sentences(self, exchange: Exchange) -> Roles:
        return Roles([], [], is_plain_refusal(exchange.reply) or self._refuses(exchange))

    def _refuses(self, exchange: Exchange) -> bool:
        """Decide much as `read_roles` does, but give the encoder only what letters leave in doubt."""
        if not _could_end_in_refusal(exchange.reply):
            return False
        # Letters lean towards a refusal, so what they take for an answer is one.
        guesses = [role_model.class_by_letters(each.words) for each in exchange.statements]
        if not _refuses(exchange, guesses, roughly=True):
            return False
        with self._turn:
            if time.monotonic() < self._next_try:
                return False
            try:
                doubtful = [each for each, guess in zip(exchange.statements, guesses, strict=True) if guess != CLAIM]
                read, self.problem = dict(zip(doubtful, _classes(doubtful, exchange.passages), strict=True)), None
            except (DataError, ImportError) as error:
                self.problem, self._next_try = str(error), time.monotonic() + _SECONDS_BEFORE_RELOADING
                return False
        return _refuses(exchange, [read.get(each, CLAIM) for each in exchange.statements], roughly=True)


def _could_end_in_refusal(reply: str) -> bool:
    """A refusal makes no claim after it last refuses, so the last sentence alone settles most answers."""
    guesses = (role_model.class_by_letters(reply[start:end]) for start, end in reversed(split_sentences(reply)))
    return next((each for each in guesses if each != INSTEAD), CLAIM) == REFUSAL


def _classes(statements: Sequence[Statement], passages: Sequence[str]) -> list[int]:
    # Code is a claim, and "Passage 2:" is an aside, by syntax alone.
    prose = [each for each in statements if each.kind != "code" and any(map(str.isalnum, each.text))]
    odds = dict(zip(prose, _odds(tuple(each.words for each in prose)), strict=True)) if prose else {}
    return [
        _class(each, odds[each], passages) if each in odds else CLAIM if each.kind == "code" else ASIDE
        for each in statements
    ]


# A system words its refusals in a few ways, and says each many times.
@lru_cache(maxsize=1024)
def _odds(texts: tuple[str, ...]) -> Floats:
    return role_model.class_odds(texts)


def _class(statement: Statement, odds: Floats, passages: Sequence[str]) -> int:
    odds = odds - _LEAN - _LISTED_LEAN * statement.is_listed
    if odds.argmax() != CLAIM and statement.kind != "lead":
        is_clear = odds.max() - odds[CLAIM] > _MOST_RISE
        likeness = _likeness_to_passages(statement.words, passages, _SAME_LETTERS if is_clear else _SHARED_LETTERS)
        odds[CLAIM] += math.inf if likeness >= _SAME else np.clip(_RISE * (likeness - _UNLIKE), 0, _MOST_RISE)
    return int(odds.argmax())


def _likeness_to_passages(text: str, passages: Sequence[str], least_shared: float) -> float:
    """Return how near in meaning the closest sentence of the passages is, or 0 if none has much of its wording."""
    if len(text.encode()) < _SHORTEST_SOURCED:
        return 0
    letters = role_model.letter_sequences(text)
    held = np.zeros(2**role_model.BUCKET_BITS, bool)
    held[letters] = True
    shares = {
        sentence: held[theirs].sum() / max(len(letters), len(theirs) / 2)
        for passage in passages
        for sentence, theirs in _lettered_sentences(passage)
    }
    nearest = sorted((each for each in shares if shares[each] >= least_shared), key=shares.__getitem__)
    return float(role_model.likeness(text, nearest[-_NEAREST:]).max()) if nearest else 0


@lru_cache(maxsize=32)
def _lettered_sentences(passage: str) -> list[tuple[str, role_model.Buckets]]:
    sentences = (passage[start:end] for start, end in split_sentences(passage))
    return [(sentence, role_model.letter_sequences(sentence)) for sentence in sentences]


def _counts(statement: Statement, found: int) -> bool:
    """Tell whether it bears on the reply being a refusal, as asides and headings do not."""
    return found != ASIDE and (statement.kind != "lead" or found != CLAIM)


def _refuses(exchange: Exchange, read: Sequence[int], *, roughly: bool = False) -> bool:
    """Tell whether the reply answers no part of the question, from its statements' classes.

    `roughly` compares them with the question by letters, which is far cheaper than by meaning.
    """
    question = exchange.question
    said = [(each.words, found) for each, found in zip(exchange.statements, read, strict=True) if _counts(each, found)]
    classes = {found for _, found in said}
    if REFUSAL not in classes or CLAIM not in classes:
        return REFUSAL in classes
    if [found for _, found in said if found != INSTEAD][-1] == CLAIM:
        return False
    weights = role_model.shipped()["mixed_by_letters" if roughly else "mixed"]
    return bool(question.strip() and mixed_signs(question, said, roughly=roughly) @ weights > _MIXED_LEAN)


def mixed_signs(question: str, said: Sequence[tuple[str, int]], *, roughly: bool) -> Floats:
    """Describe a reply with both claims and refusals, which is a partial answer or some working that comes to nothing.

    In the second, the refusals come last and restate the question, while the claims are beside it.
    """
    classes = [found for _, found in said]
    claims, refusals = ([text for text, found in said if found == each][-_MOST_COMPARED:] for each in (CLAIM, REFUSAL))
    near = (role_model.likeness_by_letters if roughly else role_model.likeness)(question, [*claims, *refusals])
    ends_without, opens_without = classes[-1] != CLAIM, classes[0] != CLAIM
    nearest = near[: len(claims)].max(), near[len(claims) :].max()
    beside = min(len(classes) - classes.count(CLAIM), 3)
    return np.array([1, ends_without, opens_without and ends_without, beside, *(5 * each for each in nearest)], "f4")
