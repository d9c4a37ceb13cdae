"""Records what commit 9f78fa3 stores and offers. Run it in a checkout of that commit, with this checkout second:

    PYTHONPATH=.:THIS_CHECKOUT python -m tests.release.record_9f78fa3

The files in recorded/9f78fa3/ stand for users' data, so never record them again from later code.
"""

import gzip
import json
import os
import signal
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx

from tests.driving import Processes, command
from tests.release import story, surface
from tests.servers import wait_for
from tests.standins.model_server import ModelServer
from tests.standins.receiver import Receiver


def save(name, text):
    data = text.encode()
    (story.RECORDED / "9f78fa3" / name).write_bytes(gzip.compress(data, mtime=0) if name.endswith(".gz") else data)


@contextmanager
def stalling(model):
    """Answer the first few prompts of each kind, and hold the rest until the block ends."""
    asked, stalled, lock, done = Counter(), set(), threading.Lock(), threading.Event()
    answered = {"ruler": 3, "sweep": 10, "suite": 3}

    def reply(prompt):
        with lock:
            asked[kind := story.kind_of(prompt)] += 1
            # One unit of the domain set is scored, and the next has one answer that is not.
            held = "opens vault no5" in prompt if kind == "rag" else kind and asked[kind] > answered[kind]
        if held:
            stalled.add(kind)
            done.wait()
        return story.reply(prompt)

    def wait():
        wait_for(lambda: len(stalled) == 4, what="all four kinds to stall")
        time.sleep(5)

    model.reply = reply
    yield wait
    done.set()
    model.reply = story.reply


def ran(*arguments):
    outcome = command(*arguments)
    assert outcome.code in (0, 1, 3), outcome.err
    return outcome.out.strip()


def watch_production(call, receiver):
    """Leave a monitor with an open alert, whose first event was delivered and whose second is pending."""
    hooks = [{"url": receiver.url, "secret": story.HOOK_SECRET}]
    rules = {"window": 20, "min_answers": 10}
    spec = {"name": "support-bot", "sample_rate": 0, "retention_days": 36_500, "rules": rules, "webhooks": hooks}
    monitor = call("POST", "/v1/monitors", spec)
    path = f"/v1/monitors/{monitor['id']}"
    call("POST", f"{path}/answers", story.traffic("good", 20) + story.traffic("first", 1, invented=True))
    wait_for(lambda: any(body["data"].get("monitor_id") for body in receiver.bodies), what="the warning")
    receiver.replies = [503] * 100
    call("POST", f"{path}/answers", story.traffic("bad", 15, invented=True))
    wait_for(lambda: len(receiver.replies) < 100, what="the critical alert")
    call("PUT", f"{path}/questions/bad-0", {"answer": "Within 30 days"})
    return monitor["id"], monitor["webhooks"][0]["id"]


def use_the_release(folder, model, receiver, processes):
    """Return the ids of what was made, and the API's replies about it."""
    ids = {}
    job = story.write_job(folder, model.url)
    result = ran("run", job, "--json")
    ids["finished"] = json.loads(result)["id"]
    ran("baseline", "set", "prod", ids["finished"])
    with patch("secrets.token_urlsafe", return_value="key-for-tests"):
        ids["key"] = ran("keys", "create", "production", "--scope", "ingest", "--scope", "read")

    with stalling(model) as wait:
        running = processes.start("run", story.write_job(folder, model.url, "interrupted"), "--baseline", "prod")
        wait()
        running.send_signal(signal.SIGINT)
        running.wait()

    service = processes.serve()
    os.environ["LEADLINE_URL"] = service.url
    http = httpx.Client(base_url=service.url, headers={"Authorization": f"Bearer {story.ADMIN_KEY}"}, timeout=120)

    def call(method, path, body=None):
        return http.request(method, path, json=body).raise_for_status().json()

    ids["interrupted"] = call("GET", "/v1/jobs?name=interrupted")["items"][0]["id"]
    nightly = json.loads(job.read_text()) | {"name": "nightly", "ruler": None, "suites": []}
    del nightly["rag"]["sweep"]
    (folder / "nightly.json").write_text(json.dumps(nightly))
    (folder / "hooks.json").write_text(json.dumps([{"url": receiver.url, "secret": story.HOOK_SECRET}]))
    options = ["--cron", "0 3 * * *", "--timezone", "Europe/Berlin", "--baseline", "prod"]
    ran("schedule", "add", folder / "nightly.json", *options, "--webhooks", folder / "hooks.json")
    ids["schedule"] = call("GET", "/v1/schedules")["items"][0]["id"]
    ran("schedule", "run", "nightly")
    wait_for(lambda: receiver.bodies, what="the schedule's alert")
    ids["scheduled"] = call("GET", "/v1/schedules/nightly/runs")["items"][0]["job_id"]
    ids["monitor"], ids["webhook"] = watch_production(call, receiver)

    with stalling(model) as wait:
        ids["crashed"] = ran("submit", story.write_job(folder, model.url, "crashed"))
        wait()
        replies = {path: call("GET", path) for path in _paths(ids)}
        openapi = call("GET", "/openapi.json")
        service.kill()
        service.wait()
    return result, {"ids": ids, "replies": replies}, openapi


def _paths(ids):
    for name in ("finished", "scheduled", "interrupted", "crashed"):
        yield from (f"/v1/jobs/{ids[name]}", f"/v1/jobs/{ids[name]}/samples?limit=1000")
    yield f"/v1/jobs/{ids['finished']}/samples/ruler:vt:2048:0/prompt"
    yield from ("/v1/baselines", "/v1/keys", "/v1/alerts", "/v1/webhooks")
    yield from (f"/v1/schedules/{ids['schedule']}{part}" for part in ("", "/runs"))
    yield from (f"/v1/monitors/{ids['monitor']}{part}" for part in ("", "/trend", "/answers", "/answers/bad-0"))
    yield f"/v1/webhooks/{ids['webhook']}/deliveries"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        os.environ["PYTHONPATH"] = str(Path.cwd())
        os.environ.update(LEADLINE_HOME=str(folder), LEADLINE_ENDPOINTS=str(folder / "endpoints.yaml"))
        os.environ.update(LEADLINE_API_KEY=story.ADMIN_KEY, LEADLINE_OUTBOUND_HOSTS="127.0.0.1")
        model = ModelServer(reply=story.reply, blind=story.blind, caches=False)
        with model, Receiver() as receiver, Processes(folder) as processes:
            result, seen, openapi = use_the_release(folder, model, receiver, processes)
        with closing(sqlite3.connect(folder / "leadline.db")) as database:
            dump = "\n".join(database.iterdump())

    def anywhere(text):
        text = text.replace(str(folder), story.FOLDER).replace(f"127.0.0.1:{model.port}", story.MODEL)
        return text.replace(f"127.0.0.1:{receiver.port}", story.RECEIVER)

    save("database.sql.gz", anywhere(dump))
    save("replies.json.gz", anywhere(json.dumps(seen)))
    save("result.json", anywhere(result) + "\n")
    save("openapi.json.gz", json.dumps(openapi))
    offered = {"commands": surface.commands(), "settings": surface.settings()}
    save("surface.json.gz", json.dumps(offered))


if __name__ == "__main__":
    main()
