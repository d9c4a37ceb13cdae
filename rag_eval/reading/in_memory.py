"""Turns Python objects into the JSON data that the readers take. No framework is imported to recognise its own."""

import dataclasses
import inspect
import math
from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from datetime import date, time
from enum import Enum
from os import PathLike, fspath
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading.fields import NAMES

# A retrieved node may carry its vector, and the whole of its neighbours.
_BULK = frozenset({"embedding", "relationships"})
_FOLLOWED = frozenset({"metadata", *(name for names in NAMES.values() for name in names)})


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
    if hasattr(type(value), "to_dicts") or hasattr(type(value), "iterrows"):
        return as_rows(value)
    if isinstance(value, list | tuple | Set | Iterator | deque | ValuesView):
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
        given = value.model_fields_set if is_ours else dict(value).keys() - _BULK
        return {name: item for name, item in value if name in given}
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
    attributes = getattr(value, "__dict__", {})
    has_own = [inspect.getattr_static(value, name) is not vars(object)[name] for name in ("__str__", "__repr__")]
    if has_own[0] or (has_own[1] and not attributes):
        return str(value)
    # Private attributes lead to clients and their keys. The class's name is for the message if this cannot be read.
    return {"__class__": type(value).__name__} | {
        name: as_data(item)
        for name, item in attributes.items()
        if name[0] != "_" and (isinstance(item, str | int) or name in _FOLLOWED)
    }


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
