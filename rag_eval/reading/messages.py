"""Reads chat messages as turns, in whichever way a vendor or a framework wrote them.

It knows the messages of OpenAI (both APIs), Anthropic, Gemini, Bedrock, LangChain, Haystack, Pydantic AI, Vercel and
OpenTelemetry's GenAI conventions. All of them are a role and some blocks: text, calls of tools, and their results.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading import products
from rag_eval.reading.passages import context_items
from rag_eval.reading.steps import Call, is_step, outcome
from rag_eval.reading.usage import Counts, usage_of_reply

_CALLS = {"tool_use", "server_tool_use", "tool_call", "function_call", "custom_tool_call", "builtin_tool_call"}
# OpenAI runs these itself, so the call holds its own result.
_HOSTED = {"file_search_call", "web_search_call", "mcp_call"}
_RESULTS = {
    *("tool_result", "tool_return", "tool_call_response", "tool_call_result", "function_call_output"),
    *("function_response", "custom_tool_call_output", "builtin_tool_return", "retry_prompt", "tool_error"),
}
_TEXTS = {"", "text", "input_text", "output_text", "user_prompt"}
_ROLES = {
    **dict.fromkeys(("user", "human", "customer", "request"), "user"),
    **dict.fromkeys(("assistant", "ai", "agent", "bot", "gpt", "model", "chatbot", "response"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
    # The Responses API lists these beside the messages.
    **dict.fromkeys((*_CALLS, *_HOSTED, *_RESULTS, "reasoning", "mcp_list_tools"), "block"),
}
_CONTENT = ("content", "_content", "text", "value", "message", "parts", "blocks")
_CALL_ID = ("tool_call_id", "tool_use_id", "call_id", "id")


@dataclass
class Turn:
    """A user's message, and all that was done to answer it."""

    question: str
    history: list[dict[str, str]]
    reply: Any = None
    """The reply's text, or its whole message where that holds citations."""
    reply_text: str = ""
    contexts: list[Any] | None = None
    """What the reply's own message records as retrieved."""
    steps: list[Call] | None = None
    usage: list[Counts] = field(default_factory=list)
    _waiting: list[tuple[Any, Call]] = field(default_factory=list)

    def take(self, role: str | None, message: dict[str, Any]) -> None:
        text = ""
        if role == "assistant":
            with suppress(DataError):
                self.usage.append(usage_of_reply(message))
            if (own := _retrieved(message)) is not None:
                self.contexts = [*(self.contexts or []), *context_items(own)]
            # A message with an empty list of calls shows that calls would have been recorded.
            self.steps = [] if self.steps is None and message.get("tool_calls") == [] else self.steps
        for kind, block in blocks_of(role, message):
            if kind in _TEXTS:
                text += _text(block)
            elif kind in _CALLS or kind in _HOSTED or kind in _RESULTS:
                self._take_tool(kind, block)
                text, self.reply = "", None  # "Let me look that up" is not the reply.
        if role == "assistant" and text:
            blocks = f.objects(message.get("content"))
            is_cited = message.get("annotations") or any(b.get("citations") or b.get("annotations") for b in blocks)
            self.reply, self.reply_text = message | {"role": "assistant"} if is_cited else text, text

    def _take_tool(self, kind: str, block: dict[str, Any]) -> None:
        fields = f.by_plain_name(block | f.nested(block, "function") | f.nested(block, "origin"), strict=False)
        key, name = f.pick(fields, _CALL_ID), f.pick(fields, ("tool_name", "name"))
        if kind == "retry_prompt" and not name:  # Pydantic AI asks again for output that did not validate.
            return
        waiting = [pair for pair in self._waiting if kind in _RESULTS]
        pair = next((pair for pair in waiting if pair[0] == key), None)
        pair = pair or next((pair for pair in waiting if name in (None, pair[1]["name"])), None)
        if pair:
            self._waiting = [other for other in self._waiting if other is not pair]
            call = pair[1]
        else:
            asked = f.pick(fields, ("arguments", "args", "input", "queries")) or f.get(fields, "action", "query")
            call = {"name": str(name or (kind.removesuffix("_call") if kind in _HOSTED else "tool")), "query": asked}
            self.steps = [*(self.steps or []), *([call] if is_step(call["name"]) else [])]
        if kind in _CALLS:
            self._waiting.append((key, call))
            return
        has_failed = kind in ("retry_prompt", "tool_error") or fields.get("status") in ("error", "failed")
        # Pydantic AI has five outcomes other than success, and none of them gives a result.
        has_failed = has_failed or bool(fields.get("is_error")) or fields.get("outcome") not in (None, "success")
        given = (fields.get(name) for name in ("content", "output", "result", "results", "response"))
        result = (not has_failed and fields.get("artifact")) or next((each for each in given if each is not None), None)
        call |= outcome(result, fields.get("error") or has_failed)


def _retrieved(message: dict[str, Any]) -> Any:
    """Return what an assistant's message records as retrieved, if anything."""
    context, reference = message.get("context"), message.get("reference")
    if isinstance(context, dict) and "citations" in context:
        return products.on_your_data(context)
    if isinstance(reference, dict | list):
        return products.ragflow(reference)
    return f.pick({f.plain_name(key): value for key, value in message.items()}, (*f.CONTEXTS, "sources", "context"))


def read_turns(messages: list[Any]) -> list[Turn]:
    turns: list[Turn] = []
    said: list[dict[str, str]] = []
    for role, message in map(opened, messages):
        if role == "user" and not any(kind in _RESULTS for kind, _ in blocks_of(role, message)):
            if turns and turns[-1].reply is not None:
                said.append({"role": "assistant", "content": turns[-1].reply_text})
            turns.append(Turn(text_in(message), list(said)))
            said.append({"role": "user", "content": turns[-1].question})
        elif turns:
            turns[-1].take(role, message)
        elif role == "assistant" and (text := text_in(message)):
            said.append({"role": role, "content": text})
    return turns


def as_one_turn(messages: Any) -> Turn:
    """Read what a model or an agent said and did, with no question before it."""
    turn = Turn("", [])
    for role, message in map(opened, messages if isinstance(messages, list) else [messages]):
        turn.take(role, message)
    return turn


def opened(item: Any) -> tuple[str | None, dict[str, Any]]:
    """Return a message's role and fields. The role is None for something that is no message."""
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str):
        item = {"role": item[0], "content": item[1]}
    if not isinstance(item, dict):
        return None, {}
    # LangChain's serialised forms.
    inner: dict[str, Any] = next((item[key] for key in ("kwargs", "data") if isinstance(item.get(key), dict)), {})
    kind = item["id"][-1] if inner and isinstance(item.get("id"), list) and item["id"] else None
    message = item | inner
    labels = (*map(message.get, ("role", "_role", "speaker", "from", "sender", "type", "kind", "__class__")), kind)
    names = (str(label).strip().lower().removesuffix("chunk").removesuffix("message") for label in labels if label)
    return next((_ROLES[name] for name in names if name in _ROLES), None), message


def text_in(message: dict[str, Any]) -> str:
    return "".join(_text(block) for kind, block in blocks_of(None, message) if kind in _TEXTS)


def has_tool_results(messages: list[Any]) -> bool:
    return any(kind in _RESULTS for role, message in map(opened, messages) for kind, _ in blocks_of(role, message))


def blocks_of(role: str | None, message: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each part of a message with its kind, such as `text`, `tool_call` or `reasoning`."""
    content = [message] if role == "block" else f.pick(message, _CONTENT)
    blocks = list(map(_block, content if isinstance(content, list) else [content]))
    if role == "tool" and not any(kind in _RESULTS for kind, _ in blocks):
        blocks = [("tool_result", {"content": content} | message)]
    yield from blocks
    # LangChain lists a call twice, if the vendor had it among its blocks.
    if not any(kind in _CALLS for kind, _ in blocks):
        yield from (("tool_call", call) for call in f.objects(message.get("tool_calls")))


def _block(item: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(item, dict):
        return "text", {"text": item}
    if kind := f.text_of(item, "type", "part_kind", "block_type"):
        return f.plain_name(kind), item
    # Gemini, Bedrock and Haystack file a block under its kind.
    for key, inner in item.items():
        if isinstance(inner, dict) and (name := f.plain_name(key)) in _CALLS | _RESULTS:
            return name, inner
    kind = "tool_result" if "origin" in item else "tool_call" if "tool_name" in item else ""
    return "reasoning" if item.get("thought") else kind, item


def _text(block: dict[str, Any]) -> str:
    return f.text_of(block, "text", "content") or ""
