"""An agent's steps, its tokens, and what a system's function may return."""

import json
from types import SimpleNamespace

import pytest

from rag_eval.citations.check import check_citations
from rag_eval.errors import DataError
from rag_eval.reading.answers import parse_answer
from rag_eval.reading.returned import Streamed, as_reply

ASKED, SAID = {"role": "user", "content": "When?"}, {"role": "assistant", "content": "At 07:40 [1]."}
FERRY, BIKES = "The ferry leaves at 07:40.", "Bicycles travel free."
PARKING, DOGS = "Parking costs nine euros.", "Dogs stay on the lower deck."
QUERY = {"query": "ferry"}


def openai(result, failed):
    call = {"id": "c", "type": "function", "function": {"name": "search", "arguments": json.dumps(QUERY)}}
    content = json.dumps({"error": result}) if failed else result
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": content}]


def responses(result, failed):
    output = f"An error occurred while running the tool. {result}" if failed else result
    call = {"type": "function_call", "call_id": "c", "name": "search", "arguments": json.dumps(QUERY)}
    return [call, {"type": "function_call_output", "call_id": "c", "output": output}]


def anthropic(result, failed):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "search", "input": QUERY}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": result, "is_error": failed}],
        },
    ]


def langchain(result, failed):
    return [
        {"type": "ai", "content": "Let me look.", "tool_calls": [{"id": "c", "name": "search", "args": QUERY}]},
        {"type": "tool", "tool_call_id": "c", "content": result, "status": "error" if failed else "success"},
    ]


def gemini(result, failed):
    response = {"name": "search", "response": {"error" if failed else "result": result}}
    return [
        {"role": "model", "parts": [{"functionCall": {"name": "search", "args": QUERY}}]},
        {"role": "user", "parts": [{"functionResponse": response}]},
    ]


def bedrock(result, failed):
    given = {"toolUseId": "c", "content": [{"text": result}], "status": "error" if failed else "success"}
    return [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "search", "input": QUERY}}]},
        {"role": "user", "content": [{"toolResult": given}]},
    ]


def pydantic_ai(result, failed):
    tool = {"tool_name": "search", "tool_call_id": "c"}
    given = {"part_kind": "tool-return", "content": result, "outcome": "retried" if failed else "success"}
    return [
        {"kind": "response", "parts": [tool | {"part_kind": "tool-call", "args": QUERY}]},
        {"kind": "request", "parts": [tool | given]},
    ]


def answer_of(*steps, said=SAID):
    return parse_answer({"messages": [ASKED, *steps, said]}, "a")


@pytest.mark.parametrize("call", [openai, responses, anthropic, langchain, gemini, bedrock, pydantic_ai])
def test_a_failed_tool_is_a_step_and_no_passage(call):
    answer = answer_of(*call("The index is down.", True), *call(FERRY, False))
    assert (answer.question, answer.answer, [each.text for each in answer.contexts]) == (
        "When?",
        "At 07:40 [1].",
        [FERRY],
    )
    failed, found = answer.steps
    assert (failed.name, failed.query, failed.results) == ("search", "ferry", []) and "index is down" in failed.error
    assert (found.query, found.results, found.error) == ("ferry", answer.contexts, None)


@pytest.mark.parametrize(
    "written",
    [
        lambda texts: "Results:\n" + "\n".join(f"[{n}] {text}" for n, text in enumerate(texts, 1)),
        lambda texts: json.dumps([{"id": n, "text": text} for n, text in enumerate(texts, 1)]),
        lambda texts: json.dumps([f"[{n}] {text}" for n, text in enumerate(texts, 1)]),
    ],
)
def test_a_marker_means_the_result_that_fits_when_each_search_counts_from_one(written):
    searches = [*openai(written([PARKING, DOGS]), False), *openai(written([FERRY, BIKES]), False)]
    said = 'The ferry leaves at 07:40 [1]. Dogs go below deck [2]. So it is [1]. Cats swim [3]. [2: "travel free"]'
    answer = answer_of(*searches, said=SAID | {"content": said})
    assert [(each.outcome, each.context) for each in check_citations(answer).citations] == [
        ("resolved", "2.1"),
        ("resolved", "1.2"),
        ("uncheckable", "1"),
        ("dangling", "3"),
        ("exact", "2.2"),
    ]
    assert parse_answer(answer.model_dump(mode="json")) == answer


def test_numbers_that_go_on_from_the_last_search_are_kept():
    answer = answer_of(*openai(f"[1] {PARKING}\n[2] {DOGS}", False), *openai(f"[3] {FERRY}", False))
    assert [(each.id, each.text) for each in answer.contexts] == [("1", PARKING), ("2", DOGS), ("3", FERRY)]


def test_a_row_may_list_its_steps_and_a_plan_is_none():
    steps = [{"tool": "search", "args": {"q": "ferry", "k": 2}, "output": [FERRY], "latency_ms": 80}]
    answer = parse_answer({"answer": "Yes.", "steps": steps}, "a")
    assert (answer.steps[0].query, answer.steps[0].latency_ms) == ('{"q": "ferry", "k": 2}', 80)
    assert answer.contexts[0].text == FERRY
    assert parse_answer({"answer": "Yes.", "steps": ["retrieve", "write"]}, "a").steps is None
    assert (
        "contexts" not in parse_answer({"answer": "Yes.", "tools_called": [{"name": "search"}]}, "a").model_fields_set
    )


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900}},
        {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 900}},
        {"input_tokens": 40, "output_tokens": 50, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 60},
        {"inputTokens": 40, "outputTokens": 50, "cacheReadInputTokens": 900, "cacheWriteInputTokens": 60},
        {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050, "cache_read_input_tokens": 900},
        {"prompt_tokens": 1000, "completion_tokens": 50, "cache_read_input_tokens": 900},
        {"input_tokens": 1000, "output_tokens": 50, "input_token_details": {"cache_read": 900}},
        {"input_tokens": 1000, "output_tokens": 50, "cache_read_tokens": 900},
        {"input": 100, "input_cache_read": 900, "output": 10, "output_reasoning": 40, "total": 1050},
        {
            "promptTokenCount": 1000,
            "cachedContentTokenCount": 900,
            "candidatesTokenCount": 10,
            "thoughtsTokenCount": 40,
        },
    ],
    ids=[
        "openai",
        "responses",
        "anthropic",
        "bedrock",
        "mlflow",
        "litellm",
        "langchain",
        "pydantic",
        "langfuse",
        "gemini",
    ],
)
def test_tokens_are_counted_as_their_makers_define_them(usage):
    for row in ({"answer": "Yes.", "usage": usage}, {"response": SAID | {"usageMetadata": usage}}):
        read = parse_answer(row, "a").usage
        assert (read.prompt_tokens, read.completion_tokens, read.cached_tokens) == (1000, 50, 900)


def returned(value):
    return parse_answer(as_reply(value), "a")


def chunk(text, end=None):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": end}]}


def test_a_vendors_stream_is_joined_and_one_that_was_cut_off_is_refused():
    pieces = [chunk("At "), chunk("07:40."), chunk(None, "stop"), {"choices": [], "usage": {"prompt_tokens": 9}}]
    answer = returned(Streamed(pieces))
    assert (answer.answer, answer.usage.prompt_tokens) == ("At 07:40.", 9)
    with pytest.raises(DataError, match="stopped before"):
        returned(Streamed(pieces[:2]))


def test_the_events_that_anthropics_helper_adds_do_not_repeat_the_text():
    usage = {"input_tokens": 110, "cache_read_input_tokens": 47_000, "cache_creation_input_tokens": 500}
    events = [
        {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}},
        {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Now."}},
        {"type": "text", "text": "Now.", "snapshot": "Now."},
        {"type": "message_stop", "message": {"role": "assistant", "content": [{"type": "text", "text": "Now."}]}},
    ]
    answer = returned(Streamed(events))
    assert (answer.answer, answer.usage.prompt_tokens) == ("Now.", 47_610)


def test_geminis_grounding_may_come_before_the_last_piece():
    grounding = {
        "groundingChunks": [{"retrievedContext": {"title": "ferry.md", "text": FERRY}}],
        "groundingSupports": [{"segment": {"startIndex": 7, "endIndex": 16}, "groundingChunkIndices": [0]}],
    }
    parts = [{"text": "Maybe [9].", "thought": True}, {"text": "Café. At "}, {"text": "07:40."}]
    ends = [{}, {"groundingMetadata": grounding}, {"finishReason": "STOP"}]
    pieces = [{"candidates": [{"content": {"parts": [part]}} | end]} for part, end in zip(parts, ends, strict=True)]
    [cited] = (answer := returned(Streamed(pieces))).citations
    assert (answer.answer[cited.answer_start : cited.answer_end], answer.contexts[0].text) == ("At 07:40.", FERRY)
    with pytest.raises(DataError, match="stopped before"):
        returned(Streamed(pieces[:2]))


@pytest.mark.parametrize("mode", ["values", "updates", "messages", ["updates", "messages"]])
def test_a_graphs_stream_is_joined(mode):
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.graph import MessagesState, StateGraph

    usage = {"input_tokens": 5, "output_tokens": 1, "total_tokens": 6}
    said = [
        AIMessage("", tool_calls=[{"id": "c", "name": "search", "args": QUERY}], usage_metadata=usage),
        ToolMessage(FERRY, tool_call_id="c"),
        AIMessage("At 07:40.", usage_metadata=usage),
    ]
    nodes = [(f"n{at}", lambda _, each=each: {"messages": [each]}) for at, each in enumerate(said)]
    graph = StateGraph(MessagesState).add_sequence(nodes).set_entry_point("n0").compile()
    answer = returned(Streamed(list(graph.stream({"messages": [ASKED]}, stream_mode=mode))))
    assert (answer.answer, answer.contexts[0].text, answer.steps[0].query) == ("At 07:40.", FERRY, "ferry")
    assert answer.usage.prompt_tokens == 10


def test_a_data_frame_holds_contexts():
    from pandas import DataFrame

    frame = DataFrame({"id": ["7"], "text": [FERRY]})
    assert returned(("Yes.", frame)).contexts[0].text == FERRY
    for value in (
        ("Yes [Data: Sources (7)].", {"sources": frame}),
        {"response": "Yes [Data: Sources (7)].", "context_data": {"sources": frame}},
    ):
        assert [each.outcome for each in check_citations(returned(value)).citations] == ["resolved"]


def test_a_haystack_pipelines_result():
    message = {"_role": "assistant", "_content": [{"text": "At 07:40."}], "_meta": {"usage": {"prompt_tokens": 9}}}
    found = {
        "retriever": {"documents": [{"content": BIKES}, {"content": FERRY}]},
        "ranker": {"documents": [{"content": FERRY}]},
    }
    answer = returned(found | {"llm": {"replies": [message]}})
    assert (answer.answer, [each.text for each in answer.contexts], answer.usage.prompt_tokens) == (
        "At 07:40.",
        [FERRY],
        9,
    )


def test_an_agents_result():
    usage = {"input_tokens": 9}
    items, parts = [ASKED, *responses(FERRY, False), SAID], [ASKED, *pydantic_ai(FERRY, False), SAID]
    run = SimpleNamespace(
        final_output="Now.", to_input_list=lambda: items, context_wrapper=SimpleNamespace(usage=usage)
    )
    for value in (run, SimpleNamespace(output="Now.", all_messages=lambda: parts, usage=usage)):
        answer = returned(value)
        assert (answer.answer, answer.contexts[0].text, len(answer.steps), answer.usage.prompt_tokens) == (
            "Now.",
            FERRY,
            1,
            9,
        )


class Hits:
    def __init__(self):
        self._rows, self.limit = [FERRY], 3


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (("Yes.", Hits()), "a Hits cannot be read"),
        ({"answer": "Yes.", "contexts": [Hits()]}, "a Hits cannot be read"),
        (("Yes.", object()), "a object cannot be read"),
        (Streamed([Hits()]), "a stream of Hits"),
        (Streamed([{"answer": "At", "done": False}, {"answer": " 7.", "done": True}]), "a stream of dict"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_type(value, named):
    with pytest.raises(DataError, match=named):
        returned(value)
