"""How the local judge tells an answer's claims from its refusals and asides, and a refusal from an answer."""

import math
import threading
import time
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from rag_eval.errors import DataError
from rag_eval.judges import letters
from rag_eval.judges.base import Role
from rag_eval.judges.claims import Statement
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.letters import ASIDE, CLAIM, INSTEAD, REFUSAL, Floats
from rag_eval.judges.local import role_model
from rag_eval.judges.local.verdicts import known_to
from rag_eval.judges.words import WordJudge
from rag_eval.records import Answer
from rag_eval.text.literals import find_literals
from rag_eval.text.polarity import is_yes_or_no_question, stated_polarity
from rag_eval.text.refusals import is_plain_refusal
from rag_eval.text.sentences import split_sentences
from rag_eval.text.word_match import share_held, stems

# To set a claim aside hides an invention, so the odds against a claim must pass these, by the likeliest other class.
_LEAN = {REFUSAL: 0.0, ASIDE: 1.0, INSTEAD: 0.5}
# Beside a clear claim, a doubtful refusal is more often a rule, such as "It will not count as leave".
_LEAN_IN_AN_ANSWER = 1.0
# A list's items, and very short statements, are often steps or facts that are worded like courtesies.
_FURTHER_LEAN = 2.0
# Where a reply clearly refuses and has no clear claim, its doubtful claims explain the refusal.
_CLEAR, _DOUBTFUL = 3.0, -2.0
# A refusal's claims are not checked, so a reply with any leans towards being an answer.
_MIXED_LEAN = 0.5
# A passage's sentence that shares this much of a statement's letters may be its source, and the claim's odds rise
# with their likeness. A clear refusal is like the passages on its subject too, so only the same words overturn one.
_SHARED_LETTERS, _UNLIKE, _RISE = 0.1, 0.55, 12
_SAME_LETTERS, _SAME = 0.5, 0.95
_NEAREST, _TERSE_WORDS = 2, 6
_SECONDS_BEFORE_RELOADING = 3600


def read_roles(exchange: Exchange) -> Roles:
    classes = _classes(exchange.statements, exchange.passages)
    refused = is_plain_refusal(exchange.reply) or _refuses(exchange, classes)
    # Unless the reply refuses, a remark on what the sources cover is checked, since it may be invented.
    roles: dict[int, Role] = {CLAIM: "claim", REFUSAL: "refusal", ASIDE: "aside"}
    roles[INSTEAD] = "aside" if refused else "claim"
    for at, statement in enumerate(exchange.statements):
        if (
            classes[at] == ASIDE
            and not refused
            and (_is_terse(exchange) or _invents_a_link(exchange.answer, statement))
        ):
            classes[at] = CLAIM
    return exchange.with_roles([roles[each] for each in classes], refused=refused)


def _is_terse(exchange: Exchange) -> bool:
    """Tell a reply that is only a name or a phrase. Without its question, the classifier takes it for a signature."""
    reply, question = exchange.reply.strip(), exchange.question
    if len(exchange.statements) > 1 or len(reply.split()) > _TERSE_WORDS or reply.endswith(("?", "？", "!", "！")):
        return False
    is_open = question.rstrip().endswith(("?", "？")) and not is_yes_or_no_question(question)
    return is_open or exchange.cites or any(reply.rstrip(".。") in passage for passage in exchange.passages)


def _invents_a_link(answer: Answer, statement: Statement) -> bool:
    """Tell a pointer such as "See this page for more" to a page that no source names. A site's front page is free."""
    literals = find_literals(answer.answer[statement.start : statement.end])
    pages = [each for each in literals if each.kind in ("address", "target") and "/" in each.text.split("//")[-1][:-1]]
    return bool(pages) and not all(map(known_to(answer, answer.contexts).holds, pages))


class RefusalReader(WordJudge):
    """The judge of every answer that a monitor receives. It only tells refusals from answers, and that cheaply.

    While the encoder cannot be loaded it goes by words and letters alone, and `problem` says why.
    """

    def __init__(self, problem: str | None = None) -> None:
        """Given a `problem`, it never tries to load the encoder."""
        self.problem, self._next_try = problem, math.inf if problem else 0
        # Or each waiting thread would try to load it too.
        self._turn = threading.Lock()

    def sentences(self, exchange: Exchange) -> Roles:
        refused = is_plain_refusal(exchange.reply) or self._refuses(exchange)
        return super().sentences(exchange) if self.problem else Roles([], [], refused)

    def _refuses(self, exchange: Exchange) -> bool:
        """Decide much as `read_roles` does, but give the encoder only what letters leave in doubt."""
        if not _could_end_in_refusal(exchange.reply):
            return False
        # Letters lean towards a refusal, so what they take for an answer is one.
        guesses = [letters.class_by_letters(each.words) for each in exchange.statements]
        if not _refuses(exchange, guesses):
            return False
        sure = {each for each, guess in zip(exchange.statements, guesses, strict=True) if guess == CLAIM}
        with self._turn:
            if time.monotonic() < self._next_try:
                return False
            try:
                classes, self.problem = _classes(exchange.statements, exchange.passages, sure), None
            except (DataError, ImportError) as error:
                self.problem, self._next_try = str(error), time.monotonic() + _SECONDS_BEFORE_RELOADING
                return False
        return _refuses(exchange, classes)


def _could_end_in_refusal(reply: str) -> bool:
    """A refusal makes no claim after it last refuses, so the last sentence alone settles most answers."""
    guesses = (letters.class_by_letters(reply[start:end]) for start, end in reversed(split_sentences(reply)))
    return next((each for each in guesses if each != INSTEAD), CLAIM) == REFUSAL


def _classes(statements: Sequence[Statement], passages: Sequence[str], sure: Collection[Statement] = ()) -> list[int]:
    """Return each statement's class. Those in `sure` are taken for claims without being read."""
    # Code and a bare yes or no are claims, and "Passage 2:" is an aside, by syntax alone.
    bare = {each for each in statements if each.words.strip(".!").isalpha() and stated_polarity(each.words) is not None}
    claims = {each for each in statements if each.kind == "code" or each in sure or each in bare}
    prose = [each for each in statements if each not in claims and any(map(str.isalnum, each.text))]
    odds = list(_odds(tuple(each.words for each in prose))) if prose else []
    read = {each: _reading(each, own, passages) for each, own in zip(prose, odds, strict=True)}
    lean = _LEAN_IN_AN_ANSWER * any(doubt < -_CLEAR for _, doubt in read.values())
    likely = {each: doubt for each, (other, doubt) in read.items() if doubt <= max(_LEAN[other], lean)}
    refuses = any(other == REFUSAL and doubt > _CLEAR for other, doubt in read.values())
    is_explained = refuses and all(doubt > _DOUBTFUL for doubt in likely.values())
    classes = {each: other for each, (other, _) in read.items()} | dict.fromkeys(claims, CLAIM)
    classes |= dict.fromkeys(likely, INSTEAD if is_explained and not claims else CLAIM)
    return [classes.get(each, ASIDE) for each in statements]


# A system words its refusals in a few ways, and says each many times.
@lru_cache(maxsize=1024)
def _odds(texts: tuple[str, ...]) -> Floats:
    return role_model.class_odds(texts)


def _reading(statement: Statement, odds: Floats, passages: Sequence[str]) -> tuple[int, float]:
    """Return the likeliest class other than a claim, and the log-odds that the statement is no claim."""
    is_short = len(statement.words.encode(errors="replace")) < letters.SHORTEST
    doubt = np.logaddexp.reduce(odds[REFUSAL:]) - odds[CLAIM] - _FURTHER_LEAN * (statement.is_listed or is_short)
    if doubt > _DOUBTFUL and statement.kind != "lead" and not is_short:
        least_shared = _SAME_LETTERS if doubt > _CLEAR else _SHARED_LETTERS
        likeness = _likeness_to_passages(statement.words, passages, least_shared)
        doubt -= math.inf if likeness >= _SAME else np.clip(_RISE * (likeness - _UNLIKE), 0, _CLEAR)
    return REFUSAL + int(odds[REFUSAL:].argmax()), float(doubt)


def _likeness_to_passages(text: str, passages: Sequence[str], least_shared: float) -> float:
    """Return how near in meaning the closest sentence of the passages is, or 0 if none has much of its wording."""
    ours = letters.letter_sequences(text)
    held = np.zeros(2**letters.BUCKET_BITS, bool)
    held[ours] = True
    shares = {
        sentence: held[theirs].sum() / max(len(ours), len(theirs) / 2)
        for passage in passages
        for sentence, theirs in _lettered_sentences(passage)
    }
    nearest = sorted((each for each in shares if shares[each] >= least_shared), key=shares.__getitem__)
    return float(role_model.likeness(text, nearest[-_NEAREST:]).max()) if nearest else 0


@lru_cache(maxsize=32)
def _lettered_sentences(passage: str) -> list[tuple[str, letters.Buckets]]:
    sentences = (passage[start:end] for start, end in split_sentences(passage))
    return [(sentence, letters.letter_sequences(sentence)) for sentence in sentences]


def _counts(statement: Statement, found: int) -> bool:
    """Tell whether it bears on the reply being a refusal, as asides and headings do not."""
    return found != ASIDE and (statement.kind != "lead" or found != CLAIM)


def _refuses(exchange: Exchange, read: Sequence[int]) -> bool:
    """Tell whether the reply answers no part of the question, from its statements' classes."""
    said = [(each.words, found) for each, found in zip(exchange.statements, read, strict=True) if _counts(each, found)]
    classes = [found for _, found in said if found != INSTEAD]
    if REFUSAL not in classes or CLAIM not in classes:
        return REFUSAL in classes
    if classes[-1] == CLAIM or not exchange.question.strip():
        return False
    signs, claim, refusal = mixed_signs(exchange.question, said)
    wording = letters.score_by_letters("first_claim", claim) + letters.score_by_letters("last_refusal", refusal)
    return bool(signs @ letters.shipped()["mixed"] + wording > _MIXED_LEAN)


def mixed_signs(question: str, said: Sequence[tuple[str, int]]) -> tuple[Floats, str, str]:
    """Describe a reply that claims and then refuses, which is a partial answer or some working that comes to nothing.

    Working tends to open with a method and to end by giving up on the question itself, so the first claim and the last
    refusal are returned too.
    """
    texts, classes = zip(*said, strict=True)
    claims, refusals = ([at for at, found in enumerate(classes) if found == each] for each in (CLAIM, REFUSAL))
    parts = [texts[at] for at in claims], texts[claims[-1] + 1 :]
    on_the_question = [3 * max(share_held(stems(question), stems(text)) for text in part) for part in parts]
    opening = [2 * (classes[0] == each) for each in (CLAIM, INSTEAD)]
    signs = np.array([1, *opening, min(len(said) - len(claims), 3), *on_the_question], np.float32)
    return signs, texts[claims[0]], texts[refusals[-1]]
