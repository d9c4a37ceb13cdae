"""All of HELMET in a job, on made-up files, a simulated model and a simulated judge."""

import math
import re
import tarfile
from pathlib import Path

import pytest

from leadline.core.shapes import parse
from leadline.engine.jobs.control import retry_job
from leadline.errors import InputError
from leadline.export.inspect_files import export_inspect
from leadline.reports.ci import to_markdown
from leadline.spec import JobSpec
from ruler.documents import files
from tests.api.web.visiting import Visitor
from tests.driving import finish, make_job, run_job
from tests.servers import wait_for
from tests.standins import helmet_files
from tests.standins.hosted import Hosted
from tests.standins.model_server import ModelServer

RECALL = {"name": "helmet_recall", "samples": 2}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return str(helmet_files.whole_helmet(tmp_path_factory.mktemp("helmet")))


@pytest.fixture
def judge():
    with ModelServer(reply=helmet_files.judge) as server:
        yield server


@pytest.fixture(autouse=True)
def nothing_is_downloaded(monkeypatch):
    def refuse(*asked):
        pytest.fail(f"it asked for {asked}")

    for name in ("from_hub", "from_web", "on_github"):
        monkeypatch.setattr(files, name, refuse)


@pytest.fixture
def job(model, judge, data):
    model.reply = helmet_files.reader

    def make(*names, **options):
        suites = [{"name": name, "data": data, "samples": 2} | options for name in names]
        return {"model": {"url": model.url}, "judge": {"url": judge.url}, "context_length": "8K", "suites": suites}

    return make


def test_helmet_runs_every_category_and_says_where_ruler_flatters(service, job, model):
    made = job("helmet", samples=1)
    made["suites"] += [{"name": "helmet_rerank", "samples": 8}, RECALL]
    result = run_job(service, made)
    scores = {suite.name.removeprefix("helmet_"): suite.score.value for suite in result.suites}
    worst_first = pytest.approx((1 / math.log2(11)) / (3 + 2 / math.log2(3) + 1 / 2))
    assert scores == {"recall": 1, "rag": 0.75, "rerank": worst_first, "cite": 1, "icl": 1, "longqa": 1, "summ": 0.5}
    assert (result.problems, result.verdict) == ([], "inconclusive")
    assert {name: f.value for name, f in result.suites[-1].breakdowns["measure"].items()} == {
        "fluency": 1,
        "recall": 0.5,
        "precision": 0.5,
    }
    assert {request["max_tokens"] for request in model.requests} >= {10, 20, 50, 100, 200, 300, 400, 1200}
    assert all(part.done == part.total for part in result.progress.values())
    assert result.usage.judge_tokens and result.usage.prompt_tokens == result.estimate["prompt_tokens"]
    assert [suite.name for suite in result.suites if suite.ruler and suite.ruler.flatters] == ["helmet_rerank"]
    assert "RULER flatters this model: it scores 1.000 (three needle tasks at 8K), but 0.061 on" in result.summary
    assert "HELMET beside RULER" in to_markdown(result)
    visitor = Visitor(service)
    visitor.sign_in()
    page = visitor.get(f"/jobs/{result.id}").text
    assert page.partition("HELMET beside RULER")[2].lower().count("ruler flatters") == 1


def test_the_jobs_own_ruler_is_used_and_does_not_flatter_when_it_is_low_itself(service, job, model):
    made = job("helmet_rerank", samples=8) | {"ruler": {"tasks": ["niah_single_1"], "lengths": ["8K"], "samples": 12}}
    beside = run_job(service, made).suites[0].ruler
    assert (beside.title, beside.score.value, beside.flatters) == ("the custom suite at 8K", 1, True)
    model.blind = lambda _, depth: depth > 0.7
    result = run_job(service, made)
    assert result.suites[0].ruler.gap.low > 0.1
    assert "flatters" not in result.summary


def test_recall_needs_no_data_and_fills_any_length(service, job, model):
    result = run_job(service, job() | {"suites": [RECALL], "context_length": "3K"})
    assert (result.suites[0].score.value, result.suites[0].scored) == (1, 8)
    assert 0.93 * 3072 < result.usage.prompt_tokens / 8 < 3072 - 50


def test_a_hosted_model_with_no_tokenizer_gets_prompts_that_fit_its_window(service, job):
    with Hosted(reply=helmet_files.reader, window=4096) as hosted:
        made = job("helmet_recall", "helmet_icl", samples=1) | {"model": hosted.endpoint(), "context_length": "4K"}
        result = run_job(service, made)
    assert ([suite.score.value for suite in result.suites], result.problems) == ([1, 1], [])
    assert "5 of the 5 prompts were cut to fit" in " ".join(result.suites[1].labels)


def test_an_export_leaves_out_what_a_judge_scores(service, job, tmp_path):
    made = export_inspect(service, parse(JobSpec, job("helmet_cite", "helmet_rerank")), tmp_path / "out.jsonl")
    assert (made.samples, made.notes[0]) == (2, "Left out, since a judge scores them: helmet_cite.")


def test_a_judge_that_fails_gives_no_score_and_a_retry_keeps_the_replies(service, job, model, judge):
    judge.reply = lambda _: '{"fluency": 1, "recall": 3}'
    result = run_job(service, job("helmet_summ", samples=1))
    assert (result.verdict, result.suites[0].score.value) == ("inconclusive", None)
    assert [(problem.kind, problem.count) for problem in result.problems] == [("judge_reply_unusable", 2)]
    asked, judge.reply = len(model.requests), helmet_files.judge
    with service.db.write() as session:
        retry_job(session, result.id, foreground=True)
    assert (finish(service, result.id).suites[0].score.value, len(model.requests)) == (0.5, asked)


def test_each_depth_of_a_question_is_paired_with_its_own_in_a_baseline(service, job, model):
    def only_the_first(text):
        first = text.rpartition("A: ")[2].partition("Source (")[2]
        return helmet_files.reader(text) if first.startswith("Gold") else " no"

    made = job("helmet_rag", "helmet_summ")
    model.reply = lambda text: only_the_first(text) if text.startswith("Each question") else helmet_files.reader(text)
    baseline = run_job(service, made)
    same = run_job(service, made | {"baseline": baseline.id})
    assert {check.name: check.value for check in same.checks} == {"helmet_rag_drop": 0, "helmet_summ_drop": 0}
    assert same.comparison.warnings == []
    model.reply = lambda _: ""
    worse = {check.name: check.value for check in run_job(service, made | {"baseline": baseline.id}).checks}
    assert worse == {"helmet_rag_drop": pytest.approx(baseline.suites[0].score.value), "helmet_summ_drop": 0.5}


def test_a_judged_suite_chooses_between_variants(service, job):
    with ModelServer(reply=lambda _: "A skua is there [1].") as weak:
        variants = {"weak": {"model": {"url": weak.url}}, "short": {"context_length": "4K"}}
        made = job("helmet_cite", samples=3) | {"variants": variants, "recommend": {"metric": "helmet_cite"}}
        result = run_job(service, made | {"mode": "fast"})
    assert {each.name: each.quality.value for each in result.variants} == {"weak": 0, "short": 1}
    assert result.recommendation.best == "short"


def test_the_shared_keys_of_helmet_yield_to_a_categorys_own():
    suites = [{"name": "helmet_rag", "min_score": 0.5, "samples": 9}, {"name": "helmet", "samples": 5, "chat": True}]
    spec = parse(JobSpec, {"model": "m", "suites": ["longbench_v2", *suites]})
    keys = {suite.name: (suite.samples, suite.min_score, suite.chat) for suite in spec.suites}
    assert len(keys) == 8
    assert (keys["helmet_rag"], keys["helmet_summ"]) == ((9, 0.5, True), (5, None, None))
    assert parse(JobSpec, spec.public()) == spec


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"judge": None, "suites": ["helmet_rag", "helmet_summ"]}, "suites.helmet_summ: a language model grades"),
        ({"context_length": "4K"}, "suites.helmet_rerank: .* raise context_length to 4,200"),
        ({"suites": ["helmet_summ", "helmet_sum"]}, r"suites\[1\].name"),
        ({"suites": ["helmet", "helmet"]}, "name each suite once"),
    ],
)
def test_a_fault_is_found_before_any_download(service, job, changes, message):
    with pytest.raises(InputError, match=message):
        make_job(service, job() | {"suites": ["helmet"]} | changes)


def test_a_small_judge_or_disk_is_found_before_any_download(service, job, judge, monkeypatch, tmp_path):
    judge.window = 4096
    with pytest.raises(InputError, match="helmet_summ: its judge needs 8,192 tokens"):
        make_job(service, job() | {"suites": ["helmet"]})
    monkeypatch.setenv("LEADLINE_RULER_DATA", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("ruler.documents.helmet.archive._ARCHIVE_BYTES", 1e18)
    with pytest.raises(InputError, match="make room, set HF_HOME"):
        make_job(service, job() | {"suites": ["helmet_rag"]})


def test_with_no_data_the_archive_is_read_once_for_all_categories(service, job, data, monkeypatch, tmp_path):
    asked = []
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(data, "data")

    def from_hub(_dataset, name, _revision):
        asked.append(name)
        return tmp_path / name if name.endswith(".gz") else Path(data, re.sub(r"data/test-\d+", "test-00000", name))

    monkeypatch.setenv("LEADLINE_RULER_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr("ruler.documents.helmet.archive._ARCHIVE_BYTES", 0)
    monkeypatch.setattr(files, "from_hub", from_hub)
    monkeypatch.setattr(files, "makers_source", lambda *_: None)
    names = ("helmet_rag", "helmet_rerank", "helmet_cite", "helmet_longqa", "helmet_summ")
    made = make_job(service, job() | {"suites": [{"name": name, "samples": 1} for name in names]})
    assert (asked.count("data.tar.gz"), len(asked)) == (1, 1 + 8 + 3)
    assert made.plan["estimate"]["requests"] == 11 + 1 + 2 + 3 + 2


def test_the_api_refuses_at_once_what_it_can_and_plans_the_rest_later(http, job):
    made = job() | {"judge": None}
    refused = http.post("/v1/jobs", json=made | {"suites": ["helmet_longqa"]})
    assert (refused.status_code, "give the job a `judge`" in refused.text) == (422, True)
    url = f"/v1/jobs/{http.post('/v1/jobs', json=made | {'suites': [RECALL], 'context_length': '2K'}).json()['id']}"
    wait_for(lambda: http.get(url).json()["status"] == "finished", what="the job")
    assert http.get(url).json()["suites"][0]["score"]["value"] == 1
