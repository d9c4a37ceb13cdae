"""Records what commit e97183a stores and offers. Run it in a checkout of that commit, with this checkout second:

    PYTHONPATH=.:THIS_CHECKOUT python -m tests.release.record_e97183a

The files in recorded/e97183a/ stand for users' data, so never record them again from later code. The local judge is
the real one. The LLM judge and Langfuse are stand-ins.
"""

import gzip
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from fastapi.testclient import TestClient
from sqlmodel import update

from api.app import create_app
from leadline.engine import delivery
from leadline.service import open_service
from leadline.store.columns import now
from leadline.store.tables import Outbox
from tests.driving import command
from tests.release import shop, story, surface
from tests.servers import wait_for
from tests.standins.langfuse_server import LangfuseServer
from tests.standins.model_server import ModelServer
from tests.standins.spans import App, as_protobuf
from workers.drivers import StandaloneDriver

_RECORDED = Path(__file__).parent / "recorded" / "e97183a"
_NO_BICYCLES = {"name": "no_bicycles", "forbid": "bicycle", "min": 0.5}


def ran(*arguments):
    outcome = command(*arguments)
    assert outcome.code in (0, 1, 3), outcome.err
    return outcome.out


def run_job(folder, **job):
    (path := folder / f"{job['name']}.json").write_text(json.dumps(job))
    return json.loads(ran("run", path, "--json"))["id"]


def run_jobs(folder, model, langfuse):
    """Return the jobs' ids. Only the last job is traced, and its traces cannot be delivered yet."""
    rag, judge = shop.write_files(folder), {"url": model.url}
    ids = {"every_kind": json.loads(ran("run", story.write_job(folder, model.url), "--json"))["id"]}
    metrics = ["citations", "spans", "faithfulness", "context_precision", "context_recall"]
    audited = rag | {"metrics": metrics, "audit": {"judge": judge, "share": 1}}
    ids["ragas"] = run_job(folder, name="ragas", rag=audited, judge=judge)
    terse = shop.write_rows(folder / "terse.jsonl", [row | {"answer": "Soon [1]."} for row in shop.answers()])
    variants = {"as_is": {}, "terse": {"rag": {"answers": terse}}}
    ids["variants"] = run_job(folder, name="variants", rag=rag, variants=variants)
    ran("baseline", "set", "prod", json.loads(ran("status", ids["variants"], "--json"))["variants"][0]["job_id"])

    os.environ.update(langfuse.environment)
    for path in ("otel/v1/traces", "scores", "items", "annotation-queues"):
        langfuse.fail(path, 503, times=10**6)
    metrics = ["citations", "spans", "faithfulness", "citation_support", "answer_relevance"]
    labelled = rag | {"metrics": metrics, "checks": [_NO_BICYCLES], "audit": {"labels": 10}}
    ids["labelled"] = run_job(folder, name="labelled", rag=labelled, baseline="prod")
    return ids


def label_the_job(call, job_id):
    """Label the audit's draw and sum the job up again. Then give one more label, which stays to be applied."""
    path = f"/v1/jobs/{job_id}"
    drawn = [f"q{int(key.split(':')[1])}".replace("q14", "none") for key in call("GET", f"{path}/audit")["waiting"]]
    call("POST", f"{path}/labels", [{"id": key, "faithful": _is_sound(key), "correct": key != "q4"} for key in drawn])
    apply_labels(call, job_id)
    call("POST", f"{path}/labels", [{"id": "q7", "faithful": True, "correct": True}])


def apply_labels(call, job_id):
    call("POST", f"/v1/jobs/{job_id}/labels/apply")
    return wait_for(lambda: (job := call("GET", f"/v1/jobs/{job_id}"))["status"] == "finished" and job)


def _is_sound(key):
    return key not in ("q1", "q2", "q4", "q7", "q8")


def judge_production(call):
    """Leave a monitor whose answers the local judge has read, with a draw that people have labelled."""
    spec = {"name": "judged-bot", "sample_rate": 1, "retention_days": 36_500, "audit": {"labels": 10}}
    monitor = call("POST", "/v1/monitors", spec | {"checks": [_NO_BICYCLES]})["id"]
    path = f"/v1/monitors/{monitor}"
    call("POST", f"{path}/answers", shop.answers())
    call("POST", f"{path}/evaluate")
    wait_for(lambda: call("GET", path)["judged"] >= len(shop.answers()) - 2, what="all but the refusals to be judged")
    drawn = call("POST", f"{path}/audit")["waiting"]
    call("POST", f"{path}/labels", [{"id": key, "faithful": _is_sound(key)} for key in drawn])
    call("POST", f"{path}/evaluate")
    return monitor


def trace_production(http, call):
    """Leave a monitor with one answer that was read from OTLP spans, and the spans of another that still wait."""
    monitor = call("POST", "/v1/monitors", {"name": "traced-bot", "sample_rate": 0, "retention_days": 36_500})["id"]
    path, headers = f"/v1/monitors/{monitor}", {"Content-Type": "application/x-protobuf"}

    def send(reply):
        spans = App().ask(reply).take()
        http.post(f"{path}/traces", content=as_protobuf(spans), headers=headers).raise_for_status()
        return f"{spans[0].context.trace_id:032x}"

    read = send("Within 30 days [2].")
    wait_for(lambda: call("GET", path)["answers"], what="the trace to be read")
    return {"traced": monitor, "read_trace": read, "waiting_trace": send("Sale items are final [2].")}


def paths_of(call, ids):
    variants = [variant["job_id"] for variant in call("GET", f"/v1/jobs/{ids['variants']}")["variants"]]
    for job in (ids["every_kind"], ids["ragas"], ids["labelled"], *variants):
        yield from (f"/v1/jobs/{job}", f"/v1/jobs/{job}/samples?limit=1000")
    yield from (f"/v1/jobs/{ids['variants']}", f"/v1/jobs/{ids['ragas']}/audit", "/v1/baselines")
    yield from (f"/v1/jobs/{ids['labelled']}{part}" for part in ("/audit", "/earlier/1"))
    yield from (f"/v1/monitors/{ids['judged']}{part}" for part in ("", "/trend", "/answers", "/audit"))
    yield from (f"/v1/monitors/{ids['judged']}/answers/{quote(row['id'])}" for row in shop.answers())
    yield f"/v1/monitors/{ids['traced']}/answers/{ids['read_trace']}"


def delivered(service, langfuse):
    """Let the waiting traces through, and return the spans and the scores that Langfuse then holds."""
    langfuse._faults.clear()
    delivery._rests.clear()
    with service.db.write() as session:
        session.exec(update(Outbox).where(Outbox.state == "pending").values(due_at=now()))
    delivery.flush(service, "")
    spans = sorted({(span["traceId"], span["name"]) for span in langfuse.observations})
    scores = {score["id"]: {key: score[key] for key in ("name", "value")} for score in langfuse.scores.values()}
    return {"spans": spans, "scores": scores}


def use_the_release(folder, model, langfuse):
    """Return the text of each file to record. What the release did next with the database is recorded too."""
    ids, service = run_jobs(folder, model, langfuse), open_service()
    app, key = create_app(StandaloneDriver(service)), {"Authorization": f"Bearer {story.ADMIN_KEY}"}
    with TestClient(app, headers=key) as http:

        def call(method, path, body=None):
            reply = http.request(method, path, json=body)
            assert reply.is_success, reply.text
            return reply.json()

        label_the_job(call, ids["labelled"])
        ids["judged"] = judge_production(call)
        ids |= trace_production(http, call)
        seen = {"ids": ids, "replies": {path: call("GET", path) for path in paths_of(call, ids)}}
        with closing(sqlite3.connect(folder / "leadline.db")) as database:
            database.execute("BEGIN")
            dump = "\n".join(database.iterdump())
        result, openapi = ran("status", ids["labelled"], "--json"), call("GET", "/openapi.json")
    seen["delivered"] = delivered(service, langfuse)
    seen["summed_again"] = json.loads(ran("labels", "apply", ids["labelled"], "--json"))["rag"]
    return {
        "database.sql.gz": dump,
        "replies.json.gz": json.dumps(seen),
        "result.json": json.dumps(json.loads(result)) + "\n",
        "openapi.json.gz": json.dumps(openapi),
        "surface.json.gz": json.dumps({"commands": surface.commands(), "settings": surface.settings()}),
    }


def main():
    model = ModelServer(reply=story.reply, blind=story.blind, caches=False)
    with tempfile.TemporaryDirectory() as scratch, model, LangfuseServer() as langfuse:
        folder = Path(scratch).resolve()
        os.environ.update(LEADLINE_HOME=str(folder), LEADLINE_ENDPOINTS=str(folder / "endpoints.yaml"))
        os.environ.update(LEADLINE_API_KEY=story.ADMIN_KEY, LEADLINE_OUTBOUND_HOSTS="127.0.0.1")
        files = use_the_release(folder, model, langfuse)
    for name, text in files.items():
        text = text.replace(str(folder), story.FOLDER).replace(f"127.0.0.1:{model.port}", story.MODEL)
        data = text.replace(f"127.0.0.1:{langfuse.port}", shop.LANGFUSE).encode()
        (_RECORDED / name).write_bytes(gzip.compress(data, mtime=0) if name.endswith(".gz") else data)


if __name__ == "__main__":
    main()
