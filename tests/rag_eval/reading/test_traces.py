import json
from contextlib import suppress

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from leadline.tracing.pull import TraceMapping
from rag_eval.citations.check import check_citations
from rag_eval.errors import DataError
from rag_eval.reading.answers import read_answer_set
from rag_eval.reading.traces.conventions import read_spans
from rag_eval.reading.traces.otlp import from_protobuf
from rag_eval.reading.traces.requests import find_requests
from rag_eval.reading.traces.tree import IncompleteError, OtherTraceError, UnmappedError
from tests.standins.spans import PASSAGES, QUESTION, REPLY, App, as_json, as_protobuf, documents


def read(spans, **mapping):
    places = TraceMapping.model_validate(mapping).places()
    named = {place.observation for place in places.values()} if places else None
    (request,) = find_requests(read_spans(from_protobuf(as_protobuf(spans)), named))
    return request.answer(places)


def parts(answer):
    return answer.question, answer.answer, [context.text for context in answer.contexts]


def message(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def behind_a_web_framework(app):
    with app.span("POST /ask"):
        app.ask()
        app.call("GUARDRAIL", REPLY, "safe")


def with_no_chain(app):
    with app.span("POST /ask"):
        app.retrieve()
        app.call("LLM", "A long prompt", {"choices": []}, more={"llm.output_messages.0.message.content": REPLY})


def streamed(app):
    with app.step("CHAIN", {"message": QUESTION}, {"response": "", "source_nodes": ["<NodeWithScore(...)>"]}):
        app.call("LLM", "Rewrite this", "May I return it?")
        app.retrieve()
        app.call("LLM", "A long prompt", REPLY, name="stream")


def reranked(app):
    with app.step("CHAIN", QUESTION, {"type": "ai", "data": {"content": REPLY}}):
        with app.step("RETRIEVER", more=documents(["Plans renew.", *reversed(PASSAGES)])):
            app.call("RETRIEVER", said=["<NodeWithScore(...)>"])
        app.call("RERANKER", more=documents(PASSAGES, "reranker.output_documents"))


def by_an_agents_tools(app):
    with app.step("AGENT", QUESTION, REPLY):
        for passage in PASSAGES:
            app.call("TOOL", "returns", {"type": "tool", "data": {"content": passage}})


def in_genai_conventions(app):
    found = json.dumps([{"id": text[:4], "score": 0.5, "content": text} for text in PASSAGES])
    searched = {"gen_ai.retrieval.query.text": QUESTION, "gen_ai.retrieval.documents": found}
    said = {"gen_ai.input.messages": message("user", "A prompt"), "gen_ai.output.messages": message("assistant", REPLY)}
    with app.span("invoke_agent bot", {"gen_ai.operation.name": "invoke_agent"}):
        for name, attributes in {"retrieval": searched, "chat": said}.items():
            with app.span(name, {"gen_ai.operation.name": name} | attributes):
                pass


@pytest.mark.parametrize(
    "run",
    [App.ask, behind_a_web_framework, with_no_chain, streamed, reranked, by_an_agents_tools, in_genai_conventions],
)
def test_each_way_of_tracing_gives_the_same_answer_in_any_order(run):
    run(app := App())
    spans = app.take()
    for sent in (spans, spans[::-1] * 2):
        assert parts(read(sent)) == (QUESTION, REPLY, PASSAGES)


def test_what_the_langfuse_sdk_records_is_read():
    from langfuse import Langfuse, propagate_attributes
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    app, keys = App(), {"public_key": "pk-lf-traces", "secret_key": "sk-lf-traces", "base_url": "http://127.0.0.1:9"}
    client = Langfuse(**keys, tracer_provider=app.provider, span_exporter=InMemorySpanExporter(), environment="live")
    observe = client.start_as_current_observation
    with observe(name="bot", input={"query": QUESTION}, output=REPLY), propagate_attributes(tags=["returns"]):
        with observe(name="search", as_type="retriever", output=PASSAGES):
            pass
        spent = {"usage_details": {"input": 90, "output": 7}, "cost_details": {"input": 0.25, "output": 0.5}}
        with observe(name="write", as_type="generation", output=REPLY, **spent):
            pass
    answer = read(app.take())
    client.shutdown()
    assert parts(answer) == (QUESTION, REPLY, PASSAGES)
    assert (answer.tags, answer.usage.prompt_tokens, answer.usage.cost) == (["environment:live", "returns"], 90, 0.75)


def test_passages_are_numbered_as_llamaindex_gave_them_to_the_model():
    chunks = [PASSAGES[0], "Returns are accepted within 30 days.", "Sale items are final."]
    with (app := App()).step("CHAIN", QUESTION, "Shipping is free [1], and sale items are final [3]."):
        app.retrieve()
        given = {"text_chunks": [f"Source {number}:\n{text}\n" for number, text in enumerate(chunks, 1)]}
        app.call("CHAIN", given, name="CompactAndRefine.get_response")
    answer = read(app.take())
    assert [(context.text, context.document) for context in answer.contexts] == [(text, "faq.md") for text in chunks]
    assert [citation.outcome for citation in check_citations(answer).citations] == ["resolved"] * 2


def test_a_stream_that_has_not_ended_is_not_answered_by_the_rewritten_question():
    streamed(app := App())
    with pytest.raises(IncompleteError, match="streamed"):
        read([span for span in app.take() if span.name != "stream"])


def test_passages_that_the_sender_dropped_are_not_taken_for_misses():
    with (app := App()).step("CHAIN", QUESTION, REPLY):
        app.retrieve([f"Passage {number} says little." for number in range(50)])
    with pytest.raises(UnmappedError, match="OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"):
        read(app.take())


def test_a_search_alone_and_a_hidden_reply_are_no_answers():
    (app := App()).retrieve()
    with pytest.raises(OtherTraceError):
        read(app.take())
    with pytest.raises(UnmappedError, match="record the content"):
        read(app.ask("__REDACTED__").take())


def test_a_mapping_reaches_named_spans_and_plain_attributes():
    app = App()
    with app.span("ask", {"app.question": QUESTION, "app.reply": REPLY}), app.span("search", {"app.hits": PASSAGES}):
        pass
    mapping = {"question": "$.metadata.attributes['app.question']", "answer": "$.metadata.attributes['app.reply']"}
    hits = {"observation": "search", "path": "$.metadata.attributes['app.hits']"}
    assert parts(read(app.take(), **mapping, contexts=hits)) == (QUESTION, REPLY, PASSAGES)


@pytest.mark.parametrize(
    "path", ["$.output" + "..*" * 12, "$.output" + "[0,0,0,0]" * 30, "$.output[?$..*..*..*..*..*]"]
)
def test_a_path_that_would_run_for_hours_is_stopped(path):
    nested = ["text"]
    for _ in range(50):
        nested = [nested, "more"]
    with pytest.raises(UnmappedError, match="takes over"):
        read(App().ask(nested).take(), answer=path)


def test_a_path_that_could_multiply_and_does_not_is_applied():
    spans = App().ask({"steps": [{"kind": "draft", "text": "No."}, {"kind": "final", "text": REPLY}]}).take()
    assert read(spans, answer="$.output..[?@.kind == 'final'].text").answer == REPLY


@pytest.mark.parametrize(
    "save",
    [
        as_json,
        lambda spans: "\n".join(as_json([span]) for span in spans[::-1] * 2),
        lambda spans: MessageToJson(encode_spans(spans), preserving_proto_field_name=True),
        lambda spans: "\n".join(span.to_json() for span in spans),
    ],
)
def test_a_file_of_traces_is_a_file_of_answers(save, tmp_path):
    app = App({"service.version": "v7"}).ask().ask("Yes [1].", "Is shipping free?")
    with suppress(ValueError), app.step("CHAIN", "Will it fail?"):
        raise ValueError
    (path := tmp_path / "traces.json").write_text(save(app.take() + app.ask().take()[:-1]))
    found = read_answer_set(path)
    assert [parts(answer)[:2] for answer in found.answers] == [(QUESTION, REPLY), ("Is shipping free?", "Yes [1].")]
    first = found.answers[0]
    assert (parts(first)[2], first.release, first.usage.prompt_tokens, first.id) == (PASSAGES, "v7", 90, first.trace_id)
    assert [question.question for question in found.unanswered] == ["Will it fail?"]
    assert any("1 of its 4 traces" in note and "root span" in note for note in found.layout.notes)


def test_requests_that_share_a_trace_keep_their_own_passages(tmp_path):
    with (app := App()).span("main"):
        app.ask().ask("Yes [1].", "Is shipping free?")
    (path := tmp_path / "traces.jsonl").write_text(as_json(app.take()))
    first, second = read_answer_set(path).answers
    assert [parts(first), parts(second)] == [(QUESTION, REPLY, PASSAGES), ("Is shipping free?", "Yes [1].", PASSAGES)]
    assert (first.id, second.id) == (first.trace_id, f"{first.trace_id}:{second.observation_id}")


def test_a_files_traces_can_be_mapped(tmp_path):
    (path := tmp_path / "traces.jsonl").write_text(as_json(App().ask({"said": [REPLY, 7]}).take()))
    with pytest.raises(DataError, match="answer cannot be read; say where in `fields`"):
        read_answer_set(path)
    (answer,) = read_answer_set(path, {"answer": "$.trace.output.said[0]"}).answers
    assert parts(answer) == (QUESTION, REPLY, PASSAGES)
