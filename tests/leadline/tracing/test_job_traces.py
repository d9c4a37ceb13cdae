"""A job's traces, dataset, experiment and reviews, against the stand-in."""

import json
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from sqlmodel import update

from leadline.core.samples import SampleFilter
from leadline.engine import delivery as outbox
from leadline.engine import units
from leadline.engine.jobs.control import retry_job
from leadline.engine.jobs.samples import list_samples, save_samples
from leadline.engine.jobs.views import get_job
from leadline.evaluations.ruler import run as ruler_unit
from leadline.evaluations.sweep.shapes import SweepSample, Trial
from leadline.store.columns import now
from leadline.store.tables import Outbox
from leadline.tracing.links import find_project
from rag_eval.judges.base import Failure
from tests.driving import PIPELINE, RECORDED, command, finish, look, make_job, ruler_job, run_job
from tests.servers import wait_for
from tests.standins.benchmark_files import reader, v2_row, write
from tests.standins.langfuse_server import PROJECT

QUESTIONS = 6


@pytest.fixture
def rag(tmp_path):
    """The start of the example set, in which an answer fails."""
    files = {}
    for field in ("dataset", "answers"):
        files[field] = str(tmp_path / f"{field}.jsonl")
        Path(files[field]).write_text("".join(Path(RECORDED[field]).read_text().splitlines(True)[:QUESTIONS]))
    return {"rag": RECORDED | files}


@pytest.fixture
def quietly(monkeypatch):
    """Run a job with no handler at work, so that a test says when each message is tried."""

    def run(service, job_id):
        with monkeypatch.context() as patch:
            patch.setattr(outbox, "HANDLERS", {})
            return finish(service, job_id)

    return run


def samples(service, job_id):
    return service.db.look(lambda session: list_samples(session, get_job(session, job_id), SampleFilter())[0])


def trace_id(sample):
    return sample.langfuse_url.rpartition("/")[2]


def states(rows):
    return {row.state for row in rows}


def repeats(server):
    return [span for span, count in Counter(seen["id"] for seen in server.observations).items() if count > 1]


def test_each_sample_has_a_linked_trace_with_its_chunks_citations_and_scores(
    langfuse, each_service, quietly, send, rag
):
    find_project(each_service)
    job = quietly(each_service, make_job(each_service, rag).id)
    assert job.langfuse_url == f"{langfuse.origin}/project/{PROJECT}/sessions/{job.id}"
    assert states(send(each_service)) == {"delivered"}
    found = samples(each_service, job.id)
    assert {root["traceId"] for root in langfuse.roots()} == {trace_id(sample) for sample in found}
    assert {seen["sessionId"] for seen in langfuse.observations} == {job.id}
    for sample in found:
        spans, scores = langfuse.trace(trace_id(sample)), langfuse.scores_of(trace_id(sample))
        assert spans["generation"]["output"] == sample.detail["answer"]["answer"]
        assert {name: scores[name]["value"] for name in sample.facts["scores"]} == sample.facts["scores"]
        chunks = json.loads(spans["retrieval"]["output"])
        assert [chunk["text"] for chunk in chunks] == [each["text"] for each in sample.detail["answer"]["contexts"]]
        cited = [(chunk["text"], span) for chunk in chunks for span in chunk.get("cited", ())]
        assert len(cited) == sum(bool(citation["found"]) for citation in sample.detail["citations"]["citations"])
        assert all(text[span["start"] : span["end"]] == span["text"] for text, span in cited)
        checkable = sample.detail["citations"]["checkable"]
        assert ("citation_miss_rate" in scores) == bool(checkable)
        assert (spans["citations"]["level"] == "WARNING") == bool(sample.detail["citations"]["misses"])
    failing = [trace_id(sample) for sample in found if sample.passed is False]
    assert failing
    assert sorted(item["objectId"] for item in langfuse.queue_items) == sorted(failing)


def test_the_domain_set_is_a_dataset_and_each_job_an_experiment_on_it(langfuse, service, send, monkeypatch, rag):
    monkeypatch.setattr("leadline.engine.delivery._ITEMS_A_TURN", 4)
    langfuse.fail("/dataset-items", 429, skip=4, retry_after=60)
    jobs = []
    for _ in range(2):
        jobs.append(run_job(service, rag))
        send(service)
    assert states(send(service)) == {"delivered"}
    assert (len(langfuse.datasets), len(langfuse.items)) == (1, jobs[0].rag.questions)
    assert sum(call.method == "POST" and "dataset-items" in call.path for call in langfuse.calls) <= QUESTIONS + 1
    for root in langfuse.roots():
        item = langfuse.items[root["attributes"]["langfuse.experiment.item.id"]]
        assert (item["input"], item["datasetId"]) == (
            root["input"],
            root["attributes"]["langfuse.experiment.dataset.id"],
        )
        assert root["attributes"]["langfuse.experiment.item.root_observation_id"] == root["id"]
    for job in jobs:
        figures = {score["name"]: score for score in langfuse.scores.values() if score.get("datasetRunId") == job.id}
        assert figures["verdict"]["value"] == job.verdict
        assert figures["job_citation_miss_rate"]["value"] == job.rag.metrics["citation_miss_rate"].value
        assert figures["job_citation_miss_rate"]["comment"].startswith("95% interval")
    assert (len(langfuse.queues), len(langfuse.configs)) == (1, 1)


def test_a_ruler_trace_shows_the_evidence_in_place_and_what_the_reply_cost(langfuse, service, model, send):
    job = run_job(service, ruler_job(model, tasks=["niah_single_1"], samples=1))
    send(service)
    [sample] = samples(service, job.id)
    generation = langfuse.trace(trace_id(sample))["generation"]
    prompt, [expected] = json.loads(generation["input"]), sample.detail["references"]
    before, needle = prompt["evidence"][0]["text"].split("⟧")[0].split("⟦")
    assert expected in needle
    assert before + needle in model.requests[-1]["messages"][0]["content"]
    assert model.requests[-1]["messages"][0]["content"].strip().endswith(prompt["question"])
    assert generation["output"] == sample.detail["reply"]
    usage = json.loads(generation["attributes"]["langfuse.observation.usage_details"])
    assert sum(usage.values()) == job.usage.tokens
    took = (generation["endTime"] - generation["startTime"]).total_seconds()
    assert took == pytest.approx(sample.detail["seconds"], abs=0.002)
    assert langfuse.scores_of(trace_id(sample))["ruler_score"]["value"] == 100


def test_a_generation_is_placed_when_it_was_answered_and_not_when_it_was_scored(langfuse, service, model, send, rag):
    job = run_job(service, {"model": {"url": model.url}, "rag": PIPELINE | {"dataset": rag["rag"]["dataset"]}})
    send(service)
    sample = samples(service, job.id)[0]
    generation = langfuse.trace(trace_id(sample))["generation"]
    assert sample.detail["answered_at"].startswith(generation["endTime"].isoformat(timespec="milliseconds")[:23])
    assert generation["attributes"]["langfuse.observation.model.name"] == job.rag.method["model"]


def test_a_trial_of_a_sweep_has_a_trace(langfuse, service, send, rag):
    job = make_job(service, rag)
    detail = {"question": {"question": "How long?"}, "reply": "30 days", "seconds": 2}
    trial = SweepSample(key="sweep:0", detail=detail, question=0, trial=Trial("placed", 1024, 50), score=0.5)
    settings = {"chunk_size": 100, "embedder": "", "max_tokens": 1, "seed": 0, "chunk_tokens": 25, "method": {}}
    sweep = {"lengths": [1024], "depths": [50], "distractors": [0], "cache_bytes_a_token": None} | settings
    with service.db.write() as session:
        stored = get_job(session, job.id)
        stored.plan = stored.plan | {"rag": stored.plan["rag"] | {"sweep": sweep}}
        save_samples(session, service.settings, stored, "sweep", [trial])
    assert states(send(service)) == {"delivered"}
    [root] = langfuse.roots()
    assert (root["input"], root["output"], json.loads(root["metadata"]["trial"])["depth"]) == (
        "How long?",
        "30 days",
        50,
    )
    assert langfuse.scores_of(root["traceId"])["sweep_score"]["value"] == 0.5


def test_a_sample_of_a_suite_has_a_trace(langfuse, service, model, send, tmp_path):
    model.reply = reader
    suite = {"name": "longbench_v2", "data": str(write(tmp_path / "v2.json", [v2_row(0)]))}
    job = run_job(service, {"model": {"url": model.url}, "context_length": "8K", "suites": [suite]})
    assert states(send(service)) == {"delivered"}
    [root] = langfuse.roots()
    assert (root["name"], root["input"]) == ("suite longbench_v2", v2_row(0)["question"])
    assert langfuse.scores_of(root["traceId"])["suite_score"]["value"] == job.suites[0].score.value


def test_a_failed_sample_is_an_error_with_no_score_and_its_retry_a_new_trace(
    langfuse, service, model, send, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(
            ruler_unit, "_score", lambda sample, *_: setattr(sample, "problem", Failure(kind="x", message=""))
        )
        job = run_job(service, ruler_job(model, tasks=["vt"], samples=1))
    send(service)
    [first] = samples(service, job.id)
    assert langfuse.trace(trace_id(first))["ruler vt"]["level"] == "ERROR"
    assert langfuse.scores_of(trace_id(first)) == {}
    service.db.persist(lambda session: retry_job(session, job.id, foreground=False))
    job = finish(service, job.id)
    send(service)
    [second] = samples(service, job.id)
    assert trace_id(second) != trace_id(first)
    assert langfuse.trace(trace_id(second))["ruler vt"]["level"] == "DEFAULT"
    assert [score["value"] for score in langfuse.scores.values() if score["name"] == "verdict"] == [job.verdict]


def test_a_sample_redone_before_its_first_trace_went_is_sent_once(langfuse, service, model, quietly, send, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(units, "MOST_CRASHES", 1)
        patch.setattr(ruler_unit, "_score", lambda *_: 1 / 0)
        job = quietly(service, make_job(service, ruler_job(model, tasks=["vt"], samples=1)).id)
    service.db.persist(lambda session: retry_job(session, job.id, foreground=False))
    quietly(service, job.id)
    assert states(send(service)) == {"delivered"}
    assert [root["level"] for root in langfuse.roots()] == ["DEFAULT"]


def test_an_outage_loses_nothing_and_holds_up_neither_the_job_nor_the_other_sink(
    langfuse, collector, service, send, rag
):
    langfuse.down()
    job = run_job(service, rag)
    rows = send(service)
    assert (job.status, job.langfuse_url, len(collector.roots())) == ("finished", None, QUESTIONS)
    assert states(row for row in rows if row.kind != "otlp_trace") == {"pending"}
    langfuse.up()
    assert states(send(service)) == {"delivered"}
    assert (len(langfuse.roots()), repeats(langfuse), repeats(collector)) == (QUESTIONS, [], [])
    assert look(service, job.id).langfuse_url.endswith(job.id)


@pytest.mark.parametrize(
    ("path", "status", "takes_effect"),
    [
        ("/traces", None, True),
        ("/traces", 504, True),
        ("/traces", 502, False),
        ("/scores", None, True),
        ("/items", None, True),
        ("/items", 429, False),
        ("/annotation-queues", 500, True),
        ("/datasets", 400, False),
    ],
)
def test_after_any_fault_everything_is_there_once(langfuse, service, quietly, send, path, status, takes_effect, rag):
    job = quietly(service, make_job(service, rag).id)
    langfuse.fail(path, status, takes_effect=takes_effect, times=2 if status == 400 else 1)
    send(service)
    rows = send(service)
    assert any(row.attempts > 1 for row in rows)
    assert states(row for row in rows if status != 400 or row.kind != "dataset") == {"delivered"}
    assert (len(langfuse.roots()), repeats(langfuse)) == (QUESTIONS, [])
    assert len(langfuse.scores) == len({score["id"] for score in langfuse.scores.values()})
    assert len(langfuse.queue_items) == sum(sample.passed is False for sample in samples(service, job.id))


def test_a_rate_limit_is_heeded_by_the_whole_kind(langfuse, service, quietly, rag):
    quietly(service, make_job(service, rag).id)
    langfuse.fail("/scores", 429, retry_after=120)
    assert not outbox.deliver(service, "trace")
    with service.db.write() as session:
        session.exec(update(Outbox).values(due_at=now()))
    calls = len(langfuse.calls)
    assert not outbox.deliver(service, "trace")
    assert len(langfuse.calls) == calls
    assert outbox._rests[service.db]["trace"].until > time.monotonic() + 60


def test_delivered_rows_are_pruned_and_waiting_ones_never(langfuse, service, quietly, send, rag):
    quietly(service, make_job(service, rag).id)
    langfuse.fail("/items", 503, times=99)
    send(service)
    send(service)
    with service.db.write() as session:
        session.exec(update(Outbox).where(Outbox.kind != "verdict").values(due_at=now() - timedelta(days=8)))
    assert {(row.kind, row.state) for row in send(service)} == {("review", "pending"), ("verdict", "delivered")}


@pytest.mark.parametrize("fault", [None, "down", "keys"])
def test_the_command_sends_before_it_ends_or_says_in_one_line_why_not(
    langfuse, service, tmp_path, monkeypatch, fault, rag
):
    if fault == "down":
        langfuse.down()
    elif fault == "keys":
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-wrong")
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(rag))
    ran = command("run", tmp_path / "job.yaml", "--json", "--exit-zero")
    said = [line for line in ran.err.splitlines() if "langfuse" in line.lower() and not line.startswith("Sending")]
    assert (ran.code, len(said), len(langfuse.roots())) == ((0, 1, 0) if fault else (0, 0, QUESTIONS))
    assert bool(json.loads(ran.out)["langfuse_url"]) == (fault is None)
    assert {"down": "LANGFUSE_BASE_URL", "keys": "LANGFUSE_SECRET_KEY", None: ""}[fault] in ran.err
    assert "sk-" not in ran.err


def test_the_command_tells_of_what_was_given_up(langfuse, service, tmp_path, rag):
    langfuse.fail("/scores", 400, times=1000)
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(rag))
    assert "messages were given up: Langfuse answered 400" in command("run", tmp_path / "job.yaml", "--exit-zero").err


@pytest.mark.parametrize("version", [(3, 130, 0), (4, 16, 0)])
def test_an_older_server_gets_every_trace_and_score(langfuse, service, send, rag, version):
    langfuse.version = version
    job = run_job(service, rag)
    assert states(send(service)) == {"delivered"}
    for sample in samples(service, job.id):
        scores = langfuse.scores_of(trace_id(sample))
        assert {name: scores[name]["value"] for name in sample.facts["scores"]} == sample.facts["scores"]
    in_experiment = ["langfuse.experiment.id" in root["attributes"] for root in langfuse.roots()]
    assert in_experiment == [version >= (4,)] * QUESTIONS


def test_an_admin_sees_what_waits_and_why(langfuse, http, service, rag):
    langfuse.down()
    job = make_job(service, rag)
    wait_for(lambda: not look(service, job.id).is_open, what="the job to end")

    def waiting():
        return [row for row in http.get("/v1/tracing").json()["undelivered"] if row["kind"] == "trace"]

    wait_for(lambda: any("cannot be reached" in (row["error"] or "") for row in waiting()), what="a try")
    assert sum(row["count"] for row in waiting()) == QUESTIONS


def test_with_no_sink_nothing_is_written(service, send, rag):
    job = run_job(service, rag)
    assert (send(service), job.langfuse_url, samples(service, job.id)[0].langfuse_url) == ([], None, None)
