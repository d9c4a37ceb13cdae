import json
import random

import pytest
import yaml

from leadline.config.endpoints import WithJudge
from leadline.core.stats import screened_mean
from rag_eval.judges.local import judge
from rag_eval.judges.local.fitted import ERRORS
from tests.driving import command

pytestmark = pytest.mark.slow
POLICY = "Returns are accepted within 30 days. Gift cards cannot be refunded."
FALSE = "Every order comes with a free umbrella."
RELEASED = "2-5b1f0c3a-0.75"


@pytest.fixture
def run(tmp_path, service, monkeypatch):
    # Relevance takes two more models, and has tests of its own.
    monkeypatch.setattr(judge, "answers_by_meaning", lambda _: True)

    def with_answers(texts, *options, **job):
        rows = [
            {
                "id": f"q{at}",
                "question": "What are the rules?",
                "answer": text,
                "contexts": [f"{POLICY} See rule {at}."],
            }
            for at, text in enumerate(texts)
        ]
        (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
        questions = (json.dumps({key: row[key] for key in ("id", "question")}) for row in rows)
        (tmp_path / "questions.jsonl").write_text("\n".join(questions))
        rag = {"dataset": "questions.jsonl", "answers": "answers.jsonl", "metrics": ["faithfulness"]}
        (tmp_path / "job.yaml").write_text(yaml.safe_dump({"rag": rag, **job}))
        ran = command("run", tmp_path / "job.yaml", "--json", *options)
        return json.loads(ran.out) if ran.out else ran.err

    return with_answers


def checks(result):
    return {check["name"]: check for check in result["checks"]}


def as_released(result, path, **changes):
    """Save the result as the released judge would have given it, with other scores."""
    result["scores"]["rag_method"]["judge"]["version"] = RELEASED
    for question in result["scores"]["rag"].values():
        question["scores"]["faithfulness"] = 0.25
    path.write_text(json.dumps(result | changes))
    return path


def test_a_released_judges_baseline_is_judged_again_or_else_left_untested(run, tmp_path):
    before = run([POLICY] * 4)
    worse = [POLICY, POLICY, FALSE, FALSE]

    stored = run(worse, "--baseline", as_released(before, tmp_path / "stored.json"))
    assert checks(stored)["faithfulness_drop"]["value"] == 0.5
    assert [warning for warning in stored["warnings"] if "judge" in warning] == [
        "An earlier release of the local judge scored the baseline, so its stored answers were judged again."
    ]

    elsewhere = as_released(before, tmp_path / "elsewhere.json", id="job_elsewhere")
    untested = run(worse, "--baseline", elsewhere)
    assert "faithfulness_drop" not in checks(untested)
    assert any("To renew the baseline" in warning for warning in untested["warnings"])
    assert any(line.startswith("faithfulness_drop") for line in untested["not_tested"])
    assert checks(run(worse, "--baseline", elsewhere, "--force-baseline"))["faithfulness_drop"]["value"] == -0.25


def test_another_threshold_is_still_another_judge(run):
    assert "--force-baseline" in run([POLICY], "--baseline", run([POLICY])["id"], judge={"threshold": 0.9})


def test_a_rerun_pays_only_for_changed_answers(run, monkeypatch):
    run([POLICY, FALSE])
    read, judge_claims = [], judge.judge_claims
    monkeypatch.setattr(judge, "judge_claims", lambda each, *rest: read.append(each.id) or judge_claims(each, *rest))
    run([POLICY, FALSE])
    assert not read
    assert run([POLICY, FALSE, "Gift cards cannot be refunded."])["rag"]["metrics"]["faithfulness"]["n"] == 3
    assert [each for each in read if each != "planted"] == ["q2"]


def test_a_figure_under_the_line_by_less_than_the_judges_error_is_unclear(run):
    answers = [f"{POLICY} {POLICY} {FALSE}"] * 12
    near = checks(run(answers, gate={"faithfulness": 0.8 + ERRORS["English"].of_share(0.8).too_low * 0.9}))[
        "faithfulness"
    ]
    assert (near["value"], near["outcome"]) == (0.8, "unclear")
    assert "`rag.audit: " in near["message"]
    assert checks(run([FALSE] * 12))["faithfulness"]["outcome"] == "fail"


def test_answers_in_a_language_that_was_not_measured_leave_faithfulness_unmeasured(run):
    answers = [POLICY] * 2 + ["Jede Bestellung enthält einen kostenlosen Regenschirm für die ganze Familie."]
    check = checks(run(answers * 4))["faithfulness"]
    assert (check["outcome"], "Name an LLM as `judge`" in check["message"]) == ("unmeasured", True)


def test_a_screened_job_spends_fewer_tokens_and_is_not_called_ragas(run, model):
    answers, llm = [POLICY] * 19 + [FALSE], {"url": model.url}
    screened = run(answers, judge=llm, screen=True)
    assert screened["rag"]["judge"].startswith("screened")
    assert screened["rag"]["metrics"]["faithfulness"]["value"] == 0.95
    assert 0 < screened["usage"]["judge_tokens"] < run(answers, judge=llm)["usage"]["judge_tokens"] / 4


def test_a_screen_needs_an_llm_and_may_be_written_inside_it(run):
    assert WithJudge.model_validate({"judge": {"url": "http://127.0.0.1:1", "screen": True}}).screen
    assert "name such a `judge`" in run([POLICY], screen=True)


def test_the_audit_corrects_for_what_the_screen_lets_by():
    chance, figures = random.Random(0), []
    for _ in range(100):
        truths = [float(chance.random() > 0.2) for _ in range(400)]
        caught = [truth or float(chance.random() > 0.5) for truth in truths]
        drawn = [chance.random() < 0.1 for _ in truths]
        rows = enumerate(zip(truths, caught, drawn, strict=True))
        figures.append(screened_mean([(at, t, c) if d else (at, c, None) for at, (t, c, d) in rows]))
    assert sum(figure.value for figure in figures) / 100 == pytest.approx(0.8, abs=0.015)
    assert sum(figure.low <= 0.8 <= figure.high for figure in figures) >= 92
