"""Makes a row of each turn of a conversation, and reads the earlier turns that a row carries as its history."""

import re
from collections.abc import Iterator
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.messages import Turn, has_tool_results, opened, read_turns, text_in
from rag_eval.reading.usage import add_up
from rag_eval.records import Message

_MAY_HOLD = {"messages", "conversation", "conversations", "turns", "all_messages", "response", "output", "outputs"}
_MAY_HOLD |= {*f.QUESTION}
_IN_A_CONVERSATION = {*f.HISTORY, *f.NAMES["conversation_id"], "turn", "vars"}
_SPEAKER = re.compile(r"^(user|human|assistant|ai|agent|bot): ?", re.IGNORECASE | re.MULTILINE)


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
        yield asked | {
            "response": turn.reply,
            "contexts": contexts,
            "steps": turn.steps,
            "usage": add_up(turn.usage) or None,
        }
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
    if _IN_A_CONVERSATION.isdisjoint(fields):
        return {}
    history, conversation = read_history(f.pick(fields, f.HISTORY)), f.pick(fields, f.NAMES["conversation_id"])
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
