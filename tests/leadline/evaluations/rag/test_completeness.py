"""Completeness in a job, and correctness against a baseline of an earlier release."""

import json

import pytest

from leadline.evaluations.base.evaluation import Brief
from leadline.evaluations.rag.compare import QuestionScores, compare_rag
from tests.driving import command
from tests.standins.credulous import use_credulous_judge

FACTS = ["The pass costs 40 euros.", "It is valid for six months."]


@pytest.fixture
def run(tmp_path, monkeypatch, service):
    use_credulous_judge(monkeypatch)

    def with_gold(gold, gate=None, **rag):
        row = {"question": "What is the pass?", "response": FACTS[0], "contexts": FACTS, **gold}
        (tmp_path / "answers.jsonl").write_text("\n".join(json.dumps(row | {"id": f"q{n}"}) for n in range(30)))
        (tmp_path / "job.json").write_text(json.dumps({"rag": {"answers": "answers.jsonl", **rag}, "gate": gate or {}}))
        result = json.loads(command("run", tmp_path / "job.json", "--json").out)
        return result, {check["name"]: check["outcome"] for check in result["checks"]}

    return with_gold


def test_listed_facts_are_scored_and_gated_unasked_and_reports_name_the_missing_one(run, tmp_path):
    result, checks = run({"expected_facts": FACTS, "reference": FACTS[0]})
    assert (result["rag"]["metrics"]["completeness"]["value"], checks["completeness"]) == (0.5, "fail")
    assert result["rag"]["causes"] == {"incomplete": 30}
    assert "answer_f1" in result["rag"]["metrics"]
    assert f'It leaves out: "{FACTS[1]}"' in command("status", result["id"]).out
    for ending in ("md", "html"):
        command("report", result["id"], "--out", tmp_path / f"report.{ending}")
    page, text = ((tmp_path / f"report.{ending}").read_text() for ending in ("html", "md"))
    assert f"Missing.</b> {FACTS[1]}" in page
    assert "word_match" in text and "answer_f1" not in text and "answer f1" not in page.lower()
    assert "completeness" not in run({"facts": FACTS}, {"completeness": "off"})[1]


def test_a_gold_answer_is_split_only_on_request_and_then_has_no_default_threshold(run):
    gold = {"reference": " ".join(FACTS)}
    assert "completeness" not in run(gold)[0]["rag"]["metrics"]
    result, checks = run(gold, metrics=["completeness"])
    assert (result["rag"]["metrics"]["completeness"]["value"], "completeness" in checks) == (0.5, False)
    assert run(gold, {"completeness": 0.9})[1]["completeness"] == "fail"


@pytest.mark.parametrize(("version", "change"), [(1, 0), (3, -1)])
def test_two_releases_correctness_is_compared_only_by_word_match(version, change):
    def job(version, correctness):
        scores = {"correctness": correctness, "word_match": 1}
        question = QuestionScores(question="How long?", fingerprint="f", scores=scores, ratios={}, unscored=[])
        return Brief({"q": question}, {"by_meaning": {"correctness": version}})

    warnings = []
    assert compare_rag(job(version, 1), job(3, 0), warnings).metrics["correctness"].value == change
    assert bool(warnings) == (not change)
