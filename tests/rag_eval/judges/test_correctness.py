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


def test_an_essay_is_right_for_its_substance_and_wrong_for_turning_it_round():
    rest = (
        " Invoices are sent by email on the first working day, and list each seat separately."
        " Unused storage lapses at the end of the quarter, while support credits carry over for twelve months."
    )
    gold = f"Annual plans can be refunded during the trial period.{rest}"
    replies = [f"Annual plans {verb} be refunded during the trial period.{rest} Thanks!" for verb in ("may", "cannot")]
    graded = [grade_locally(DEFAULT_MODEL, exchange("How does billing work?", each, golds=[gold])) for each in replies]
    assert graded == [True, False]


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
