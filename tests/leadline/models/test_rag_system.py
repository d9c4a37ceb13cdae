import json

import pytest

from leadline.config.endpoints import RagEndpoint
from leadline.errors import InputError
from leadline.models.base import ModelError
from leadline.models.rag_system import RagSystem, StreamEndings, preview_warning
from leadline.net.guard import Guard
from rag_eval.records import Answer, Context, Question
from tests.standins.rag_server import DOCUMENTS, RagServer
from tests.standins.serving import LoopbackServer, Response

QUESTION = Question(id="q1", question='Are "returns" accepted? {id} \\ é')
PATHS = {"answer": "$.a", "contexts": "$.s[*].t"}


def read(body, response=PATHS, **settings):
    reply = (
        Response(body.encode(), headers={"Content-Type": "text/event-stream"})
        if isinstance(body, str)
        else Response(body)
    )
    with LoopbackServer(lambda call: reply) as server:
        return RagSystem(RagEndpoint(url=server.origin, response=response, **settings)).ask(QUESTION, "q1")


def events(*payloads):
    return "".join(f"data: {json.dumps(payload)}\r\n\r\n" for payload in payloads)


@pytest.mark.parametrize("method", ["POST", "GET"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_is_mapped(stream, method):
    with RagServer(token="t-123456", stream=stream) as server:
        answer = RagSystem(RagEndpoint(**server.endpoint, method=method)).ask(QUESTION, "q1#2")
    assert (server.calls[0].body or server.calls[0].query) == {"query": QUESTION.question}
    assert (answer.id, answer.question) == ("q1#2", QUESTION.question)
    assert answer.answer == "Returns are accepted within 30 days. [1]"
    assert answer.contexts == [Context(id="1", text=DOCUMENTS["refunds.md"], document="refunds.md")]
    assert [(c.context, c.quote) for c in answer.citations] == [("1", "Returns are accepted within 30 days.")]
    assert answer.latency_ms > 0


def test_a_reply_in_a_known_shape_needs_no_mapping():
    assert read({"id": "theirs", "response": "Yes", "contexts": ["one"]}, {}).contexts[0].text == "one"


@pytest.mark.parametrize(
    ("sources", "path", "texts"),
    [
        ([], "$.s[*].t", []),
        (None, "$.s[*].t", []),
        (["a", "b"], "$.s", ["a", "b"]),
        ([{"text": "a"}], "$.s[*]", ["a"]),
        ([{"t": "a"}, {"image": 1}, {"t": "c"}], "$.s[*].t", ["a", None, "c"]),
        ([{"t": "a", "used": False}], "$.s[?@.used == true].t", []),
    ],
)
def test_contexts_keep_their_numbers(sources, path, texts):
    contexts = read({"a": "Yes", "s": sources}, {"answer": "$.a", "contexts": path}).contexts
    assert [(context.id, context.text) for context in contexts] == [(str(n), t) for n, t in enumerate(texts, 1)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"text": "Yes", "s": []}, r"response.answer: \$.a matched nothing; the reply holds \$.text, \$.s"),
        ({"a": "Yes", "s": [{"text": "x"}]}, r"\$.s\[\*\].t matched nothing.*\$.s\[\*\].text"),
        ({"a": "Yes"}, "response.contexts.*optional"),
        ({"a": {"text": "Yes"}, "s": []}, "should match text"),
        (b"<html>", "neither JSON nor server-sent events"),
        (b"\xff\xfe", "not text"),
        (events({"a": "Ye", "s": []}, {"error": "upstream died"}), "broke off.*upstream died"),
        (events({"a": "Y"}, {"a": "Ye"}, {"a": "Yes", "s": []}), "stream: whole"),
    ],
)
def test_a_reply_that_does_not_fit_is_a_fault(body, message):
    with pytest.raises(ModelError, match=message) as caught:
        read(body)
    assert caught.value.kind == "bad_reply"


def test_an_optional_field_may_be_absent():
    assert read({"a": "Yes", "s": []}, PATHS | {"citations": "$.c"}, optional=["citations"]).citations is None


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        (events({"s": [{"t": "x"}]}, {"a": "In 30"}, {"a": " days"}, {"a": "In 30 days", "s": [{"t": "x"}]}), {}),
        (events({"a": "In"}, {"a": "In 30 days", "s": [{"t": "x"}]}), {"stream": "whole"}),
        (
            'event: token\ndata: In \n\nevent: token\ndata: 30\n\nevent: token\ndata:  days\n\nevent: s\ndata: ["x"]',
            {"response": {"answer": "$[?@.event == 'token'].text", "contexts": "$[?@.event == 's'].data"}},
        ),
    ],
)
def test_kinds_of_stream(body, settings):
    answer = read(body, **settings)
    assert (answer.answer, [context.text for context in answer.contexts]) == ("In 30 days", ["x"])


PIECES = [{"a": piece} for piece in ("In", " 30", " déys", ".")]
STREAMS = {
    "done": events(*PIECES) + "data: [DONE]\n\n",
    "named": events({"type": "retrieval_end"}, *PIECES) + "event: done\n\n",
    "typed": events(*PIECES, {"event": "message_end", "id": 7}),
    "flagged": events(*PIECES[:-1], PIECES[-1] | {"choices": [{"finish_reason": "stop"}]}),
    "lines": "".join(json.dumps(piece | {"done": piece["a"] == "."}, ensure_ascii=False) + "\n" for piece in PIECES),
    "words": "data: In\n\ndata:  30\n\ndata:  déys\n\ndata: .\n\ndata: [DONE]\n\n",
}


@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_cut_at_any_byte_is_never_taken_for_a_shorter_answer(kind):
    whole, lengths = STREAMS[kind].encode(), {}
    headers = {"Content-Type": "application/x-ndjson" if kind == "lines" else "text/event-stream"}
    questions = [Question(id=str(n), question=str(n)) for n in range(10)]
    with LoopbackServer(lambda call: Response(whole[: lengths.get(call.body["question"])], headers=headers)) as server:
        endpoint = RagEndpoint(url=server.origin, response={"answer": "$.text" if kind == "words" else "$.a"})
        for lengths["0"] in range(len(whole) + 1):
            # The very first reply is the cut one, so the system's habit is not yet known.
            system = RagSystem(endpoint, endings=StreamEndings(questions))
            try:
                assert system.ask(questions[0], "0").answer == "In 30 déys."
            except ModelError as error:
                assert (error.kind, lengths["0"] < len(whole)) == ("unavailable", True)


def test_a_system_that_marks_no_end_is_asked_only_a_few_questions_more():
    questions = [Question(id=str(n), question=str(n)) for n in range(20)]
    reply = Response(events(*PIECES).rstrip().encode(), headers={"Content-Type": "text/event-stream"})
    with LoopbackServer(lambda call: reply) as server:
        endpoint = RagEndpoint(url=server.origin, response={"answer": "$.a"})
        system = RagSystem(endpoint, endings=StreamEndings(questions))
        assert {system.ask(question, question.id).answer for question in questions} == {"In 30 déys."}
    assert len(server.calls) == 24


def test_an_echoed_token_is_blanked():
    with RagServer(token="right") as server, pytest.raises(ModelError, match=r"401 \(\*\*\* is not") as caught:
        RagSystem(RagEndpoint(url=server.url, headers={"Authorization": "Bearer wrong"})).ask(QUESTION, "q1")
    assert caught.value.kind == "unauthorised"


def test_the_guard_applies():
    with RagServer() as server, pytest.raises(ModelError, match="LEADLINE_OUTBOUND_HOSTS"):
        RagSystem(RagEndpoint(**server.endpoint), guard=Guard([])).ask(QUESTION, "q1")
    assert server.calls == []


@pytest.mark.parametrize(
    ("texts", "warned"),
    [
        (["Returns are acc...", "Parcels lea…"], True),
        (["a" * 200, "b" * 200, "Short."], True),
        (["a" * 1000, "b" * 1000, "c" * 1000], False),
        (["Returns are accepted.", "A heading"], False),
        ([], False),
    ],
)
def test_cut_previews_are_noticed(texts, warned):
    answer = Answer(id="1", answer="", contexts=[Context(id=str(n), text=text) for n, text in enumerate(texts)])
    assert bool(preview_warning([answer])) == warned


@pytest.mark.parametrize("path", ["$.a[?match(@, 'x')]", "$..a..b", "$.a[?$.b]"])
def test_a_caller_cannot_give_a_costly_path(path):
    with pytest.raises(InputError, match="API caller's JSONPath"):
        RagSystem(RagEndpoint(url="http://127.0.0.1:9/ask", response={"answer": path}), guard=Guard([]))
