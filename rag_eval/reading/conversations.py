"""Reads a conversation as turns: a question, the agent's steps, what was retrieved, and the reply."""

import re
from dataclasses import dataclass
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.passages import context_items, in_message, in_tool_result
from rag_eval.records import Message

CONVERSATION = ("history", "vars", "conversation_id", "turn")
"""The fields that place a question or an answer in its conversation."""
_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "agent", "bot", "gpt", "model", "chatbot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "function_call_output"), "tool"),
    **dict.fromkeys(("function_call", "reasoning"), "step"),
}
_MAY_HOLD = {"messages", "conversation", "conversations", "turns", *f.QUESTION, "response", "output", "outputs"}
_SPEAKER = re.compile(r"^(user|human|assistant|ai|agent|bot): ?", re.IGNORECASE | re.MULTILINE)
_LISTS = ("turns", "conversation", "script")
_SHARED = ("vars", "tags", "tag", "release")


@dataclass
class _Turn:
    question: str
    history: list[dict[str, str]]
    reply: Any = None
    contexts: list[Any] | None = None
    reply_text: str = ""


def split_turns(row: dict[str, Any], default_id: str | None) -> list[dict[str, Any]]:
    """Return a row for the last turn, after one for each earlier turn from the first that retrieved something.

    The row's own id, reference, labels and contexts belong to its last turn. A row with no messages stays as it is.
    """
    if listed := listed_turns(row, default_id):
        return listed
    found = _transcript(row)
    turns = _turns(found[1]) if found else []
    if not found or not turns:
        return [row]
    own = {key: value for key, value in row.items() if key not in found[0]}
    named = f.by_plain_name(own)
    name = f.as_name(f.pick(named, f.ID), "id") or default_id
    shared = {key: named[key] for key in ("vars", "tags", "release") if key in named}
    conversation = f.pick(named, f.NAMES["conversation_id"]) or (name if len(turns) > 1 else None)
    rows = []
    earlier: list[Any] = []
    for number, turn in enumerate(turns, 1):
        flat: dict[str, Any] = {"question": turn.question, "history": turn.history, "earlier_contexts": list(earlier)}
        flat |= {"conversation_id": conversation, "turn": number if conversation else None}
        flat |= {"response": turn.reply}
        # A follow-up that is answered with no new search has retrieved nothing, which is not to have lost the record.
        flat["contexts"] = turn.contexts if turn.contexts is not None or not earlier else []
        if number == len(turns):
            rows.append(_with_own(flat, own, named) | ({"id": name} if name else {}))
        elif turn.reply is not None and (turn.contexts is not None or earlier):
            rows.append(shared | flat | {"id": f"{name}#turn-{number}"})
        earlier += turn.contexts or []
    return rows


def _with_own(flat: dict[str, Any], own: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    """Add to a row what its last turn says, except where the row says it itself."""
    said = {
        "response": f.RESPONSE,
        "contexts": (*f.CONTEXTS, "context"),
        "question": ("question",),
    }
    added = {key: value for key, value in flat.items() if value is not None}
    added = {key: value for key, value in added.items() if f.pick(named, said.get(key, (key,))) is None}
    return {key: value for key, value in own.items() if f.plain_name(key) not in added} | added


def _transcript(row: dict[str, Any]) -> tuple[list[str], list[Any]] | None:
    """Find the row's messages, and the keys that hold them. An agent's output repeats its input and goes on."""
    lists: dict[str, Any] = {}
    for key, value in row.items():
        name = f.plain_name(key)
        if name in _MAY_HOLD and not isinstance(value := f.try_structure(value), str):
            value = value.get("messages") if isinstance(value, dict) else value
            if isinstance(value, list) and value and all(_opened(item)[0] for item in value):
                lists[key] = value
    asking = [key for key, messages in lists.items() if any(_opened(item)[0] == "user" for item in messages)]
    if not asking:
        return None
    longest = max(asking, key=lambda key: len(lists[key]))
    # A response that is a list of messages holds the tool calls and the reply alone.
    following = [key for key in lists if key not in asking and any(_opened(item)[0] == "tool" for item in lists[key])]
    return [*asking, *following], [*lists[longest], *(item for key in following for item in lists[key])]


def _turns(messages: list[Any]) -> list[_Turn]:
    turns: list[_Turn] = []
    said: list[dict[str, str]] = []
    for item in messages:
        role, message = _opened(item)
        text, results = _content(message)
        if role == "tool":
            results = [message.get("artifact") or message.get("output") or message.get("content")]
        elif role == "user" and not results:
            if turns and turns[-1].reply is not None:
                said.append({"role": "assistant", "content": turns[-1].reply_text})
            turns.append(_Turn(text, list(said)))
            said.append({"role": "user", "content": text})
        elif role == "assistant" and not turns and text:
            said.append({"role": role, "content": text})
        if turns:
            _take(turns[-1], role, message, text, results)
    return turns


def _take(turn: _Turn, role: str | None, message: dict[str, Any], text: str, results: list[Any]) -> None:
    retrieved = [context_items(in_tool_result(result)) for result in results]
    if role == "assistant" and (own := in_message(message)) is not None:
        retrieved.append(context_items(own))
    if retrieved:
        turn.contexts = [*(turn.contexts or []), *(item for items in retrieved for item in items)]
    if results:
        turn.reply = None  # "Let me look that up" is not the reply.
    if role == "assistant" and text and not message.get("tool_calls"):
        blocks = message.get("content")
        is_cited = message.get("annotations") or any(
            isinstance(block, dict) and (block.get("citations") or block.get("annotations"))
            for block in (blocks if isinstance(blocks, list) else ())
        )
        turn.reply, turn.reply_text = message | {"role": "assistant"} if is_cited else text, text


def _opened(item: Any) -> tuple[str | None, dict[str, Any]]:
    """Return a message's role and fields, in whichever way its library wrote it."""
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str):
        item = {"role": item[0], "content": item[1]}
    if not isinstance(item, dict):
        return None, {}
    # LangChain's serialised forms.
    inner: dict[str, Any] = next((item[key] for key in ("kwargs", "data") if isinstance(item.get(key), dict)), {})
    kind = item["id"][-1] if inner and isinstance(item.get("id"), list) and item["id"] else None
    message = item | inner
    labels = (*(message.get(key) for key in ("role", "speaker", "from", "sender", "type")), kind, item.get("__class__"))
    names = (label.lower().removesuffix("chunk").removesuffix("message") for label in labels if isinstance(label, str))
    return next((_ROLES[name] for name in names if name in _ROLES), None), message


def _content(message: dict[str, Any]) -> tuple[str, list[Any]]:
    """Return a message's text, and the results of tools among its blocks."""
    content = f.pick(message, ("content", "text", "value", "message", "parts", "blocks"))
    blocks = content if isinstance(content, list) else [content]
    results = [b.get("content") for b in blocks if isinstance(b, dict) and b.get("type") == "tool_result"]
    texts = [block.get("text") if isinstance(block, dict) else block for block in blocks]
    return "".join(text for text in texts if isinstance(text, str)), results


def read_history(value: Any) -> list[Message]:
    """Read earlier turns: messages, pairs of a question and its answer, or lines that start with `User:`."""
    value = f.try_structure(value)
    if isinstance(value, str) and _SPEAKER.match(value):
        pieces = _SPEAKER.split(value)
        value = [[role, text.strip()] for role, text in zip(pieces[1::2], pieces[2::2], strict=True)]
    if not isinstance(value, list):
        return []
    messages = []
    for number, item in enumerate(value, 1):
        role, message = _opened(item)
        if role in ("user", "assistant", "system") and (text := _content(message)[0]):
            messages.append(Message.model_validate({"role": role, "content": text}))
        elif role is None and isinstance(item, dict) and ("role" in item or "content" in item):
            raise DataError(f"history: message {number} needs a role of user, assistant or system")
        elif role is None:
            messages += _exchange(item)
    return messages


def _exchange(item: Any) -> list[Message]:
    if isinstance(item, dict):
        # Prompt flow keeps the two sides apart.
        sides = {key: text for side in ("inputs", "outputs") for key, text in _as_object(item.get(side)).items()}
        named = f.by_plain_name(item) | sides
        asked = f.pick(named, ("user", "human", *f.QUESTION))
        item = [asked, f.pick(named, ("assistant", "ai", "bot", "answer", "chat_output", *f.RESPONSE))]
    if not (isinstance(item, list) and len(item) == 2 and all(isinstance(text, str) for text in item)):
        return []
    return [Message(role="user", content=item[0]), Message(role="assistant", content=item[1])]


def _as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def conversation_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that questions and answers share: history, vars, conversation_id and turn."""
    history = read_history(given) if (given := f.pick(fields, f.HISTORY)) else []
    conversation, turn = f.pick(fields, f.NAMES["conversation_id"]), f.pick(fields, ("turn",))
    counted = sum(message.role == "user" for message in history) + 1 if history else None
    found = {
        "history": history,
        "vars": f.nested(fields, "vars"),
        "conversation_id": f.as_name(conversation, "conversation_id") if isinstance(conversation, str | int) else None,
        "turn": int(whole[1]) if (whole := re.fullmatch(r"\s*([0-9]{1,6})(?:[.,]0+)?\s*", str(turn))) else counted,
    }
    return {name: value for name, value in found.items() if value not in (None, [], {})}


def listed_turns(row: dict[str, Any], default_id: str | None) -> list[dict[str, Any]]:
    """Return a row for each turn, or none if the row is of another kind. The row's own fields go to the last turn."""
    key = next((key for key in row if f.plain_name(key) in _LISTS), None)
    items = f.try_structure(row[key]) if key else None
    if not isinstance(items, list) or not items or not all(map(_is_turn, items)):
        return []
    own = f.by_plain_name({name: value for name, value in row.items() if name != key})
    if f.pick(own, f.QUESTION) is not None:
        return []
    name = f.as_name(f.pick(own, f.ID), "id") or default_id
    shared = {name: own[name] for name in _SHARED if name in own}
    conversation = f.pick(own, f.NAMES["conversation_id"]) or name
    return [
        (own if number == len(items) else shared)
        | {"id": f"{name}#turn-{number}", "conversation_id": conversation, "turn": number}
        | ({"question": item} if isinstance(item, str) else item)
        for number, item in enumerate(items, 1)
    ]


def _is_turn(item: Any) -> bool:
    if isinstance(item, dict):
        return "role" not in item and isinstance(f.pick(f.by_plain_name(item), f.QUESTION), str)
    return isinstance(item, str)
