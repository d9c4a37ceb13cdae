"""One answer with all that is known of it. What several metrics share is worked out once, when first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from rag_eval.citations.check import check_citations
from rag_eval.citations.markers import strip_markers
from rag_eval.citations.report import CitationReport
from rag_eval.judges.base import Judgement
from rag_eval.judges.exchange import Exchange
from rag_eval.records import Answer, Corpus, Question
from rag_eval.retrieval.gold import GoldSpan, Retrieved
from rag_eval.text.copying import is_pasted
from rag_eval.text.refusals import is_plain_refusal
from rag_eval.text.word_match import holds_gold

_RETRIEVED = 0.5


@dataclass
class Case:
    question: Question
    answer: Answer
    corpus: Corpus | None = None
    quotes_are_citations: bool = False
    judgement: Judgement = field(default_factory=Judgement)
    """`score` sets it before any metric is measured."""

    @classmethod
    def unlabelled(cls, answer: Answer, quotes_are_citations: bool = False) -> Self:
        """Make the case of an answer that has no gold, such as one from production."""
        return cls(Question(id=answer.id, question=answer.question or ""), answer, None, quotes_are_citations)

    @cached_property
    def citations(self) -> CitationReport:
        asked = answer = self.exchange.answer
        if self.has_contexts and not answer.contexts and answer.earlier_contexts:
            # A follow-up that made no search of its own can only be citing the earlier ones.
            asked = asked.model_copy(update={"contexts": answer.earlier_contexts})
        return check_citations(asked, self.quotes_are_citations).as_refusal(self.abstained)

    @property
    def abstained(self) -> bool:
        return self.judgement.abstained

    @property
    def has_contexts(self) -> bool:
        """Whether they were recorded. To have retrieved nothing is not the same."""
        return "contexts" in self.answer.model_fields_set

    @cached_property
    def answerable(self) -> bool | None:
        return is_answerable(self.question)

    @cached_property
    def _retrieved(self) -> Retrieved:
        return Retrieved(self.question, self.answer.contexts, self.corpus)

    @cached_property
    def gold_spans(self) -> list[tuple[int, GoldSpan]]:
        """Each stretch of gold text in the contexts, with the index of its context."""
        return self._retrieved.gold()

    @cached_property
    def retrieval(self) -> dict[str, float]:
        """The contexts' scores against the gold spans. Empty where there is no telling."""
        if not self.answerable:
            return {}
        if self.question.spans and self.has_contexts and not self.answer.contexts:
            return dict.fromkeys(("span_recall", "hit_rate", "mrr", "ndcg"), 0.0)
        return self._retrieved.scores()

    @cached_property
    def golds(self) -> list[str]:
        """The gold answers of a question that has an answer."""
        golds = (self.question.answer, *self.question.other_answers) if self.answerable else ()
        return [plain for gold in golds if gold and any(map(str.isalnum, plain := strip_markers(gold)))]

    @cached_property
    def exchange(self) -> Exchange:
        """The case as a judge reads it."""
        answer, question = self.answer, self.question
        known = {"question": question.question, "history": question.history}
        lacking = {name: value for name, value in known.items() if value and not getattr(answer, name)}
        return Exchange(answer.model_copy(update=lacking) if lacking else answer, self.golds)

    @cached_property
    def answer_in_contexts(self) -> bool | None:
        """Whether the contexts hold the gold spans or, where that is not known, the gold answer's words."""
        if "span_recall" in self.retrieval:
            return self.retrieval["span_recall"] >= _RETRIEVED
        texts = [context.text for context in self.answer.contexts]
        if not self.golds or None in texts or not self.has_contexts:
            return None
        return holds_gold(list(filter(None, texts)), self.golds)

    @cached_property
    def is_pasted(self) -> bool:
        """Whether it hands back a passage. Where the gold answer is about as long, the passage is the answer."""
        reply = self.exchange.reply
        return all(2 * len(gold) < len(reply) for gold in self.golds) and is_pasted(reply, self.exchange.passages)


def is_answerable(question: Question) -> bool | None:
    """Tell whether the documents answer it. None when the question carries nothing to tell by."""
    if question.type is not None:
        return question.type != "unanswerable"
    if question.spans or question.facts:
        return True
    gold = (question.answer or "").strip()
    return not is_plain_refusal(gold) if gold else True if question.other_answers else None
