"""One answer with all that is known of it. What several metrics share is worked out once, when first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from rag_eval.citations import CitationReport, answer_prose, check_citations, strip_markers
from rag_eval.judges.base import Judgement
from rag_eval.records import Answer, Corpus, Question
from rag_eval.relevance import Exchange, answers_by_words
from rag_eval.retrieval.gold import GoldSpan, find_gold
from rag_eval.retrieval.metrics import score_retrieval
from rag_eval.text.abstention import is_abstention
from rag_eval.text.copying import is_pasted
from rag_eval.text.word_match import compare_with_gold


@dataclass
class Case:
    question: Question
    answer: Answer
    corpus: Corpus | None = None
    quotes_are_citations: bool = False
    judgement: Judgement = field(default_factory=Judgement)
    reasons: dict[str, str] = field(default_factory=dict)
    """What the user's own patterns and functions said of it, by check."""

    @classmethod
    def unlabelled(cls, answer: Answer, quotes_are_citations: bool = False) -> Self:
        """Make the case of an answer that has no gold, such as one from production."""
        return cls(Question(id=answer.id, question=answer.question or ""), answer, None, quotes_are_citations)

    @cached_property
    def citations(self) -> CitationReport:
        answer, question = self.answer, self.question.question
        asked = answer.model_copy(update={"question": question}) if question and not answer.question else answer
        if self.has_contexts and not answer.contexts and answer.earlier_contexts:
            # A follow-up that made no search of its own can only be citing the earlier ones.
            asked = asked.model_copy(update={"contexts": answer.earlier_contexts})
        return check_citations(asked, self.quotes_are_citations)

    @property
    def abstained(self) -> bool:
        return self.citations.abstained

    @property
    def has_contexts(self) -> bool:
        """Whether they were recorded. To have retrieved nothing is not the same."""
        return "contexts" in self.answer.model_fields_set

    @cached_property
    def answerable(self) -> bool | None:
        return is_answerable(self.question)

    @cached_property
    def gold_spans(self) -> list[tuple[int, GoldSpan]]:
        """Each stretch of gold text in the contexts, with the index of its context."""
        return find_gold(self.question, self.answer.contexts, self.corpus)

    @cached_property
    def retrieval(self) -> dict[str, float]:
        """The contexts' scores against the gold spans. Empty where there is no telling."""
        if not self.answerable:
            return {}
        if self.question.spans and self.has_contexts and not self.answer.contexts:
            return dict.fromkeys(("span_recall", "hit_rate", "mrr", "ndcg"), 0.0)
        return score_retrieval(self.question, self.answer.contexts, self.corpus)

    @cached_property
    def golds(self) -> list[str]:
        """The gold answers of a question that has an answer."""
        golds = (self.question.answer, *self.question.other_answers) if self.answerable else ()
        return [plain for gold in golds if gold and any(map(str.isalnum, plain := strip_markers(gold)))]

    @cached_property
    def passages(self) -> list[str]:
        return [context.text for context in self.answer.contexts if context.text]

    @cached_property
    def exchange(self) -> Exchange:
        """The question, and the answer without its markers."""
        history = self.question.history or self.answer.history
        return Exchange(self.question.question, answer_prose(self.answer), self.passages, history)

    @property
    def says_something(self) -> bool:
        return not self.abstained and any(map(str.isalnum, self.exchange.reply))

    @cached_property
    def word_match(self) -> dict[str, float]:
        """The answer's words against the gold answers'."""
        if not self.golds:
            return {}
        # A refusal that repeats the question may hold the gold words.
        return compare_with_gold("" if self.abstained else self.exchange.reply, self.golds, self.question.question)

    @cached_property
    def relevant_by_words(self) -> bool | None:
        return self.word_match.get("correctness") == 1 or answers_by_words(self.exchange)

    @cached_property
    def is_pasted(self) -> bool:
        """Whether it hands back a passage. Where the gold answer is about as long, the passage is the answer."""
        reply = self.exchange.reply
        return all(2 * len(gold) < len(reply) for gold in self.golds) and is_pasted(reply, self.passages)


def is_answerable(question: Question) -> bool | None:
    """Tell whether the documents answer it. None when the question carries nothing to tell by."""
    if question.type is not None:
        return question.type != "unanswerable"
    if question.spans:
        return True
    gold = (question.answer or "").strip()
    return not is_abstention(gold) if gold else True if question.other_answers else None
