"""A system's own ways to cite and to refuse, as a job or monitor declares them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rag_eval.citations.markers import answer_prose
from rag_eval.records import Answer
from rag_eval.text.refusals import opens_with_refusal


@dataclass(frozen=True)
class Style:
    marker: str | None = None
    refusals: Sequence[str] = field(default_factory=list)

    def apply(self, answer: Answer) -> Answer:
        """Return the answer with what later steps need to read it as its system meant it."""
        if self.marker:
            answer = answer.model_copy(update={"marker": self.marker})
        if self.refusals and opens_with_refusal(answer_prose(answer), self.refusals):
            answer = answer.model_copy(update={"abstained": True})
        return answer
