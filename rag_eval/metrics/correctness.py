"""Whether an answer agrees with the gold answer."""

from typing import Any

from rag_eval.judges.base import Failure, Judge
from rag_eval.metrics.case import Case
from rag_eval.metrics.metric import GOLD, Count, Metric, one

# A pasted passage leaves the reader to find the answer.
_PASTED_CREDIT = 0.5


def _ask_whether_correct(judge: Judge, case: Case) -> float | None:
    if not case.golds:
        return None
    # A refusal that repeats the question may hold the gold words.
    says_something = not case.abstained and any(map(str.isalnum, case.exchange.reply))
    return judge.correct(case.exchange) if says_something else 0


def _correctness(case: Case) -> Count | Failure | None:
    return case.judgement.failures.get("correctness") or _credit(case, case.judgement.scores.get("correctness"))


def _word_match(case: Case, name: str) -> float | None:
    score = case.exchange.word_match.get(name)
    return 0 if score and case.abstained else score


def _credit(case: Case, score: float | None) -> Count | None:
    return one(min(score, _PASTED_CREDIT) if score and case.is_pasted else score)


def _by_words(name: str, title: str, **rest: Any) -> Metric:
    return Metric(name=name, title=title, measure=lambda case: one(_word_match(case, name)), needs=(GOLD,), **rest)


METRICS = (
    Metric(
        name="correctness",
        title="Correctness",
        measure=_correctness,
        ask=_ask_whether_correct,
        needs=(GOLD,),
        by_words=True,
        target=0.7,
        drop=0.05,
        why_empty="no answer could be compared with a gold answer",
        headline=True,
    ),
    Metric(
        name="word_match",
        title="The word match with the gold answer",
        measure=lambda case: _credit(case, _word_match(case, "correctness")),
        needs=(GOLD,),
    ),
    _by_words("exact_match", "Exact match"),
    _by_words("answer_f1", "Answer F1"),
)
