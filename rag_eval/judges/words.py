"""The judge of a job that loads no model. It goes by words alone, so its figures cannot fail a release."""

from collections.abc import Collection
from typing import NoReturn

from rag_eval.judges.base import Fact, Failure, JudgeError, Judgement, Rubric, Unscorable
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.letters import clearly_refuses
from rag_eval.text.gold_facts import split_facts
from rag_eval.text.polarity import is_yes_or_no_question, stated_polarity
from rag_eval.text.refusals import is_plain_refusal
from rag_eval.text.word_match import holds_gold, may_hold, terms

_FEW_TERMS = 4
NEEDS_AN_LLM = Failure(kind="judge_setup", message="A rubric is read by a language model; give one as `judge`.")


class WordJudge:
    label = "word match"

    @property
    def identity(self) -> dict[str, str]:
        return {"kind": "words", "model": "none", "version": "1"}

    def sentences(self, exchange: Exchange) -> Roles:
        """It checks no claims, so it has no need to divide the answer."""
        # Letters cannot tell a refusal from a rule such as "I can't give refunds", but only the rule cites a passage.
        by_letters = not exchange.cites and clearly_refuses(exchange.question, exchange.reply)
        return Roles([], [], by_letters or is_plain_refusal(exchange.reply))

    def support(self, exchange: Exchange, roles: Roles, metrics: Collection[str]) -> Judgement:
        return Judgement()

    def correct(self, exchange: Exchange) -> float | None:
        return exchange.word_match.get("correctness")

    def complete(self, exchange: Exchange) -> list[Fact]:
        facts = exchange.facts or split_facts(exchange.golds[0])
        return [Fact(text=fact, given=bool(holds_gold(exchange.reply, [fact]))) for fact in facts]

    def relevant(self, exchange: Exchange) -> bool | None:
        return answers_by_words(exchange)

    def rubric(self, exchange: Exchange, rubric: Rubric) -> tuple[bool, str]:
        raise Unscorable(**vars(NEEDS_AN_LLM))

    def error(self, judgement: Judgement) -> dict[str, JudgeError]:
        return {}


WORDS = WordJudge()


class AbsentJudge(WordJudge):
    """Takes the place of a judge that failed. Each judged metric gets the failure, and the others are still scored."""

    def __init__(self, failure: Failure) -> None:
        self._failure = failure

    def support(self, exchange: Exchange, roles: Roles, metrics: Collection[str]) -> Judgement:
        return Judgement(failures=dict.fromkeys(metrics, self._failure))

    def _fail(self, exchange: Exchange, rubric: Rubric | None = None) -> NoReturn:
        raise Unscorable(**vars(self._failure))

    correct = complete = relevant = rubric = _fail


def answers_by_words(exchange: Exchange) -> bool | None:
    """Tell whether the reply, or the passage that it was taken from, is about what was asked.

    Returns None where words cannot tell: a few words of reply, with no passages to look them up in.
    """
    if exchange.evident is not None:
        return exchange.evident
    asked, said = exchange.asked | terms(exchange.earlier), exchange.said
    if not asked:
        return None
    if 2 * len(exchange.asked & said) > len(exchange.asked):
        return True
    if stated_polarity(exchange.reply) is not None and is_yes_or_no_question(exchange.question):
        return True
    if (
        _could_do_better(exchange, len(exchange.asked & said))
        and exchange.is_extract
        and _passes_over_a_better_sentence(exchange)
    ):
        return False
    if asked & said:
        return True
    if not exchange.passages:
        return None if len(said) <= _FEW_TERMS else False
    return _is_taken_from_the_topic(exchange.passages, asked, said)


def _is_taken_from_the_topic(passages: list[str], asked: set[str], said: set[str]) -> bool:
    """Tell whether passages that share a term with the question have a third of the reply's. A figure needs none."""
    is_figure = any(term[-1].isdigit() for term in said) and len(said) < _FEW_TERMS
    wanted, found = set() if is_figure else said, set[str]()
    for held in map(terms, may_hold(passages, wanted or asked)):
        if asked & held:
            found |= held & wanted
            if 3 * len(found) >= len(wanted):
                return True
    return False


def _passes_over_a_better_sentence(exchange: Exchange) -> bool:
    if not exchange.sources:
        return False
    taken = len(exchange.asked & (exchange.sources[0].terms | exchange.said))
    return _could_do_better(exchange, taken) and any(
        len(exchange.asked & each.terms) >= _clearly_more(taken) for each in exchange.source_sentences
    )


def _could_do_better(exchange: Exchange, shared: int) -> bool:
    return len(exchange.asked) >= _clearly_more(shared)


def _clearly_more(shared: int) -> int:
    return max(2 * shared, shared + 2)
