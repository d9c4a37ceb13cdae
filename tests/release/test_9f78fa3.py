"""What users stored with the first release opens whole, and works on. Only the promised surface is used."""

import json
import os
import re
from types import SimpleNamespace

import httpx
import pytest
from standardwebhooks import Webhook

from leadline.client import Client
from tests.driving import command
from tests.forking import Forks
from tests.release import story
from tests.release.stored import differences, restore
from tests.servers import wait_for
from tests.standins.model_server import ModelServer
from tests.standins.receiver import Receiver

pytestmark = pytest.mark.slow
RELEASE = "9f78fa3"
IDS = json.loads(story.load(RELEASE, "replies.json.gz"))["ids"]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def upgraded(request, tmp_path_factory):
    """Today's `leadline serve`, started on the released database."""
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    folder = tmp_path_factory.mktemp("release")
    model = ModelServer(reply=story.reply, blind=story.blind, caches=False)
    with model, Receiver() as receiver, Forks(folder) as processes, pytest.MonkeyPatch.context() as patch:

        def here(text):
            text = text.replace(story.MODEL, f"127.0.0.1:{model.port}")
            return text.replace(story.RECEIVER, f"127.0.0.1:{receiver.port}")

        environment = restore(here(story.load(RELEASE, "database.sql.gz")), folder, postgres)
        environment["LEADLINE_API_KEY"] = story.ADMIN_KEY
        for name in [name for name in os.environ if name.startswith(("LEADLINE_", "LANGFUSE_", "OTEL_"))]:
            patch.delenv(name)
        url = processes.serve(**environment).url
        patch.undo()
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {story.ADMIN_KEY}"}, timeout=120) as http:
            yield SimpleNamespace(url=url, http=http, model=model, receiver=receiver, here=here, env=environment)


def recorded(upgraded, pattern):
    replies = json.loads(upgraded.here(story.load(RELEASE, "replies.json.gz")))["replies"]
    found = {path: reply for path, reply in replies.items() if re.search(pattern, path)}
    assert found
    return found


def get(upgraded, path):
    return upgraded.http.get(path).raise_for_status().json()


def assert_whole(upgraded, replies):
    assert not [fault for path, reply in replies.items() for fault in differences(reply, get(upgraded, path), path)]


def ended(upgraded, job_id):
    client = Client(upgraded.url, story.ADMIN_KEY)
    return wait_for(lambda: not (job := client.job(job_id)).is_open and job, what="the job to end")


def scores(upgraded, job_id):
    samples = get(upgraded, f"/v1/jobs/{job_id}/samples?limit=1000")["items"]
    return {sample["key"]: (sample["done"], sample["score"], sample["problem"]) for sample in samples}


def test_finished_jobs_samples_baselines_and_keys_open_whole(upgraded):
    assert_whole(upgraded, recorded(upgraded, f"^/v1/jobs/({IDS['finished']}|{IDS['scheduled']})|baselines|keys"))
    job = ended(upgraded, IDS["finished"])
    assert job.ruler and job.rag and job.rag.sweep and job.suites
    assert not list(
        differences(json.loads(upgraded.here(story.load(RELEASE, "result.json"))), get(upgraded, f"/v1/jobs/{job.id}"))
    )


@pytest.mark.parametrize("stopped", ["interrupted", "crashed"])
def test_a_stopped_job_keeps_its_samples_and_finishes(upgraded, monkeypatch, stopped):
    (samples,) = recorded(upgraded, f"{IDS[stopped]}/samples").values()
    if stopped == "interrupted":
        for name, value in upgraded.env.items():
            monkeypatch.setenv(name, value)
        ran = command("resume", IDS[stopped], "--json")
        assert ran.code == 1, ran.err
        assert json.loads(ran.out)["comparison"]["rag"]["metrics"]["correctness"]["value"] == 0
    job = ended(upgraded, IDS[stopped])
    assert (job.status, job.verdict) == ("finished", "fix")
    assert scores(upgraded, job.id) == scores(upgraded, IDS["finished"])
    kept = {"items": [sample for sample in samples["items"] if sample["done"]]}
    assert len({sample["axis"] for sample in kept["items"]}) == 4
    assert_whole(upgraded, {f"/v1/jobs/{job.id}/samples?limit=1000": kept})


def test_the_schedule_keeps_its_runs_and_its_alert_and_fires_again(upgraded):
    path = f"/v1/schedules/{IDS['schedule']}"
    before = recorded(upgraded, path)
    runs = wait_for(lambda: len(runs := get(upgraded, f"{path}/runs")["items"]) > 1 and runs[0]["verdict"] and runs)
    assert runs[0]["verdict"] == "fix"
    assert scores(upgraded, runs[0]["job_id"]) == scores(upgraded, IDS["scheduled"])
    assert ended(upgraded, runs[0]["job_id"]).comparison
    assert get(upgraded, path)["alert"]["id"] == before[path].pop("alert")["id"]
    assert_whole(upgraded, before)


def test_the_monitor_delivers_what_was_pending_takes_answers_and_resolves_its_alert(upgraded):
    log = f"/v1/webhooks/{IDS['webhook']}/deliveries"
    before = recorded(upgraded, log)[log]["items"]
    assert [delivery["state"] for delivery in before] == ["pending", "delivered"]
    wait_for(lambda: {delivery["state"] for delivery in get(upgraded, log)["items"]} == {"delivered"})
    assert_whole(upgraded, recorded(upgraded, "^/v1/monitors|^/v1/webhooks$") | {log: {"items": before[1:]}})
    alerts = [alert for alert in recorded(upgraded, "alerts")["/v1/alerts"]["items"] if alert.get("monitor_id")]
    assert_whole(upgraded, {"/v1/alerts": {"items": alerts}})
    (call,) = [call for call in upgraded.receiver.calls if call.headers["webhook-id"] == before[0]["id"]]
    event = Webhook(story.HOOK_SECRET).verify(json.dumps(call.body, separators=(",", ":")), call.headers)
    assert (event["type"], event["data"]["severity"]) == ("alert.firing", "critical")

    monitor, production = f"/v1/monitors/{IDS['monitor']}", {"Authorization": f"Bearer {IDS['key']}"}
    batch = story.traffic("good", 1) + story.traffic("fixed", 60)
    reply = upgraded.http.post(f"{monitor}/answers", json=batch, headers=production).raise_for_status().json()
    assert (reply["accepted"], reply["duplicates"]) == (60, 1)
    wait_for(lambda: "alert.resolved" in upgraded.receiver.types and get(upgraded, monitor)["status"] == "ok")
    assert upgraded.http.get(f"{monitor}/questions").json()["answer"] == "Within 30 days"


def test_the_pages_render(upgraded):
    job, monitor = f"/jobs/{IDS['finished']}", f"/monitors/{IDS['monitor']}"
    samples = {sample["axis"]: sample["key"] for sample in get(upgraded, f"/v1{job}/samples?limit=1000")["items"]}
    pages = {
        "/jobs": "interrupted",
        job: "LongBench v2",
        f"{job}/samples": "/samples/",
        **{f"{job}/samples/{key}": "release" for key in samples.values()},
        **{f"{job}/report.{form}": "longbench_v2" for form in ("html", "md", "json", "csv")},
        f"/jobs/{IDS['scheduled']}": "prod",
        monitor: "support-bot",
        f"{monitor}/answers/bad-0": "whole year",
        **{
            f"/alerts/{alert['id']}": "support-bot"
            for alert in get(upgraded, f"/v1/alerts?monitor_id={IDS['monitor']}")["items"]
        },
        f"/schedules/{IDS['schedule']}": "nightly",
    }
    with httpx.Client(base_url=upgraded.url, timeout=120) as browser:
        token = re.search(r'name="token" value="([^"]+)"', browser.get("/sign-in").text)[1]
        browser.post("/sign-in", data={"token": token, "key": IDS["key"]})
        for path, words in pages.items():
            assert words in browser.get(path).raise_for_status().text, path


def test_the_result_file_serves_as_a_baseline(model, tmp_path):
    model.reply, model.blind = story.reply, story.blind
    ran = command(
        "run", story.write_job(tmp_path, model.url), "--baseline", story.RECORDED / RELEASE / "result.json", "--json"
    )
    assert ran.code == 1, ran.err
    comparison = json.loads(ran.out)["comparison"]
    changes = [figure for row in comparison["ruler"] for figure in row["tasks"].values()]
    changes += [comparison["rag"]["metrics"][name] for name in ("correctness", "citation_miss_rate")]
    assert len(changes) > 3
    assert all(change["value"] == 0 and change["n"] for change in changes)
