"""A monitor's findings, on their way to each sink."""

import json
from datetime import UTC, datetime

import pytest

from leadline.config.settings import load_settings
from leadline.errors import InputError
from leadline.tracing.answers import answer_trace_url, report_answer
from leadline.tracing.trace import FIELD_BYTES
from rag_eval.citations.check import check_citations
from rag_eval.records import Answer, Context, Usage
from tests.standins.langfuse_server import PROJECT

POLICY = "Returns are accepted within 30 days of delivery."
TRACE, SPAN = "ab" * 16, "cd" * 8


def answer(name="a1", quote="within 30 days", **fields):
    given = {"question": "Can I send it back?", "contexts": [Context(id="1", text=POLICY)]} | fields
    return Answer(id=name, answer=f'Yes [1: "{quote}"].', **given)


def report(service, made, scores, stage="checked", failing=False):
    with service.db.write() as session:
        report_answer(session, service.settings, "mon_1", "bot", made, scores, check_citations(made), failing, stage)


def test_scores_go_onto_the_trace_that_they_judge_and_no_span_is_added(langfuse, service, send):
    made = answer(quote="any time you like", trace_id=TRACE, observation_id=SPAN, tags=["environment:production"])
    report(service, made, {"citation_miss_rate": 1.0, "broken": float("nan")}, failing=True)
    report(service, made, {"faithfulness": 0.25}, "judged", failing=True)
    send(service)
    scores = langfuse.scores_of(TRACE)
    assert {name: score["value"] for name, score in scores.items()} == {"citation_miss_rate": 1, "faithfulness": 0.25}
    assert {(score["observationId"], score["environment"]) for score in scores.values()} == {(SPAN, "production")}
    assert "any time you like" in scores["citation_miss_rate"]["comment"]
    assert (langfuse.observations, [item["objectId"] for item in langfuse.queue_items]) == ([], [TRACE])


def test_an_answer_with_no_trace_gets_one_and_its_text_does_not_outlive_delivery(langfuse, each_service, send):
    at = datetime(2026, 3, 1, tzinfo=UTC)
    made = answer(timestamp=at, latency_ms=1500, usage=Usage(prompt_tokens=90, cached_tokens=60, completion_tokens=9))
    report(each_service, made, {"citation_miss_rate": 0.0})
    report(each_service, made, {"faithfulness": 1.0}, "judged")
    assert [(row.state, row.payload) for row in send(each_service)] == [("delivered", {})] * 2
    [root] = langfuse.roots()
    url = answer_trace_url(each_service.settings, "mon_1", "a1", None)
    assert url == f"{langfuse.origin}/project/{PROJECT}/traces/{root['traceId']}"
    spans = langfuse.trace(root["traceId"])
    assert json.loads(spans["retrieval"]["output"])[0]["cited"] == [{"start": 21, "end": 35, "text": "within 30 days"}]
    assert (root["startTime"], (root["endTime"] - at).total_seconds()) == (at, 1.5)
    usage = json.loads(spans["generation"]["attributes"]["langfuse.observation.usage_details"])
    assert usage == {"input": 30, "input_cached_tokens": 60, "output": 9}
    assert set(langfuse.scores_of(root["traceId"])) == {"citation_miss_rate", "faithfulness"}


def test_links_need_no_server_and_use_the_address_that_people_reach(langfuse, monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-unused")
    monkeypatch.setenv("LANGFUSE_PUBLIC_URL", "http://localhost:3000/")
    assert answer_trace_url(load_settings(), "mon_1", "a1", "a/b") == "http://localhost:3000/trace/a%2Fb"
    assert langfuse.calls == []


def test_with_no_sink_there_is_no_row_and_no_link(service, send):
    report(service, answer(), {"citation_miss_rate": 1.0}, failing=True)
    assert (send(service), answer_trace_url(service.settings, "mon_1", "a1", TRACE)) == ([], None)


@pytest.mark.parametrize("contexts", [["é" * 500_000], ["word " * 400] * 150, ["x"] * 5000])
def test_long_contexts_are_cut_to_fit_and_say_so(langfuse, collector, service, send, contexts):
    texts = [POLICY, *contexts]
    report(service, answer(contexts=[Context(id=str(n), text=text) for n, text in enumerate(texts, 1)]), {})
    assert {row.state for row in send(service)} == {"delivered"}
    sent = langfuse.trace(langfuse.roots()[0]["traceId"])["retrieval"]["output"]
    assert len(sent.encode()) <= FIELD_BYTES
    assert "left out" in sent
    assert json.loads(sent)[0]["cited"][0]["text"] == "within 30 days"


def test_one_trace_that_is_refused_does_not_take_the_rest_with_it(langfuse, service, send):
    langfuse.most_request_bytes = 20_000
    for n in range(12):
        report(service, answer(f"a{n}", question="why? " * (9000 if n == 5 else 1)), {"citation_miss_rate": 0.0})
    rows = send(service)
    assert [(n, row.payload) for n, row in enumerate(rows) if row.state != "delivered"] == [(5, {})]
    assert (rows[5].state, len(langfuse.roots())) == ("failed", 11)


def test_a_trace_still_goes_when_its_scores_are_refused(langfuse, service, send):
    langfuse.fail("/scores", 400)
    report(service, answer(), {"citation_miss_rate": 0.0})
    assert ([row.state for row in send(service)], len(langfuse.roots())) == (["failed"], 1)


def test_odd_values_do_not_stop_a_trace(langfuse, collector, service, send):
    odd = {"question": "half \ud83d", "latency_ms": 1e300, "usage": Usage(prompt_tokens=10**30)}
    report(service, answer(timestamp=datetime(1901, 1, 1), **odd), {"citation_miss_rate": 0.0})
    assert {row.state for row in send(service)} == {"delivered"}


def test_a_plain_endpoint_gets_what_phoenix_and_langsmith_read(collector, service, send):
    report(service, answer(usage=Usage(prompt_tokens=90, completion_tokens=9)), {"citation_miss_rate": 0.0})
    report(service, answer("a2", trace_id=TRACE, observation_id=SPAN), {"faithfulness": 0.5}, "judged")
    send(service)
    assert {"x-api-key": "a b=", "langsmith-project": "bot"}.items() <= collector.calls[0].headers.items()
    spans = {name: seen["attributes"] for name, seen in collector.trace(collector.roots()[0]["traceId"]).items()}
    assert spans["retrieval"]["retrieval.documents.0.document.content"] == POLICY
    generation = spans["generation"]
    assert (generation["openinference.span.kind"], generation["langsmith.span.kind"]) == ("LLM", "llm")
    assert (generation["llm.token_count.prompt"], generation["gen_ai.usage.output_tokens"]) == (90, 9)
    [scores] = collector.trace(TRACE).values()
    assert (scores["parentObservationId"], scores["attributes"]["output.value"]) == (SPAN, '{"faithfulness":0.5}')


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LEADLINE_OTLP_ENDPOINT", "localhost:6006"),
        ("LEADLINE_OTLP_HEADERS", "Authorization: Bearer hush"),
        ("LEADLINE_OTLP_HEADERS", "key=hush%0Amore"),
        ("LANGFUSE_BASE_URL", "localhost/hush"),
    ],
)
def test_a_bad_setting_is_named_and_not_repeated(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"^{name}: ") as raised:
        load_settings()
    assert "hush" not in str(raised.value)


def test_the_sdks_own_tracing_client_writes_the_same_attributes(langfuse, service, send):
    from langfuse import Langfuse, propagate_attributes
    from opentelemetry.sdk.trace import TracerProvider

    made = answer(usage=Usage(prompt_tokens=90, completion_tokens=9, cost=0.5), corpus_size=7, release="r1")
    report(service, made, {})
    send(service)
    ours = langfuse.trace(langfuse.roots()[0]["traceId"])
    client = Langfuse(base_url=langfuse.origin, environment="leadline", release="r1", tracer_provider=TracerProvider())
    about = {"monitor": "mon_1", "answer_id": "a1", "corpus_size": 7}
    texts = {"input": made.question, "output": made.answer}
    with (
        propagate_attributes(trace_name="bot", tags=["leadline"]),
        client.start_as_current_observation(name="bot", as_type="chain", metadata=about, **texts) as root,
    ):
        costs = {"usage_details": {"input": 90, "output": 9}, "cost_details": {"total": 0.5}}
        root.start_observation(name="generation", as_type="generation", **costs, **texts).end()
    client.shutdown()

    def read(attributes):
        own = {key: value for key, value in attributes.items() if "internal" not in key}
        return {key: json.loads(value) if key.endswith("_details") else value for key, value in own.items()}

    theirs = langfuse.trace(root.trace_id)
    assert len(theirs) == 2
    for name, seen in theirs.items():
        assert read(ours[name]["attributes"]) == read(seen["attributes"])
