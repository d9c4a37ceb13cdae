"""An answer beside one gold answer, with what the ways of grading it all ask of the two."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rag_eval.text.gold_figures import Figures
from rag_eval.text.sentences import split_sentences
from rag_eval.text.word_match import terms

Entails = Callable[[str, str], float]
"""From a premise and a hypothesis to the log-odds of entailment."""
FindGist = Callable[[str, str], str | None]
"""From a question and a gold answer to the part of it that answers."""

NOT_RULED_OUT = -4.0
"""Where the answer has the gold's words or figures, the model only has to rule out that it says otherwise."""
SAYS_OTHERWISE = -7.0
"""A short answer that has the gold word for word is wrong only if the model is this sure."""
ASIDE = re.compile(r" ?\([^()]{4,}\)")
CONCLUSION = re.compile(r"\W*(?:therefore|thus|hence|so|overall|in (?:summary|conclusion|short))\b", re.IGNORECASE)
DENIAL = re.compile(r"\b(?:not(?! only)|never|no|none|cannot|nicht|kein\w*)\b|n['’]t\b|[不没]", re.IGNORECASE)
_RISE = re.compile(r"\b(?:increas|improv|ris(?:e|ing)|rose|gr[eo]w(?!th)|higher|rais|expand|gain|up\b)", re.IGNORECASE)
_FALL = re.compile(r"\b(?:decreas|declin|drop|f[ae]ll|lower|reduc|deteriorat|worsen|shr[aiu]nk|down\b)", re.IGNORECASE)
_CLAUSE = re.compile(r";|,? (?:but|because|since|although|while|whereas|as(?! of| a )) ")
_LONGEST_QUESTION, _LONGEST_ANSWER, _CONCISE = 300, 300, 100
_STEM = 5


@dataclass(frozen=True)
class Pair:
    question: str
    gold: str
    answer: str
    entails: Entails
    find_gist: FindGist

    @cached_property
    def asked(self) -> set[str]:
        return stems(self.question)

    @cached_property
    def said(self) -> set[str]:
        return stems(self.answer)

    @cached_property
    def figures(self) -> Figures:
        return Figures(self.question, self.gold, self.answer)

    @cached_property
    def reference(self) -> str:
        """The gold answer, with its figures written as the answer writes them."""
        return self.figures.gold_as_answered

    @cached_property
    def sentences(self) -> list[str]:
        return sentences_of(self.answer)

    @property
    def is_long(self) -> bool:
        """The model is unsure of a long answer, whatever it says, since it cannot be read whole."""
        return len(self.answer) > _LONGEST_ANSWER

    @property
    def entailed(self) -> float:
        """The log-odds above which it gives the gold answer. A longer one has more ways to seem to by chance."""
        return -2.5 if len(self.answer) <= _CONCISE else -1.0

    @cached_property
    def short_question(self) -> str:
        """The question without the instructions that follow it."""
        end = max(self.question.rfind("?"), self.question.rfind("？")) + 1
        return self.question[: end or None][-_LONGEST_QUESTION:]

    def follows(self, statement: str, excerpt: str) -> float:
        """Return the log-odds that the excerpt, as a reply to the question, gives the statement."""
        return self.entails(f"{self.short_question} {excerpt}", f"The answer is {statement.rstrip('.,;')}.")

    def excerpt(self, about: set[str]) -> str:
        """Return a short answer whole. Of a long one, take the sentence that answers, and those with these stems."""
        sentences = self.sentences
        if not self.is_long or not sentences:
            return self.answer[: 2 * _LONGEST_ANSWER]
        held, asked = [stems(sentence) for sentence in sentences], stems(self.short_question)
        places = [place for place, sentence in enumerate(sentences) if not sentence.endswith(":")] or [0]
        kept = {max(places, key=lambda at: len(held[at] & asked) + bool(CONCLUSION.match(sentences[at])))}
        for _ in range(3):
            missing = about - set().union(*(held[place] for place in kept))
            best = max(places, key=lambda at: len(held[at] & missing) + len(held[at] & asked) / 100)
            kept |= {best} if held[best] & missing else set()
        return " ".join(sentences[place][: 2 * _LONGEST_ANSWER] for place in sorted(kept))


def stems(text: str) -> set[str]:
    """Return the text's terms, cut so that "operating" is "operations"."""
    return {term[:_STEM] if term.isalpha() else term for term in terms(text)}


def share(wanted: set[str], held: set[str]) -> float:
    return len(wanted & held) / len(wanted) if wanted else 0


def sentences_of(text: str) -> list[str]:
    return [text[start:end] for start, end in split_sentences(text)]


def nearest_clause(sentence: str, about: set[str]) -> str:
    return max(_CLAUSE.split(sentence), key=lambda clause: len(stems(clause) & about))


def goes_the_other_way(first: str, second: str) -> bool:
    """Tell whether one text speaks only of a rise, and the other only of a fall."""
    ways = {(bool(_RISE.search(text)), bool(_FALL.search(text))) for text in (first, second)}
    return ways == {(True, False), (False, True)}
