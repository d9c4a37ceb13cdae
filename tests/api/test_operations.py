"""Readiness, metrics and logs."""

import asyncio
import json
import threading
from datetime import timedelta
from itertools import count

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

from api.access import SharedReads
from api.app import create_app
from leadline import outbox
from leadline.config.logs import set_up_logs
from leadline.store import leases
from leadline.store.columns import now
from leadline.store.dispatch import choose_units
from leadline.store.presence import Presence
from leadline.store.tables import Job
from tests.driving import AUTH, EXAMPLES, make_job, ruler_job
from tests.servers import wait_for
from tests.standins.receiver import alert, subscribe, tell
from workers.drivers import StandaloneDriver


def metrics(http):
    return {
        (sample.name.removeprefix("leadline_"), *dict(sorted(sample.labels.items())).values()): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
    }


def test_metrics_show_queues_leases_and_the_outbox(each_service, model):
    # Not started, so nothing moves.
    http = TestClient(create_app(StandaloneDriver(each_service)), headers=AUTH)
    assert http.get("/readyz").json() == {"status": "ok"}
    job = make_job(each_service, ruler_job(model))
    with each_service.db.write() as session:
        leases.claim(session, choose_units(session, 20)[0].id, 20)
        session.get(Job, job.id).created_at = now() - timedelta(hours=1)
        outbox.add(session, "trace", job.id, {}).created_at = now() - timedelta(hours=2)
    subscribe(each_service, "http://127.0.0.1:9/never-called")
    tell(each_service, alert(), alert("resolved"))
    worker = Presence(each_service.db, ["gpu"])
    worker.show()
    found = metrics(http)
    worker.leave()
    wait_for(lambda: metrics(http)["queue_has_worker", "gpu"] == 0)
    assert (found["jobs", "running"], found["queue_depth", "gpu"], found["leases", "gpu"]) == (1, 3, 1)
    assert (found["queue_age_seconds", "gpu"] // 3600, found["queue_age_seconds", "score"]) == (1, 0)
    assert (found["queue_has_worker", "gpu"], found["queue_has_worker", "score"]) == (1, 0)
    assert (found["outbox_pending", "webhook"], found["outbox_lag_seconds", "trace"] // 3600) == (1, 2)


def test_metrics_show_a_monitors_rates_and_none_that_was_not_measured(http):
    monitor = http.post("/v1/monitors", json={"name": 'the "bot"'}).json()["id"]
    assert not any(name == "monitor_rate" for name, *_ in metrics(http))
    rows = [json.loads(line) for line in (EXAMPLES / "answers.jsonl").read_text().splitlines()]
    http.post(f"/v1/monitors/{monitor}/answers", json=rows)
    http.post(f"/v1/monitors/{monitor}/evaluate")
    found = metrics(http)
    low, value, high = (
        found[f"monitor_rate{end}", "citation_miss_rate", monitor, 'the "bot"'] for end in ("_low", "", "_high")
    )
    assert 0 < low < value < high < 1
    assert found["monitor_answers", monitor, 'the "bot"'] == len(rows)


def test_the_log_tells_a_jobs_story_in_json(http, model, capsys):
    set_up_logs(service=True)
    job_id = http.post("/v1/jobs", json=ruler_job(model, tasks=["vt"])).json()["id"]
    wait_for(lambda: http.get(f"/v1/jobs/{job_id}").json()["verdict"])
    lines = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert {(line["message"], line.get("key"), line.get("unit")) for line in lines if line.get("job") == job_id} == {
        ("POST /v1/jobs answered 202", "environment", None),
        ("The ruler unit ran its 2 samples", None, "1"),
        ("The job finished: ship", None, None),
    }


def test_postgres_is_told_to_drop_a_lost_machines_locks_within_a_minute(postgres, monkeypatch, request):
    monkeypatch.setenv("LEADLINE_DATABASE_URL", postgres.new_database())
    with request.getfixturevalue("service").db.read() as session:
        idle, interval, count = (
            int(session.scalar(text(f"SHOW tcp_keepalives_{name}"))) for name in ("idle", "interval", "count")
        )
    assert 0 < idle + interval * count < 60


def test_readers_share_a_read_but_never_one_that_began_before_they_came():
    reads, began, released = count(1), threading.Event(), threading.Event()

    def read():
        began.set()
        released.wait(120)
        return next(reads)

    async def ask():
        shared = SharedReads()
        first = asyncio.create_task(shared.get("job", read))
        await asyncio.to_thread(began.wait)
        leaving, *later = (asyncio.create_task(shared.get("job", read)) for _ in range(4))
        await asyncio.sleep(0)
        leaving.cancel()
        released.set()
        return [*await asyncio.gather(first, *later), await shared.get("job", read)]

    assert asyncio.run(ask()) == [1, 2, 2, 2, 3]
