import json
import re
import sys

import pytest

import leadline
from leadline.errors import InputError
from leadline.monitors.answers import AnswerFilter, list_answers
from leadline.monitors.control import change_monitor
from leadline.monitors.tables import get_monitor
from tests.api.web.visiting import Visitor
from tests.driving import command
from tests.standins.traffic import Watching, answers

NO_DOSE = {"name": "no_dose", "forbid": r"\d+ ?mg"}
KIND = {"name": "kind", "rubric": "Does not blame the customer"}


def rows(count=16, bad=0, text="Take 5 mg, it is your fault [1]."):
    return [
        {
            "id": f"q{n}",
            "question": f"What is the rule for case {n}?",
            "answer": text if n < bad else f"The rule for case {n} is to ask a doctor [1].",
            "contexts": [f"For case {n}, the rule is to ask a doctor, who will see you on any weekday."],
            "tags": ["bad" if n < bad else "good"],
        }
        for n in range(count)
    ]


def job(given, *checks, **rest):
    return {"rag": {"answers": given, "metrics": ["citations"], "checks": list(checks)}, **rest}


def outcomes(result):
    return {check.name: check.outcome for check in result.checks}


def blames(text):
    if "keep the rule" in text:
        is_bad = "your fault" in text
        return json.dumps(
            {"reason": "It blames." if is_bad else "It is kind.", "verdict": "fail" if is_bad else "pass"}
        )
    return None


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_checks_module.py").write_text("def calm(answer):\n    return 'fault' not in answer\n")
    yield
    sys.modules.pop("own_checks_module", None)


@pytest.mark.slow
def test_each_kind_is_a_metric_with_strata_gate_baseline_and_reasons(model):
    def is_calm(text, contexts):
        return "fault" not in text and len(contexts) == 1, "Counted."

    async def is_short(answer):
        return min(10 / len(answer), 1)

    model.reply = blames
    cites, stars = {"name": "cites", "require": re.compile(r"\[\d]|SOURCE", re.I)}, {"name": "stars", "score": "stars"}

    def run(bad, **more):
        given = [row | {"scores": {"stars": 4, "seen": 1}} for row in rows(bad=bad)]
        data = job(given, NO_DOSE, cites, KIND, stars | {"scale": [1, 5], "min": 0.5}, judge={"url": model.url})
        return leadline.evaluate(data | {"gate": {"is_short": "off"}}, checks=[is_calm, is_short], **more)

    before = run(0)
    after = run(8, baseline=before)
    for name in ("no_dose", "kind", "is_calm"):
        figure = after.metrics[name]
        assert (figure.value, figure.n) == (0.5, 16)
        assert figure.low < 0.5 < figure.high
        assert [outcomes(each)[name] for each in (before, after)] == ["pass", "fail"]
        assert outcomes(after)[f"{name}_drop"] == "fail"
        assert after.job.rag.strata["tag"]["bad"][name].value == 0
    assert [after.metrics[name].value for name in ("cites", "stars", "seen")] == [1, 0.75, 1]
    assert not {"seen", "is_short"} & outcomes(after).keys()
    assert after.verdict == "fix"
    assert "Shown, and not checked: is_short, seen." in after.job.not_tested
    assert after.job.usage.judge_tokens
    assert (after.samples[0]["passed"], after.samples[0]["no_dose"]) == (False, 0)
    reasons = {"no_dose": "It holds “5 mg”.", "kind": "It blames.", "is_calm": "Counted."}
    assert after._samples[0].detail["reasons"] == reasons


@pytest.mark.slow
def test_a_check_that_cannot_score_is_a_problem_and_not_a_0(model):
    model.reply = lambda text: "I cannot say." if "keep the rule" in text else None
    checks = {
        "raises": lambda answer: 1 / 0,
        "wordy": lambda answer: "yes",
        "large": len,
        "nan": lambda a: float("nan"),
    }
    data = job([row | {"scores": {"stars": 4}} for row in rows(3)], KIND, {"name": "stars", "score": "stars"})
    result = leadline.evaluate(data | {"judge": {"url": model.url}}, checks=checks)
    for name in (*checks, "kind", "stars"):
        assert (result.metrics[name].value, outcomes(result)[name]) == (None, "unmeasured")
    assert result.verdict != "ship"
    problems = {problem.kind: problem.message for problem in result.job.problems}
    assert problems.keys() == {"check_raised", "check_unusable", "judge_reply_unusable", "score_off_scale"}
    assert "ZeroDivisionError" in problems["check_raised"]


def test_thumbs_are_gated_by_name_over_the_answers_that_have_them():
    given = [row | ({"thumbs": "down"} if n % 2 else {}) for n, row in enumerate(rows(12))]
    result = leadline.evaluate(job(given, gate={"thumbs": 0.7}))
    assert (result.metrics["thumbs"].n, outcomes(result)["thumbs"]) == (6, "fail")


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"name": "a"}, "exactly one of"),
        ({"name": "faithfulness", "forbid": "a"}, "own names"),
        ({"name": "strict", "forbid": "a"}, "own names"),
        ({"name": "no dose", "forbid": "a"}, "such as no_dose"),
        ({"name": "a", "forbid": "a", "min": 95}, "min"),
        ({"name": "a", "score": "stars"}, "no answer has the score"),
        ({"name": "a", "function": "no_such_module:a"}, "cannot be imported"),
        ({"name": "a", "function": lambda answer, gold: True}, "parameter `gold`"),
        (KIND, "give the job one as `judge`"),
    ],
)
def test_a_check_that_could_not_run_is_refused_before_the_job(check, cause):
    with pytest.raises(InputError, match=cause):
        leadline.evaluate(job(rows(1), check))


@pytest.mark.usefixtures("own_module")
def test_a_job_files_function_is_found_beside_it(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(rows(4, bad=1)))
    (tmp_path / "job.yaml").write_text(
        json.dumps(job("rows.json", {"name": "calm", "function": "own_checks_module:calm"}))
    )
    assert json.loads(command("run", tmp_path / "job.yaml", "--json").out)["rag"]["metrics"]["calm"]["value"] == 0.75


@pytest.mark.usefixtures("own_module")
def test_an_api_body_names_only_the_operators_functions(request, tmp_path, monkeypatch):
    monkeypatch.setenv("LEADLINE_CHECKS", "listed=builtins:bool")
    http = request.getfixturevalue("http")
    upload = http.post("/v1/uploads", files={"file": ("rows.json", json.dumps(rows(2)))}).json()["id"]
    own = {"name": "calm", "function": "own_checks_module:calm", "folder": str(tmp_path)}
    for check, status in ((own, 422), (own | {"function": "listed"}, 201)):
        bodies = {
            "jobs": job(upload, check),
            "monitors": {"name": "bot", "checks": [check]},
            "schedules": {"name": "nightly", "cron": "0 3 * * *", "job": job(upload, check)},
        }
        for route, body in bodies.items():
            reply = http.post(f"/v1/{route}", json=body)
            assert reply.is_success if status == 201 else reply.status_code == status, reply.text
            assert reply.is_success or "LEADLINE_CHECKS" in reply.text
    assert "own_checks_module" not in sys.modules
    assert str(tmp_path) not in sys.path


def test_a_rubric_is_calibrated_against_a_persons_verdicts(service, model, tmp_path):
    model.reply = blames
    service.settings.endpoints.write_text(json.dumps({"llm": {"url": model.url}}))
    labelled = [row | {"kind": "fail" if n < 5 else "Pass"} for n, row in enumerate(rows(10, bad=4))]
    (path := tmp_path / "labels.json").write_text(json.dumps(labelled))
    options = ("judge", "calibrate-rubric", path, "--rubric", KIND["rubric"], "--judge", "llm")
    report = json.loads(command(*options, "--label", "kind", "--json").out)
    assert [report[key]["value"] for key in ("agreement", "kappa", "caught", "false_alarms")] == [0.9, 0.8, 0.8, 0]
    assert report["disagreements"] == [{"id": "q4", "label": "fail", "reason": "It is kind."}]
    assert "--label names the field" in command(*options).err


def test_a_monitor_alerts_on_its_own_check_and_starts_afresh_when_that_changes(service):
    watching = Watching(service, checks=[NO_DOSE], rules={"window": 100, "min_answers": 50, "no_dose": 0.9})
    watching.take(answers(60))
    assert not watching.story
    watching.take(answers(30, answer="Returns of 5 mg are accepted within 30 days [1]."))
    assert ("firing", "no_dose") in {(state, rule) for state, _, rule in watching.story}

    def flagged(session):
        monitor = get_monitor(session, watching.id)
        return list_answers(session, service.settings, monitor, AnswerFilter(fault="no_dose", metric="no_dose"))

    listed, total = service.db.look(flagged)
    assert (total, listed[0].judgement.reasons) == (30, {"no_dose": "It holds “5 mg”."})
    change_monitor(service, watching.id, {"checks": [NO_DOSE | {"forbid": "ml"}]})
    assert (watching.view.rates["no_dose"].answers, watching.story[-1][0]) == (0, "resolved")
    change_monitor(service, watching.id, {"checks": []})
    watching.take(answers(1))
    assert "no_dose" not in watching.view.rates


def test_a_monitors_pages_show_its_own_check_and_why_an_answer_fails_it(service):
    watching = Watching(service, checks=[NO_DOSE])
    watching.take(answers(1, id="dosed", answer="Take 5 mg [1]."))
    (visitor := Visitor(service)).sign_in()
    assert "No dose" in visitor.read(f"/monitors/{watching.id}").text
    assert "It holds “5 mg”." in visitor.read(f"/monitors/{watching.id}/answers/dosed").text
