"""Real LlamaIndex and LangChain applications feed a monitor by OTLP: `python -m benchmarks.traces.apps --python PATH`.

PATH is the Python of an environment that has what requirements.txt, in this folder, lists. `alert` points each at a
real service, with two environment variables. `speed` replays its requests under new ids, and times the service.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from rag_eval.reading.traces.otlp import from_protobuf
from tests.driving import AUTH, KEY, Processes
from tests.servers import wait_for
from tests.standins.receiver import Receiver
from tests.standins.serving import LoopbackServer, Response

APPS = ("llamaindex", "langchain")
TARGET, HEALTHY, FAULTY, REPLAYS = 500, 40, 20, 30


def run_app(python, app, url, key):
    settings = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{key}",
    }
    command = [python, Path(__file__).with_name(f"{app}_app.py"), str(HEALTHY), str(FAULTY)]
    subprocess.run(command, env=os.environ | settings, check=True)


@contextmanager
def monitored(**spec):
    """Yield a real service's process, a client of it, and the path of a new monitor."""
    with tempfile.TemporaryDirectory() as home, Processes(Path(home)) as processes:
        server = processes.serve(LEADLINE_HOME=home, LEADLINE_API_KEY=KEY, LEADLINE_OUTBOUND_HOSTS="127.0.0.1")
        with httpx.Client(base_url=server.url, headers=AUTH, timeout=60) as api:
            made = api.post("/v1/monitors", json={"name": "bot", "sample_rate": 0} | spec)
            yield server, api, made.headers["location"]


def alert(python, app):
    with Receiver() as receiver, monitored(webhooks=[{"url": receiver.url}]) as (server, api, path):
        key = api.post("/v1/keys", json={"name": app, "scopes": ["ingest"]}).json()["key"]
        run_app(python, app, f"{server.url}{path}/traces", key)
        sent = time.monotonic()
        wait_for(lambda: not api.get(path).json()["waiting_traces"])
        seconds = time.monotonic() - sent
        message = wait_for(lambda: receiver.bodies)[0]["data"]["message"]
        view, misses = api.get(path).json(), api.get(f"{path}/answers?fault=citation_miss").json()["total"]
    print(f"{app}: {view['answers']} answers, counted {seconds:.0f} s after it ended, with {misses} misses. {message}")
    return (view["answers"], misses, view["problems"]) == (HEALTHY + FAULTY, FAULTY / 2, [])


def speed(python, app):
    with LoopbackServer(lambda _: Response(b"")) as recorder:
        run_app(python, app, recorder.origin, "none")
    # Requests in protobuf can be joined end to end. One of about 1,000 spans is two of an exporter's full batches.
    body = b"".join(call.body for call in recorder.calls)
    spans = list(from_protobuf(body))
    ids = {bytes.fromhex(span.trace_id) for span in spans}
    with monitored() as (server, api, path):
        _replay(api, path, [body])
        bodies = [_renamed(body, ids) for _ in range(REPLAYS)]
        before = sum(psutil.Process(server.pid).cpu_times()[:2])
        _replay(api, path, bodies)
        seconds = sum(psutil.Process(server.pid).cpu_times()[:2]) - before
        rate = (api.get(path).json()["answers"] - len(ids)) / seconds
    size = len(body) / len(ids) / 1024
    print(f"{app}: {rate:,.0f} traces a CPU second, of {len(spans) / len(ids):.0f} spans and {size:.0f} KB each")
    return rate >= TARGET


def _renamed(body, ids):
    for old in ids:
        body = body.replace(old, os.urandom(16))
    return body


def _replay(api, path, bodies):
    """Send them, and have them read and put through the rules."""
    for body in bodies:
        api.post(f"{path}/traces", content=body, headers={"Content-Type": "application/x-protobuf"}).raise_for_status()
    api.post(f"{path}/evaluate", timeout=600).raise_for_status()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="of the applications' environment")
    parser.add_argument("--only", choices=("alert", "speed"))
    options = parser.parse_args()
    if not options.python:
        print("Skipped: it needs --python.")
        return 0
    trials = [trial for trial in (alert, speed) if options.only in (None, trial.__name__)]
    outcomes = [trial(options.python, app) for trial in trials for app in APPS]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
