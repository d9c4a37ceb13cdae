"""Lets any judge accept support from what was retrieved for the earlier turns of a conversation."""

from collections.abc import Collection
from dataclasses import replace

from rag_eval.judges.base import Judge, Judgement
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.records import Answer, Context

_EARLIER = "earlier turn: "


def support_in_conversation(judge: Judge, exchange: Exchange, roles: Roles, metrics: Collection[str]) -> Judgement:
    """Only faithfulness sees the earlier contexts: precision, recall and citations are about this turn's own."""
    answer = exchange.answer
    if "faithfulness" not in metrics or not (earlier := _earlier(answer)):
        return judge.support(exchange, roles, metrics)
    widened = answer.model_copy(update={"contexts": [*answer.contexts, *earlier]})
    judgement = judge.support(replace(exchange, answer=widened), roles, ["faithfulness"])
    for claim in judgement.claims:
        if claim.evidence and claim.evidence.context.startswith(_EARLIER):
            claim.evidence = None
            claim.reason = claim.reason or "It rests on what was retrieved for an earlier turn."
    if others := [metric for metric in metrics if metric != "faithfulness"]:
        rest = judge.support(exchange, roles, others)
        judgement.scores |= rest.scores
        judgement.failures |= rest.failures
        judgement.warnings = list(dict.fromkeys(judgement.warnings + rest.warnings))
    return judgement


def _earlier(answer: Answer) -> list[Context]:
    """Return those that add something. Where this turn's own were not recorded, it cannot be judged by them either."""
    own = {context.text for context in answer.contexts}
    if "contexts" not in answer.model_fields_set or own == {None}:
        return []
    new = {context.text: context for context in answer.earlier_contexts if context.text and context.text not in own}
    return [context.model_copy(update={"id": f"{_EARLIER}{n}"}) for n, context in enumerate(new.values(), 1)]
