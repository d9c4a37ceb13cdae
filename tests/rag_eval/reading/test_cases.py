"""Small files of the kinds that people really have, through the commands."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from leadline.cli.main import app
from rag_eval.errors import DataError
from rag_eval.reading.answers import read_answers
from rag_eval.reading.corpus import read_corpus
from rag_eval.reading.questions import read_questions

CASES = Path(__file__).parent / "cases"


def run(*args):
    result = CliRunner().invoke(app, [*map(str, args), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("named-prefix.jsonl", "2/2/0"),
        ("named-anonymous.csv", "1/0/0"),
        ("named-page.jsonl", "1/1/0 1/1/0"),
        ("named-invented.jsonl", "2/2/1"),
        ("marker-unread.jsonl", "2/2/1 2/2/1"),
        ("not-a-marker.jsonl", "0/0/0"),
        ("thinking.jsonl", "1/1/0 1/1/0"),
        ("row-per-passage.csv", "2/2/1"),
        ("joined-cell.csv", "2/2/0"),
        ("dotted-column.csv", "1/1/1"),
        ("contexts-unread.json", "2/2/1"),
        ("refused-context.json", "1/1/0"),
        ("refused-chat.jsonl", "1/1/0"),
        ("refused-promptfoo.json", "0/0/0"),
        ("chunk-number.jsonl", "1/1/0 1/1/0 1/1/0"),
        ("count-as-context.jsonl", "1/0/0 1/0/0"),
        ("marker-worded.jsonl", "2/2/1 2/2/1 2/2/1 2/2/1"),
        ("answer-json.jsonl", "1/1/1 1/1/1 0/0/0"),
        ("source-list.jsonl", "2/2/1 2/2/1"),
        ("header-line.jsonl", "1/1/0 1/1/0"),
    ],
)
def test_citations_checkable_and_misses(name, expected):
    answers = run("citations", CASES / name)["answers"]
    assert " ".join(f"{a['citations']}/{a['checkable']}/{a['misses']}" for a in answers) == expected


@pytest.mark.parametrize(
    ("name", "answers", "spans"),
    [
        ("span-pdf.json", ["See the leaflet."], ["Passengers with bicycles should arrive"]),
        ("span-midword.csv", ["See the notes."], ["rmation is posted at the quay. Bicycles travel free"]),
        ("gold-dropped.jsonl", ["At 07:40 on weekdays."], []),
        ("gold-context.csv", ["Twelve."], ["Members may borrow up to twelve books at a time."]),
        ("refused-evidence.jsonl", ["07:40"], ["The ferry to Holm leaves at 07:40 on weekdays."]),
        ("refused-bedrock.jsonl", ["At 07:40.", "Outside July."], []),
        ("refused-beir.jsonl", [None, None], []),
    ],
)
def test_import_keeps_the_gold(tmp_path, name, answers, spans):
    documents = CASES / f"{Path(name).stem}-docs"
    corpus = ["--corpus", documents] if documents.is_dir() else []
    assert run("dataset", "import", CASES / name, "--out", tmp_path, *corpus)["faults"] == []
    written = read_corpus(tmp_path / "corpus") if corpus else None
    questions = read_questions(tmp_path / "questions.jsonl", written).questions
    found = [span for question in questions for span in question.spans]
    assert [question.answer for question in questions] == answers
    assert all(span.text.startswith(start) for span, start in zip(found, spans, strict=True))
    assert not written or all(written[span.document][span.start : span.end] == span.text for span in found)


def test_show_says_what_was_read():
    shown = run("dataset", "show", CASES / "contexts-unread.json")
    assert (shown["format"], shown["origins"]["contexts"]) == ("Dify", "$.retriever_resources")
    assert [citation["outcome"] for citation in shown["rows"][0]["citations"]] == ["resolved", "dangling"]
    text = CliRunner().invoke(app, ["dataset", "show", str(CASES / "dotted-column.csv")]).stdout
    assert "reference  Twelve books" in text and "answer     Ninety films [9]" in text and "[9] dangling" in text


def test_a_misreading_gives_no_number_and_its_mend_works(tmp_path):
    row = {"answer": "It leaves at 07:40 <<1>>. Cats are free <<4>>.", "contexts": ["It leaves at 07:40."]}
    (file := tmp_path / "a.json").write_text(json.dumps([row] * 4))
    withheld = CliRunner().invoke(app, ["citations", str(file)])
    assert withheld.exit_code == 2 and "--marker '<<{id}>>'" in withheld.stdout
    assert run("citations", file)["uncited_rate"]["value"] is None
    assert run("citations", file, "--marker", "<<{id}>>")["citation_miss_rate"]["value"] == 0.5


def test_import_sums_up_its_repairs(tmp_path):
    rows = [
        {"context": f"Gate {n} opens.", "question": f"{n}?", "answer": "opens", "answer_start": 8} for n in range(9)
    ]
    (file := tmp_path / "a.json").write_text(json.dumps(rows))
    text = CliRunner().invoke(app, ["dataset", "import", str(file), "--out", str(tmp_path / "set")]).stdout
    assert text.count("repair:") == 1 and "9 spans, such as question 'row-1'" in text


def test_a_flag_marks_a_question_as_unanswerable():
    assert [each.type for each in read_questions(CASES / "abstain-flag.jsonl").questions] == [None, "unanswerable"]


def test_a_reply_is_not_offered_as_its_own_reference():
    with pytest.raises(DataError, match="--field 'answer=") as caught:
        read_answers(CASES / "hint-own-reply.jsonl")
    assert "reference=" not in str(caught.value)
