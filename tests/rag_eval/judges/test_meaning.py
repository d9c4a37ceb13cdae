"""Answers whose meaning word patterns get wrong, through the default scorer. Each id names its kind."""

import json
from pathlib import Path

import pytest

from leadline.judges import Setup, make_judge
from leadline.monitors.ingest import check_answer, read_answer
from leadline.monitors.spec import MonitorSettings
from tests.judging import exchange, score_one

pytestmark = pytest.mark.slow

LINES = (Path(__file__).parent / "cases" / "meaning.jsonl").read_text("utf-8").splitlines()
ROWS = {row["id"]: row for row in map(json.loads, LINES)}
METRICS = {
    "faithful": "faithfulness",
    "correct": "correctness",
    "refusal": "abstention_rate",
    "relevant": "answer_relevance",
}


@pytest.mark.parametrize("name", ROWS)
def test_in_a_job(name):
    row = ROWS[name]
    answer = exchange(row["question"], row["response"], row.get("contexts", ())).answer
    metrics = [METRICS[each] for each in row["want"]]
    scores = score_one(answer, metrics, make_judge(Setup()), row.get("reference")).scores
    assert {each: scores[METRICS[each]] == 1 for each in row["want"]} == row["want"]


def test_refusals_in_a_monitor():
    wanted = {name: row["want"].get("refusal", False) for name, row in ROWS.items()}
    checked = {name: check_answer(read_answer(row), MonitorSettings()) for name, row in ROWS.items()}
    assert {name: each.counts["abstention_rate"] == (1, 1) for name, each in checked.items()} == wanted
