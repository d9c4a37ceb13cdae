import json

import pytest

from leadline.engine.jobs.control import retry_job
from leadline.engine.jobs.views import list_jobs
from leadline.errors import InputError
from leadline.evaluations.base.plan import Budget
from tests.driving import PIPELINE, RECORDED, command, finish, make_job, ruler_job, run_job

PRICE = {"input": 1000, "output": 2000}


def job_for(model, samples=3, **endpoint):
    data = ruler_job(model, tasks=["niah_single_2", "vt"], samples=samples)
    return data | {"model": data["model"] | endpoint}


def long_requests(model):
    return sum(len(str(request)) > 2000 for request in model.requests)


def test_a_token_budget_is_never_passed_even_by_a_retry(each_service, model):
    job = run_job(each_service, job_for(model) | {"budget": {"tokens": 9000}})
    assert (job.verdict, long_requests(model)) == ("inconclusive", 4)
    assert job.usage.tokens <= 9000
    assert job.summary.startswith("A partial result")
    assert {problem.kind: problem.count for problem in job.problems}["over_budget"] == 2
    assert [advice.split(".")[0] for advice in job.advice] == ["Raise the budget and run again"]
    with pytest.raises(InputError, match="has spent its budget"), each_service.db.write() as session:
        retry_job(session, job.id, foreground=False)
    assert (finish(each_service, job.id).verdict, long_requests(model)) == ("inconclusive", 4)


def test_a_result_that_lacks_one_sample_does_not_ship(service, model):
    data = ruler_job(model, tasks=["niah_single_2"], samples=21, lengths=["1K"]) | {"context_length": "1K"}
    data["model"] |= {"concurrency": 1}
    whole = run_job(service, data)
    cut = run_job(service, data | {"budget": {"tokens": whole.usage.tokens - 1}})
    assert (whole.verdict, cut.verdict) == ("ship", "inconclusive")
    assert [check.name for check in cut.checks if check.outcome != "pass"] == ["budget"]


def test_a_cost_budget_covers_the_domain_set_too(service, model):
    data = {"model": {"url": model.url, "price": PRICE}, "rag": PIPELINE, "budget": {"cost": 8}}
    job = run_job(service, data)
    assert 0 < job.usage.cost <= 8
    assert job.summary.startswith("A partial result")


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"budget": {"cost": 5}}, "model has no price"),
        ({"budget": {}}, "give `tokens`, `cost` or both"),
        ({"budget": {"tokens": True}}, "budget.tokens"),
        ({"reuse": True}, "give the model a `revision`"),
    ],
)
def test_what_cannot_be_honoured_is_refused(service, model, extra, words):
    with pytest.raises(InputError, match=words):
        make_job(service, job_for(model) | extra)


def test_replies_are_reused_only_on_request_and_for_the_same_revision(each_service, model):
    data = job_for(model, samples=1, revision="main", price=PRICE)
    first = run_job(each_service, data)
    again = run_job(each_service, data | {"reuse": True})
    assert (long_requests(model), again.usage.reused_replies, again.usage.tokens, again.usage.cost) == (2, 2, 0, 0)
    assert again.ruler == first.ruler
    assert any("were reused" in warning for warning in again.warnings)
    run_job(each_service, data)
    changed = data | {"reuse": True, "model": data["model"] | {"extra_body": {"top_k": 5}}}
    assert (run_job(each_service, changed).usage.reused_replies, long_requests(model)) == (0, 6)


def test_a_revision_may_be_the_teams_own_label(service, model, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    jobs = [run_job(service, job_for(model, 1, revision=name) | {"reuse": True}) for name in ("r1", "r2", "r1")]
    assert [job.usage.reused_replies for job in jobs] == [0, 0, 2]
    assert jobs[0].ruler.method["tokenizer"] == model.root


def test_reused_answers_are_labelled_and_have_no_latency(service, model):
    data = {"model": {"url": model.url, "revision": "main"}, "rag": PIPELINE, "reuse": True}
    first, again = run_job(service, data), run_job(service, data)
    assert (again.rag.metrics, again.usage.reused_replies) == (first.rag.metrics, 20)
    assert "latency_ms_p50" not in again.rag.per_query


def test_a_dry_run_asks_no_sample_and_bounds_the_real_one(service, model, tmp_path):
    data = job_for(model, price=PRICE)
    (path := tmp_path / "job.json").write_text(json.dumps(data))
    ran = command("run", path, "--dry-run")
    assert (ran.code, long_requests(model), service.db.look(list_jobs)[1]) == (0, 0, 0)
    assert "6 requests" in ran.out
    assert "The time is not known" in ran.out
    job = run_job(service, data | {"budget": {"tokens": 6 * 2048}})
    estimate = json.loads(command("run", path, "--dry-run", "--json").out)["estimate"]
    assert "budget" not in [check.name for check in job.checks]
    assert 0.8 * estimate["cost"] < job.usage.cost <= estimate["cost"]
    assert estimate["seconds"] == pytest.approx(job.usage.seconds, rel=0.1, abs=1)


@pytest.mark.parametrize("amount", [{"top_k": 40}, {"fill": True}])
def test_the_pipelines_estimate_is_of_no_more_than_the_corpus_holds(service, model, tmp_path, amount):
    (tmp_path / "docs.md").write_text("The ferry to the island leaves the north pier at noon each day. " * 19)
    (tmp_path / "set.jsonl").write_text("\n".join(json.dumps({"question": f"When is ferry {n}?"}) for n in range(6)))
    rag = {"dataset": str(tmp_path / "set.jsonl"), "corpus": str(tmp_path / "docs.md"), "metrics": ["citations"]}
    rag["pipeline"] = {"retriever": "bm25", **amount}
    job = run_job(service, {"model": {"url": model.url}, "context_length": "4K", "rag": rag})
    assert job.usage.prompt_tokens <= job.estimate["prompt_tokens"] < 1.5 * job.usage.prompt_tokens


def test_a_budget_may_come_from_a_variable_or_have_an_exponent():
    assert Budget(tokens=2e7, cost="5.5") == Budget(tokens="20000000", cost=5.5)


def test_the_estimate_allows_for_replies_that_may_fill_the_window(service, model):
    job = make_job(service, ruler_job(model, tasks=["vt"], preset="ruler-128k"))
    assert job.plan["estimate"]["prompt_tokens"] + job.plan["estimate"]["completion_tokens"] == 2 * model.window


def test_the_budget_is_not_blamed_on_the_judge(service, model):
    data = {"judge": {"url": model.url}, "rag": RECORDED | {"metrics": ["faithfulness"]}, "budget": {"tokens": 1}}
    assert [problem.kind for problem in run_job(service, data).problems] == ["over_budget"]
