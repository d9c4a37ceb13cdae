"""The client's monitors, and the sender that production calls."""

import subprocess
import sys
import threading
from dataclasses import dataclass

import httpx
import pytest

from leadline.client import Client
from leadline.errors import InputError
from tests.driving import KEY
from tests.servers import wait_for
from tests.standins.serving import LoopbackServer, Response
from tests.standins.traffic import SOURCE, answers


class Intake(LoopbackServer):
    """Stands in for the route that takes answers, so that faults can be planted. `refuse(batch)` gives a status."""

    def __init__(self, refuse=lambda batch: None):
        super().__init__()
        self.refuse, self.rows, self.open = refuse, [], threading.Event()
        self.open.set()

    def respond(self, call):
        self.open.wait()
        if status := self.refuse(call.body):
            return Response({}, status)
        self.rows += call.body
        return Response({"accepted": len(call.body), "duplicates": 0, "rejected": []}, 202)

    def sender(self, **options):
        return Client(self.origin, KEY).sender("mon_1", **options)


@pytest.fixture
def client(http, monkeypatch):
    """A client of the real API, in this process."""

    class Forward(httpx.BaseTransport):
        def handle_request(self, request):
            reply = http.request(request.method, str(request.url), content=request.read(), headers={**request.headers})
            return httpx.Response(reply.status_code, headers=reply.headers, content=reply.content)

    real = httpx.Client
    monkeypatch.setattr(httpx, "Client", lambda **options: real(transport=Forward(), **options))
    return Client()


def test_a_monitor_is_made_fed_read_changed_and_removed(client):
    hooks = [{"url": "http://127.0.0.1:9/never-called"}]
    made = client.add_monitor(name="bot", sample_rate=0, rules={"window": 20, "min_answers": 10}, webhooks=hooks)
    assert made.webhooks[0].secret.startswith("whsec_")
    client.mute_monitor(made.id, 5)
    receipt = client.push_answers(made.id, [*answers(20, "miss"), {"id": "no answer"}])
    assert (receipt.accepted, [row.index for row in receipt.rejected]) == (20, [20])
    client.evaluate_monitor(made.id)
    assert client.monitor(made.id).status == "critical"
    assert {alert.rule for alert in client.alerts(made.id, state="firing")} == {"citation_miss_rate"}
    assert client.change_monitor(made.id, daily_budget=7).settings["daily_budget"] == 7
    assert client.relearn_monitor(made.id).answers == 20
    with pytest.raises(InputError, match="did you mean 'sample_rate'"):
        client.add_monitor({"name": "other", "sampel_rate": 1})
    with pytest.raises(InputError, match="not a monitor's id"):
        client.sender("bot")
    assert [monitor.name for monitor in client.monitors()] == ["bot"]
    client.remove_monitor(made.id)
    assert not client.monitors()


def test_the_sender_takes_objects_and_a_bad_answer_costs_only_itself(client, http):
    @dataclass
    class Chunk:
        text: str
        embedding: list

    loop = {}
    loop["self"] = loop
    monitor = client.add_monitor(name="bot", sample_rate=0)
    with client.sender(monitor.id) as sender:
        row = {"id": "first", "answer": "Within 30 days [1].", "contexts": [SOURCE]}
        assert sender.send(row)
        row["answer"] = "Changed afterwards"
        assert sender.send("Within 30 days [1].", question="When?", contexts=[Chunk(SOURCE, [0.1] * 9)])
        assert sender.send(question="No answer")
        assert not any(sender.send(junk) for junk in (loop, 7, iter(["a stream"])))
    assert (sender.counts.sent, sender.counts.rejected, sender.counts.waiting) == (2, 4, 0)
    stored = [item["answer"] for item in http.get(f"/v1/monitors/{monitor.id}/answers").json()["items"]]
    assert [(row["answer"], row["contexts"][0]["text"]) for row in stored] == [("Within 30 days [1].", SOURCE)] * 2
    assert not sender.send(row)


def test_a_hung_service_holds_up_no_caller_and_a_full_buffer_is_counted(caplog):
    with Intake() as intake:
        intake.open.clear()
        sender = intake.sender(every=0, buffer_mb=0.1)
        taken = sum(sender.send("x" * 1000) for _ in range(500))
        assert 50 < taken < 100
        assert not sender.flush(0.05)
        intake.open.set()
        sender.close()
    assert (sender.counts.sent, sender.counts.dropped, len(intake.rows)) == (taken, 500 - taken, taken)
    assert [record.getMessage() for record in caplog.records if record.name == "leadline.sender"] == [
        "Answers for Leadline are being dropped: the buffer is full"
    ]


def test_answers_outlast_an_outage_in_order_and_in_batches():
    statuses = [503]
    with Intake(lambda batch: statuses and statuses.pop()) as intake:
        sender = intake.sender()
        intake.down()
        for number in range(450):
            sender.send(str(number))
        wait_for(lambda: sender.counts.last_error)
        intake.up()
        sender.close()
    assert [row["answer"] for row in intake.rows] == [str(number) for number in range(450)]
    assert len(intake.calls) == 4
    assert intake.calls[0].body == intake.calls[1].body


def test_a_batch_that_is_refused_is_halved_and_a_wrong_key_is_not_retried():
    with Intake(lambda batch: 413 if any(row["answer"] == "5" for row in batch) else None) as intake:
        with intake.sender() as sender:
            for number in range(8):
                sender.send(str(number))
        assert (sender.counts.sent, sender.counts.rejected) == (7, 1)
        intake.refuse = lambda batch: 401
        with intake.sender() as sender:
            sender.send("one")
    assert (sender.counts.dropped, sender.counts.last_error) == (1, "the service answered 401")


@pytest.mark.slow
def test_forked_workers_send_their_own_answers_whether_they_exit_or_are_terminated():
    program = """
import multiprocessing, os, sys, leadline
from concurrent.futures import ProcessPoolExecutor
sender = leadline.Client(sys.argv[1], "key").sender("mon_1", every=600)
def send(text):
    sender.send(text)
send("before")
fork = multiprocessing.get_context("fork")
child = fork.Process(target=send, args=["process"])
child.start()
child.join()
with fork.Pool(2) as pool:
    pool.map(send, ["pool"] * 4)
with ProcessPoolExecutor(2, fork) as pool:
    list(pool.map(send, ["executor"] * 2))
child = os.fork()
send("parent" if child else "child")
if child:
    os.wait()
"""
    with Intake() as intake:
        subprocess.run([sys.executable, "-c", program, intake.origin], check=True, timeout=120)
    sent = ["before", "child", *["executor"] * 2, "parent", *["pool"] * 4, "process"]
    assert sorted(row["answer"] for row in intake.rows) == sent
