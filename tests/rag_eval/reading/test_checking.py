from pathlib import Path

import pytest

from rag_eval.reading.answers import read_answers
from rag_eval.reading.checking import check_set, read_set, repair_set, write_set
from rag_eval.reading.corpus import read_corpus
from rag_eval.reading.matching import answers_in_order
from rag_eval.reading.questions import read_questions
from rag_eval.records import Question, Span
from tests.public_data import DATA, needs_public_data

ROOT = Path(__file__).parents[3]


def test_the_examples_are_sound():
    corpus = read_corpus(ROOT / "examples" / "corpus")
    questions = read_questions(ROOT / "examples" / "questions.jsonl", corpus).questions
    report = check_set(questions, corpus)
    assert (report.faults, len(report.warnings)) == ([], 1)
    assert all(answers_in_order(questions, read_answers(ROOT / "examples" / "answers.jsonl")))


def test_a_flattering_set_is_warned_of():
    words = ["walrus", "pelican", "juniper", "granite", "saffron", "lantern"]
    corpus = {word: f"{word} first. " + "Filler. " * 30 for word in words}
    questions = [
        Question(
            id=word, question=word, type="extractive", spans=[Span(document=word, start=0, end=len(word), text=word)]
        )
        for word in words
    ]
    warnings = " ".join(check_set(questions, corpus).warnings)
    for sign in (
        "under 50",
        "unanswerable",
        "100% of questions echo",
        "0% of questions have a near-miss",
        "first fifth",
    ):
        assert sign in warnings


@pytest.mark.parametrize(
    ("change", "corpus", "message"),
    [
        ({"document": "refund.md"}, {"refunds.md": "No fee"}, "did you mean 'refunds.md'"),
        ({"end": 60}, {"refunds.md": "No fee"}, "wrong end"),
        ({"start": -6, "end": 6}, {"refunds.md": "No fee"}, "not -6-6"),
        ({"end": 5}, None, "not the length of its text"),
    ],
)
def test_faults(change, corpus, message):
    span = Span(document="refunds.md", start=0, end=6, text="No fee").model_copy(update=change)
    [fault] = check_set([Question(id="q", question="?", spans=[span])], corpus).faults
    assert message in fault


@needs_public_data
@pytest.mark.parametrize(
    ("file", "questions", "repairs"),
    [
        ("covidqa/covidqa_ccby.json", 1235, 190),
        ("chroma/questions_df.csv", 472, 0),
        *((f"xquad/xquad.{language}.json", 1190, 0) for language in ("en", "de", "zh")),
    ],
)
def test_public_sets_import_whole(tmp_path, file, questions, repairs):
    loaded = read_set(DATA / file, None)
    repaired = repair_set(loaded.questions, loaded.corpus)
    assert (len(repaired.questions), len(repaired.repairs), repaired.faults) == (questions, repairs, [])
    write_set(repaired.questions, loaded.corpus, tmp_path)
    again = read_set(tmp_path / "questions.jsonl", None)
    assert (again.questions, again.corpus) == (repaired.questions, loaded.corpus)
