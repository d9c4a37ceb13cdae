"""Reads a row that lists the turns of one conversation, such as `{"turns": ["Is there a ferry?", "When?"]}`."""

from typing import Any

from rag_eval.reading import fields as f

_LISTS = ("turns", "conversation", "script")
_SHARED = ("vars", "tags", "tag", "release")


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
    conversation = f.pick(own, ("conversation_id", "thread_id")) or name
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
