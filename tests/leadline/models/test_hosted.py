"""Whole jobs on hosted models' habits. The model knows every answer, so anything short of 100 is Leadline's fault."""

import itertools
import random
import time
from pathlib import Path

import pytest
from sqlmodel import select

from leadline.config.endpoints import ModelEndpoint
from leadline.engine.embedded import EmbeddedDriver
from leadline.engine.jobs.views import get_job
from leadline.errors import InputError
from leadline.evaluations.base import retry_policy
from leadline.evaluations.ruler.run import remake_sample
from leadline.models import open_model
from leadline.net import retry
from leadline.store.tables import Sample
from tests.driving import PIPELINE, RECORDED, finish, look, make_job, run_job
from tests.servers import wait_for
from tests.standins.hosted import Bedrock, Claude, Gemini, Grok, Hosted, OpenAI, Tgi, error, in_body, is_long, limit_of
from tests.standins.model_server import ModelServer
from tests.standins.rag_server import RagServer
from tests.standins.serving import Response

PAGE = {"Content-Type": "text/html"}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.0001)
    monkeypatch.setattr(retry_policy, "_PAUSE_SECONDS", 0.02)


@pytest.fixture
def dataset(tmp_path):
    (tmp_path / "q.jsonl").write_text("".join(Path(RECORDED["dataset"]).read_text().splitlines(True)[:8]))
    return str(tmp_path / "q.jsonl")


def job_on(endpoint, length=1024, **ruler):
    ruler = {"tasks": ["niah_single_1"], "lengths": [length], "samples": 3} | ruler
    return {"model": endpoint, "context_length": length, "ruler": ruler}


def perfect(service, data):
    job = run_job(service, data)
    assert job.problems == []
    assert {(row.score.value, row.coverage.planned - row.coverage.scored) for row in job.ruler.lengths} == {(100, 0)}
    return job


def stored(service, job):
    return service.db.look(lambda session: session.exec(select(Sample).where(Sample.job_id == job.id)).all())


def is_sample(body):
    return is_long(body) and not body["messages"][0]["content"].startswith("Reply OK")


def test_with_no_tokenizer_each_task_is_within_two_percent_of_the_window_and_never_over(service):
    with Hosted(window=4096, template_tokens=11) as server:
        job = perfect(service, job_on(server.endpoint(), 4096, tasks=["niah_multikey_2", "vt", "fwe"], samples=2))
        samples = stored(service, job)
        remade = remake_sample(service, service.db.look(lambda session: get_job(session, job.id)), samples[0])
    asked = [(body, usage) for _, body, usage in server.served if is_sample(body)]
    assert all(usage["prompt_tokens"] + limit_of(body) <= 4096 for body, usage in asked)
    limits = {usage["prompt_tokens"]: limit_of(body) for body, usage in asked}
    assert all(sample.detail["tokens"] + limits[sample.detail["tokens"]] >= 0.98 * 4096 for sample in samples)
    assert remade.text in [body["messages"][0]["content"] for body, _ in asked]
    assert job.ruler.method["tokenizer"] == "estimated with a stand-in vocabulary, corrected by the server's counts"
    assert job.usage.prompt_tokens == sum(usage["prompt_tokens"] for _, body, usage in server.served if is_long(body))


def test_a_prompt_that_comes_out_over_the_window_is_made_again(service):
    with Hosted(window=2048) as server:
        # The excerpt is refused, so the first tries are sized by the bare stand-in.
        server.before = lambda body: error(400, "No.") if "nothing else" in body["messages"][0]["content"] else None
        job = perfect(service, job_on(server.endpoint(), 2048, tasks=["niah_multikey_3"], samples=1))
    assert 0.9 * 2048 < stored(service, job)[0].detail["tokens"] + 128 <= 2048


@pytest.mark.parametrize("kept", [1000, 1840])
def test_a_server_that_cuts_is_not_taken_for_one_that_counts_lower(service, kept):
    with Hosted(truncate_at=kept) as server:
        job = run_job(service, job_on(server.endpoint(), 2048, samples=1))
    assert ([problem.kind for problem in job.problems], job.ruler.lengths[0].score.value) == (["truncated"], None)


def test_estimated_prompts_are_the_same_in_every_job_so_replies_are_reused(service):
    with Hosted() as server:
        data = job_on(server.endpoint(revision="v1"))
        first, again = perfect(service, data), perfect(service, data | {"reuse": True})
    assert (again.usage.reused_replies, again.usage.tokens, again.ruler) == (3, 0, first.ruler)


def test_a_filled_pipeline_needs_no_tokenizer(service, dataset):
    rag = PIPELINE | {"dataset": dataset, "pipeline": {"retriever": "bm25", "fill": True}}
    with Hosted(window=1024) as server:
        job = run_job(service, {"model": server.endpoint(), "context_length": 1024, "rag": rag})
    assert job.problems == []
    assert 900 < max(usage["prompt_tokens"] + limit_of(body) for _, body, usage in server.served) <= 1024


def test_a_tokenizer_needs_no_chat_template(service):
    with Hosted() as server:
        job = perfect(service, job_on(server.endpoint(tokenizer="openai-community/gpt2")))
    assert job.ruler.method["tokenizer"].startswith("estimated with openai-community/gpt2")


def test_litellm_tells_the_window_and_the_output_cap():
    known = {"model_name": "hosted-1", "model_info": {"max_input_tokens": 8192.0, "max_output_tokens": 4096}}
    with Hosted(routes={"/model/info": Response({"data": [known]})}) as server:
        info = open_model(ModelEndpoint(**server.endpoint(window=None))).describe()
    assert (info.server, info.window, info.max_output_tokens) == ("litellm", 8192, 4096)


@pytest.mark.parametrize(
    ("vendor", "settings"),
    [
        (OpenAI, {}),
        (Bedrock, {}),
        (Gemini, {}),
        (Gemini, {"only_if_hard": True}),
        (Gemini, {"counts_thinking": False}),
        (Gemini, {"thinking_tokens": 5000}),
    ],
)
def test_thinking_gets_room_and_is_paid_for(service, vendor, settings):
    with vendor(**settings) as server:
        job = perfect(service, job_on(server.endpoint(), 3072, samples=1))
        assert open_model(ModelEndpoint(**server.endpoint())).describe().can_schema == (server.thinking_tokens < 2048)
    assert job.usage.tokens == sum(usage["total_tokens"] for _, body, usage in server.served if is_long(body))


def test_thinking_that_never_ends_is_no_score_and_the_switch_is_this_servers(service):
    with OpenAI(thinking_tokens=10**6) as server:
        job = run_job(service, job_on(server.endpoint(), 3072, samples=1))
    assert (job.verdict, job.ruler.lengths[0].score.value) == ("inconclusive", None)
    assert "reasoning_effort" in job.problems[0].message
    assert job.ruler.method["temperature"] == "the server's default"


def test_unseen_thinking_counts_against_the_budget(service):
    with Gemini(thinking_tokens=1500) as server:
        job = run_job(service, job_on(server.endpoint(concurrency=1), 3072, samples=5) | {"budget": {"tokens": 12_000}})
    assert sum(usage["total_tokens"] for _, body, usage in server.served if is_long(body)) <= 12_000
    assert job.problems[0].kind == "over_budget"


def test_a_rate_limit_holds_every_worker_costs_no_try_and_shows_in_the_status(service):
    refused = []

    def limit(body):
        if is_sample(body) and not refused:
            refused.append(time.time())
            return error(429, "Rate limit reached for tokens per min.", {"Retry-After": "1"})
        return None

    with Hosted(before=limit) as server:
        job_id = make_job(service, job_on(server.endpoint(concurrency=1), samples=2)).id
        drivers = [EmbeddedDriver(service, job_id) for _ in range(2)]
        try:
            for driver in drivers:
                driver.start()
            wait_for(lambda: look(service, job_id).waiting == "Waiting 1 s for the rate limit of the model.")
            wait_for(lambda: not look(service, job_id).is_open)
        finally:
            for driver in drivers:
                driver.stop(abort=True)
    job = look(service, job_id)
    assert (job.problems, job.ruler.lengths[0].score.value, job.waiting) == ([], 100, None)
    assert min(at for at, body, _ in server.served if is_sample(body)) - refused[0] >= 1


def test_no_number_of_refusals_loses_a_sample(service):
    turns = itertools.count()
    with Hosted() as server:
        busy = error(429, "Slow down.", {"retry-after-ms": "1"})
        server.before = lambda body: busy if is_sample(body) and next(turns) < 40 else None
        perfect(service, job_on(server.endpoint(), samples=1))


def test_tokens_per_minute_is_never_passed(service, monkeypatch):
    monkeypatch.setattr(retry_policy, "MINUTE", 0.3)
    with Hosted() as server:
        perfect(service, job_on(server.endpoint(tokens_per_minute=2500), samples=6))
    times = sorted(at for at, body, _ in server.served if is_sample(body))
    assert times[-1] - times[0] >= 0.45


def test_bookings_keep_every_minute_within_the_limit():
    draw, ledger, now, sent = random.Random(1), retry_policy.Ledger(), 0.0, []
    for _ in range(500):
        tokens, now = draw.choice([10, 3000, 9000]), now + draw.expovariate(0.1)
        sent.append((ledger.book(tokens, 10_000, now), tokens))
        assert sent[-1][0] >= now
    assert all(sum(n for at, n in sent if start <= at < start + 60) <= 10_000 for start, _ in sent)


def test_a_length_past_the_keys_limit_is_refused_before_the_job_runs(service):
    with OpenAI(per_minute=3000) as server, pytest.raises(InputError, match="limit of 3,000 tokens a minute"):
        make_job(service, job_on(server.endpoint(), 4096))
    assert not any(is_long(body) for _, body, _ in server.served)


@pytest.mark.parametrize(
    ("said", "wait", "asked"),
    [("Request too large for m on tokens per min (TPM): Limit 900, Requested {}.", "1", 3), ("Limited.", "86400", 1)],
)
def test_a_request_that_no_wait_would_admit_is_said_once_and_shorter_ones_go_on(service, said, wait, asked):
    refused = []

    def limit(body):
        if is_sample(body) and (size := len(body["messages"][0]["content"])) > 5000:
            refused.append(size)
            return error(429, said.format(size), {"Retry-After": wait})
        return None

    with Hosted(before=limit) as server:
        job = run_job(service, job_on(server.endpoint(concurrency=1), 2048, lengths=[1024, 2048]))
    assert [(row.length, row.score.value) for row in job.ruler.lengths] == [(1024, 100), (2048, None)]
    assert ([problem.count for problem in job.problems], len(refused)) == ([3], asked)


@pytest.mark.parametrize(
    "fault",
    [
        in_body(502, "Provider returned error", metadata={"raw": "upstream closed"}),
        in_body(429, "Provider returned error"),
        Response(b"404 page not found", 404),
        Response(b"<!DOCTYPE html><title>Back soon</title>", headers=PAGE),
        Response(b"<html><title>Forbidden</title>", 403, PAGE),
    ],
)
def test_a_gateways_outage_is_waited_for(service, fault, monkeypatch):
    monkeypatch.setattr(retry_policy, "back_off", lambda *_: 0.01)
    left = []

    def outage(body):
        if not left and sum(is_sample(served) for _, served, _ in server.served) == 1:
            left.extend([fault] * 17 + [None] * 100)
        return left.pop(0) if left else None

    with Hosted(before=outage) as server:
        perfect(service, job_on(server.endpoint()))
    assert fault not in left


@pytest.mark.parametrize("said", ["Your chosen model requires moderation and your input was flagged", "Blocked."])
def test_one_forbidden_prompt_costs_that_sample_alone(service, said):
    with Hosted(before=lambda body: error(403, said) if body.get("seed") == 43 else None) as server:
        job = run_job(service, job_on(server.endpoint(), seed=42))
    row = job.ruler.lengths[0]
    assert (row.score.value, row.coverage.scored, (job.problems[0].kind, job.problems[0].count)) == (
        100,
        2,
        ("refused", 1),
    )


def test_a_revoked_key_ends_the_requests(service):
    with Hosted() as server:
        job_id = make_job(service, job_on(server.endpoint(concurrency=1), samples=20)).id
        server.api_key = "another"
        server.calls.clear()
        job = finish(service, job_id)
    assert (job.problems[0].kind, job.problems[0].count, len(server.calls)) == ("unauthorised", 20, 4)


@pytest.mark.parametrize(("vendor", "left_out"), [(Claude, "top_p"), (Grok, "top_p"), (Tgi, "presence_penalty")])
def test_sampling_stays_greedy(service, vendor, left_out):
    with vendor() as server:
        job = perfect(service, job_on(server.endpoint(), samples=1))
    body = server.served[-1][1]
    assert (body["temperature"], left_out in body, job.ruler.method["temperature"]) == (0, False, 0)
    assert not any("sample as asked" in label for label in job.ruler.labels)


def test_ollamas_repeat_penalty_is_in_the_method(service):
    with ModelServer(dialect="ollama") as server:
        job = perfect(service, job_on({"url": server.url}, samples=1))
    assert job.ruler.method["repeat_penalty"] == 1.1
    assert "The server does not sample as asked: repeat_penalty is 1.1." in job.ruler.labels


def test_the_preset_heeds_an_output_cap(service):
    with OpenAI(thinking=None, output_cap=4096) as server:
        data = job_on(server.endpoint(), samples=1)
        perfect(service, data | {"ruler": data["ruler"] | {"preset": "ruler-128k"}})
    assert limit_of(server.served[-1][1]) == 4096


def test_advice_on_an_azure_url_keeps_its_api_version():
    path = "/openai/deployments/mine"
    with Hosted() as server, pytest.raises(InputError, match=rf"shorten it to \S+{path}\?api-version=2024-10-21$"):
        open_model(ModelEndpoint(url=f"{server.origin}{path}/chat/completions?api-version=2024-10-21")).describe()


class CutStreams(RagServer):
    def respond(self, call):
        response = super().respond(call)
        if call.body and len(call.body["query"]) % 4 == 0:
            # Cut between two events, which only the missing [DONE] gives away.
            response.body = itertools.islice(response.body, 3)
        return response


def test_a_cut_stream_is_a_failed_request_in_a_job(service, dataset):
    rag = {"dataset": dataset, "metrics": ["citations"]}
    with CutStreams(
        stream=True, reply=lambda _: {"answer": "In 30 days [1].", "sources": [], "citations": []}
    ) as system:
        job = run_job(service, {"rag": rag | {"endpoint": system.endpoint | {"optional": ["contexts"]}}})
    cut = {call.body["query"] for call in system.calls if call.body and len(call.body["query"]) % 4 == 0}
    assert (job.verdict, [(p.kind, p.count) for p in job.problems if "stream" in p.message]) == (
        "inconclusive",
        [("unavailable", len(cut))],
    )
