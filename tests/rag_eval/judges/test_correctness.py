"""Correctness by the real local models. The examples are model-written."""

import json

import pytest

from rag_eval.judges.llm import LlmJudge
from rag_eval.judges.llm.asking import Asker
from rag_eval.judges.local import DEFAULT_MODEL
from rag_eval.judges.local.correctness import grade_locally
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer, Context, Question
from rag_eval.score import score
from rag_eval.text.gold_facts import Literals
from rag_eval.text.gold_figures import Figures
from rag_eval.text.word_match import compare_with_gold
from tests.judging import exchange

pytestmark = pytest.mark.slow
FIGURES = [
    ("By how much did sales grow?", "0.125", "Sales grew by 12.5%.", "Sales grew by 125%."),
    ("What was the margin?", "31.4%", "It was 31.42%.", "It was 34.1%."),
    ("What was revenue, in USD millions?", "1577", "It was $1.577 billion.", "It was $1,757 million."),
    ("What did it cost?", "$1,500,000", "It cost $1.5 million.", "It cost $1.5 billion."),
    ("How far is it?", "1.5 km", "It is 1,500 metres.", "It is 1.5 miles."),
    ("When did it open?", "1921", "In 1921.", "In 1919, 1920, 1921 or 1922."),
]
WORDS = [
    ("When was it signed?", "4 March 1921", "On March 4th, 1921.", "On 4 May 1921."),
    ("How is the vaccine given?", "nasal spray", "It is sprayed into the nose.", "It is injected into the arm."),
    ("Who won?", "Denver Broncos", "The Broncos did.", "The Panthers beat the Denver Broncos."),
    ("Who signed it?", "Barack Obama", "It was signed by Obama.", "It was signed by Michelle Obama."),
    (
        "What did it find?",
        "Vaccination reduced admissions",
        "Fewer vaccinated people were admitted.",
        "It raised them.",
    ),
    ("Is the warranty transferable?", "No", "The warranty is not transferable.", "The warranty is transferable."),
    ("Which is larger, Paris or Lyon?", "Paris", "Paris is larger.", "Lyon is larger."),
    ("Where is it kept?", "Dublin", "In Dublin.", "It could be Dublin or Frankfurt."),
]


@pytest.mark.parametrize(("question", "gold", "right", "wrong"), FIGURES + WORDS)
def test_the_meaning_decides(question, gold, right, wrong):
    assert [grade_locally(DEFAULT_MODEL, exchange(question, each, golds=[gold])) for each in (right, wrong)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(("question", "gold", "right", "wrong"), FIGURES)
def test_the_word_match_too_reads_figures_as_quantities(question, gold, right, wrong):
    scores = [compare_with_gold(each, [gold], question)["correctness"] for each in (right, wrong)]
    assert scores[0] == 1 and scores[1] < 0.5


PUSH = "Use `brack push --merge`."
POLICY = "Any item can be returned. The item must be unused. The shop pays for the shipping."
KINDS = {
    "a bound": ("How long is the trial?", "30 days", "You get thirty days.", "At least 30 days."),
    "a rate": ("What is the monthly fee?", "$20", "It is $20 per month.", "$20 per week."),
    "the past": ("How long is the notice?", "30 days", "It was 60 days, and is now 30 days.", "It was 30 days once."),
    "a reason": ("Is SSO in Starter?", "No, only in Business.", "No.", "No, it's only in Enterprise."),
    "a late error": (
        "What is the policy?",
        POLICY,
        "You can return any item.",
        POLICY.replace("The shop pays", "You pay"),
    ),
    "one item": (
        "Who was in the crew?",
        "Mara Quill",
        "Ada Lund, Mara Quill and Tom Reyes.",
        "Ada Lund and Tom Quill.",
    ),
    "two parts": ("What is the fee and when is it due?", "$90, due on 1 June.", "$90 by June 1.", "The fee is $90."),
    "another subject": (
        "Did the risk of flooding fall last year?",
        "Yes.",
        "The new barrier was finished in the spring, and the agency's survey shows that the risk of flooding fell.",
        "The council has adopted several new accounting standards, which provide relief and simplify its reports to "
        "the auditors.",
    ),
    "exchanged figures": (
        "What did the two shops sell?",
        "$310 million in Leeds and $95 million in York.",
        "York sold $95 million, and Leeds $310 million.",
        "The two sold $405 million:\n- York: $310 million\n- Leeds: $95 million",
    ),
    "another conclusion": (
        "What dose should she take?",
        "50 mg daily, half the usual dose.",
        "The label lists 50 mg daily, half the usual dose. Others may take 100 mg.",
        "The label lists 50 mg daily, half the usual dose. That is halved again, so give 25 mg daily.",
    ),
    "a sum": ("How many seats are there in all?", "120", "Total: 75 + 45 = 120", "Total: 120 + 45 = 165"),
    "a flag": ("How do I keep them?", PUSH, "Run:\n```\nbrack push --merge\n```", "Use `brack push --keep`."),
    "a block": ("How do I keep them?", PUSH, "Pass `--merge`.", "Pass `--merge`:\n```\nbrack push --merged\n```"),
    "a value": ("What is the default rule?", "ask", "The default is `ask`.", "The default is `newest-wins`."),
}


@pytest.mark.slow
@pytest.mark.parametrize(("question", "gold", "right", "wrong"), KINDS.values(), ids=KINDS)
def test_having_the_gold_answers_words_is_not_enough(question, gold, right, wrong):
    graded = [grade_locally(DEFAULT_MODEL, exchange(question, each, golds=[gold])) for each in (right, wrong)]
    assert graded == [True, False]


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("2 500 000 000 рублей", "2,5 миллиарда рублей", "2,5 миллиона рублей"),
        ("3,2 Milliarden Euro", "3.200.000.000 Euro", "3,2 Billionen Euro"),
        ("7 mil millones de pesos", "7.000 millones de pesos", "7 millones de pesos"),
        ("3亿元", "30000万元", "3千万元"),
        ("5 mg", "5 milligrams", "5 mg/kg"),
        ("over 500 euros", "more than €500", "under 500 euros"),
    ],
)
def test_a_figure_keeps_its_scale_and_its_qualifier_in_any_language(gold, right, wrong):
    assert [bool(Figures("", gold, each).lacking) for each in (right, wrong)] == [False, True]


def test_a_qualifier_that_a_passage_gives_is_no_fault():
    assert not Figures("What does Pro cost?", "$20", "$20 per user", ["Pro is $20 per user."]).lacking


def test_a_further_literal_is_a_fault_only_if_no_passage_has_it():
    gold, reply = "Add `--skip` to leave some out.", "Add `--verbose` to see more."
    found = [Literals("", gold, reply, [text]).replace(gold, is_needed=False) for text in ("`--verbose`", "`--skip`")]
    assert found == [False, True]


def graded_by(reply):
    """Score an answer with a language model that always gives this reply. Also return its prompts."""
    prompts = []
    asker = Asker(lambda prompt, *_: prompts.append(prompt) or (reply, False), "judge", None, None, None)
    question = Question(id="q", question="How is it given?", answer="nasal spray", other_answers=["intranasally"])
    case = Case(question, Answer(id="q", answer="As a nasal spray [1].", contexts=[Context(id="1", text="A spray.")]))
    return score([case], [METRICS["correctness"], METRICS["word_match"]], LlmJudge(asker, list))[0], prompts


def test_a_language_model_decides_even_against_the_words():
    found, [prompt] = graded_by('{"roles": ["claim"], "refuses": false, "relevant": true, "correct": false}')
    assert found.scores == {"correctness": 0, "word_match": 1}
    asked = json.JSONDecoder().raw_decode(prompt.rpartition("input: ")[2])[0]
    assert (asked["gold_answers"], asked["reply"]) == (["nasal spray", "intranasally"], "As a nasal spray.")


def test_its_unusable_reply_is_a_failure_and_never_the_word_match():
    found, _ = graded_by("It depends.")
    assert ("correctness" in found.scores, found.failures["correctness"].kind) == (False, "judge_reply_unusable")
