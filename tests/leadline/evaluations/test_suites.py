"""Suites in a job, on made-up files and a simulated model."""

import io
import json
import shutil
import zipfile

import pytest

from leadline.core import stats
from leadline.errors import InputError
from leadline.reports.ci import to_markdown
from tests.driving import command, finish, make_job, run_job
from tests.servers import wait_for
from tests.standins.benchmark_files import helmet_folder, pro_row, reader, v2_row, write
from tests.standins.hosted import Hosted


@pytest.fixture
def job(tmp_path, model):
    model.reply = reader
    data = {
        "longbench_v2": write(tmp_path / "in" / "v2.json", [v2_row(number) for number in range(20)]),
        "longbench_pro": write(tmp_path / "in" / "pro.json", [pro_row(0), pro_row(1, "T8.1 Sums", ["B", "C"])]),
        "helmet_rag": helmet_folder(tmp_path / "in" / "helmet"),
    }

    def make(*names, **options):
        suites = [{"name": name, "data": str(data[name])} | options for name in names]
        return {"model": {"url": model.url}, "context_length": "8K", "suites": suites}

    return make


def test_a_suite_needs_no_tokenizer(service, job):
    with Hosted(reply=reader) as server:
        result = run_job(service, job("longbench_pro") | {"model": server.endpoint()})
    assert (result.problems, result.suites[0].score.value) == ([], 0.75)
    assert result.usage.prompt_tokens == pytest.approx(result.estimate["prompt_tokens"], rel=0.05)


def test_three_suites_run_from_the_database_alone(each_service, job, model, tmp_path):
    made = make_job(each_service, job("longbench_v2", "longbench_pro", "helmet_rag"))
    shutil.rmtree(tmp_path / "in")
    result = finish(each_service, made.id)
    v2, pro, helmet = result.suites
    assert (v2.score.value, v2.score.n, pro.score.value) == (0.5, 20, 0.75)
    assert {name: figure.value for name, figure in v2.breakdowns["difficulty"].items()} == {"easy": 1, "hard": 0}
    # The mean of four data sets, though the one that fails has fewer rows.
    assert (helmet.score.value, helmet.scored, helmet.planned) == (0.75, 41, 41)
    # Three depths of four questions say no more than four answers do.
    assert helmet.breakdowns["data set"]["TriviaQA"].low == pytest.approx(stats.mean([1] * 4).low)
    assert [(problem.kind, problem.count) for problem in result.problems] == [("off_format", 10)]
    assert (result.verdict, [check.name for check in result.checks]) == ("inconclusive", ["no_check"])
    assert result.advice == ["Set a suite's `min_score`, or give the job a `baseline`."]
    assert result.usage.prompt_tokens == result.estimate["prompt_tokens"]
    assert sum(request.get("max_tokens") == 20 and "prompt" in request for request in model.requests) == 41
    report = to_markdown(result)
    for words in ("difficulty: hard", "own words", "any score passes"):
        assert words in report


def test_a_job_file_is_gated_on_min_score(service, job, tmp_path):
    data = job("longbench_v2", min_score=0.9, data="in/v2.json")
    (tmp_path / "job.json").write_text(json.dumps(data))
    ran = command("run", tmp_path / "job.json", "--json")
    result = json.loads(ran.out)
    assert (ran.code, [(c["name"], c["outcome"]) for c in result["checks"]]) == (1, [("longbench_v2", "fail")])
    assert "difficulty 'hard'" in result["advice"][0]


def test_failed_requests_lower_coverage_and_never_ship(service, job, model):
    made = make_job(service, job("longbench_v2"))
    model.fail_with = 400
    result = finish(service, made.id)
    assert (result.suites[0].score.value, result.suites[0].scored, result.suites[0].planned) == (None, 0, 20)
    assert (result.verdict, result.checks[0].outcome, result.problems[0].count) == ("inconclusive", "unmeasured", 20)


def test_a_thinking_model_gets_its_template_and_the_departure_is_labelled(service, job, model):
    model.thinking = "field"
    data = job("helmet_rag", samples=1, temperature=0.5)
    data["model"]["thinking_tokens"] = 300
    (helmet,) = run_job(service, data).suites
    assert helmet.score.value == 0.75
    for words in ("chat template", "temperature 0.5", "reason for 300"):
        assert words in " ".join(helmet.labels)


def test_data_comes_as_uploads_over_the_api(http, job, tmp_path):
    data, packed = job("longbench_v2", "helmet_rag", samples=2), io.BytesIO()
    assert http.post("/v1/jobs", json=data).status_code in (400, 404, 422)
    with zipfile.ZipFile(packed, "w") as archive:
        for path in (tmp_path / "in" / "helmet").rglob("*.jsonl"):
            archive.write(path, f"kilt/{path.name}")
    uploads = [("v2.json", (tmp_path / "in" / "v2.json").read_bytes()), ("helmet.zip", packed.getvalue())]
    for suite, upload in zip(data["suites"], uploads, strict=True):
        suite["data"] = http.post("/v1/uploads", files={"file": upload}).json()["id"]
    url = f"/v1/jobs/{http.post('/v1/jobs', json=data).json()['id']}"
    wait_for(lambda: http.get(url).json()["status"] == "finished", what="the job")
    assert [suite["scored"] for suite in http.get(url).json()["suites"]] == [2, 22]
    assert http.get(f"{url}/samples", params={"task": "longbench_v2"}).json()["total"] == 2
    page = url.removeprefix("/v1")
    for path in (page, f"{page}/samples", f"{page}/samples/suite:helmet_rag:0"):
        assert http.get(path).status_code == 200


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"context_length": None}, "context_length: this key is required"),
        ({"context_length": "1M"}, "past the model's window"),
        ({"context_length": 100}, "suites.longbench_v2: the reply may take 128 tokens"),
        ({"context_length": 150}, "suites.longbench_v2: none of the 20 questions fits"),
        ({"model": None}, "required by `suites`"),
        ({"suites": [{"name": "longbench_v2"}] * 2}, "name each suite once"),
        ({"suites": [{"name": "longbench_v2", "min_score": 50}]}, r"suites\[0\]\.min_score"),
        ({"suites": [{"name": "longbench_v2", "chat": False}]}, "`chat` is for helmet_rag"),
    ],
)
def test_a_fault_is_found_at_planning(service, job, changes, message):
    with pytest.raises(InputError, match=message):
        make_job(service, job("longbench_v2") | changes)
