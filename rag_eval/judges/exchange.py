"""A question and its reply, with what both ways of scoring relevance ask of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from rag_eval.records import Message
from rag_eval.text.copying import shares_a_stretch
from rag_eval.text.polarity import is_yes_or_no_question, stated_polarity
from rag_eval.text.sentences import split_sentences
from rag_eval.text.word_match import terms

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


class Sentence(NamedTuple):
    text: str
    terms: set[str]


@dataclass(frozen=True)
class Exchange:
    question: str
    reply: str
    """Without its citation markers."""
    passages: Sequence[str] = ()
    history: Sequence[Message] = ()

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
    def asks_nothing(self) -> bool:
        return not self.question.strip() or _PLEASANTRY.fullmatch(self.question) is not None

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
    def sentences(self) -> list[Sentence]:
        """Those of the passage that the reply quotes, if it quotes one; else those of all."""
        quoted = [passage for passage in self.passages if shares_a_stretch(self.substance, [passage], least=3)]
        return [sentence for passage in quoted or self.passages for sentence in _sentences(passage)]

    @cached_property
    def sources(self) -> list[Sentence]:
        """The sentences that the reply could have been taken from, those nearest to the question first."""
        own = self.said - self.asked
        found = [each for each in self.sentences if own and len(own & each.terms) >= _TAKEN_FROM * len(own)]
        return sorted(found, key=lambda each: -len(self.asked & each.terms))


# Passages come back in many answers.
@lru_cache(maxsize=256)
def _sentences(passage: str) -> list[Sentence]:
    return [Sentence(passage[start:end], terms(passage[start:end])) for start, end in split_sentences(passage)]
