"""Makes a row of each turn of a conversation, and reads the earlier turns that a row carries as its history."""

import re
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.messages import has_tool_results, opened, read_turns, text_in
from rag_eval.reading.usage import add_up
from rag_eval.records import Message

CONVERSATION = ("history", "vars", "conversation_id", "turn")
"""The fields that place a question or an answer in its conversation."""
_MAY_HOLD = {
    "messages",
    "conversation",
    "conversations",
    "turns",
    "all_messages",
    *f.QUESTION,
    "response",
    "output",
    "outputs",
}
_SPEAKER = re.compile(r"^(user|human|assistant|ai|agent|bot): ?", re.IGNORECASE | re.MULTILINE)
_LISTS = ("turns", "conversation", "script")
_SHARED = ("vars", "tags", "tag", "release")


def split_turns(row: dict[str, Any], default_id: str | None) -> list[dict[str, Any]]:
    """Return a row for the last turn, after one for each earlier turn from the first that retrieved something.

    The row's own id, reference, labels and contexts belong to its last turn. A row with no messages stays as it is.
    """
    if listed := _listed_turns(row, default_id):
        return listed
    found = _transcript(row)
    turns = read_turns(found[1]) if found else []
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
        flat |= {"response": turn.reply, "steps": turn.steps, "usage": add_up(turn.usage) or None}
        found_now = turn.contexts or [result for step in turn.steps or () for result in step.get("results", ())]
        has_searched = turn.contexts is not None or bool(turn.steps)
        # A follow-up that is answered with no new search has retrieved nothing, which is not to have lost the record.
        flat["contexts"] = turn.contexts if has_searched or not earlier else []
        if number == len(turns):
            rows.append(_with_own(flat, own, named) | ({"id": name} if name else {}))
        elif turn.reply is not None and (has_searched or earlier):
            rows.append(shared | flat | {"id": f"{name}#turn-{number}"})
        earlier += found_now
    return rows


def _with_own(flat: dict[str, Any], own: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    """Add to a row what its last turn says, except where the row says it itself."""
    said = {
        "response": f.RESPONSE,
        "contexts": (*f.CONTEXTS, "context"),
        "usage": f.NAMES["usage"],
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
            if isinstance(value, list) and value and all(opened(item)[0] for item in value):
                lists[key] = value
    asking = [key for key, messages in lists.items() if any(opened(item)[0] == "user" for item in messages)]
    if not asking:
        return None
    longest = max(asking, key=lambda key: len(lists[key]))
    # A response that is a list of messages holds the tool calls and the reply alone.
    following = [key for key in lists if key not in asking and has_tool_results(lists[key])]
    return [*asking, *following], [*lists[longest], *(item for key in following for item in lists[key])]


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


def _listed_turns(row: dict[str, Any], default_id: str | None) -> list[dict[str, Any]]:
    """Split a row such as `{"turns": ["Is there a ferry?", "When?"]}`. Its own fields go to the last turn."""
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
