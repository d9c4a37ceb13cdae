"""Finds values by JSONPath, and lists the paths that some data offers."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar

from rag_eval.errors import DataError

CONTEXT_COLUMNS = {f"context_{field}s": field for field in ("id", "document", "start", "title")}
COSTLY_PATH = re.compile(r"=~|(match|search)\s*\(|\.\..*\.\.|\$.*\$", re.DOTALL)
"""A regular expression, a second `$` or a second `..`, any of which could run for hours."""
_FAN_OUT = re.compile(r"\[\s*\*\s*\]|(?<!\.)\.\*|\[\s*\?|\[[-\d\s]*:")
_LAST_WILDCARD = re.compile(r"(.*(?:\[\*\]|\.\*))((?:\.[\w-]+|\[(?:\d+|'[^']*'|\"[^\"]*\")\])+)")
_MOST_VALUES = 2000
_PATH_SECONDS = 0.2
_T = TypeVar("_T")


@lru_cache(maxsize=1024)
def compile_path(path: str) -> Any:
    import jsonpath

    return jsonpath.compile(path)


def find(path: str, root: Any) -> list[Any]:
    if isinstance(root, str):  # the library would parse it as JSON
        return [root] if path == "$" else []
    return list(compile_path(path).findall(root))


def find_list(path: str, root: Any) -> list[Any] | None:
    """Return the items that the path leads to: none for an empty list, and None where it leads nowhere."""
    found = find(path, root)
    if not found:
        return [] if _is_empty(path, root) else None
    if split := _LAST_WILDCARD.fullmatch(path):
        # An item that lacks the field keeps its place, or the numbers of later ones would shift.
        found = [next(iter(find(f"${split[2]}", item)), None) for item in find(split[1], root)]
    if found == [None] and not split:
        return []
    return [item for value in found for item in (value if isinstance(value, list) else [value])]


def _is_empty(path: str, root: Any) -> bool:
    """Tell whether the path reaches a list with nothing to give, as when nothing was retrieved. A typo does not."""
    import jsonpath

    for step in _FAN_OUT.finditer(path):
        try:
            parents = find(path[: step.start()], root)
        except jsonpath.JSONPathError:  # the step was inside a filter
            continue
        if parents and all(parent in (None, [], {}) for parent in parents):
            return True
        # A filter that passes nothing is believed, unless it is the one that picks events.
        if parents and "?" in step[0] and step.start() > 1:
            return not find(path[: path.rindex("]") + 1], root)
    return False


def join_context_columns(row: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Fold `context_ids` and its kin into `contexts`. `prefix` names the mapping in a message."""
    if "contexts" not in row:
        return {field: value for field, value in row.items() if field not in CONTEXT_COLUMNS}
    contexts = [{"id": str(n)} if item is None else item for n, item in enumerate(row["contexts"], 1)]
    for field, key in CONTEXT_COLUMNS.items():
        if (values := row.pop(field, None)) is None:
            continue
        if len(values) != len(contexts):
            raise DataError(f"{prefix}.{field} matched {len(values)} values for {len(contexts)} contexts")
        objects = [item if isinstance(item, dict) else {"text": item} for item in contexts]
        contexts = [item if value is None else item | {key: value} for item, value in zip(objects, values, strict=True)]
    return row | {"contexts": contexts}


def step_to(key: str) -> str:
    """Write one key as a step of a path."""
    return f".{key}" if key.isidentifier() else f"[{json.dumps(key, ensure_ascii=False)}]"


def leaves(roots: Iterable[Any]) -> dict[str, list[Any]]:
    """Map each path that ends in a plain value to some of its values."""
    paths: dict[str, list[Any]] = {}
    waiting = [("$", root) for root in roots]
    for path, value in waiting:
        if len(waiting) < _MOST_VALUES and value and isinstance(value, dict):
            waiting.extend((path + step_to(str(key)), item) for key, item in value.items())
        elif len(waiting) < _MOST_VALUES and value and isinstance(value, list):
            waiting.extend((f"{path}[*]", item) for item in [*value[:5], *value[5:][-5:]])
        else:
            paths.setdefault(path, []).append(value)
    return paths


def in_time(find: Callable[[str, Any], _T], path: str, root: Any) -> _T:
    """Return what `find` gives for a path of any kind, or raise TimeoutError once it is out of time."""
    deadline = time.thread_time() + _PATH_SECONDS

    def check_time(frame: object, event: str, argument: object) -> None:
        if event == "c_call" and time.thread_time() > deadline:
            raise TimeoutError(f"takes over {_PATH_SECONDS} s")

    # Any other path visits each value once at most.
    if not any(sign in path[1:] for sign in ("..", *"?,|&$")):
        return find(path, root)
    # The library cannot be interrupted, so this thread looks at the time whenever it calls a built-in function.
    compile_path(path)
    sys.setprofile(check_time)
    try:
        return find(path, root)
    finally:
        sys.setprofile(None)
