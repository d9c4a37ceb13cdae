from math import comb

import pytest

from rag_eval.judges.base import Failure, Judgement, Unscorable
from rag_eval.judges.local import LocalJudge
from rag_eval.judges.planted import MOST, examine
from rag_eval.judges.words import AbsentJudge, WordJudge
from rag_eval.retrieval.keywords import split_terms
from tests.judging import exchange

PASSAGES = {
    "The deposit is 200 euros for each bicycle.": "The deposit is not 200 euros for each bicycle.",
    "Die Kaution ist 200 Euro für jedes Fahrrad.": "Die Kaution ist nicht 200 Euro für jedes Fahrrad.",
    "La caution est de 200 euros par vélo.": "La caution n'est pas de 200 euros par vélo.",
    "Залог за каждый велосипед составляет 200 евро.": "Залог за каждый велосипед не составляет 200 евро.",
    "हर साइकिल की जमा राशि 200 यूरो है।": "हर साइकिल की जमा राशि 200 यूरो नहीं है।",
    "每辆自行车的押金是200欧元。": "每辆自行车的押金不是200欧元。",
}


class Reader(WordJudge):
    """It accepts what the passage holds word for word, unless `verdict` says otherwise."""

    def __init__(self, verdict=lambda is_copy: is_copy):
        self.verdict, self.read = verdict, []

    def support(self, exchange, roles, metrics):
        self.read.append(exchange.answer.answer)
        return Judgement(scores={"faithfulness": float(self.verdict(self.read[-1] in exchange.passages[0]))})


def answers(passage, reply="200"):
    return [exchange("How much?", reply, [passage]).answer]


@pytest.mark.parametrize("given", [[], answers("a | b | c"), answers(next(iter(PASSAGES)))])
def test_a_judge_that_agrees_with_everything_or_nothing_is_caught_whatever_the_answers(given):
    agreeable, hostile = (examine(Reader(lambda _, verdict=each: verdict), given) for each in (True, False))
    assert (agreeable.passed, agreeable.faults.right, hostile.passed, hostile.copies.right) == (False, 0, False, 0)
    assert {each.kind for each in agreeable.wrong} == {"other", "figure", "negation"}
    sound = Reader()
    assert (examine(sound, given).passed, len(set(sound.read))) == (True, 8)


def test_a_judge_that_checks_claims_well_but_sets_them_aside_is_caught():
    class Parrot(Reader):
        """A real small model gave the roles in the order in which the prompt lists them, whatever the reply said."""

        def sentences(self, exchange):
            return exchange.with_roles(["claim", "refusal", "aside", *["refusal"] * 5], refused=False)

    test = examine(Parrot(), [])
    assert (test.passed, test.faults.right, [each.kind for each in test.wrong]) == (False, 5, ["fact"] * 7)
    assert "took 7 plain facts" in test.failure.message


def test_a_judge_that_only_matches_words_is_caught():
    class WordCounter(WordJudge):
        def support(self, exchange, roles, metrics):
            said, held = (set(split_terms(text)) for text in (exchange.answer.answer, exchange.passages[0]))
            return Judgement(scores={"faithfulness": float(len(said & held) > len(said) / 2)})

    test = examine(WordCounter(), [])
    assert (test.passed, {each.kind for each in test.wrong}) == (False, {"figure", "negation"})


@pytest.mark.parametrize(("passage", "negated"), PASSAGES.items())
def test_faults_are_planted_in_the_jobs_own_language_even_for_a_short_answer(passage, negated):
    judge = Reader()
    examine(judge, answers(passage))
    assert {passage, negated, passage.replace("200", "607")} <= set(judge.read)


def test_a_literal_is_changed_in_the_answers_own_sentence():
    judge = Reader()
    examine(
        judge, answers("Pass the flag --merge to join both branches.", "To join both branches, pass --merge to it.")
    )
    assert "To join both branches, pass --egremx to it." in judge.read


def test_a_judge_that_errs_on_a_tenth_is_seldom_turned_away_and_a_coin_nearly_always():
    def passes(errors):
        return examine(judge := Reader(lambda is_copy: is_copy != (len(judge.read) <= errors)), []).passed

    def turned_away(error):
        return sum(comb(MOST, n) * error**n * (1 - error) ** (MOST - n) for n in range(7, MOST + 1))

    assert (passes(6), passes(7)) == (True, False)
    assert turned_away(0.1) < 0.01
    assert turned_away(0.5) > 0.9


def test_a_judge_that_cannot_be_reached_is_not_said_to_fail():
    with pytest.raises(Unscorable, match="It is down"):
        examine(AbsentJudge(Failure(kind="judge_refused", message="It is down.")), [])


@pytest.mark.slow
def test_the_local_judge_passes():
    assert examine(LocalJudge(), []).passed
