"""Turns Python objects into the JSON data that the readers take. No framework is imported to recognise its own."""

import dataclasses
import inspect
import math
from collections.abc import Iterator, Mapping, Set
from datetime import date, time
from enum import Enum
from os import PathLike, fspath
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading.fields import RESPONSE

# A retrieved node may carry its vector, and the whole of its neighbours.
_BULK = frozenset({"embedding", "relationships"})
_REPLY_KEYS = frozenset({"answer", "result", "reply", "messages", *RESPONSE})


def as_data(value: Any) -> Any:
    """Return dicts, lists, text and numbers for pydantic models, dataclasses, arrays, dates and the like."""
    if isinstance(value, Enum):
        return as_data(value.value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if (fields := _fields(value)) is not None:
        return {str(name): as_data(item) for name, item in fields.items()}
    if isinstance(value, list | tuple | Set | Iterator):
        return [as_data(item) for item in (sorted(value, key=str) if isinstance(value, Set) else value)]
    return _scalar(value)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, type):
        return None
    if hasattr(value, "model_fields_set"):
        # Of Leadline's own records, what was left out must stay out: no contexts recorded is not none retrieved.
        is_ours = type(value).__module__.startswith(("rag_eval.", "leadline."))
        return {
            name: item for name, item in value if name not in _BULK and (not is_ours or name in value.model_fields_set)
        }
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name, None) for name in names if name not in _BULK}
    return None


def _scalar(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' empty cells
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, PathLike):
        return fspath(value)
    if hasattr(value, "tolist"):
        return as_data(value.tolist())
    has_no_text = inspect.getattr_static(value, "__str__") is vars(object)["__str__"]
    if has_no_text and (attributes := getattr(value, "__dict__", None)):
        # Private attributes lead to clients and their keys.
        return {name: item for name, item in attributes.items() if isinstance(item, str | int) and name[0] != "_"}
    return str(value)


def as_rows(table: Any) -> list[Any]:
    """Return the rows of a list, a generator, a data frame of pandas or Polars, or a Hugging Face data set."""
    if hasattr(table, "to_dicts"):
        table = table.to_dicts()
    elif hasattr(table, "iterrows"):
        table = table.to_dict("records")
    if isinstance(table, Mapping | bytes) or not hasattr(table, "__iter__"):
        raise DataError(f"expected a path or a list of rows, but found a {type(table).__name__}")
    try:
        return [as_data(row) for row in table]
    except RecursionError:
        raise DataError("a row holds itself, or is nested too deeply") from None


def as_reply(value: Any) -> dict[str, Any]:
    """Return what a RAG system's function gave as a row of recorded answers."""
    if type(value) is tuple and len(value) == 2:
        return as_reply(value[0]) | {"contexts": as_data(value[1])}
    if isinstance(value, Iterator) or is_llamaindex_stream(value):
        # Reading it here would take it from the user who is waiting for it.
        raise DataError("it is a stream; give the text once the stream has ended")
    if isinstance(value, str):
        return {"answer": value}
    if (nodes := _source_nodes(value)) is not None:
        return {"response": str(value) if value.response else "", "source_nodes": as_data(nodes)}
    data = as_data(value)
    if not isinstance(data, dict):
        found = "None" if value is None else f"a {type(value).__name__}"
        raise DataError(f'it is {found}; give the answer as text, or {{"answer": ..., "contexts": [...]}}')
    if _REPLY_KEYS.isdisjoint(data) and ("role" in data or not isinstance(value, Mapping)):
        # It is a model's message or completion, and not a row that holds one.
        message = data | ({"type": "ai"} if data.get("type") == "AIMessageChunk" else {})
        return {"answer": message, "usage": data.get("usage") or data.get("usage_metadata")}
    return data


def is_llamaindex_stream(value: object) -> bool:
    held = getattr(value, "__dict__", {})
    return not held.get("response") and any(held.get(name) for name in ("response_gen", "chat_stream", "achat_stream"))


def _source_nodes(value: Any) -> list[Any] | None:
    """Return what a LlamaIndex engine retrieved, or an agent's tools did, without the rest of their raw output."""
    if not type(value).__module__.startswith("llama_index.") or not hasattr(value, "response"):
        return None
    outputs = (getattr(call, "tool_output", None) for call in getattr(value, "tool_calls", ()))
    holders = [value, *(output.raw_output for output in outputs if output)]
    found = [holder.source_nodes for holder in holders if hasattr(holder, "source_nodes")]
    return [node for nodes in found for node in nodes] if found else None
