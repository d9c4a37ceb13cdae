"""Deleting takes all of a thing, and nothing that is still needed."""

import json
import re
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from sqlmodel import SQLModel, func, select, update

import leadline
from api.app import create_app
from leadline.engine.delivery import deliver
from leadline.engine.embedded import EmbeddedDriver
from leadline.engine.runner import run_background_task, run_unit
from leadline.models.base import ModelError
from leadline.monitors.control import hasten_tasks
from leadline.monitors.erasing import expire_text
from leadline.monitors.tables import get_monitor
from leadline.pruning.old import apply_retention, prune
from leadline.store import blobs
from leadline.store.columns import now
from leadline.store.tables import BlobUse, Job
from tests.driving import AUTH, EXAMPLES, RECORDED, command, everything
from tests.standins.langfuse_server import LangfuseServer
from tests.standins.receiver import Receiver, send_due
from tests.standins.serving import Response
from tests.standins.traffic import Watching, answers
from workers.ops import run_due


class Inline(EmbeddedDriver):
    """Does a job's work inside the request that posts it."""

    def send(self, unit):
        run_unit(self, unit.id)
        run_background_task(self, "summary")


@pytest.fixture
def api(each_service):
    return TestClient(create_app(Inline(each_service)), headers=AUTH)


def upload(api, name="answers.jsonl"):
    return api.post("/v1/uploads", files={"file": (name, (EXAMPLES / "answers.jsonl").read_bytes())}).json()["id"]


def spec(api, **more):
    return {"rag": {"answers": upload(api), "metrics": ["citations"]}} | more


def run(api, **more):
    return api.post("/v1/jobs", json=spec(api, **more)).raise_for_status().json()["id"]


def rows(service):
    """How many each table has, if any."""
    with service.db.read() as session:
        counts = {
            name: session.scalar(select(func.count()).select_from(t)) for name, t in SQLModel.metadata.tables.items()
        }
    return {name: count for name, count in counts.items() if count}


def test_a_deleted_job_leaves_nothing_and_one_with_the_same_inputs_stays_whole(each_service, api):
    with Receiver() as receiver:
        first = run(api, webhooks=[{"url": receiver.url}], budget={"tokens": 10})
        second = run(api, baseline=first)
        send_due(each_service)
    before = api.get(f"/v1/jobs/{second}").json()
    assert before["scores"]["rag"]
    assert [api.delete(f"/v1/jobs/{first}").status_code for _ in range(2)] == [204, 404]
    assert api.get(f"/v1/jobs/{second}").json() == before
    assert api.get(f"/v1/jobs/{run(api, baseline=second)}").json()["comparison"]["rag"]["paired"]

    ids = [each["id"] for kind in ("jobs", "uploads") for each in api.get(f"/v1/{kind}").json()["items"]]
    assert command("delete", *ids).code == 0
    assert rows(each_service) == {}


def test_a_deleted_job_leaves_none_of_its_text_even_in_the_judges_cache(service, model):
    row = {"question": "What does Quillon owe?", "answer": "Quillon owes 30 dollars.", "contexts": ["Quillon owes 30."]}
    job = {"rag": {"answers": [row], "metrics": ["faithfulness"]}, "judge": {"url": model.url}}
    result = leadline.evaluate(job)
    assert result.metrics["faithfulness"].n == 1 and rows(service)["cached"]
    assert "Quillon" not in json.dumps(result.to_dict())
    assert command("delete", result.job.id).code == 0
    assert "Quillon" not in everything(service) and rows(service) == {}


def test_a_job_that_is_refused_or_only_checked_leaves_no_inputs(service, tmp_path):
    (job := tmp_path / "job.json").write_text(json.dumps({"rag": RECORDED, "variants": {"a": {}, "b": {}}}))
    assert command("run", job, "--dry-run").code == 0
    job.write_text(json.dumps({"rag": RECORDED, "variants": {"a": {}, "b": {"rag": {"endpoint": "unknown"}}}}))
    assert (command("run", job).code, rows(service)) == (2, {})


def test_baselines_and_what_a_schedule_needs_are_spared(each_service, api):
    pinned, named, plain = run(api), run(api), run(api)
    api.put("/v1/baselines/prod", json={"job_id": pinned})
    api.post("/v1/schedules", json={"name": "nightly", "cron": "0 2 * * *", "job": spec(api, baseline=named)})
    spare = upload(api, "spare.jsonl")
    for path, cause in (
        (f"jobs/{pinned}", "'prod'"),
        (f"jobs/{named}", "'nightly'"),
        (f"uploads/{upload(api)}", "'nightly'"),
    ):
        reply = api.delete(f"/v1/{path}")
        assert (reply.status_code, cause in reply.json()["detail"]) == (409, True)

    assert not any(api.post("/v1/prune", json={"older_than_days": 1}).json().values())
    for dry_run in (True, False):
        counts = api.post("/v1/prune", json={"older_than_days": 0, "dry_run": dry_run}).json()
        assert {kind: count for kind, count in counts.items() if count} == {"jobs": 1, "uploads": 1}
    assert [api.get(f"/v1/jobs/{job}").status_code for job in (pinned, named, plain)] == [200, 200, 404]
    assert api.delete(f"/v1/uploads/{spare}").status_code == 404
    assert api.delete("/v1/baselines/prod").status_code == api.delete(f"/v1/jobs/{pinned}").status_code == 204


def test_a_job_whose_deletion_was_interrupted_gives_no_result(service, monkeypatch):
    api = TestClient(create_app(Inline(service)), headers=AUTH, raise_server_exceptions=False)
    job = run(api)
    with monkeypatch.context() as patch:
        patch.setattr(blobs, "release", None)
        assert api.delete(f"/v1/jobs/{job}").status_code == 500
    assert api.get(f"/v1/jobs/{job}").json()["verdict"] is None
    assert api.post(f"/v1/jobs/{job}/retry").status_code == 409
    assert api.delete(f"/v1/jobs/{job}").status_code == 204


def test_retention_is_off_unless_set(service):
    api, long_ago = TestClient(create_app(Inline(service)), headers=AUTH), now() - timedelta(days=91)
    old, recent = run(api), run(api)
    with service.db.write() as session:
        session.exec(update(Job).where(Job.id == old).values(finished_at=long_ago))
        blobs.put_packed(session, blobs.pack([b"[]"]), "job_refused")
        session.exec(update(BlobUse).values(created_at=long_ago))
    before = rows(service)
    apply_retention(service, lambda: False)
    assert rows(service) == before | {"blob": before["blob"] - 1, "blob_use": before["blob_use"] - 1}
    service.settings.keep_days = 90
    apply_retention(service, lambda: False)
    assert [job["id"] for job in api.get("/v1/jobs").json()["items"]] == [recent]


def test_expired_answers_deliveries_and_replies_go_and_the_figures_stay(each_service, api, monkeypatch):
    monkeypatch.setattr("leadline.pruning.old._ROWS_A_STEP", 50)
    blobs.Cache(each_service.db).put_many({"reply:1": b"", "budget:job_1": b"", "session:1": b""})
    with Receiver() as receiver:
        monitor = Watching(each_service, webhooks=[{"url": receiver.url}])
        monitor.take(bad := answers(60, "miss"))
        api.put(f"/v1/monitors/{monitor.id}/questions/{bad[0]['id']}").raise_for_status()
        send_due(each_service)
        assert prune(each_service.db, 0) == dict.fromkeys(prune(each_service.db, 0, dry_run=True), 0) | {"replies": 1}
        expire_text(each_service, 1e-9)
        monitor.take(answers(1))
        rates = monitor.view.rates
        assert prune(each_service.db, 0, ["answers"]) == {"answers": 59}
        assert monitor.view.rates == rates
        api.patch(f"/v1/monitors/{monitor.id}", json={"rules": {"citation_miss_rate": None}}).raise_for_status()
        send_due(each_service)
    assert "alert.resolved" in receiver.types
    counts = prune(each_service.db, 0)
    assert counts["alerts"] and counts["deliveries"] >= 2
    assert api.get(f"/v1/monitors/{monitor.id}/answers").json()["total"] == 2


@pytest.fixture
def langfuse(monkeypatch):
    with LangfuseServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def test_an_erased_answer_is_nowhere_and_does_not_come_back(langfuse, each_service, api, monkeypatch):
    monkeypatch.setattr("leadline.monitors.erasing._LAST_COPY_ARRIVES", timedelta())
    monitor, path = Watching(each_service), "/v1/monitors/{}/{}/{}".format
    sent, unsent = (
        answers(1, "miss", id=f"ticket/{name}", question=f"I am {name}")[0] for name in ("Quillon", "Zarbeck")
    )
    monitor.take([sent])
    deliver(each_service, "answer")
    monitor.take([unsent], answers(30, "miss", every=6))
    api.put(path(monitor.id, "questions", unsent["id"])).raise_for_status()
    assert "Quillon" in json.dumps(langfuse.observations, default=str)
    assert "Zarbeck" in everything(each_service)

    assert [api.delete(path(monitor.id, "answers", sent["id"])).status_code for _ in range(2)] == [204, 204]
    assert command("erase", monitor.id, unsent["id"]).code == 0
    assert api.delete(path(monitor.id, "answers", "unknown")).status_code == 404
    assert api.post(f"/v1/monitors/{monitor.id}/answers", json=[sent, unsent]).json()["accepted"] == 0
    for kind in ("answer", "erasure"):
        deliver(each_service, kind)
    found = everything(each_service) + json.dumps(langfuse.observations, default=str)
    assert ("Quillon" in found, "Zarbeck" in found) == (False, False)
    assert api.get(f"/v1/monitors/{monitor.id}/answers").json()["total"] == 30


def test_an_erased_answer_is_no_longer_an_alerts_example(service):
    monitor = Watching(service)
    monitor.take(answers(60, "miss"))
    link, *others = monitor.events[0]["data"]["examples"]
    assert command("erase", monitor.id, link.rpartition("/")[2]).code == 0
    assert monitor.events[0]["data"]["examples"] == others
    assert not re.search(rf"{link}\b", everything(service))


@pytest.mark.parametrize("how", ["erased", "expired"])
def test_what_a_judges_error_quoted_goes_with_the_answer(each_service, how, monkeypatch):
    def refuses(*_, **__):
        raise ModelError("refused", "The server answered 400: cannot read Quillon owes 30 dollars")

    monkeypatch.setattr("leadline.monitors.judging.open_judge", refuses)
    with Receiver(Response({"detail": "Quillon is not welcome"}, 400)) as receiver:
        rules, hooks = {"judge_failures": 1}, [{"url": receiver.url}]
        monitor = Watching(each_service, sample_rate=1, rules=rules, webhooks=hooks)
        monitor.take(answers(1, id="a", answer="Quillon owes 30 dollars."))
        with each_service.db.write() as session:
            hasten_tasks(session, monitor.id)
            get_monitor(session, monitor.id).note_problem("judge_refused", "cannot read Quillon owes")
        run_due(EmbeddedDriver(each_service), "judge")
        monitor.take()
        send_due(each_service)
    expire_text(each_service, 30)
    assert "Quillon" in monitor.events[0]["data"]["message"] and "Quillon" in monitor.view.problems[0].message

    if how == "erased":
        assert command("erase", monitor.id, "a").code == 0
    else:
        expire_text(each_service, 1e-9)
    assert "Quillon" not in everything(each_service)
    assert monitor.events[0]["data"]["message"] == "Answers are not being judged: it has failed 1 time in a row."
    assert monitor.problems == {"judge_refused": 1}
