"""Jobs with variants, through each way in."""

import csv
import io
import json
import random
import threading
import time
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import pytest
import yaml

import leadline
from leadline.engine.jobs.control import cancel_job, resume_job, retry_job
from leadline.engine.jobs.create import rerun_job
from leadline.engine.jobs.views import get_job
from leadline.errors import ConflictError, InputError
from leadline.models.base import ModelInfo, Reply
from leadline.models.function_system import Function
from leadline.reports.files import make_report
from tests.driving import EXAMPLES, PIPELINE, RECORDED, TRIAL, command, finish, look, make_job, ruler_job, run_job
from tests.servers import wait_for

TOP_K = {"grid": {"rag.pipeline.top_k": [1, 4]}}


def long_requests(model):
    return sum(len(str(request)) > 2000 for request in model.requests)


def lockers(count):
    return [
        {"id": str(n), "question": f"What is the code of locker {n}?", "answer": str(7000 + n)} for n in range(count)
    ]


def bot(question, id, *, k, knows, calls=None, invents_from=10**6):
    """It is right on a share of the questions, and sends `k` passages."""
    if calls is not None:
        calls[k] += 1
    code = 7000 + int(id) if random.Random(id).random() < knows else 1
    text = f"The code of locker {id} is {code}."
    marker = 99 if calls and calls[k] > invents_from else 1
    usage = {"prompt_tokens": 100 * k, "completion_tokens": 10}
    return {"answer": f"{text} [{marker}]", "contexts": [text, *["Lockers are grey."] * (k - 1)], "usage": usage}


def locker_job(count, **more):
    return {"rag": {"dataset": lockers(count), "metrics": ["citations"]}} | more


@pytest.mark.slow
def test_functions_are_variants_and_the_cheapest_good_one_is_recommended():
    systems = {f"k{k}": partial(bot, k=k, knows=knows) for k, knows in {1: 0.8, 2: 1, 8: 1}.items()}
    result = leadline.evaluate(locker_job(40), system=systems)
    made = result.to_dict()["recommendation"]
    assert (result.verdict, made["variant"], made["context"]["variant"]) == ("ship", "k2", "k2")
    assert [(each.name, each.tokens.value) for each in result.job.variants] == [("k1", 110), ("k2", 210), ("k8", 810)]
    assert result.job.usage.tokens == 40 * (110 + 210 + 810)
    assert Counter(row["variant"] for row in result.samples) == dict.fromkeys(systems, 40)
    assert result.metrics["correctness"].value == 1
    assert "k8" in str(result)


@pytest.mark.slow
def test_a_fast_job_stops_paying_for_losers():
    calls = Counter()
    variants = {f"k{k}": partial(bot, k=k, knows=knows, calls=calls) for k, knows in {1: 0.5, 2: 1, 8: 1}.items()}
    result = leadline.evaluate(locker_job(120, variants=variants, mode="fast"))
    assert (result.verdict, result.job.recommendation.variant) == ("ship", "k2")
    assert calls == {1: 32, 2: 120, 8: 80}
    assert [each.verdict == "ship" for each in result.job.variants] == [False, True, False]
    assert "costs more than k2" in result.job.variants[2].left_early


class MuteModel:
    """It has a token for each word, and knows no answer."""

    name = "mute"

    def describe(self):
        return ModelInfo(name=self.name, server="local", window=4096)

    def tokenizer(self):
        return self

    def count(self, texts):
        return [len(text.split()) for text in texts]

    def count_prompt(self, prompt):
        return sum(self.count(prompt.texts))

    def complete(self, request):
        return Reply("No idea.", 0.01)


@pytest.mark.slow
@pytest.mark.parametrize("ruler_mode", ["fast", "canonical"])
def test_a_variant_may_leave_before_ruler_has_begun(monkeypatch, ruler_mode):
    for module in ("draft", "context"):
        monkeypatch.setattr(f"leadline.evaluations.base.{module}.open_model", lambda *_, **__: MuteModel())
    variants = {"poor": partial(bot, k=2, knows=0.3), "good": partial(bot, k=2, knows=1)}
    job = locker_job(40, variants=variants, mode="fast", model={"url": "http://127.0.0.1:9/v1"}, context_length="2K")
    job["ruler"] = {"tasks": ["vt"], "lengths": ["2K"], "samples": 2, "mode": ruler_mode}
    poor, good = leadline.evaluate(job | {"gate": {"ruler_floor": "off", **TRIAL}}).job.variants
    assert (poor.status, bool(poor.left_early), poor.verdict == "ship") == ("finished", True, False)
    assert (good.left_early, good.verdict) == (None, "ship")


def test_variants_that_share_a_system_share_its_sessions():
    sessions, heard = defaultdict(list), []

    def chat(question, conversation_id):
        sessions[conversation_id].append(question)
        heard.append(question)
        time.sleep(0.01)
        return {"answer": "At noon. [1]", "contexts": ["It leaves at noon."]}

    rag = {"dataset": [{"turns": [f"Ferry {n}, question {turn}?" for turn in range(20)]} for n in range(2)]}
    variants = {"grid": {"context_length": ["2K", "4K"]}}
    leadline.evaluate({"rag": rag | {"metrics": ["citations"]}, "variants": variants}, system=chat)
    assert (len(heard), [len(turns) for turns in sessions.values()]) == (40, [20, 20])


@pytest.mark.slow
def test_a_variant_comes_back_if_the_one_that_beat_it_fails_the_gate():
    calls, lean_so_far = Counter(), []

    def dear(question, id):
        lean_so_far.append(calls[2])
        return bot(question, id, k=8, knows=1, calls=calls)

    variants = {"lean": partial(bot, k=2, knows=1, calls=calls, invents_from=80), "dear": {"system": dear}}
    result = leadline.evaluate(locker_job(100, variants=variants, mode="fast"))
    assert [(each.verdict, each.left_early) for each in result.job.variants] == [("fix", None), ("ship", None)]
    assert (result.job.recommendation.variant, calls) == ("dear", {2: 100, 8: 100})
    assert lean_so_far[80:] == [100] * 20, "it had left after 80 questions"


def test_equal_requests_are_made_once_and_counted_once(each_service, model):
    data = ruler_job(model, tasks=["niah_single_2", "vt"], samples=3) | {"rag": PIPELINE}
    alone = run_job(each_service, {key: value for key, value in data.items() if key != "rag"})
    job = run_job(each_service, data | {"variants": TOP_K})
    parts = [look(each_service, each.job_id) for each in job.variants]
    assert [part.ruler for part in parts] == [alone.ruler] * 2
    assert job.usage.shared_replies == 6
    assert job.usage.tokens == sum(part.usage.tokens for part in parts) - alone.usage.tokens
    assert sum("special magic" in str(request) for request in model.requests) == 3 + 3
    assert job.progress["ruler"].done == job.progress["ruler"].total == 12


def test_one_budget_holds_for_all_variants(service, model):
    data = ruler_job(model, tasks=["niah_single_2"], samples=3) | {"budget": {"tokens": 9000}}
    job = run_job(service, data | {"variants": {"grid": {"ruler.temperature": [0, 0.5]}}})
    assert (job.verdict, job.recommendation.decided, long_requests(model)) == ("inconclusive", False, 4)
    assert job.summary.startswith("A partial result")


def test_it_is_cancelled_and_resumed_as_one_job(each_service, model):
    data = {"model": {"url": model.url}, "rag": PIPELINE, "variants": TOP_K}
    job = make_job(each_service, data)
    first = look(each_service, job.id).variants[0].job_id
    with each_service.db.write() as session:
        cancel_job(session, job.id)
    assert {each.status for each in look(each_service, job.id).variants} == {"cancelled"}
    with each_service.db.write() as session:
        with pytest.raises(ConflictError, match=f"variant of {job.id}"):
            resume_job(session, first, foreground=False)
        resume_job(session, job.id, foreground=False)
    assert [each.quality.n > 0 for each in finish(each_service, job.id).variants] == [True, True]
    with each_service.db.write() as session, pytest.raises(ConflictError, match="no failed samples"):
        retry_job(session, job.id, foreground=False)


def test_a_retry_asks_only_what_failed_and_recommends_again(service, tmp_path):
    calls, fixed = Counter(), threading.Event()

    def flaky(question, id):
        if not fixed.is_set() and int(id) < 5:
            raise RuntimeError("the index is loading")
        return bot(question, id, k=1, knows=1, calls=calls)

    functions = {"app:flaky": Function(flaky), "app:dear": Function(partial(bot, k=8, knows=1, calls=calls))}
    service = replace(service, functions=functions)
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, lockers(20))))
    data = locker_job(0, variants={"grid": {"rag.endpoint.function": list(functions)}})
    data["rag"]["dataset"] = str(tmp_path / "q.jsonl")
    job = run_job(service, data)
    assert (job.recommendation.variant, job.recommendation.decided) == ("function=app:dear", False)
    fixed.set()
    with service.db.write() as session:
        retry_job(session, job.id, foreground=False)
    assert (finish(service, job.id).recommendation.variant, calls) == ("function=app:flaky", {1: 20, 8: 20})


def test_recorded_answers_must_share_their_questions():
    rows = [row | bot("", row["id"], k=1, knows=1) | {"reference": row["answer"]} for row in lockers(20)]
    variants = {"all": {"rag": {"answers": rows}}, "easy": {"rag": {"answers": rows[:10]}}}
    with pytest.raises(InputError, match=r"variants\.easy: it has 10 of the 20 questions"):
        leadline.evaluate({"rag": {"metrics": ["citations"]}, "variants": variants})


def test_a_quality_that_is_not_scored_is_refused(service):
    with pytest.raises(InputError, match=r"recommend\.metric: .* 'span_recal': did you mean 'span_recall'"):
        make_job(service, {"rag": RECORDED, "variants": {"a": {}}, "recommend": {"metric": "span_recal"}})


def test_the_api_lists_one_job_and_runs_it_again(http, service, model):
    def upload(path):
        return http.post("/v1/uploads", files={"file": (path.name, path.read_bytes())}).json()["id"]

    rag = {"dataset": upload(EXAMPLES / "questions.jsonl"), "metrics": ["citations"]}
    logs = {"rag": {"answers": upload(EXAMPLES / "answers.jsonl")}}
    body = ruler_job(model, tasks=["vt"]) | {"rag": rag, "variants": {"<b>old</b>": logs, "=new": logs}}
    body["model"]["api_key"] = "kept-secret"
    job_id = http.post("/v1/jobs", json=body).json()["id"]
    wait_for(lambda: http.get(f"/v1/jobs/{job_id}").json()["verdict"], what="the job")
    assert [each["id"] for each in http.get("/v1/jobs").json()["items"]] == [job_id]
    reports = {form: make_report(service, job_id, form).decode() for form in ("html", "md", "json", "csv")}
    assert not any("kept-secret" in text for text in reports.values())
    assert "&lt;b&gt;old" in reports["html"]
    assert {row["variant"] for row in csv.DictReader(io.StringIO(reports["csv"][1:]))} == {"<b>old</b>", "'=new"}
    refused = http.get(f"/v1/jobs/{job_id}/samples")
    assert (refused.status_code, "variants" in refused.text) == (409, True)
    again = rerun_job(service, service.db.look(lambda session: get_job(session, job_id)))
    assert again.inline["=new"]["model"]["api_key"] == "kept-secret"


def test_the_command_prints_one_table_and_compares_jobs_by_name(service, model, tmp_path):
    data = {"name": "grid", "model": {"url": model.url}, "rag": PIPELINE, "variants": TOP_K}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(data))
    assert "Each variant is counted in full" in command("run", tmp_path / "job.yaml", "--dry-run").out
    ran = command("run", tmp_path / "job.yaml", "--exit-zero")
    assert (ran.code, "top_k=4" in ran.out, "against the best" in ran.out) == (0, True, True)
    run_job(service, {"name": "logs", "rag": RECORDED})
    table = json.loads(command("compare", "grid", "logs", "--json").out)
    assert [each["name"] for each in table["variants"]] == ["top_k=1", "top_k=4", "logs"]
    pair = command("compare", "grid: top_k=1", "grid: top_k=4").out
    assert all(word in pair for word in ("tokens", "latency", "Better"))
