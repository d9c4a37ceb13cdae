import pytest

from rag_eval.errors import DataError
from rag_eval.judges.base import Claim, Failure, Judgement
from rag_eval.judges.llm import Asker, LlmJudge
from rag_eval.judges.screened import ScreenedJudge
from rag_eval.judges.words import WordJudge
from tests.judging import score_one
from tests.rag_eval.judges.test_ragas_judge import Server, answer, embed
from tests.standins.judge import request

pytestmark = pytest.mark.slow
TRUE, FALSE = "Returns are accepted within 30 days.", "Shipping costs nothing anywhere."
NEVER = 1e-9


class Screen(WordJudge):
    """Gives each claim the next of its probabilities. With none, it cannot read the answer."""

    def __init__(self, *probabilities):
        self.probabilities = probabilities

    def sentences(self, exchange):
        return exchange.with_roles(["claim"] * len(exchange.statements), refused=False)

    def support(self, exchange, roles, metrics):
        if not self.probabilities:
            return Judgement(failures={"faithfulness": Failure(kind="language_unread", message="Not Welsh.")})
        pairs = zip(roles.claims, self.probabilities, strict=True)
        claims = [Claim(text=claim.text, supported=chance > 0.5, probability=chance) for claim, chance in pairs]
        return Judgement(scores={"faithfulness": sum(c.supported for c in claims) / len(claims)}, claims=claims)


def screened(screen, text, server, audit=NEVER):
    judge = ScreenedJudge(screen, LlmJudge(Asker(server, "big"), embed), audit)
    assert "RAGAS" not in judge.label
    return score_one(answer(text), ["faithfulness"], judge)


def decisions(judgement):
    return [(claim.supported, claim.decided_by) for claim in judgement.claims]


def test_the_llm_reads_only_flagged_and_doubtful_claims_and_overrules_them():
    server = Server()
    judgement = screened(Screen(0.99, 0.1, 0.6), f"{TRUE} Refunds go to the original card. {FALSE}", server)
    assert [request(prompt)["statements"] for prompt, *_ in server.calls] == [
        ["Refunds go to the original card.", FALSE]
    ]
    assert decisions(judgement) == [(True, "local"), (True, "llm"), (False, "llm")]
    assert (judgement.scores["faithfulness"], judgement.unaudited) == (pytest.approx(2 / 3), None)


def test_a_sure_answer_costs_nothing_unless_it_is_audited():
    server = Server()
    assert screened(Screen(0.99, 0.99), f"{TRUE} {FALSE}", server).scores == {"faithfulness": 1}
    assert not server.calls
    audited = screened(Screen(0.99, 0.99), f"{TRUE} {FALSE}", server, audit=1)
    assert decisions(audited) == [(True, "audit"), (False, "audit")]
    assert (audited.scores["faithfulness"], audited.unaudited) == (0.5, 1)


def test_what_the_screen_cannot_read_goes_to_the_llm_whole():
    judgement = screened(Screen(), f"{TRUE} {FALSE}", Server())
    assert (decisions(judgement), judgement.failures) == ([(True, "llm"), (False, "llm")], {})


def test_an_llm_that_fails_leaves_no_score_of_the_screens_in_its_place():
    judgement = screened(Screen(0.1), FALSE, Server(lambda *_: "Sorry."))
    assert (judgement.scores, judgement.failures["faithfulness"].kind) == ({}, "judge_reply_unusable")


def test_the_audit_cannot_be_turned_off():
    with pytest.raises(DataError, match="not a share"):
        screened(Screen(), TRUE, Server(), audit=0)
