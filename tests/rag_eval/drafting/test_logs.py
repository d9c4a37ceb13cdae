"""Labelling users' own questions, with a scripted model that reads its prompts."""

import csv
import json
import re
from collections import Counter

import pytest

from rag_eval.drafting.labeller import Labeller, by_keywords, by_subject, distinct_questions
from rag_eval.reading.answers import read_answers
from rag_eval.reading.checking import check_set
from rag_eval.reading.questions import read_questions
from tests.driving import command
from tests.standins.traffic import Watching

CORPUS = {
    "ferry.md": "The ferry to Holm leaves at 07:40. Tickets are sold on board.",
    "parking.md": "Parking costs 12 euros a day. The car park is behind the harbour.",
}
FACTS = {"ferry": "07:40", "parking": "12 euros"}
HISTORY = [{"role": "user", "content": "Is there parking?"}, {"role": "assistant", "content": "Yes."}]
LOG = [
    *({"question": text} for text in ("When does the ferry go?", "when does the FERRY go", "Thanks!", "???")),
    {"question": "=cmd|what are the rules for dogs?", "id": "+1"},
    {"question": "How much is it?", "history": HISTORY, "vars": {"tenant": "a"}},
]
LOGGED = [{"id": f"a{n}", "answer": "It is 99 on Mars."} | row for n, row in enumerate(LOG)]


def labeller(text):
    assert "Mars" not in text
    if text.startswith("Notes:"):
        return text.partition("\n\n")[0]
    if "Which sentences, if any" in text:
        return '{"sentences": []}'
    shown, _, asked = text.partition("A user wrote this")
    fact = next((fact for word, fact in FACTS.items() if word in asked), "")
    numbers = [int(number) for number in re.findall(rf"\[(\d+)\].*{fact}", shown)] if fact else []
    return json.dumps({"is_question": True, "answer": fact, "sentences": numbers}) if asked else None


def distinct(rows):
    return distinct_questions(read_answers([{"answer": "So."} | row for row in rows]), Counter())


@pytest.mark.parametrize("source", ["log", "questions alone", "monitor"])
def test_real_questions_get_answers_with_proven_spans(source, model, tmp_path, request, monkeypatch):
    model.reply = labeller
    (docs := tmp_path / "docs").mkdir()
    for name, text in CORPUS.items():
        (docs / name).write_text(text)
    (log := tmp_path / "log.json").write_text(json.dumps(LOGGED if source == "log" else LOG))
    options = ["--questions", log]
    if source == "monitor":
        http, watching = request.getfixturevalue("http"), Watching(request.getfixturevalue("service"))
        watching.take(LOGGED)
        monkeypatch.setattr("leadline.client.Client._send", lambda _, method, path, _p, **more: http.get(path, **more))
        options = ["--monitor", watching.id]
    out = tmp_path / "draft.csv"
    ran = command("dataset", "draft", docs, *options, "--model", model.url, "--out", out, "--keywords-only")
    assert (ran.code, "Read 6 questions, 3 of them distinct" in ran.err) == (0, True), ran.err
    ferry, *others = questions = read_questions(out, CORPUS).questions
    assert not check_set(questions, CORPUS).faults
    assert (ferry.answer, ferry.type, ferry.spans[0].text) == ("07:40", "extractive", CORPUS["ferry.md"][:34])
    dogs, price = sorted(others, key=lambda question: question.question)
    assert (dogs.type, dogs.question[:2]) == ("unanswerable", "'=")
    assert (price.answer, price.vars, price.model_dump()["history"]) == ("12 euros", {"tenant": "a"}, HISTORY)
    assert all("model-labelled" in question.tags for question in questions)
    assert [row["times_asked"] for row in csv.DictReader(out.open(encoding="utf-8-sig"))] == ["2", "1", "1"]


@pytest.mark.parametrize(
    ("proposed", "reason"),
    [
        ({"answer": "07:45", "sentences": [1]}, "a figure in its answer is not in its evidence"),
        ({"answer": "At dawn", "sentences": [1]}, "its evidence does not give its answer"),
        ({"answer": "07:40", "sentences": [99]}, "not in the form asked for"),
        ({"answer": "07:40"}, "not in the form asked for"),
        ({"is_question": False, "sentences": []}, "it asks for no information"),
    ],
)
def test_an_answer_that_does_not_hold_is_dropped(proposed, reason):
    def ask(call):
        return json.dumps(proposed) if "A user wrote" in call.text else labeller(call.text)

    author = Labeller(CORPUS, ask, keywords_only=True)
    assert (list(author.label(distinct(LOG[:1]), 1)), author.dropped) == ([None], {reason: 1})


def test_a_rare_subject_is_picked_beside_a_common_one():
    subjects = {"reset my forgotten password": 90, "cancel the yearly invoice": 6, "export photo albums": 4}
    rows = [{"question": f"{text} {n}"} for text, count in subjects.items() for n in range(count)]
    picked = [members[0].topic.rpartition(" ")[0] for members in by_subject(distinct(rows), 10, by_keywords, 1)]
    assert set(picked) == set(subjects)
