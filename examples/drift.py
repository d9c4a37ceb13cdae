"""Replays healthy, drifting and fixed traffic to a monitor, and prints the webhooks that come back.

`python examples/drift.py` starts a Leadline of its own in a scratch folder. All else is plain HTTP.
"""

import json
import os
import queue
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from standardwebhooks import Webhook

FACTS = {
    "billing": ("When am I charged?", "Invoices are sent on the first day of each month."),
    "refunds": ("Can I get my money back?", "Refunds are given within 30 days."),
    "backups": ("How long are backups kept?", "Backups are kept for 90 days and then erased."),
}
# Each release: how many answers it gives, and how often a quote is made up, by topic.
RELEASES = {"v1": (1000, {}), "v2": (400, {"refunds": 0.25}), "v3": (1500, {})}
USUAL_RATE = 0.005
BATCH = 100
received: queue.Queue[tuple[bytes, dict[str, str]]] = queue.Queue()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        received.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def answer(rng: random.Random, release: str, rates: dict[str, float]) -> dict[str, object]:
    topic = rng.choice(list(FACTS))
    question, fact = FACTS[topic]
    quote = "Every plan comes with a lifetime guarantee." if rng.random() < rates.get(topic, USUAL_RATE) else fact
    return {
        "id": uuid.uuid4().hex,
        "question": question,
        "answer": f"{quote} [1]",
        "contexts": [fact],
        "citations": [{"context": "1", "quote": quote}],
        "release": release,
        "tags": [topic],
    }


@contextmanager
def leadline() -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    key, url = secrets.token_hex(16), f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as log:
        own = {"HOME": home, "API_KEY": key, "URL": url, "OUTBOUND_HOSTS": "127.0.0.1"}
        settings = {name: value for name, value in os.environ.items() if not name.startswith(("LEADLINE", "LANGFUSE"))}
        settings |= {f"LEADLINE_{name}": value for name, value in own.items()}
        command = [sys.executable, "-m", "leadline", "serve", "--port", str(port)]
        server = subprocess.Popen(command, env=settings, stderr=log)
        client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False)
        try:
            while not is_up(client):
                if server.poll() is not None:
                    log.seek(0)
                    sys.exit(f"Leadline did not start:\n{log.read()}")
                time.sleep(0.2)
            yield client
        finally:
            server.terminate()
            server.wait()


def is_up(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/healthz").is_success
    return False


def show_webhook(secret: str) -> str:
    body, headers = received.get(timeout=60)
    Webhook(secret).verify(body, headers)
    event = json.loads(body)
    data = event["data"]
    print(f"  {event['type']}, {data['severity']}: {data['message']}")
    if worst := data["worst_stratum"]:
        print(f"    Under the release {data['release']}; worst with {worst['name']}, at {worst['value']:.1%}.")
        print(f"    An example: {data['examples'][0]}")
    return event["type"]


def main() -> int:
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    rng, events = random.Random(1), []
    with leadline() as client:
        hooks = [{"url": f"http://127.0.0.1:{receiver.server_port}/alerts"}]
        spec = {"name": "support-bot", "webhooks": hooks, "sample_rate": 0}
        monitor = client.post("/v1/monitors", json=spec).raise_for_status().json()
        path = f"/v1/monitors/{monitor['id']}"
        for release, (count, rates) in RELEASES.items():
            print(f"Release {release}: {count:,} answers{', and it makes up quotes about refunds' if rates else ''}")
            for _ in range(count // BATCH):
                batch = [answer(rng, release, rates) for _ in range(BATCH)]
                client.post(f"{path}/answers", json=batch).raise_for_status()
            client.post(f"{path}/evaluate").raise_for_status()
            due = sum(2 if alert["resolved_at"] else 1 for alert in client.get("/v1/alerts").json()["items"])
            events += [show_webhook(monitor["webhooks"][0]["secret"]) for _ in range(due - len(events))]
            print(f"  The monitor's status: {client.get(path).json()['status']}")
    return 0 if events and events.count("alert.firing") == events.count("alert.resolved") else 1


if __name__ == "__main__":
    sys.exit(main())
