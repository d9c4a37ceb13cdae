import asyncio
import gzip
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from datetime import timedelta

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from starlette.exceptions import HTTPException

from api import bodies
from api.admission import MB, Turns, in_turn
from leadline.monitors import traces
from leadline.store.columns import now
from rag_eval.reading.traces import otlp
from tests.api.web.visiting import Visitor
from tests.driving import AUTH, everything, finish
from tests.servers import wait_for
from tests.standins.spans import PASSAGES, QUESTION, REPLY, App, as_json, as_protobuf

PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}


class Monitor:
    """With no driver behind it, and a clock that the test moves."""

    def __init__(self, service, monkeypatch, **spec):
        self.service, self.http, self.ahead = service, Visitor(service, headers=AUTH), timedelta()
        self.path = self.http.post("/v1/monitors", json={"name": "bot", "sample_rate": 0} | spec).headers["location"]
        monkeypatch.setattr(traces, "now", lambda: now() + self.ahead)

    def post(self, body, headers=PROTOBUF):
        return self.http.post(f"{self.path}/traces", content=body, headers=headers)

    def send(self, some):
        assert self.post(as_protobuf(some)).status_code == 200

    def after(self, seconds):
        """Return its answers and waiting traces, once two workers side by side have done all that is due."""
        self.ahead += timedelta(seconds=seconds)
        while due := self.service.db.look(lambda session: set(session.exec(traces.DUE, params={"now": traces.now()}))):
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(lambda monitor_id: traces.read_due_traces(self.service, monitor_id), list(due) * 2))
        view = self.http.get(self.path).json()
        return view["answers"], view["waiting_traces"]

    @property
    def problems(self):
        return {problem["kind"]: problem["count"] for problem in self.http.get(self.path).json()["problems"]}


def test_spans_in_any_order_and_form_and_more_than_once_count_once(each_service, monkeypatch):
    monitor = Monitor(each_service, monkeypatch)
    retriever, model, root = App().ask().take()
    monitor.send([root])
    assert monitor.http.post(f"{monitor.path}/evaluate").is_success
    assert monitor.after(15) == (0, 1)
    plain = as_json([model, root]).encode()
    packed = gzip.compress(plain[:99]) + gzip.compress(plain[99:] + b" " * 2**20)
    assert monitor.post(packed, JSON | {"Content-Encoding": "gzip"}).json() == {}
    assert monitor.after(15) == (0, 1)
    monitor.send([retriever])
    assert monitor.after(21) == (1, 0)
    monitor.send([model])
    assert (monitor.after(700), monitor.problems) == ((1, 0), {})
    answer = monitor.http.get(f"{monitor.path}/answers/{root.context.trace_id:032x}").json()["answer"]
    assert (answer["question"], answer["answer"], answer["usage"]["prompt_tokens"]) == (QUESTION, REPLY, 90)
    assert [context["text"] for context in answer["contexts"]] == PASSAGES


def test_a_trace_can_be_erased_while_its_spans_wait(service, monkeypatch):
    monitor, trace = Monitor(service, monkeypatch), App().ask(question="I am Quillon").take()
    monitor.send(trace[1:])
    assert "Quillon" in everything(service)
    assert monitor.http.delete(f"{monitor.path}/answers/{trace[0].context.trace_id:032x}").status_code == 204
    monitor.send(trace)
    assert monitor.after(700) == (0, 0) and "Quillon" not in everything(service)


def test_a_trace_with_no_answer_is_counted_once_with_its_cause_and_dropped(each_service, monkeypatch):
    monitor, app = Monitor(each_service, monkeypatch), App()
    *slow, slow_root = app.ask().take()
    lost = app.ask().take()[:-1]
    with app.ask(["a", "list"]).span("GET /healthz"):
        pass
    with suppress(ValueError), app.step("CHAIN", QUESTION):
        raise ValueError
    monitor.send(slow + lost + app.take())
    assert monitor.after(300) == (0, 2)
    assert monitor.problems == {"unmapped": 1, "other_trace": 1, "failed_request": 1}
    monitor.send([slow_root])
    assert monitor.after(21) == (1, 1)
    assert (monitor.after(300), monitor.problems["incomplete_trace"]) == ((1, 0), 1)


def test_a_callers_trace_needs_no_root_and_a_filter_picks_traces(service, monkeypatch):
    monitor, app = Monitor(service, monkeypatch, traces={"name": "bot"}), App()
    caller = trace.SpanContext(7, 7, is_remote=True, trace_flags=trace.TraceFlags(1))
    with trace.use_span(trace.NonRecordingSpan(caller)):
        app.ask(name="bot")
    monitor.send(app.ask(name="titles").take())
    assert (monitor.after(21), monitor.problems) == ((1, 0), {"other_trace": 1})


def test_a_job_takes_an_uploaded_file_of_traces_as_its_answers(service):
    http, lines = (
        Visitor(service, headers=AUTH),
        [as_json([span]) for span in App().ask().ask("No [3].", "Why?").take()],
    )
    upload = http.post("/v1/uploads", files={"file": ("traces.jsonl", "\n".join(lines))}).json()["id"]
    job = http.post("/v1/jobs", json={"rag": {"answers": upload, "metrics": ["citations"]}}).json()["id"]
    checks = {check.name: (check.value, check.n) for check in finish(service, job).checks}
    assert checks["citation_miss_rate"] == (0.5, 2)


def test_bad_bodies_are_refused_with_their_cause(service, monkeypatch):
    service.settings.max_answers_mb = 1
    monitor, packed = Monitor(service, monkeypatch), PROTOBUF | {"Content-Encoding": "gzip"}
    empty_spans = b"\x0a\xc4\x9a\x0c\x12\xc0\x9a\x0c" + b"\x12\x00" * 100_000
    for body, headers, status, cause in [
        (b"\x0a\x05ab", PROTOBUF, 400, "not OTLP in protobuf"),
        (b"{", JSON, 400, "not JSON"),
        (b'[{"id": 1}]', JSON, 400, "not OTLP in JSON"),
        (b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": 7}]}]}]}', JSON, 400, "not OTLP in JSON"),
        (b"plain", packed, 400, "not gzip"),
        (gzip.compress(b"x" * 99)[:-9], packed, 400, "cut off"),
        (b"", PROTOBUF | {"Content-Encoding": "br"}, 415, "gzip"),
        (b"", {"Content-Type": "text/plain"}, 415, "Content-Type"),
        (b"x" * 2**21, PROTOBUF, 413, "over 1 MB"),
        (gzip.compress(b"x" * 2**21), packed, 413, "unpacks to over 1 MB"),
        (empty_spans, PROTOBUF, 413, "20,000 spans"),
    ]:
        reply = monitor.post(body, headers)
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text
    reply = monitor.post(as_protobuf(App().ask("\0 [1]").take()) + b"\x0a\x04\x12\x02\x12\x00")
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
    assert monitor.post(as_json(App().ask('{"answer": "\\ud800"}').take()), JSON).is_success
    app = App()
    for documents in ("[" * 400 + "]" * 400, '["\\ud800 is half of a pair"]'):
        with app.step("CHAIN", QUESTION, REPLY):
            app.call("RETRIEVER", more={"gen_ai.retrieval.documents": documents})
    monitor.send(app.take())
    assert (monitor.after(21), monitor.problems) == ((3, 0), {"rejected_span": 3})


def test_a_body_of_empty_attributes_is_refused_before_it_is_decoded(monkeypatch):
    request = ExportTraceServiceRequest()
    event = request.resource_spans.add().scope_spans.add().spans.add().events.add()
    event.attributes.extend([KeyValue()] * 1000)
    monkeypatch.setattr(otlp, "MOST_FIELDS", 1000)
    with pytest.raises(otlp.TooManyError, match="1,000 fields"):
        next(otlp.from_protobuf(request.SerializeToString()))


def test_a_small_body_that_unpacks_to_a_large_one_waits_for_its_turn():
    async def read_until_refused():
        async def chunks():
            yield gzip.compress(bytes(8 * MB))

        async with AsyncExitStack() as held:
            reading, size = in_turn(bodies.unpacked(chunks()), Turns(1, 0, "bodies"), held), 0
            with pytest.raises(HTTPException, match="Too many bodies"):
                async for piece in reading:
                    size += len(piece)
        return size

    assert asyncio.run(read_until_refused()) == MB


def test_the_monitor_says_that_the_sdk_cut_a_span_and_scores_no_part_of_it(service, monkeypatch):
    monitor, app = Monitor(service, monkeypatch), App()
    for passages in (50, 256):
        with app.step("CHAIN", QUESTION, REPLY):
            app.retrieve([f"Passage {number} says little." for number in range(passages)])
    monitor.send(app.take())
    assert (monitor.after(21), monitor.problems) == ((0, 0), {"cut_span": 2, "unmapped": 2})


def test_an_exporter_with_two_variables_raises_an_alert_that_links_to_this_port(service, processes, monkeypatch):
    import httpx
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    from tests.standins.receiver import Receiver

    server = processes.serve()
    with Receiver() as receiver, httpx.Client(base_url=server.url, headers=AUTH, timeout=120) as api:
        spec = {"name": "bot", "sample_rate": 0, "webhooks": [{"url": receiver.url}]}
        path = api.post("/v1/monitors", json=spec).headers["location"]
        key = api.post("/v1/keys", json={"name": "app", "scopes": ["ingest"]}).json()["key"]
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url + path)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer%20{key}")
        app = App()
        for _ in range(20):
            app.ask("Within 30 days [3].")
        assert OTLPSpanExporter(timeout=120).export(app.take()).name == "SUCCESS"
        api.post(f"{path}/evaluate")
        data = wait_for(lambda: receiver.bodies)[0]["data"]
    assert data["metric"] == "citation_miss_rate"
    assert all(link.startswith(f"{server.url}/") for link in (data["link"], *data["examples"]))
