"""The share of the gold answer's facts that a reply gives."""

from statistics import fmean

from rag_eval.judges.base import Fact, Judge
from rag_eval.metrics.case import Case
from rag_eval.metrics.metric import GOLD, Metric, Need, from_judgement

TARGET = 0.7
"""The default threshold for a set that lists its facts. A gold answer that a judge splits often says more than is
needed, so without listed facts there is none."""
_FACTS = Need(lambda question: question.facts or GOLD.is_met_by(question), "no question has `facts` or a gold answer")


def _ask_for_the_facts(judge: Judge, case: Case) -> float | None:
    if case.answerable is False or not (wanted := case.question.facts or case.golds[:1]):
        return None
    # A refusal that repeats the question may hold the facts' words.
    says_something = not case.abstained and any(map(str.isalnum, case.exchange.reply))
    facts = judge.complete(case.exchange) if says_something else [Fact(text=text, given=False) for text in wanted]
    case.judgement.facts = facts
    return fmean(fact.given for fact in facts) if facts else None


METRICS = (
    Metric(
        name="completeness",
        title="Completeness",
        measure=from_judgement("completeness"),
        ask=_ask_for_the_facts,
        needs=(_FACTS,),
        judged=True,
        group="completeness",
        drop=0.05,
        alarm=0.5,
        advice="Each sample lists the facts that it leaves out. If the passages have them, ask for fuller answers.",
        why_empty="no answer could be compared with facts or a gold answer",
        headline=True,
    ),
)
