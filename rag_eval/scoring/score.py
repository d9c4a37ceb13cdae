"""Everything that can be said of one answer without a judge."""

from pydantic import BaseModel

from rag_eval.citations import CitationReport
from rag_eval.metrics import JOB_METRICS, Case, measure
from rag_eval.metrics.strata import find_strata
from rag_eval.records import Answer, Corpus, Question
from rag_eval.retrieval.gold import GoldSpan
from rag_eval.text.word_match import holds_gold


class Scored(BaseModel):
    citations: CitationReport
    abstained: bool
    scores: dict[str, float]
    """Values whose mean over answers is the metric of that name. One that does not apply is left out."""
    ratios: dict[str, tuple[int, int]]
    """Hits and total, for the metrics that count citations and not answers."""
    strata: dict[str, list[str]]
    gold: list[GoldSpan]
    answer_in_contexts: bool | None = None
    """Whether some context holds the gold answer's words. It stands in for span recall where that is unknown."""


def score_answer(
    question: Question, answer: Answer, corpus: Corpus | None, quotes_are_citations: bool = False
) -> Scored:
    """Score an answer by every metric that needs no judge."""
    return score_case(Case(question, answer, corpus, quotes_are_citations))


def score_case(case: Case) -> Scored:
    """Do the same for a case, which keeps what was worked out for further metrics."""
    measured = measure((metric for metric in JOB_METRICS if not metric.judged), case)
    return Scored(
        citations=case.citations,
        abstained=case.abstained,
        scores=measured.scores,
        ratios=measured.ratios,
        strata=find_strata(case.question, case.answer, case.corpus, case.gold_spans),
        gold=[span for _, span in case.gold_spans],
        answer_in_contexts=_answer_in_contexts(case),
    )


def _answer_in_contexts(case: Case) -> bool | None:
    question, texts = case.question, [context.text for context in case.answer.contexts]
    if not case.answerable or "span_recall" in case.retrieval or not question.answer:
        return None
    if None in texts or not case.has_contexts:
        return None
    return holds_gold(" ".join(filter(None, texts)), [question.answer, *question.other_answers])
