"""Past a limit, a request gets a quick and clear 4xx."""

import asyncio
import gzip
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient

from api import bodies
from api.admission import MB, RateLimiter
from api.app import create_app
from leadline.config.settings import load_settings
from leadline.errors import InputError
from leadline.monitors.ingest import MOST_ROWS
from leadline.store.keys import create_key
from tests.driving import AUTH, RECORDED, make_job, ruler_job
from tests.servers import wait_for
from tests.standins.serving import LoopbackServer, Response
from tests.standins.traffic import Watching
from workers.drivers import StandaloneDriver

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'


def key_with(service, scope):
    return {"Authorization": f"Bearer {service.db.persist(lambda session: create_key(session, 'test', [scope]))[1]}"}


def post_endless(service, path, headers):
    """The reply to a body that never ends, and the bytes of it that were asked for."""
    sent = 0

    async def body():
        nonlocal sent
        while sent < 100 * MB:
            chunk = PART if not sent and "uploads" in path else b"a" * 32 * 1024
            sent += len(chunk)
            yield chunk

    async def post():
        transport = httpx.ASGITransport(create_app(StandaloneDriver(service)))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return await client.post(path, content=body(), headers=headers)

    return asyncio.run(post()), sent


@pytest.mark.parametrize(
    ("path", "kind", "most"),
    [
        ("/v1/jobs", JSON, MB),
        ("/v1/jobs", {"Content-Type": "text/plain"}, MB),
        ("/v1/uploads", MULTIPART, 2 * MB),
        ("/v1/monitors/any/answers", JSON, 3 * MB),
        ("/sign-in", FORM, MB // 16),
    ],
)
def test_a_large_body_is_refused_unread_and_a_chunked_one_at_the_limit(service, path, kind, most):
    service.settings.max_upload_mb, service.settings.max_answers_mb = 2, 3
    reply, read = post_endless(service, path, AUTH | kind | {"Content-Length": str(most + 1)})
    assert (reply.status_code, reply.headers["content-type"], read) == (413, "application/problem+json", 0)
    reply, read = post_endless(service, path, AUTH | kind)
    assert (reply.status_code, most < read <= most + 32 * 1024) == (413, True)


@pytest.mark.parametrize("path", ["/v1/uploads", "/v1/monitors/any/answers"])
def test_a_caller_with_no_key_or_the_wrong_scope_is_refused_unread(service, path):
    for headers, status in (({}, 401), (key_with(service, "read"), 403)):
        reply, read = post_endless(service, path, MULTIPART | headers)
        assert (reply.status_code, read) == (status, 0)


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("[" * 100_000, "nested over 64 levels"),
        ('{"name": ' * 65 + "1" + "}" * 65, "nested over 64 levels"),
        (json.dumps({"name": '\\"' + "[" * 100}), "the job tests nothing"),
        ('{"rag": {"dataset": "a\\u0000"}}', "rag.dataset: the text holds a NUL"),
        ('{"model": {"headers": {"\\ud800": "a"}}}', "model.headers: the text holds a NUL or half of a surrogate"),
        ('{"model": {"extra_body": {"a": [NaN]}}}', "model.extra_body.a[0]: should be a finite number"),
        ('{"ruler": {"seed": 1e999}}', "ruler.seed: should be a finite number"),
        ('{"ruler": {"seed": ' + "9" * 30 + "}}", "ruler.seed: this number is too large"),
        ("9" * 5000, "not JSON"),
        (b'{"name": "\xff"}', "not JSON"),
        ('"' + '\\"' * 400_000, "not JSON"),
    ],
    ids=range(11),
)
def test_json_that_cannot_be_taken_is_refused_with_its_place(service, body, detail):
    reply = TestClient(create_app(StandaloneDriver(service))).post("/v1/jobs", content=body, headers=AUTH | JSON)
    assert (reply.status_code, detail in reply.json()["detail"]) == (422, True), reply.text


def test_one_odd_answer_does_not_cost_a_monitor_its_batch(http):
    monitor = http.post("/v1/monitors", json={"name": "bot"}).json()["id"]
    rows = [{"id": str(number), "question": "When?", "answer": text} for number, text in enumerate(["Now", "\0\ud800"])]
    reply = http.post(f"/v1/monitors/{monitor}/answers", content=json.dumps(rows), headers=JSON)
    assert (reply.status_code, reply.json()["accepted"] + len(reply.json()["rejected"])) == (202, 2)


def test_each_key_has_its_own_rate_and_health_has_none(service):
    service.settings.requests_per_minute = 1
    http = TestClient(create_app(StandaloneDriver(service)), headers=AUTH)
    first, second = http.get("/v1/jobs"), http.get("/v1/jobs")
    assert (first.status_code, second.status_code, 0 < int(second.headers["retry-after"]) <= 60) == (200, 429, True)
    assert http.get("/v1/jobs", headers=key_with(service, "read")).status_code == 200
    assert {http.get("/healthz").status_code for _ in range(3)} == {200}


def test_a_rate_fills_up_again_but_holds_no_more_than_a_minute(monkeypatch):
    rate = RateLimiter(2)

    def take_at(second):
        with monkeypatch.context() as patch:
            patch.setattr("api.admission.time", type("Clock", (), {"monotonic": lambda: second}))
            return rate.take("key")

    assert [take_at(second) for second in (0, 0, 0, 15, 30, 999, 999, 999)] == [0, 0, 30, 15, 0, 0, 0, 30]


def test_signing_in_is_slowed(http):
    tries = (number for number in range(500) if http.post("/sign-in", data={"key": "wrong"}).status_code == 429)
    assert next(tries) >= 30
    assert http.get("/sign-in").status_code == 200


def test_a_wrong_limit_is_named(monkeypatch):
    monkeypatch.setenv("LEADLINE_MAX_UPLOAD_MB", "lots")
    with pytest.raises(InputError, match="LEADLINE_MAX_UPLOAD_MB"):
        load_settings()


def test_jobs_have_limits_too(http, service, model):
    def refusal(job):
        reply = http.post("/v1/jobs", json=job)
        return reply.status_code, reply.json()["detail"].partition(":")[0]

    assert refusal(ruler_job(model, samples=10_001)) == (422, "ruler.samples")
    assert refusal(ruler_job(model, samples=10_000, suite="v1", lengths=["2K", "4K"])) == (422, "ruler.samples")
    assert refusal(ruler_job(model, lengths=["17M"])) == (422, "ruler.lengths[0]")
    assert http.get("/v1/jobs", params={"limit": 1001}).status_code == 422
    service.settings.max_queued_jobs = 1
    model.reply = lambda text: None if len(text) < 1000 else released.wait(120) and None
    released = threading.Event()
    assert http.post("/v1/jobs", json=ruler_job(model)).status_code == 202
    full = http.post("/v1/jobs", json=ruler_job(model))
    released.set()
    assert (full.status_code, full.headers["retry-after"]) == (429, "30")


def test_preflights_that_hang_leave_room_for_everything_else(http, service):
    job_id, released = make_job(service, {"rag": RECORDED}, foreground=True).id, threading.Event()
    with (
        LoopbackServer(lambda call: released.wait(120) and Response({}, 404)) as silent,
        ThreadPoolExecutor(70) as pool,
    ):
        job = {"model": {"url": f"{silent.origin}/v1"}, "context_length": "2K", "ruler": {}}
        posts = [pool.submit(http.post, "/v1/jobs", json=job) for _ in range(70)]
        try:
            wait_for(lambda: len(silent.calls) >= 16)
            replies = [http.get(path) for path in ("/healthz", "/readyz", f"/v1/jobs/{job_id}")]
            replies.append(http.post(f"/v1/jobs/{job_id}/cancel"))
            assert ([reply.status_code for reply in replies], any(post.done() for post in posts)) == ([200] * 4, False)
            assert len(silent.calls) == 16
        finally:
            released.set()
    assert {post.result().status_code for post in posts} == {422}


def test_a_batch_of_too_many_rows_is_refused_before_it_is_parsed():
    rows = b'{"id":"a,],\\"[","tags":[1,2],"answer":"\\\\"},' * MOST_ROWS
    assert bodies.fault_in_batch(b"[" + rows[:-1] + b"]") is None
    assert "over 10,000 answers" in bodies.fault_in_batch(b"[" + rows + b"this is not JSON")
    assert "objects and lists" in bodies.fault_in_batch(b"[[" + b"{}," * bodies.MOST_PARTS + b"{}]]")


def test_strings_are_told_from_structure_wherever_a_body_is_cut(monkeypatch):
    draw = random.Random(0)
    monkeypatch.setattr(bodies, "MOST_ROWS", 3)
    for size in range(1, 9):
        monkeypatch.setattr(bodies, "_PIECE_BYTES", size)
        rows = [{"".join(draw.choices('\\"[]{},a', k=9)): [1, 2]} for _ in range(4)]
        assert bodies.fault_in_batch(json.dumps(rows[:3]).encode()) is None
        assert bodies.fault_in_batch(json.dumps(rows).encode()) == bodies.TOO_MANY_ROWS


def test_gzip_is_unpacked_whole_wherever_it_is_cut(monkeypatch):
    monkeypatch.setattr(bodies, "_PIECE_BYTES", 40)
    files = [b"a" * 1000, b"", b"one two " * 30]
    packed = b"".join(map(gzip.compress, files))

    async def unpack(size):
        async def chunks():
            for start in range(0, len(packed), size):
                yield packed[start : start + size]

        return b"".join([piece async for piece in bodies.unpacked(chunks())])

    assert {asyncio.run(unpack(size)) for size in (1, 2, 7, 21, len(packed))} == {b"".join(files)}


def test_large_bodies_are_read_in_turns_and_one_that_stalls_loses_its_turn(service, monkeypatch):
    service.settings.large_bodies = 1
    monkeypatch.setattr("api.admission.LONGEST_SILENCE", 0.3)
    path, story = f"/v1/monitors/{Watching(service).id}/answers", []

    async def body(name, has_turn, stalls):
        yield b"[" + b" " * MB
        story.append(f"{name} is read")
        has_turn.set()
        try:
            await asyncio.sleep(120 if stalls else 0)
        finally:
            story.append(f"{name} is over")
        yield b"]"

    async def post():
        transport, has_turn = httpx.ASGITransport(create_app(StandaloneDriver(service))), asyncio.Event()
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=AUTH | JSON) as client:
            first = asyncio.create_task(client.post(path, content=body("first", has_turn, stalls=True)))
            await has_turn.wait()
            second = await client.post(path, content=body("second", has_turn, stalls=False))
            return (await first).status_code, second.status_code

    assert asyncio.run(post()) == (408, 202)
    assert story == ["first is read", "first is over", "second is read", "second is over"]
