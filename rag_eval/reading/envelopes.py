"""Opens the `input` and `output` of trace exports such as Langfuse's, which hold whatever the application logged."""

from typing import Any

from rag_eval.reading import fields as f

_TEXT = ("answer", "response", "output", "result", "text", "content", "completion", "message")
_ASKED = (*f.QUESTION, "messages", "kwargs", "args", "text", "content", "message")


def open_question(value: Any) -> Any:
    written, value = value, f.try_structure(_unquote(value))
    if isinstance(value, dict):
        inner = f.pick(f.by_plain_name({key: item for key, item in value.items() if item}), _ASKED)
        # A system may be asked in JSON.
        return written if inner is None else open_question(inner)
    if isinstance(value, list):
        asked = [item for item in value if isinstance(item, dict) and item.get("role") in ("user", "human")]
        if asked or len(value) == 1:
            return open_question((asked or value)[-1])
    return value


def open_reply(value: Any) -> tuple[Any, dict[str, Any]]:
    """Return the reply's text, and the fields that were logged beside it."""
    parsed = f.try_structure(_unquote(value))
    if isinstance(parsed, dict):
        beside = f.by_plain_name(parsed)
        if name := next((name for name in (*_TEXT, *f.REFERENCE) if name in beside), None):
            text, deeper = open_reply(beside.pop(name))
            return text, deeper | beside
    return _unquote(value), {}


def _unquote(value: Any) -> Any:
    """Decode a value of a CSV export, which writes every logged one as JSON, strings included."""
    if isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == '"':
        parsed = f.try_structure(f"[{value}]")
        if isinstance(parsed, list) and len(parsed) == 1 and '"' not in value[1:-1].replace('\\"', ""):
            return parsed[0]
    return value
