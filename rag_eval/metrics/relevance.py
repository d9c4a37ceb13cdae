"""Whether a reply answers its question. Neither metric needs a gold answer."""

from rag_eval.judges.base import Judge
from rag_eval.judges.exchange import asks_nothing
from rag_eval.metrics.case import Case
from rag_eval.metrics.metric import Alerting, Metric, from_judgement, one


def _ask_whether_relevant(judge: Judge, case: Case) -> bool | None:
    if asks_nothing(case.exchange.question):
        return None
    return case.judgement.scores.get("correctness") == 1 or judge.relevant(case.exchange)


METRICS = (
    Metric(
        name="answer_relevance",
        title="Answer relevance",
        measure=from_judgement("answer_relevance"),
        ask=_ask_whether_relevant,
        of_answers=True,
        by_words=True,
        target=0.7,
        drop=0.05,
        why_empty="every answer was a refusal, or is too short to tell without its contexts",
        headline=True,
        alerting=Alerting(line=0.7, change=0.1),
    ),
    Metric(
        name="pasted_rate",
        title="The share of answers that paste a passage",
        measure=lambda case: one(case.is_pasted) if case.exchange.passages else None,
        of_answers=True,
        better="lower",
        target=0.3,
        optional=True,
        advice="A whole passage is handed back: tell the model to answer the question, and to quote no more than "
        "backs the answer.",
    ),
)
