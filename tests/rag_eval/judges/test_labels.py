import base64
import json

import pytest

from leadline.config.settings import LangfuseSettings
from leadline.errors import InputError
from leadline.tracing.sinks.langfuse import fetch_annotations
from rag_eval.errors import DataError
from rag_eval.judges.labels import label_from_scores, read_labelled
from rag_eval.records import Answer
from tests.standins.serving import LoopbackServer, Response

ANSWERS = [Answer(id=trace, answer="x", trace_id=trace) for trace in ("t1", "t2", "t3")]


def labels(pairs):
    return [label for _, label in pairs]


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("faithful", ["TRUE", "false", ""]),
        ("Label", ["faithful", "hallucinated", " "]),
        ("label", ["1", "0", ""]),
        ("hallucinated", ["no", "yes", ""]),
    ],
)
def test_labels_are_read_as_people_write_them(tmp_path, field, values):
    path = tmp_path / "labels.csv"
    path.write_text(f"answer,contexts,{field}\n" + "".join(f"Tea is free.,Tea is free.,{each}\n" for each in values))
    assert labels(read_labelled(path)) == [True, False, None]


@pytest.mark.parametrize(
    ("row", "message"), [({"faithful": 0.7}, r"1.*0\.7 is not a label"), ({}, "no row has a label")]
)
def test_a_label_is_never_guessed(tmp_path, row, message):
    path = tmp_path / "labels.jsonl"
    path.write_text(json.dumps({"answer": "x", **row}))
    with pytest.raises(DataError, match=message):
        read_labelled(path)


def test_an_export_joins_by_trace_and_annotators_vote():
    scores = [
        {"name": "ok", "traceId": "t1", "value": 0, "stringValue": "Faithful", "source": "ANNOTATION"},
        {"name": "ok", "traceId": "t2", "value": 0, "source": "ANNOTATION"},
        {"name": "ok", "traceId": "t2", "value": 1, "source": "API"},
        {"name": "tone", "traceId": "t2", "value": 4, "source": "ANNOTATION"},
        {"name": "ok", "traceId": "t3", "value": 1},
        {"name": "ok", "traceId": "t3", "value": 0},
    ]
    assert labels(label_from_scores(ANSWERS, scores, "ok")) == [True, False, None]
    with pytest.raises(DataError, match="named 'okay'"):
        label_from_scores(ANSWERS, scores, "okay")
    with pytest.raises(DataError, match="trace_id"):
        label_from_scores([Answer(id="a", answer="x")], scores, "ok")


def score(value, subject):
    times = dict.fromkeys(("timestamp", "createdAt", "updatedAt"), "2026-01-01T00:00:00Z")
    fixed = {"id": "s", "projectId": "p", "name": "hallucination", "source": "ANNOTATION", "environment": "default"}
    return {**fixed, **times, "dataType": "BOOLEAN", "value": value, "subject": subject}


PAGES = {
    None: {"data": [score(True, {"kind": "trace", "id": "t1"})], "meta": {"limit": 100, "cursor": "a"}},
    "a": {"data": [], "meta": {"limit": 100, "cursor": "b"}},
    "b": {"data": [score(False, {"kind": "observation", "id": "o", "traceId": "t2"})], "meta": {"limit": 100}},
}


def respond(call):
    if call.headers["authorization"] != f"Basic {base64.b64encode(b'pk:sk').decode()}":
        return Response({}, 401)
    right = (call.path, call.query.get("source"), call.query.get("fields")) == (
        "/api/public/v3/scores",
        "ANNOTATION",
        "subject",
    )
    return Response(PAGES[call.query.get("cursor")], 200 if right else 404)


@pytest.fixture
def langfuse():
    with LoopbackServer(respond) as server:
        yield server.origin


def test_annotations_are_read_to_the_last_page(langfuse):
    scores = fetch_annotations("hallucination", LangfuseSettings(base_url=langfuse, public_key="pk", secret_key="sk"))
    assert labels(label_from_scores(ANSWERS, scores, "hallucination")) == [False, True, None]


@pytest.mark.parametrize(
    ("key", "message"), [("wrong", "401; check LANGFUSE_PUBLIC_KEY"), (None, "Set LANGFUSE_BASE_URL")]
)
def test_bad_langfuse_settings_name_their_fix(langfuse, key, message):
    with pytest.raises(InputError, match=message):
        fetch_annotations("ok", LangfuseSettings(base_url=langfuse, public_key="pk", secret_key=key))
