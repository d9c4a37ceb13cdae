"""Every job and monitor tests its judge, and stored verdicts stand only while it is the same one."""

import json

import pytest
import yaml

import leadline
from leadline import judges
from leadline.engine.embedded import EmbeddedDriver
from leadline.monitors.tables import Monitor, MonitorTask
from leadline.store.columns import now
from rag_eval.errors import DataError
from rag_eval.judges.words import WordJudge
from tests.driving import command
from tests.standins import judge
from tests.standins.credulous import job_of, row, rows
from tests.standins.hosted import Claude, Gemini, Hosted, error
from tests.standins.traffic import Watching
from workers.ops import run_due


def agreeable(text):
    return judge.reply(text).replace('"verdict": 0', '"verdict": 1') if "\ninput: {" in text else None


@pytest.fixture
def run(service, tmp_path):
    def with_judge(endpoint, answers, *options, **job):
        (path := tmp_path / "job.yaml").write_text(
            yaml.safe_dump(job_of(tmp_path, answers) | {"judge": endpoint} | job)
        )
        out = command("run", path, *(options or ["--json"])).out
        return out if options else json.loads(out)

    return with_judge


def asked_about(model, words):
    return sum(words in json.dumps(body) for body in model.requests)


def test_a_judge_that_agrees_with_everything_leaves_faithfulness_unmeasured(run, model, tmp_path):
    model.reply = agreeable
    result = run({"url": model.url}, rows(50, "pony", 1))
    check, test = next(each for each in result["checks"] if each["name"] == "faithfulness"), result["rag"]["judge_test"]
    assert (result["verdict"], check["outcome"], test["passed"]) == ("inconclusive", "unmeasured", False)
    assert [problem["kind"] for problem in result["problems"]] == ["judge_test_failed"]
    assert not asked_about(model, "order 49")
    command("report", result["id"], "--out", tmp_path / "page.html")
    assert test["wrong"][0]["claim"] in (tmp_path / "page.html").read_text()

    model.reply = None
    retried = json.loads(command("retry", result["id"], "--json").out)
    assert (retried["verdict"], retried["rag"]["judge_test"]["passed"]) == ("fix", True)
    assert retried["rag"]["metrics"]["faithfulness"]["n"] == 50


def test_verdicts_are_reused_only_while_the_judge_gives_the_same_replies_or_has_a_revision(run, model):
    def paid(endpoint):
        model.requests.clear()
        run({"url": model.url} | endpoint, [row(1, "pony")])
        # The judge's test has it review a reply of its own in every job.
        return asked_about(model, "Review an assistant") - asked_about(model, "tell me about the town library")

    assert [paid({}), paid({}), paid({"revision": "a"})] == [1, 0, 1]
    model.reply = lambda text: judge.reply(text).replace("of its words", "of them") if "\ninput: {" in text else None
    assert [paid({}), paid({"revision": "a"})] == [1, 0]


def live_job(asked, **more):
    def system(question):
        asked.append(question)
        return {"answer": row(1)["answer"], "contexts": [row(1)["answer"]]}

    questions = [{"id": f"q{n}", "question": f"Can I return order {n}?"} for n in range(40)]
    return leadline.evaluate({"rag": {"dataset": questions, "metrics": ["faithfulness"]}} | more, system=system)


def test_a_live_system_is_asked_little_before_its_judge_fails(service, model):
    model.reply, asked = agreeable, []
    live_job(asked, judge={"url": model.url})
    assert len(asked) == 4


def test_a_judge_that_cannot_load_shows_before_any_question(service, monkeypatch):
    class Unloadable(WordJudge):
        def support(self, *_):
            raise DataError("the weights are missing")

    monkeypatch.setattr(judges, "make_judge", lambda _: Unloadable())
    asked = []
    assert "the weights are missing" in str(live_job(asked))
    assert not asked


def test_variants_share_one_test(run, model):
    variants = {style: {"rag": {"citation_style": style}} for style in ("markers", "quotes")}
    run({"url": model.url}, [row(1)], variants=variants)
    assert asked_about(model, "The library has a cafe") == 1
    planted = [json.dumps(body) for body in model.requests if "Ferries leave" in json.dumps(body)]
    assert len(planted) == len(set(planted)) > 0


def test_the_dry_run_counts_the_judge(run, model):
    def misses_negations(text):
        return judge.reply(text).replace('opposite.", "verdict": 0', 'opposite.", "verdict": 1')

    # A judge that passes with some errors is given every planted answer, which is the most that it can cost.
    model.reply = lambda text: misses_negations(text) if "\ninput: {" in text else None
    endpoint, answers = {"url": model.url, "price": {"input": 1, "output": 4}}, rows(10, "pony", 5)
    forecast = run(endpoint, answers, "--dry-run")
    assert "At most: 72 requests" in forecast
    assert "cost 0.0" in forecast
    run(endpoint, answers)
    assert asked_about(model, "input: {") == 72


@pytest.mark.parametrize("vendor", [Claude, Gemini])
def test_a_vendor_that_refuses_the_exact_schema_gets_a_looser_one(run, vendor, tmp_path):
    with vendor() as server:
        assert run(server.endpoint(), rows(2, "pony", 2))["rag"]["metrics"]["faithfulness"]["value"] == 0.5
        assert "response_format" in server.served[-1][1]
        assert "except for lists' lengths" in (said := command("doctor", tmp_path / "job.yaml").out)
        assert "It passes the judge's test" in said


def test_a_schema_that_is_refused_after_the_probe_is_dropped(run):
    def refuse(body):
        return error(400, "Too complex.") if "Statement" in json.dumps(body.get("response_format")) else None

    with Hosted(before=refuse) as server:
        assert run(server.endpoint(), [row(1)])["rag"]["metrics"]["faithfulness"]["value"] == 1


def test_the_result_says_when_another_model_answers(run):
    class Gateway(Hosted):
        def rewrite(self, body, response):
            response.body["model"] = (
                "spare-mini" if "Review an" in json.dumps(body) and "order 1" in json.dumps(body) else "new-2"
            )

    with Gateway() as server:
        results = [run(server.endpoint(), [row(0), row(1)]) for _ in range(2)]
    for result in results:
        method, warnings = result["rag"]["method"], " ".join(result["warnings"])
        assert (method["judge"]["model"], method["also_answered_by"]) == ("new-2", {"judge": ["spare-mini"]})
        assert "asked for hosted-1, and its reply names new-2" in warnings
        assert "changed within the job" in warnings


def test_a_monitor_tests_its_judge_each_day(service, model):
    watching = Watching(service, sample_rate=1, judge={"url": model.url})

    def judged(n, **state):
        watching.take([row(n)])
        with service.db.write() as session:
            task = session.get(MonitorTask, (watching.id, "judge"))
            task.due_at, task.state = now(), task.state | state
        run_due(EmbeddedDriver(service), "judge")
        with service.db.read() as session:
            monitor = session.get(Monitor, watching.id)
            return monitor.judged, list(monitor.problems)

    assert judged(1) == (1, [])
    model.reply = agreeable
    assert judged(2) == (2, [])
    assert judged(3, tested_on="2001-01-01") == (2, ["judge_test_failed"])
