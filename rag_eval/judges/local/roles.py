"""How the local judge tells an answer's claims from its refusals and asides."""

from rag_eval.judges.base import Role
from rag_eval.judges.claims import Statement
from rag_eval.judges.claims.asides import is_aside
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.records import Answer
from rag_eval.text.abstention import is_abstention, is_refusal_sentence


def read_roles(exchange: Exchange) -> Roles:
    roles = [_role(statement, exchange.question) for statement in exchange.statements]
    return exchange.with_roles(roles, refused=is_abstention(exchange.reply))


def split_claims(answer: Answer) -> list[Statement]:
    """Return the claims that the local judge would check. A refusal has none."""
    return read_roles(Exchange(answer)).claims


def _role(statement: Statement, question: str) -> Role:
    if statement.kind == "code":
        return "claim"
    if not any(map(str.isalnum, statement.text)) or is_refusal_sentence(statement.words):
        return "refusal"
    return "aside" if is_aside(statement.words, question) or is_aside(statement.text, question) else "claim"
