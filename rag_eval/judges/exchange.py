"""What a judge reads: a question and its reply, with the passages and the gold answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from rag_eval.citations.markers import answer_prose
from rag_eval.judges.base import Role, Sentence
from rag_eval.judges.claims import Statement, split_answer, word_claims
from rag_eval.records import Answer, Message
from rag_eval.text.copying import shares_a_stretch
from rag_eval.text.polarity import is_yes_or_no_question, stated_polarity
from rag_eval.text.sentences import split_sentences
from rag_eval.text.word_match import compare_with_gold, terms

_CHOICE = re.compile(r"\b(?:or|oder|ou|o|among|between|which of|vs|versus)\b|还是", re.IGNORECASE)
_PLEASANTRY = re.compile(
    r"\W*(?:(?:ok(?:ay)?|great|thanks?(?: you)?(?: (?:so|very) much| a lot)?|hi|hello|hey|(?:good)?bye|got it)\W*)+",
    re.IGNORECASE,
)
_SOURCES = r"(?:documents?|contexts?|passages?|sources?|text|information|article)"
_OPENING = re.compile(
    r"^(?:(?:sure|certainly|of course)\W+)?"
    rf"(?:(?:according to|based on|from|per)\b[^,.]{{0,30}}\b{_SOURCES}[^,.]{{0,20}}, "
    rf"|the (?:\w+ )?{_SOURCES} (?:says?|states?)(?: that|:) )?"
    r"(?:(?:the )?answer(?: is:?|:) )?",
    re.IGNORECASE,
)
# A reply stands on a sentence that holds this share of its own terms.
_TAKEN_FROM = 0.75
_LONGEST_EXTRACT = 500


class SourceSentence(NamedTuple):
    """A sentence of a passage."""

    text: str
    terms: set[str]


class Roles(NamedTuple):
    """An answer's sentences as a judge sees them."""

    sentences: list[Sentence]
    claims: list[Statement]
    """The sentences that are claims, each worded so that it can be checked alone."""
    refused: bool


def asks_nothing(question: str) -> bool:
    """Tell whether a user's message is empty, or only a greeting or thanks."""
    return not question.strip() or _PLEASANTRY.fullmatch(question) is not None


# Compared by identity, so that a judge can remember what it has worked out about one.
@dataclass(frozen=True, eq=False)
class Exchange:
    answer: Answer
    """It carries its question and the conversation before it."""
    golds: Sequence[str] = ()
    """The gold answers, of which any one is right."""
    facts: Sequence[str] | None = None
    """What a complete reply says. It is empty if the question lists none, and None if completeness is not scored."""

    @property
    def question(self) -> str:
        return self.answer.question or ""

    @property
    def history(self) -> Sequence[Message]:
        return self.answer.history

    @cached_property
    def reply(self) -> str:
        """The answer's text without its citation markers."""
        return answer_prose(self.answer)

    @property
    def cites(self) -> bool:
        return bool(self.answer.citations) or self.reply.strip() != self.answer.answer.strip()

    @cached_property
    def passages(self) -> list[str]:
        return [context.text for context in self.answer.contexts if context.text]

    @cached_property
    def statements(self) -> list[Statement]:
        """The reply's sentences, list items and table cells, to each of which a judge gives a role."""
        return split_answer(self.answer)

    def with_roles(self, roles: Sequence[Role], *, refused: bool) -> Roles:
        """Apply a role to each of `statements`. A claim that only frames others, as a heading does, is an aside."""
        pairs = list(zip(self.statements, roles, strict=False))
        claims = word_claims([each for each, role in pairs if role == "claim"], self.question)
        # One claim may hold several statements, as a sentence holds its clauses.
        checked = {at for claim in claims for at in range(claim.start, claim.end)}
        sentences = [
            Sentence(start=each.start, end=each.end, role=role if role != "claim" or each.start in checked else "aside")
            for each, role in pairs
        ]
        return Roles(sentences, [] if refused else claims, refused)

    @cached_property
    def word_match(self) -> dict[str, float]:
        """The reply's words against the gold answers': `correctness`, `exact_match` and `answer_f1`."""
        return compare_with_gold(self.reply, self.golds, self.question) if self.golds else {}

    @property
    def earlier(self) -> str:
        """The user's previous message, which a follow-up leans on."""
        return next((message.content for message in reversed(self.history) if message.role == "user"), "")

    @cached_property
    def substance(self) -> str:
        """The reply without an opening such as "According to the documents, the answer is"."""
        return _OPENING.sub("", self.reply.strip()) or self.reply.strip()

    @cached_property
    def asked(self) -> set[str]:
        return terms(self.question)

    @cached_property
    def said(self) -> set[str]:
        return terms(self.substance)

    @property
    def evident(self) -> bool | None:
        """The verdict on a reply that is empty, a bare yes or no, or the question said back."""
        if len(self.reply.split()) == 1 and stated_polarity(self.reply) is not None:
            return is_yes_or_no_question(self.question) or None
        if not any(map(str.isalnum, self.reply)):
            return False
        if self.said and self.said <= self.asked:
            picks_one = is_yes_or_no_question(self.question) or _CHOICE.search(self.question)
            return bool(picks_one) and not self.reply.rstrip().endswith(("?", "？"))
        return None

    @property
    def is_extract(self) -> bool:
        """Whether it is a sentence or two that a passage holds. It takes no splitting into words to tell."""
        return len(self.substance) <= _LONGEST_EXTRACT and shares_a_stretch(self.substance, self.passages)

    @cached_property
    def source_sentences(self) -> list[SourceSentence]:
        """Those of the passage that the reply quotes, if it quotes one; else those of all."""
        quoted = [passage for passage in self.passages if shares_a_stretch(self.substance, [passage], least=3)]
        return [sentence for passage in quoted or self.passages for sentence in _sentences(passage)]

    @cached_property
    def sources(self) -> list[SourceSentence]:
        """The sentences that the reply could have been taken from, those nearest to the question first."""
        own = self.said - self.asked
        found = [each for each in self.source_sentences if own and len(own & each.terms) >= _TAKEN_FROM * len(own)]
        return sorted(found, key=lambda each: -len(self.asked & each.terms))


# Passages come back in many answers.
@lru_cache(maxsize=256)
def _sentences(passage: str) -> list[SourceSentence]:
    return [SourceSentence(passage[start:end], terms(passage[start:end])) for start, end in split_sentences(passage)]
