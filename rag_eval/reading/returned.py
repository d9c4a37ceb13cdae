"""Reads what a RAG system's function returns, or streams, as a row. No framework is imported to recognise its own."""

import inspect
import operator
from collections.abc import AsyncIterator, Iterator, Mapping
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.in_memory import as_data
from rag_eval.reading.messages import opened, read_turns, text_in
from rag_eval.reading.usage import add_up, usage_of_reply
from rag_eval.records import Answer, names_of

_REPLY_KEYS = frozenset({"answer", "result", "reply", "messages", *f.RESPONSE})
_GROUNDING = ("grounding_chunks", "grounding_supports")
_ASKED = {"role": "user", "content": ""}


class Streamed(NamedTuple):
    """The pieces of a stream that has ended. They are joined later, so that our failure is not the function's."""

    pieces: list[Any]


def drained(reply: Any) -> object:
    """Read a streamed reply to its end."""
    if isinstance(reply, Iterator):
        return Streamed(list(reply))
    if _is_llamaindex_stream(reply) and not is_async_stream(reply):
        return {"response": "".join(reply.response_gen), "source_nodes": reply.source_nodes}
    return reply


async def drained_async(reply: Any) -> object:
    if isinstance(reply, AsyncIterator):
        return Streamed([piece async for piece in reply])
    if _is_agents_stream(reply):
        async for _ in reply.stream_events():
            pass
    elif is_async_stream(reply):
        text = "".join([piece async for piece in reply.async_response_gen()])
        return {"response": text, "source_nodes": reply.source_nodes}
    return drained(reply)


def is_async_stream(reply: object) -> bool:
    held = getattr(reply, "__dict__", {})
    streams = (reply, held.get("response_gen"), held.get("achat_stream"))
    return any(isinstance(stream, AsyncIterator) for stream in streams) or _is_agents_stream(reply)


def _is_agents_stream(reply: object) -> bool:
    return hasattr(reply, "stream_events") and getattr(reply, "is_complete", None) is False


def _is_llamaindex_stream(value: object) -> bool:
    held = getattr(value, "__dict__", {})
    return not held.get("response") and any(held.get(name) for name in ("response_gen", "chat_stream", "achat_stream"))


def as_passages(value: Any) -> Any:
    """Return the passages if they are all that a function gave: a list of them, or a row with nothing else."""
    if isinstance(value, Mapping):
        only = next(iter(value)) if len(value) == 1 else None
        return as_data(value[only]) if only in names_of(Answer)["contexts"].all else None
    return as_data(value) if isinstance(value, list) else None


def as_reply(value: Any) -> dict[str, Any]:
    """Return what a RAG system's function gave as a row of recorded answers."""
    if isinstance(value, Streamed):
        return as_reply(_joined(value.pieces))
    if type(value).__name__ == "GraphOutput":  # LangGraph's, around the graph's state
        return as_reply(value.value)
    if type(value) is tuple and len(value) == 2:
        return as_reply(value[0]) | {"contexts": as_data(value[1])}
    if isinstance(value, Iterator) or _is_llamaindex_stream(value) or is_async_stream(value):
        # Reading it here would take it from the user who is waiting for it.
        raise DataError("it is a stream; give the text once the stream has ended")
    if isinstance(value, str):
        return {"answer": value}
    if row := _from_llamaindex(value) or _from_an_agent(value):
        return row
    data = as_data(value)
    if not isinstance(data, dict) or data.keys() == {"__class__"}:
        found = "None" if value is None else f"a {type(value).__name__}"
        alone = "; to score passages alone, set `rag.metrics: [spans]`" * isinstance(value, list)
        raise DataError(f'it is {found}; give the answer as text, or {{"answer": ..., "contexts": [...]}}{alone}')
    if _REPLY_KEYS.isdisjoint(data) and (row := _from_haystack(data)):
        return row
    if _REPLY_KEYS.isdisjoint(data) and ("role" in data or not isinstance(value, Mapping)):
        # It is a model's message or completion, and not a row that holds one.
        return {"answer": data | ({"type": "ai"} if data.get("type") == "AIMessageChunk" else {})}
    messages = f.list_of(data, "messages")
    # A graph that takes its question under another key lists only what it did about it.
    return data | {"messages": [_ASKED, *messages]} if messages and not read_turns(messages) else data


def _from_llamaindex(value: Any) -> dict[str, Any] | None:
    """Read the response of an engine or an agent, without the rest of its tools' raw output."""
    if not type(value).__module__.startswith("llama_index.") or not hasattr(value, "response"):
        return None
    row: dict[str, Any] = {"response": str(value) if value.response else ""}
    if hasattr(value, "source_nodes"):
        return row | {"source_nodes": as_data(value.source_nodes)}
    steps = []
    for call in getattr(value, "tool_calls", ()):
        output = getattr(call, "tool_output", None)
        results = output and as_data(getattr(output.raw_output, "source_nodes", None) or output.content)
        error = output and output.is_error and output.content
        steps.append({"name": call.tool_name, "query": as_data(call.tool_kwargs), "results": results, "error": error})
    return row | {"steps": steps}


def _from_an_agent(value: Any) -> dict[str, Any] | None:
    """Read the Agents SDK's `RunResult`, or Pydantic AI's `AgentRunResult`."""
    if hasattr(value, "to_input_list") and hasattr(value, "final_output"):
        messages, output, usage = value.to_input_list(), value.final_output, value.context_wrapper.usage
    elif hasattr(value, "all_messages") and hasattr(value, "output"):
        messages, output, usage = value.all_messages(), value.output, value.usage
    else:
        return None
    row = {"messages": as_data(messages), "usage": as_data(usage() if inspect.ismethod(usage) else usage)}
    last = read_turns(row["messages"])[-1:]
    # The message that holds the same text may hold its citations too.
    if not last or last[0].reply_text != output:
        row["response"] = as_data(output)
    return row if last and last[0].steps else row | {"steps": []}


def _from_haystack(result: dict[str, Any]) -> dict[str, Any] | None:
    """Read a pipeline's result, which holds each component's outputs under its name, in the order in which they ran."""
    outputs = {name: found for component in f.objects(result) for name, found in component.items()}
    if len(f.objects(result)) < len(result) or not (outputs.get("replies") or outputs.get("answers")):
        return {"messages": outputs["messages"]} if "last_message" in outputs and "messages" in outputs else None
    replies = f.list_of(outputs, "replies")[:1]
    usage = add_up(map(usage_of_reply, replies or f.list_of(outputs, "answers")[:1]))
    if answers := f.list_of(outputs, "answers"):
        row: dict[str, Any] = {"response": {"answers": answers}}
    else:
        row = {"response": text_in(opened(replies[0])[1]) if isinstance(replies[0], dict) else replies[0]}
    return row | {"contexts": outputs.get("documents"), "usage": usage}


def _joined(pieces: list[Any]) -> object:
    """Return the reply that a stream's pieces make up."""
    texts, others = [p for p in pieces if isinstance(p, str)], [p for p in pieces if not isinstance(p, str)]
    if not others:
        return "".join(texts)
    if texts and all(isinstance(piece, dict) for piece in others):  # words, and their sources beside them
        return reduce(operator.or_, others, {"answer": "".join(texts)})
    if all(hasattr(piece, "delta") and hasattr(piece, "raw") for piece in pieces):  # LlamaIndex's
        return "".join(piece.delta or "" for piece in pieces)
    if all(type(piece).__name__.endswith(("MessageChunk", "AddableDict")) for piece in pieces):  # LangChain's
        return reduce(operator.add, pieces)
    if (reply := _from_langgraph(pieces) or _from_a_vendor(as_data(pieces))) is None:
        kinds = " and ".join(dict.fromkeys(type(piece).__name__ for piece in pieces))
        raise DataError(f"it is a stream of {kinds}, which cannot be joined; yield text, or return the whole reply")
    return reply


def _from_a_vendor(events: list[Any]) -> dict[str, Any] | None:
    """Join the stream of OpenAI's two APIs, Anthropic or Gemini. One that was cut off gives no answer."""
    kinds = [f.get(event, "type") for event in events]
    usage: dict[str, Any] = {}
    for event in events:
        counts = f.get(event, "usage") or f.get(event, "usage_metadata") or f.get(event, "message", "usage") or {}
        usage |= {name: count for name, count in counts.items() if count is not None}
    if choices := [choice for event in events for choice in f.list_of(event, "choices") if not f.get(choice, "index")]:
        reply: Any = "".join(f.text_of(f.get(choice, "delta"), "content") or "" for choice in choices)
        is_whole = any(f.get(choice, "finish_reason") for choice in choices)
    elif "response.created" in kinds:
        reply, is_whole = events[-1].get("response"), kinds[-1] == "response.completed"
    elif "message_start" in kinds:
        # The SDK's helper adds events of its own, which repeat the text.
        reply = [event for event in events if f.get(event, "type") in ("content_block_start", "content_block_delta")]
        is_whole = "message_stop" in kinds
    elif any(isinstance(event, dict) and "candidates" in event for event in events):
        candidates = [each for event in events for each in f.list_of(event, "candidates")[:1]]
        parts = [part for each in candidates for part in f.list_of(each, "content", "parts") if not part.get("thought")]
        # Any piece may bring more of the grounding, whose numbers and offsets count through the whole reply.
        pieces = [f.get(each, "grounding_metadata") for each in candidates]
        grounding = {key: [item for piece in pieces for item in f.list_of(piece, key)] for key in _GROUNDING}
        text = "".join(f.text_of(part, "text") or "" for part in parts)
        reply = {"content": {"parts": [{"text": text}]}, "grounding_metadata": any(grounding.values()) and grounding}
        is_whole = any(f.get(each, "finish_reason") for each in candidates)
    else:
        return None
    if not is_whole:
        raise DataError("its stream stopped before the model had finished")
    return {"answer": reply, "usage": usage}


def _from_langgraph(pieces: list[Any]) -> Any:
    """Join a graph's stream of `values`, `updates` or `messages`, or of several of them, or its events."""
    modes: dict[str, list[Any]] = {}
    for piece in pieces:
        if isinstance(piece, dict) and {"type", "ns", "data"} <= piece.keys():
            piece = piece["type"], piece["data"]
        mode, data = piece if type(piece) is tuple and len(piece) == 2 and isinstance(piece[0], str) else ("", piece)
        modes.setdefault(mode, []).append(data)
    pieces = next((modes[mode] for mode in ("values", "updates", "messages", "") if mode in modes), [None])
    if all(type(piece) is tuple and hasattr(piece[0], "content") for piece in pieces):
        runs = groupby((piece[0] for piece in pieces), lambda message: message.id or id(message))
        return {"messages": [reduce(operator.add, chunks) for _, chunks in runs]}
    if not all(isinstance(piece, dict) for piece in pieces):
        return None
    if pieces[-1].get("event") == "on_chain_end":
        return f.get(pieces[-1], "data", "output")
    updates = [update for piece in pieces for update in piece.values()]
    if all(isinstance(update, dict | None) for update in updates) and any(updates):
        messages = [each for update in updates for each in f.as_list(f.get(update, "messages"), "messages")]
        return reduce(operator.or_, filter(None, updates)) | ({"messages": messages} if messages else {})
    # Each is the whole state so far. The first holds no reply yet, as a piece of one would.
    is_state = _REPLY_KEYS.isdisjoint(pieces[0].keys() - {"messages"}) and pieces[0].keys() <= pieces[-1].keys()
    return pieces[-1] if is_state and not _REPLY_KEYS.isdisjoint(pieces[-1]) else None
