"""A job over an agent's answers: its figures, its gate, and what its reports say of the searches."""

import pytest

import leadline

GOLD, OTHER = "Returns are accepted within 30 days of delivery.", "Shipping to Norway takes five working days."
FOUND = {"name": "search", "query": "refund window", "results": [GOLD], "latency_ms": 80}
ASTRAY = {"name": "search", "query": "<b>parcel</b> times", "results": [OTHER]}
DOWN = {"name": "search", "query": "returns", "error": "The index is down."}


@pytest.fixture(scope="module")
def result():
    right, wrong = "Within 30 days [1].", "Within five days [1]."
    answers = {
        "right": {"response": right, "steps": [DOWN, FOUND]},
        "astray": {"response": wrong, "steps": [ASTRAY]},
        "dropped": {"response": wrong, "steps": [ASTRAY, FOUND, ASTRAY], "contexts": [OTHER]},
        "down": {"response": "I don't know.", "steps": [DOWN, DOWN]},
    }
    gold = {"reference": "30 days", "spans": [{"document": "a.md", "text": GOLD}]}
    rows = [{"id": name, "question": f"How long for returns, {name}?", **gold, **row} for name, row in answers.items()]
    rag = {"answers": rows, "corpus": {"a.md": GOLD, "b.md": OTHER}, "metrics": ["citations", "spans"]}
    return leadline.evaluate({"rag": rag, "gate": {"steps": 6, "failed_step_rate": 0.01}}, progress=False)


def test_steps_and_failed_calls_are_measured_and_gated(result):
    checks = {check.name: check for check in result.job.checks}
    assert (checks["steps"].value, checks["steps"].threshold) == (2, 6)
    assert (checks["failed_step_rate"].value, checks["failed_step_rate"].word) == (3 / 8, "fails")


def test_an_answer_whose_every_search_failed_is_a_problem_and_no_score(result):
    assert [(problem.kind, problem.count) for problem in result.job.problems] == [("tools_failed", 1)]
    assert (result.metrics["span_recall"].n, result.metrics["abstention_rate"].value) == (3, 0)


def test_reports_say_whether_a_search_found_a_missed_passage(result, tmp_path):
    result.save(page := tmp_path / "report.html")
    result.save(text := tmp_path / "report.md")
    assert "No search found it." in page.read_text() and "A search found it, but" in page.read_text()
    assert "&lt;b&gt;parcel&lt;/b&gt; times" in page.read_text() and "<b>parcel" not in page.read_text()
    assert (
        "| tool calls | 2 |" in text.read_text()
        and "1 of the 3 failed answers a tool call failed (down)" in text.read_text()
    )
