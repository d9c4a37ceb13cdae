"""Reads chat messages as turns, and makes a row of each turn with the earlier ones as its history.

It knows the messages of OpenAI (both APIs), Anthropic, Gemini, Bedrock, LangChain, Haystack, Pydantic AI, Vercel and
OpenTelemetry's GenAI conventions. All of them are a role and some blocks: text, calls of tools, and their results.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.formats import on_your_data, ragflow
from rag_eval.reading.passages import context_items
from rag_eval.reading.steps import Call, is_step, outcome
from rag_eval.reading.usage import Counts, add_up, usage_of_reply
from rag_eval.records import Message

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
_MAY_HOLD = {"messages", "conversation", "conversations", "turns", "all_messages", "response", "output", "outputs"}
_MAY_HOLD |= {*f.QUESTION}
_IN_A_CONVERSATION = {*f.HISTORY, *f.NAMES["conversation_id"], "turn", "vars"}
_SPEAKER = re.compile(r"^(user|human|assistant|ai|agent|bot): ?", re.IGNORECASE | re.MULTILINE)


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
        for kind, block in _blocks_of(role, message):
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
        return on_your_data(context)
    if isinstance(reference, dict | list):
        return ragflow(reference)
    return f.pick({f.plain_name(key): value for key, value in message.items()}, (*f.CONTEXTS, "sources", "context"))


def read_turns(messages: list[Any]) -> list[Turn]:
    turns: list[Turn] = []
    said: list[dict[str, str]] = []
    for role, message in map(opened, messages):
        if role == "user" and not any(kind in _RESULTS for kind, _ in _blocks_of(role, message)):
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
    return "".join(_text(block) for kind, block in _blocks_of(None, message) if kind in _TEXTS)


def has_tool_results(messages: list[Any]) -> bool:
    return any(kind in _RESULTS for role, message in map(opened, messages) for kind, _ in _blocks_of(role, message))


def _blocks_of(role: str | None, message: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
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


def split_turns(row: dict[str, Any], default_id: str | None) -> list[dict[str, Any]]:
    """Return a row for the last turn, after one for each earlier turn from the first that retrieved something.

    The row's own id, reference, labels and contexts belong to its last turn. A row with no messages stays as it is.
    """
    keys, messages = _transcript(row)
    turns, (key, listed) = read_turns(messages), _listed_turns(row)
    if not turns and not listed:
        return [row]
    own = {name: value for name, value in row.items() if name not in ([key] if listed else keys)}
    named = f.by_plain_name(own)
    name = f.as_name(f.pick(named, f.ID), "id") or default_id
    shared = {key: named[key] for key in ("vars", "tags", "tag", "release") if key in named}
    conversation = f.pick(named, f.NAMES["conversation_id"]) or (name if listed or len(turns) > 1 else None)
    rows = []
    for number, flat in enumerate(listed or _as_rows(turns), 1):
        place = {"id": f"{name}#turn-{number}", "conversation_id": conversation, "turn": conversation and number}
        if listed:
            rows.append((named if number == len(listed) else shared) | place | flat)
        elif number == len(turns):
            rows.append(_with_own(place | flat | {"id": None}, own, named) | ({"id": name} if name else {}))
        elif flat["response"] is not None and (flat["contexts"] is not None or flat["steps"]):
            rows.append(shared | place | flat)
    return rows


def _as_rows(turns: list[Turn]) -> Iterator[dict[str, Any]]:
    earlier: list[Any] = []
    for turn in turns:
        # A follow-up that is answered with no new search has retrieved nothing, which is not to have lost the record.
        contexts = turn.contexts if turn.contexts is not None or turn.steps or not earlier else []
        asked = {"question": turn.question, "history": turn.history, "earlier_contexts": list(earlier)}
        usage = add_up(turn.usage) or None
        yield asked | {"response": turn.reply, "contexts": contexts, "steps": turn.steps, "usage": usage}
        earlier += turn.contexts or [result for step in turn.steps or () for result in step.get("results", ())]


def _with_own(flat: dict[str, Any], own: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    """Add to a row what its last turn says, except where the row says it itself."""
    said = {"response": f.RESPONSE, "contexts": (*f.CONTEXTS, "context"), "usage": f.NAMES["usage"]}
    added = {key: flat[key] for key in flat if flat[key] is not None and f.pick(named, said.get(key, [key])) is None}
    return {key: value for key, value in own.items() if f.plain_name(key) not in added} | added


def _transcript(row: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """Find the row's messages, and the keys that hold them. An agent's output repeats its input and goes on."""
    lists: dict[str, Any] = {}
    for key, value in row.items():
        if f.plain_name(key) in _MAY_HOLD and not isinstance(value := f.try_structure(value), str):
            value = value.get("messages") if isinstance(value, dict) else value
            if isinstance(value, list) and value and all(opened(item)[0] for item in value):
                lists[key] = value
    asking = [key for key, messages in lists.items() if any(opened(item)[0] == "user" for item in messages)]
    if not asking:
        return [], []
    longest = max(asking, key=lambda key: len(lists[key]))
    # A response that is a list of messages holds the tool calls and the reply alone.
    following = [key for key in lists if key not in asking and has_tool_results(lists[key])]
    return [*asking, *following], [*lists[longest], *(item for key in following for item in lists[key])]


def _read_history(value: Any) -> list[Message]:
    """Read earlier turns: messages, pairs of a question and its answer, or lines that start with `User:`."""
    value = f.try_structure(value)
    if isinstance(value, str) and _SPEAKER.match(value):
        pieces = _SPEAKER.split(value)
        value = [[role, text.strip()] for role, text in zip(pieces[1::2], pieces[2::2], strict=True)]
    if not isinstance(value, list):
        return []
    messages = []
    for number, item in enumerate(value, 1):
        role, message = opened(item)
        if role in ("user", "assistant", "system") and (text := text_in(message)):
            messages.append(Message.model_validate({"role": role, "content": text}))
        elif role is None and isinstance(item, dict) and ("role" in item or "content" in item):
            raise DataError(f"history: message {number} needs a role of user, assistant or system")
        elif role is None:
            messages += _exchange(item)
    return messages


def _exchange(item: Any) -> list[Message]:
    if isinstance(item, dict):
        # Prompt flow keeps the two sides apart.
        sides = {key: text for side in ("inputs", "outputs") for key, text in f.nested(item, side).items()}
        named = f.by_plain_name(item) | sides
        asked = f.pick(named, ("user", "human", *f.QUESTION))
        item = [asked, f.pick(named, ("assistant", "ai", "bot", "answer", "chat_output", *f.RESPONSE))]
    if not (isinstance(item, list) and len(item) == 2 and all(isinstance(text, str) for text in item)):
        return []
    return [Message(role="user", content=item[0]), Message(role="assistant", content=item[1])]


def conversation_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that questions and answers share: history, vars, conversation_id and turn."""
    if _IN_A_CONVERSATION.isdisjoint(fields):
        return {}
    history, conversation = _read_history(f.pick(fields, f.HISTORY)), f.pick(fields, f.NAMES["conversation_id"])
    turn = f.number_of(str(fields.get("turn")).strip().replace(",", ".").removesuffix(".00").removesuffix(".0"))
    found = {
        "history": history,
        "vars": f.nested(fields, "vars"),
        "conversation_id": f.as_name(conversation, "conversation_id") if isinstance(conversation, str | int) else None,
        "turn": sum(message.role == "user" for message in history) + 1 if turn is None and history else turn,
    }
    return {name: value for name, value in found.items() if value not in (None, [], {})}


def _listed_turns(row: dict[str, Any]) -> tuple[str | None, list[dict[str, Any]]]:
    """Return the key and the turns of a row such as `{"turns": ["Is there a ferry?", "When?"]}`."""
    key = next((key for key in row if f.plain_name(key) in ("turns", "conversation", "script")), None)
    items = f.try_structure(row[key]) if key else None
    if not isinstance(items, list) or f.pick(f.by_plain_name(row), f.QUESTION) is not None:
        return None, []
    turns = f.objects([{"question": item} if isinstance(item, str) else item for item in items])
    asked = [
        turn for turn in turns if "role" not in turn and isinstance(f.pick(f.by_plain_name(turn), f.QUESTION), str)
    ]
    return key, turns if len(asked) == len(items) else []
