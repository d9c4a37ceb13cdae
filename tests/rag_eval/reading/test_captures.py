"""Traces that real instrumentations recorded of the same question. captures/README.md says how."""

import json
from pathlib import Path

import pytest

from rag_eval.citations.check import check_citations
from rag_eval.reading.answers import parse_answer, read_answer_set
from rag_eval.reading.questions import read_questions
from tests.rag_eval.reading.captures.capture import PASSAGES, QUESTION, REPLY

CAPTURES = Path(__file__).parent / "captures"
AGENT = [("search", "refund window", PASSAGES, False), ("search", "broken", [], True)]
# The chains' re-ranker is a retriever around a retriever, and drops a third passage.
EXPECTED = {
    **dict.fromkeys(("openinference-chain", "openllmetry-chain", "langsmith-chain", "mlflow-chain"), (None, 1, 60)),
    **dict.fromkeys(
        (f"{maker}-langgraph" for maker in ("openinference", "openllmetry", "langsmith", "mlflow", "langfuse")),
        (AGENT, 3, 180),
    ),
    **dict.fromkeys(("openinference-agents", "pydantic-ai", "vercel-legacy", "vercel-genai"), (AGENT, 3, 180)),
    **dict.fromkeys(("phoenix-frame", "phoenix-spans"), (None, 1, 60)),
    "openinference-file-search": ([("file_search", "refund window", PASSAGES, False)], 1, 60),
    "openinference-haystack": (None, 1, None),
    "openllmetry-llamaindex": (None, 0, None),
}


def capture(name):
    return next(CAPTURES.glob(f"{name}.*"))


def steps_of(answer):
    return answer.steps and [(s.name, s.query, [c.text for c in s.results], bool(s.error)) for s in answer.steps]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_instrumentation_gives_the_same_answer(name):
    steps, calls, cached = EXPECTED[name]
    [answer] = read_answer_set(capture(name)).answers
    assert (answer.question, answer.answer, [each.text for each in answer.contexts]) == (QUESTION, REPLY, PASSAGES)
    assert [citation.outcome for citation in check_citations(answer).citations] == ["resolved"]
    assert steps_of(answer) == steps
    usage = answer.usage and (answer.usage.prompt_tokens, answer.usage.completion_tokens, answer.usage.cached_tokens)
    assert usage == ((100 * calls, 10 * calls, cached) if calls else None)
    assert answer.latency_ms > 0 and all(step.latency_ms for step in answer.steps or () if step.name == "search")
    assert parse_answer(answer.model_dump(mode="json")) == answer


def test_phoenix_keeps_the_names_of_documents_however_it_nests_them():
    for name in ("phoenix-frame", "phoenix-spans"):
        assert [each.document for each in read_answer_set(capture(name)).answers[0].contexts] == ["0.md", "1.md"]


def test_a_summary_of_reasoning_is_not_the_answer():
    [answer] = read_answer_set(capture("openinference-reasoning")).answers
    assert (answer.question, answer.answer, "contexts" in answer.model_fields_set) == (QUESTION, REPLY, False)


def test_a_row_of_mlflows_search_keeps_its_expectations_and_a_null_response_costs_one_trace():
    trace = json.loads(capture("mlflow-chain").read_text())
    expected = [{"assessment_name": "expected_response", "expectation": {"value": "30 days"}}]
    rows = [
        {
            "trace_id": "a",
            "request": QUESTION,
            "response": REPLY,
            "spans": trace["data"]["spans"],
            "assessments": expected,
        },
        {"trace_id": "b", "request": {"query": "Why?"}, "response": None, "spans": []},
    ]
    found = read_answer_set(rows)
    assert ([each.id for each in found.answers], [each.question for each in found.unanswered]) == (["a"], ["Why?"])
    assert {each.id: each.answer for each in read_questions(rows).questions} == {"a": "30 days", "b": None}
    flat = read_answer_set([{"request": QUESTION, "response": REPLY}, {"request": "Why?", "response": None}])
    assert (len(flat.answers), len(flat.unanswered)) == (1, 1)


def test_a_langfuse_export_is_read_as_a_tree():
    def seen(name, kind, parent, second, **more):
        return {"id": name, "name": name, "type": kind, "parentObservationId": parent, **more} | {
            "startTime": f"2025-03-01T10:00:0{second}Z"
        }

    observations = [
        seen("rerank", "RETRIEVER", None, 1, output=PASSAGES[:1]),
        seen("store", "RETRIEVER", "rerank", 2, output=PASSAGES),
        seen("write", "GENERATION", None, 3, usageDetails={"input": 5, "input_cached_tokens": 95, "output": 1}),
    ]
    trace = {"id": "t", "timestamp": "2025-03-01T10:00:00Z", "input": QUESTION, "output": REPLY}
    [answer] = read_answer_set([trace | {"observations": observations}]).answers
    assert ([each.text for each in answer.contexts], answer.usage.prompt_tokens) == (PASSAGES[:1], 100)
