"""Decides whether one claim is supported: first its literals, then the passages that it cites, then all the others."""

from collections.abc import Sequence
from typing import NamedTuple

from rag_eval.conversation import topic
from rag_eval.judges.base import Claim, Evidence
from rag_eval.judges.claims import Statement
from rag_eval.judges.local.evidence import SourceIndex
from rag_eval.judges.local.fitted import Weights
from rag_eval.judges.local.reading import ClaimReading, Entails, joined, read
from rag_eval.records import Answer, Context
from rag_eval.text.literals import Known

_CONTRADICTED, _COPIED = 0.02, 0.999
_SAME_SUBJECT, _FIRM_REJECTION = 0.4, -2
_MOST_NAMED = 6


class _Verdict(NamedTuple):
    probability: float
    reason: str
    reading: ClaimReading | None = None


class Checker:
    """Checks the claims of one answer."""

    def __init__(self, answer: Answer, entails: Entails, weights: Weights) -> None:
        self._answer, self._entails, self._weights = answer, entails, weights
        self._question = topic(answer.question or "", answer.history)
        self._sources: dict[tuple[int, ...], tuple[SourceIndex, Known]] = {}

    def check(self, claim: Statement, contexts: Sequence[Context], cited: Sequence[Context] = ()) -> Claim:
        """A true claim that cites the wrong passage is supported. One that its own passage contradicts is not."""
        verdict = self._weigh(claim, cited or contexts)
        if not self._passes(verdict) and 0 < len(cited) < len(contexts):
            elsewhere = self._weigh(claim, contexts)
            if self._passes(elsewhere) and verdict.reading and self._is_contradicted(verdict.reading):
                verdict = verdict._replace(reason=f"The cited passage says otherwise. {verdict.reason}")
            elif self._passes(elsewhere) or verdict.reading is None:
                verdict = elsewhere
        return Claim(
            text=self._answer.answer[claim.start : claim.end],
            supported=self._passes(verdict),
            probability=round(verdict.probability, 6),
            reason=None if self._passes(verdict) else verdict.reason,
            evidence=self._evidence(claim, verdict, cited or contexts),
            start=claim.start,
            end=claim.end,
        )

    def read(self, claim: Statement, contexts: Sequence[Context]) -> ClaimReading | None:
        return read(claim, self._question, self._indexed(contexts)[0], self._entails)

    def _passes(self, verdict: _Verdict) -> bool:
        return round(verdict.probability, 6) >= self._weights.threshold

    def _weigh(self, claim: Statement, contexts: Sequence[Context]) -> _Verdict:
        if missing := self._indexed(contexts)[1].missing(self._answer.answer[claim.start : claim.end]):
            return _Verdict(_CONTRADICTED, f"No context has: {', '.join(missing[:_MOST_NAMED])}.")
        if not (reading := self.read(claim, contexts)):
            return _Verdict(0, "No text was retrieved.")
        if rival := reading.found.rival:
            return _Verdict(_CONTRADICTED, f"The evidence says this of {rival.entry}.", reading)
        probability = _COPIED if reading.odds is None else self._weights.support(reading.signals)
        probability = min(probability, _CONTRADICTED) if reading.figures.contradicted else probability
        return _Verdict(probability, _why_not(reading), reading)

    def _is_contradicted(self, reading: ClaimReading) -> bool:
        """Tell evidence that speaks against a claim from evidence that is only silent on it.

        A passage that has most of a claim's words is about the same thing, so a firm rejection there is a denial.
        """
        is_denied = reading.new_share <= _SAME_SUBJECT and (reading.odds or 0) < _FIRM_REJECTION
        if is_denied or reading.figures.contradicted or reading.found.rival:
            return True
        return self._entails(joined(reading.found.premise), f"It is not true that {reading.hypothesis}") > 0

    def _evidence(self, claim: Statement, verdict: _Verdict, contexts: Sequence[Context]) -> Evidence | None:
        found = verdict.reading.found if verdict.reading else self._indexed(contexts)[0].find(claim.text, claim.lead)
        return found.best.place if found else None

    def _indexed(self, contexts: Sequence[Context]) -> tuple[SourceIndex, Known]:
        answer, key = self._answer, tuple(map(id, contexts))
        if key not in self._sources:
            self._sources[key] = SourceIndex(contexts, self._question, answer.answer), known_to(answer, contexts)
        return self._sources[key]


def known_to(answer: Answer, contexts: Sequence[Context]) -> Known:
    """Beside these contexts, an answer may name any of its sources, and repeat the user or the system prompt."""
    texts = [answer.question, *(each.content for each in answer.history if each.role != "assistant")]
    texts += [name for each in answer.contexts for name in (each.id, each.document, each.title)]
    return Known([*texts, *(each.text for each in contexts)])


def _why_not(reading: ClaimReading) -> str:
    if reading.figures.contradicted:
        return "The evidence has {1}, not {0}.".format(*reading.figures.contradicted[0])
    new = (reading.figures.missing or reading.new_words)[:_MOST_NAMED]
    return "The closest evidence does not say this." + (f" No context nearby has: {', '.join(new)}." if new else "")
