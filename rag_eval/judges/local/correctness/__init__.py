"""Correctness by the local judge's models."""

from dataclasses import replace
from functools import cache

from rag_eval.judges.base import Fact, Unscorable
from rag_eval.judges.exchange import Exchange
from rag_eval.judges.local.correctness.gist import find_gist
from rag_eval.judges.local.correctness.meaning import is_correct
from rag_eval.judges.local.correctness.pair import sentences_of
from rag_eval.judges.local.entailment import DEFAULT_MODEL, entailment
from rag_eval.judges.local.multilingual import model_for

_UNREAD = "The local judge cannot compare an answer with its gold answer in this language. Name an LLM as `judge`."


def find_facts(model: str, exchange: Exchange) -> list[Fact]:
    """Tell which of the listed facts, or else of the first gold answer's sentences, the reply gives."""
    facts = exchange.facts or sentences_of(exchange.golds[0])
    return [Fact(text=fact, given=grade_locally(model, replace(exchange, golds=[fact]))) for fact in facts]


def grade_locally(model: str, exchange: Exchange) -> bool:
    """Tell whether the reply agrees with any gold answer. A model that the user named is used for every language."""
    golds = exchange.golds
    fitting = model_for(f"{exchange.question} {golds[0]} {exchange.reply}")

    @cache
    def entails(premise: str, hypothesis: str) -> float:
        if not (reader := fitting if model == DEFAULT_MODEL else model):
            raise Unscorable("language_unread", _UNREAD)
        return entailment(reader, premise, hypothesis)

    gist = find_gist if fitting == DEFAULT_MODEL else lambda *_: None
    return is_correct(exchange.question, golds, exchange.reply, entails, gist)
