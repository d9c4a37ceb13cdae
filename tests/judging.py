"""Short ways for a test to put one answer before a judge."""

from rag_eval.judges.exchange import Exchange
from rag_eval.judges.local.roles import read_roles
from rag_eval.judges.words import WORDS
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer, Context, Question
from rag_eval.score import score


def exchange(question, reply, passages=(), history=(), golds=()):
    contexts = [Context(id=str(number), text=text) for number, text in enumerate(passages, 1)]
    return Exchange(Answer(id="a", question=question, answer=reply, contexts=contexts, history=history), golds)


def split_claims(answer):
    """Return the claims that the local judge would check. A refusal has none."""
    return read_roles(Exchange(answer)).claims


def score_one(answer, metrics, judge=WORDS, gold=None):
    question = Question(id=answer.id, question=answer.question or "", answer=gold)
    return score([Case(question, answer)], [METRICS[name] for name in metrics], judge)[0]
