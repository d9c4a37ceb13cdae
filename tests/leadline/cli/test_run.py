"""`leadline run` and the commands around it, as a pipeline would use them."""

import io
import json
from contextlib import redirect_stdout
from datetime import timedelta
from xml.etree import ElementTree

import pytest
import yaml

from leadline.cli.jobs import status
from leadline.engine.jobs.views import get_job, list_jobs
from rag_eval.metrics import JOB_METRICS
from tests.driving import PIPELINE, RECORDED, TRIAL, command, ruler_job
from tests.servers import free_port


@pytest.fixture
def job_file(tmp_path, service):
    def write(data):
        (tmp_path / "job.yaml").write_text(data if isinstance(data, str) else yaml.safe_dump(data))
        return tmp_path / "job.yaml"

    return write


def test_the_exit_code_is_the_verdict(job_file, model):
    path = job_file(ruler_job(model, tasks=["niah_single_1"], samples=4))
    shipped = command("run", path)
    assert (shipped.code, "Verdict: ship" in shipped.out, "prompt tokens" in shipped.err) == (0, True, True)
    model.reply = lambda text: "No idea."
    assert (command("run", path).code, command("run", path, "--exit-zero").code) == (1, 0)
    model.reply, model.truncate_at = None, 500
    assert command("run", path).code == 3


def test_a_named_endpoint_keeps_its_key_out_of_the_store(job_file, model, tmp_path, monkeypatch):
    model.api_key = "sk-only-in-the-environment"
    monkeypatch.setenv("VLLM_KEY", model.api_key)
    (tmp_path / "endpoints.yaml").write_text(f'prod: {{url: "{model.url}", api_key: "${{VLLM_KEY}}"}}')
    ran = command("run", job_file(ruler_job(model, tasks=["vt"]) | {"model": "prod"}), "--json")
    assert json.loads(ran.out)["ruler"]["lengths"][0]["tasks"]["vt"]["value"] == 100
    assert not any(model.api_key.encode() in file.read_bytes() for file in (tmp_path / ".leadline").iterdir())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"contxt_length": "2K"}, "unknown key 'contxt_length': did you mean 'context_length'?"),
        ({"ruler": {"sample": 3}}, "ruler: unknown key 'sample': did you mean 'samples'?"),
        ({"ruler": {"tasks": ["niah_singel_1"]}}, "niah_single_1"),
        ({"ruler": {"tasks": ["vt", "vt"]}}, "ruler.tasks: vt is listed 2 times"),
        ({"ruler": {"lengths": ["256K"]}}, "ruler.lengths: 256K is past the model's window of 128K"),
        ({"ruler": {"lengths": [100]}}, "ruler.lengths: "),
        ({"ruler": {"samples": 0}}, "ruler.samples: should be greater"),
        ({"context_length": "1M"}, "context_length: 1M is past the model's window"),
        ({"context_length": "big"}, "context_length: 'big' is not a length"),
        ({"context_length": None, "ruler": {}}, "context_length: this key is required"),
        ({"model": None}, "model: this key is required by RULER"),
        ({"model": "prod"}, "model: no endpoint is named 'prod'"),
        ({"model": {"url": f"http://127.0.0.1:{free_port()}/v1"}}, "model: "),
        ({"model": "http://127.0.0.1:8000/v1"}, "write it as {url: "),
        ({"judge": {"uri": "http://127.0.0.1:8000/v1"}}, "did you mean 'url'?"),
        ({"name": 2024}, "name: should be text; put quotes around it"),
        ({"gate": {"ruler_floor": 0.856}}, "gate: ruler_floor runs from 0 to 100, so write 85.6"),
        ({"ruler": None}, "the job tests nothing"),
        ({"rag": {"dataset": "absent.jsonl"}}, "absent.jsonl does not exist"),
        ({"rag": {"dataset": RECORDED["dataset"]}}, "rag.corpus: the built-in pipeline needs documents"),
        ({"rag": RECORDED | {"metrics": ["faithfullness"]}}, "did you mean 'faithfulness'?"),
        ({"rag": RECORDED | {"metrics": ["context_recall"]}}, "only an LLM `judge` scores this"),
        ({"rag": {"dataset": RECORDED["dataset"], "pipeline": {"topk": 1}}}, "did you mean 'top_k'?"),
        ({"rag": {"dataset": RECORDED["dataset"], "endpoint": {"url": f"http://127.0.0.1:{free_port()}"}}}, "reach"),
        ({"baseline": "nightly"}, "baseline: 'nightly' is not a job's id, a pinned name or a result file"),
    ],
)
def test_bad_input_is_named_before_any_gpu_time(job_file, model, service, change, expected):
    ran = command("run", job_file(ruler_job(model) | change))
    assert (ran.code, ran.out) == (2, "")
    assert ran.err.startswith("Error: ") and expected in ran.err
    assert all(len(json.dumps(request)) < 1500 for request in model.requests)
    assert service.db.look(list_jobs) == ([], 0)


def test_a_job_never_runs_on_wrong_spans(job_file, tmp_path):
    span = {"document": "refunds.md", "start": 3, "end": 17, "text": "within 30 days"}
    (tmp_path / "q.jsonl").write_text(json.dumps({"id": "q1", "question": "How long?", "spans": [span]}))
    ran = command("run", job_file({"rag": RECORDED | {"dataset": "q.jsonl"}}))
    assert (ran.code, "question 'q1', span 1" in ran.err, "dataset import" in ran.err) == (2, True, True)


def test_a_baseline_is_an_id_a_name_or_a_file(job_file, model, tmp_path):
    path = job_file(ruler_job(model, tasks=["niah_single_1"], samples=8) | {"gate": {"ruler_floor": "off", **TRIAL}})
    first = command("run", path, "--json").out
    (tmp_path / "before.json").write_text(first, encoding="utf-16")
    assert command("baseline", "set", "main", json.loads(first)["id"]).code == 0
    model.reply = lambda text: "No idea."
    for baseline in (json.loads(first)["id"], "main", tmp_path / "before.json"):
        ran = command("run", path, "--json", "--baseline", baseline)
        drop = json.loads(ran.out)["checks"][-1]
        assert (ran.code, drop["name"], drop["value"], drop["outcome"]) == (1, "ruler_drop", 100, "fail")
    compared = command("compare", "main", json.loads(ran.out)["id"])
    assert "niah_single_1" in compared.out and "-100.0" in compared.out
    assert command("run", path, "--baseline", "").code == 2


def test_a_baseline_from_another_judge_is_refused_unless_forced(job_file, model, tmp_path):
    path = job_file({"judge": {"url": model.url}, "rag": RECORDED | {"metrics": ["faithfulness"]}})
    before = json.loads(command("run", path, "--json").out)
    before["scores"]["rag_method"]["judge"]["model"] = "another"
    (tmp_path / "before.json").write_text(json.dumps(before))
    refused = command("run", path, "--baseline", tmp_path / "before.json")
    assert (refused.code, "--force-baseline" in refused.err) == (2, True)
    forced = json.loads(command("run", path, "--json", "--force-baseline", "--baseline", tmp_path / "before.json").out)
    assert any("another judge" in warning for warning in forced["warnings"])
    assert [check["value"] for check in forced["checks"] if check["name"] == "faithfulness_drop"] == [0]


def test_reports_for_ci_keep_users_text_as_text(job_file, tmp_path):
    name = "<b>@team [x](y) | [/bold]"
    path = job_file({"name": name, "rag": RECORDED, "gate": {"citation_miss_rate": 0}})
    ran = command("run", path, "--junit", tmp_path / "out/junit.xml", "--markdown", tmp_path / "out/summary.md")
    suite = ElementTree.parse(tmp_path / "out/junit.xml").getroot()[0]
    assert (ran.code, suite.get("name"), suite.get("failures")) == (1, name, "1")
    assert suite.find("testcase[@name='citation_miss_rate']/failure") is not None
    summary = (tmp_path / "out/summary.md").read_text()
    assert "**fix**" in summary and "<b>" not in summary and "@team" not in summary
    assert name in ran.out


def test_a_live_system_is_asked_again_and_its_repeats_are_one_cluster(job_file):
    from tests.standins.serving import LoopbackServer, Response

    reply = {"answer": "Within 30 days [1].", "contexts": ["Refunds are made within 30 days."]}
    with LoopbackServer(lambda call: Response(reply)) as system:
        rag = {"dataset": RECORDED["dataset"], "endpoint": {"url": system.origin}, "metrics": ["citations"]}
        once, thrice = (
            json.loads(command("run", job_file({"rag": rag | {"repeats": n}}), "--json").out) for n in (1, 3)
        )
    once, thrice = once["rag"]["metrics"]["uncited_rate"], thrice["rag"]["metrics"]["uncited_rate"]
    assert (thrice["n"], thrice["high"]) == (3 * once["n"], pytest.approx(once["high"]))


def test_retry_redoes_only_the_failed_samples(job_file, model):
    model.truncate_at = 1100
    first = json.loads(command("run", job_file(ruler_job(model, lengths=["1K", "2K"])), "--json").out)
    model.truncate_at, model.requests = None, []
    retried = command("retry", first["id"], "--json")
    assert (first["verdict"], retried.code, json.loads(retried.out)["problems"]) == ("inconclusive", 0, [])
    assert len(model.requests) == 8
    assert "no failed samples" in command("retry", first["id"]).err
    assert first["id"] in command("jobs").out


def test_a_job_whose_requests_failed_does_not_ship_with_its_checks_off(job_file, model):
    model.truncate_at = 200
    off = dict.fromkeys(("ruler_floor", *(metric.name for metric in JOB_METRICS)), "off")
    ran = command("run", job_file(ruler_job(model, tasks=["vt"]) | {"rag": PIPELINE, "gate": off}), "--full")
    assert (ran.code, "Not measured: ruler_coverage, rag_coverage." in " ".join(ran.out.split())) == (3, True)
    assert "not known, as 2K was not measured" in ran.out and "Could not be scored: citation_miss_rate" in ran.out


def test_a_baseline_that_cannot_serve_is_refused_with_its_cause(job_file, model, tmp_path):
    saved = command("run", job_file(ruler_job(model, tasks=["vt"])), "--json").out
    for text, ruler, expected in (
        (saved, {"tasks": ["fwe"]}, "none of this job's RULER tasks at 2K"),
        (saved.replace("2048", "4096"), {}, "vt at 4K"),
        (saved.replace('"official": 1.0', '"official": null'), {}, "none of its RULER samples was scored"),
        (f"Job job_1.\n{saved}", {}, "no standard error mixed in"),
        ('{"scores": null}', {}, "has no `scores`"),
        ("", {}, "is empty"),
    ):
        (tmp_path / "before.json").write_text(text)
        ran = command("run", job_file(ruler_job(model, **ruler)), "--baseline", tmp_path / "before.json")
        assert ran.code == 2 and expected in ran.err


def test_a_result_tells_what_the_probe_found_and_how_the_model_was_set(job_file, model):
    model.refuses = ("temperature",)
    data = ruler_job(model, tasks=["vt"]) | {"model": {"url": model.url, "template_options": {"style": "short"}}}
    result = json.loads(command("run", job_file(data), "--json").out)
    assert "model: The server refuses temperature, so its own default applies." in result["warnings"]
    assert result["ruler"]["method"]["template_options"] == {"style": "short"}


def test_any_name_can_be_printed_in_any_code_page(job_file):
    result = command("run", job_file({"name": "水深", "rag": RECORDED}), "--json").out
    assert result.isascii() and json.loads(result)["name"] == "水深"
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")) as out:
        status(json.loads(result)["id"])
    assert b"Verdict" in out.buffer.getvalue()


def test_every_command_finds_the_endpoints_beside_the_job(job_file, model, tmp_path, monkeypatch):
    monkeypatch.delenv("LEADLINE_ENDPOINTS")
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/endpoints.yaml").write_text(f'prod: {{url: "{model.url}"}}')
    path = job_file(ruler_job(model, tasks=["vt"]) | {"model": "prod"}).rename(tmp_path / "ci/job.yaml")
    assert command("doctor", path).code == 0
    assert command("export", "inspect", path, "--out", tmp_path / "new/job.jsonl").code == 0
    model.truncate_at = 500
    first = json.loads(command("run", path, "--json").out)
    model.truncate_at = None
    assert command("retry", first["id"]).code == 0


def test_the_wait_before_a_retry_is_not_time_spent(job_file, model, service):
    model.truncate_at = 500
    job_id = json.loads(command("run", job_file(ruler_job(model, tasks=["vt"])), "--json").out)["id"]
    with service.db.write() as session:
        job = get_job(session, job_id)
        job.started_at, job.finished_at = (job.finished_at - timedelta(hours=hours) for hours in (24, 23))
    assert json.loads(command("retry", job_id, "--json").out)["usage"]["seconds"] == pytest.approx(3600, abs=60)
