"""Whole jobs, against a simulated model."""

import json

import httpx
import pytest
import yaml

from leadline.core.samples import SampleFilter
from leadline.engine.jobs.samples import get_sample, list_samples
from leadline.engine.jobs.views import get_job
from leadline.evaluations.ruler.run import remake_sample
from tests.driving import AUTH, PIPELINE, RECORDED, command, look, ruler_job, run_job
from tests.servers import wait_for
from tests.standins.model_server import ModelServer


def checks(job):
    return {check.name: check.outcome for check in job.checks}


def test_a_model_that_reads_its_context_scores_100_and_ships(each_service, model):
    job = run_job(each_service, ruler_job(model, lengths=["1K", "2K", "3K"]))
    assert (job.status, job.verdict, job.problems) == ("finished", "ship", [])
    assert [(row.length, row.score.value, row.score.n) for row in job.ruler.lengths] == [
        (1024, 100, 8),
        (2048, 100, 8),
        (3072, 100, 8),
    ]
    assert job.ruler.effective_length == 3072
    assert checks(job) == {"ruler_floor": "pass", "ruler_headroom": "pass", "depth_gap": "pass"}
    assert not job.checks[0].decided
    assert any("13 v1 tasks" in warning for warning in job.warnings)
    assert 0.85 * job.estimate["prompt_tokens"] < job.usage.prompt_tokens <= job.estimate["prompt_tokens"]


def test_the_whole_v1_suite_is_placed_among_the_published_rows(service, model):
    job = run_job(service, ruler_job(model, suite="v1", lengths=["4K"], samples=1) | {"context_length": "4K"})
    row = job.ruler.lengths[0]
    assert (len(row.tasks), len(row.categories), row.score.value, row.strict.value) == (13, 4, 100, 100)
    assert "ranks 1 of" in job.ruler.standing
    assert "qa_1" not in row.task_depth


def test_a_blind_spot_is_found_at_its_length_and_depth(service, model):
    model.blind = lambda length, depth: length > 1500 and 0.3 < depth < 0.7
    job = run_job(service, ruler_job(model, tasks=["niah_multiquery"], lengths=["1K", "2K"], samples=50))
    short, long = job.ruler.lengths
    assert (job.verdict, job.ruler.effective_length, short.score.value) == ("fix", 1024, 100)
    assert (long.depth["first"].value, long.depth["last"].value) == (100, 100)
    assert long.depth["middle"].value < 65
    assert [decile.value for decile in long.deciles[4:6]] == [0, 0]
    assert checks(job) == {"ruler_floor": "fail", "depth_gap": "fail"}
    assert "Keep prompts within 1K" in job.advice[0]


@pytest.mark.parametrize(
    ("dialect", "asked", "mode", "last_role"),
    [
        ("vllm", {}, "prefill", "assistant"),
        ("vllm", {"prefix": "none"}, "none", "user"),
        ("ollama", {}, "in-user", "user"),
    ],
)
def test_the_prefix_mode_that_is_recorded_is_the_one_sent(service, dialect, asked, mode, last_role):
    with ModelServer(dialect=dialect) as model:
        data = ruler_job(model, tasks=["niah_single_1"], samples=1, **asked)
        data["model"] |= {"window": "8K", "tokenizer": model.root}
        job = run_job(service, data)
    sent = model.requests[-1]
    assert (job.ruler.method["prefix"], sent["messages"][-1]["role"]) == (mode, last_role)
    assert (sent["temperature"], sent["top_p"], job.ruler.lengths[0].score.value) == (0, 1, 100)
    assert bool(job.ruler.labels) == (mode != "prefill")


def test_the_model_card_preset_samples_and_leaves_the_reply_the_whole_window(service):
    with ModelServer(window=8192) as model:
        job = run_job(service, ruler_job(model, tasks=["vt"], samples=1, preset="ruler-128k"))
    sent = model.requests[-1]
    limit = sent.get("max_tokens") or sent["max_completion_tokens"]
    assert (sent["temperature"], sent["top_p"], limit + job.usage.prompt_tokens) == (0.6, 0.95, 8192)


def test_a_prompt_is_made_again_from_its_seed(service, model):
    job = run_job(service, ruler_job(model, tasks=["vt"], samples=1))
    with service.db.read() as session:
        row = get_job(session, job.id)
        sample = remake_sample(service, row, get_sample(session, row, "ruler:vt:2048:0"))
    assert list(sample.prompt.messages) == model.requests[-1]["messages"]


def test_truncated_prompts_are_problems_and_never_wrong_answers(service, model):
    model.truncate_at = 1100
    job = run_job(service, ruler_job(model, lengths=["1K", "2K"]))
    assert (job.verdict, checks(job)["ruler_floor"]) == ("inconclusive", "unmeasured")
    assert [(problem.kind, problem.count) for problem in job.problems] == [("truncated", 8)]
    assert (job.ruler.lengths[1].score.value, job.ruler.effective_length) == (None, 1024)


def test_a_thinking_model_is_given_room_and_no_prefix(service):
    with ModelServer(thinking="field") as model:
        data = ruler_job(model, tasks=["niah_single_1"])
        data["model"]["thinking_tokens"] = 300
        job = run_job(service, data)
        assert (job.ruler.lengths[0].score.value, job.ruler.method["prefix"]) == (100, "none")
        model.thinking_tokens = 10**6
        job = run_job(service, data)
    assert (job.ruler.lengths[0].score.value, job.problems[0].kind) == (None, "cut_off_thinking")


def test_recorded_answers_need_no_model_and_show_their_planted_faults(each_service):
    job = run_job(each_service, {"rag": RECORDED})
    metrics = job.rag.metrics
    assert job.rag.judge is None
    assert metrics["citation_miss_rate"].value > 0.02
    assert metrics["span_recall"].value > 0.8
    assert job.verdict != "ship"
    assert (job.usage.tokens, job.weaker_axis) == (None, "rag")
    with each_service.db.read() as session:
        for cause, count in job.rag.causes.items():
            assert list_samples(session, get_job(session, job.id), SampleFilter(cause=cause))[1] == count


def test_a_question_with_no_recorded_answer_lowers_coverage(service, tmp_path):
    rows = open(RECORDED["answers"]).readlines()  # noqa: PTH123, SIM115
    (tmp_path / "few.jsonl").write_text("".join(rows[:5]))
    job = run_job(service, {"rag": RECORDED | {"answers": str(tmp_path / "few.jsonl")}})
    assert (job.verdict, set(checks(job).values())) == ("inconclusive", {"unmeasured"})
    assert (job.problems[0].kind, job.problems[0].count) == ("no_answer", len(rows) - 5)


def test_the_pipeline_answers_and_real_ragas_judges(service, model):
    model.api_key = "sk-secret-value"
    endpoint = {"url": model.url, "api_key": model.api_key, "price": {"input": 1, "output": 2}}
    rag = PIPELINE | {"metrics": ["citations", "faithfulness", "context_precision", "context_recall"]}
    job = run_job(service, {"model": endpoint, "judge": endpoint, "rag": rag})
    assert (job.problems, job.rag.judge.split()[0]) == ([], "RAGAS")
    assert job.rag.metrics["faithfulness"].value == 1
    assert job.rag.metrics["quote_miss_rate"].value == 0
    assert job.rag.metrics["context_recall"].n > 10
    assert job.usage.cost > job.usage.tokens / 1e6
    assert model.api_key not in job.model_dump_json()


def test_a_judges_replies_are_cached_for_that_judge_and_not_for_its_namesake(service, model):
    def faithfulness(server):
        rag = RECORDED | {"metrics": ["faithfulness"]}
        return (
            run_job(service, {"judge": {"url": server.url, "revision": "1"}, "rag": rag})
            .rag.metrics["faithfulness"]
            .value
        )

    first = faithfulness(model)
    with ModelServer() as namesake:
        model.reply = namesake.reply = lambda text: "I am sorry, but I cannot."
        assert (first > 0.5, faithfulness(model), faithfulness(namesake)) == (True, first, None)


def test_a_judge_that_fails_costs_only_its_own_metrics(service, model):
    model.reply = lambda text: "I am sorry, but I cannot."
    job = run_job(service, {"judge": {"url": model.url}, "rag": RECORDED | {"metrics": ["citations", "faithfulness"]}})
    assert (job.rag.metrics["faithfulness"].value, checks(job)["faithfulness"]) == (None, "unmeasured")
    assert job.rag.coverage["citation_miss_rate"].enough


def test_celery_workers_on_redis_run_a_submitted_job(each_service, redis, model, processes, tmp_path, monkeypatch):
    monkeypatch.setenv("LEADLINE_BROKER_URL", redis.url)
    (tmp_path / "endpoints.yaml").write_text(yaml.safe_dump({"prod": {"url": model.url, "concurrency": 2}}))
    (tmp_path / "job.json").write_text(json.dumps(ruler_job(model) | {"model": "prod", "rag": PIPELINE}))
    processes.start("worker", "--queue", "gpu")
    api = processes.serve()
    job_id = command("submit", tmp_path / "job.json", "--url", api.url).out.strip()

    waiting = wait_for(lambda: (job := look(each_service, job_id)).progress["ruler"].done == 8 and job)
    assert (waiting.status, waiting.progress["score"].done) == ("running", 0)
    wait_for(lambda: any("--queue score" in warning for warning in look(each_service, job_id).warnings))
    processes.start("worker", "--queue", "score")
    wait_for(lambda: not look(each_service, job_id).is_open)

    job = httpx.get(f"{api.url}/v1/jobs/{job_id}", headers=AUTH).json()
    assert (job["status"], job["ruler"]["lengths"][0]["score"]["value"]) == ("finished", 100)
    assert job["rag"]["metrics"]["citation_miss_rate"]["value"] == 0
    assert model.most_in_flight <= 2
