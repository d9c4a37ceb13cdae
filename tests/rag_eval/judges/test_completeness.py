"""Which of a gold answer's facts a reply gives, by each judge. The examples are model-written."""

import json
from dataclasses import replace

import pytest

from rag_eval.judges.base import Unscorable
from rag_eval.judges.llm import LlmJudge
from rag_eval.judges.llm.asking import Asker
from rag_eval.judges.local import LocalJudge
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer, Question
from rag_eval.score import score
from tests.judging import exchange

FACTS = ["The pass costs 40 euros.", "It is valid for six months."]


def reviewed(facts, listed):
    """Return an LLM judge that always reports these facts, an exchange for it, and the prompts that it gets."""
    prompts = []
    reply = json.dumps({"roles": ["claim"], "refuses": False, "relevant": True, "correct": True, "facts": facts})
    asker = Asker(lambda prompt, *_: prompts.append(prompt) or (reply, False), "judge", None, None, None)
    asked = replace(exchange("What is the pass?", "It is 40 euros.", golds=[" ".join(FACTS)]), facts=listed)
    return LlmJudge(asker, list), asked, prompts


@pytest.mark.parametrize(("listed", "texts"), [(FACTS, FACTS), ([], ["its price", "its term"])])
def test_an_llm_reports_the_facts_in_its_one_request(listed, texts):
    judge, asked, prompts = reviewed(
        [{"fact": "its price", "given": True}, {"fact": "its term", "given": "no"}], listed
    )
    assert judge.correct(asked)
    assert [(fact.text, fact.given) for fact in judge.complete(asked)] == list(zip(texts, [True, False], strict=True))
    assert len(prompts) == 1


@pytest.mark.parametrize("facts", [None, [], [{"fact": "its price", "given": True}], ["yes", "no"]])
def test_a_review_that_skips_a_fact_is_a_failure(facts):
    judge, asked, _ = reviewed(facts, FACTS)
    with pytest.raises(Unscorable):
        judge.complete(asked)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gold", "reply", "missing"),
    [
        ({"facts": FACTS}, "It is €40, and lasts for 6 months.", []),
        ({"facts": FACTS}, "The pass is 40 euros, and is valid for a year.", FACTS[1:]),
        ({"answer": "It costs 40 euros and is valid for six months."}, "It is €40.", ["is valid for six months."]),
    ],
)
def test_the_local_judge_names_the_facts_that_are_left_out(gold, reply, missing):
    case = Case(Question(id="q", question="What is the pass?", **gold), Answer(id="q", answer=reply))
    [found] = score([case], [METRICS["completeness"]], LocalJudge())
    assert (found.missing, found.scores) == (missing, {"completeness": 1 - len(missing) / 2})


def test_a_refusal_gives_no_fact():
    case = Case(Question(id="q", question="What is the pass?", facts=FACTS), Answer(id="q", answer="I don't know."))
    assert score([case], [METRICS["completeness"]])[0].missing == FACTS
