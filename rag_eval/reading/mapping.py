"""Takes fields out of a row by JSONPath, whether the paths are a known format's or the user's own."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar

from rag_eval.errors import DataError
from rag_eval.reading import fields as f

CONTEXT_COLUMNS = {f"context_{field}s": field for field in ("id", "document", "start", "title")}
COSTLY_PATH = re.compile(r"=~|(match|search)\s*\(|\.\..*\.\.|\$.*\$", re.DOTALL)
"""A regular expression, a second `$` or a second `..`, any of which could run for hours."""
_FAN_OUT = re.compile(r"\[\s*\*\s*\]|(?<!\.)\.\*|\[\s*\?|\[[-\d\s]*:")
_LAST_WILDCARD = re.compile(r"(.*(?:\[\*\]|\.\*))((?:\.[\w-]+|\[(?:\d+|'[^']*'|\"[^\"]*\")\])+)")
_MOST_VALUES = 2000
_PATH_SECONDS = 0.2
_T = TypeVar("_T")
FIELDS = (*f.NAMES, *CONTEXT_COLUMNS, "messages", "latency_s", "rows")
EXPORTED = "exported row"
"""Under this key a trace's answer keeps the row of its root. Paths reach into that, and nothing else is read."""
USUAL_COLUMN = {"answer": "response", "reference": "ground_truth"}
"""Names for these two fields that can mean nothing else, as a column named `answer` can."""
_LISTS = {"contexts", "citations", "spans", "facts", "steps", "tags", "history", "messages", *CONTEXT_COLUMNS}
_FIRST_STEP = re.compile(r"""\$(?:\.([\w-]+)|\[["']([^"'\\]+)["']\])""")
_NAMES_INSIDE = f.NAMES | {"question": f.ASKED, "answer": f.SAID, "contexts": (*f.NAMES["contexts"], "docs")}

Reshape = Callable[[Any], Any]
Candidates = Mapping[str, Sequence[tuple[str, Reshape | None]]]
"""For each field, its paths, each with what reshapes its value. The first path that leads to something is taken."""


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


def check_fields(fields: Mapping[str, str]) -> None:
    """Raise a DataError unless each name is a field's, and each value a column's name or a JSONPath."""
    import jsonpath

    for name, path in fields.items():
        if name not in FIELDS and name.rpartition(".")[0] not in ("scores", "vars"):
            near = get_close_matches(name, FIELDS, n=1)
            fix = f"did you mean '{near[0]}'?" if near else f"the fields are {', '.join(FIELDS)} and scores.NAME"
            raise DataError(f"there is no field '{name}'; {fix}")
        if not path.strip() or COSTLY_PATH.search(path):
            raise DataError(f"{name}: give a column's name, or a path with no regular expression and one `..` at most")
        try:
            compile_path(path if path.startswith("$") else "$")
        except (jsonpath.JSONPathError, RecursionError):
            raise DataError(f"{name}: {f.show(path)} is not a JSONPath, such as $.hits[*].text") from None


def opened(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the row as paths see it: JSON in a cell is parsed, and a column `a.b` is also `b` inside `a`."""
    view = {key: f.try_structure(value) for key, value in row.items()}
    for key in [key for key in view if "." in key]:
        *parents, last = key.split(".")
        node = view
        for parent in parents:
            if not isinstance(node.get(parent, {}), dict):
                break
            node[parent] = node = dict(node.get(parent, {}))
        else:
            node.setdefault(last, view[key])
    return view


def apply_mapping(
    row: Mapping[str, Any], candidates: Candidates, dropped: Sequence[str], origins: dict[str, str]
) -> dict[str, Any]:
    """Return what the paths found, and the columns that they neither used nor replaced. `origins` gains the paths."""
    cells = {**row.get(EXPORTED, {}), **row} if candidates else {}
    view, found, used = opened(cells), {}, {EXPORTED, *dropped}
    for field, paths in candidates.items():
        for written, reshape in paths:
            path = _spelt_out(field, written, view)
            if (value := _value(field, path, reshape, cells, view)) is not None:
                found[field] = value
                origins.setdefault(field, path)
                used.add(_first_step(path))
                break
    if not found.keys().isdisjoint(CONTEXT_COLUMNS):
        if (contexts := found.get("contexts", f.pick(f.by_plain_name(row), f.NAMES["contexts"]))) is not None:
            found["contexts"] = f.as_list(contexts, "contexts")
        found = join_context_columns(found, "fields")
    replaced = {name for field in found for name in f.NAMES.get(field, (field,))} - {"answer"}
    kept = (key for key in row if used.isdisjoint((key, key.partition(".")[0])) and f.plain_name(key) not in replaced)
    return {key: row[key] for key in kept} | {USUAL_COLUMN.get(field, field): value for field, value in found.items()}


def _spelt_out(field: str, path: str, view: dict[str, Any]) -> str:
    """Replace a format's last step `?` by the key that has one of the field's usual names, or `??` by an only key."""
    if not path.endswith("?"):
        return path
    above, _, last = path.rpartition(".")
    holder = f.get(view, *above.split(".")[1:])
    keys = {f.plain_name(key): key for key in holder if holder[key] is not None} if isinstance(holder, dict) else {}
    only = next(iter(keys.values())) if last == "??" and len(keys) == 1 else field
    return above + step_to(f.pick(keys, _NAMES_INSIDE[field]) or only)


def _first_step(path: str) -> str:
    step = _FIRST_STEP.match(path)
    return step[1] or step[2] if step else path


def _value(field: str, path: str, reshape: Reshape | None, row: Mapping[str, Any], view: dict[str, Any]) -> Any:
    import jsonpath

    first, column = _FIRST_STEP.match(path), _first_step(path)
    if first and column not in view:
        return None
    if reshape:
        return next((reshape(value) for value in find(path, view) if value or value == []), None)
    if not path.startswith("$") or (first and first.end() == len(path)):
        # A cell that only looks like a list, as the answer "[1, 2]" does, stays as it is.
        value = (view if field in _LISTS else row).get(column, view.get(column))
        return [value] if field in CONTEXT_COLUMNS and isinstance(value, str) else value
    try:
        return find_list(path, view) if field in _LISTS else _one(field, path, find(path, view))
    except jsonpath.JSONPathError:
        raise DataError(f"fields.{field}: {path} cannot be applied to it") from None


def _one(field: str, path: str, values: list[Any]) -> Any:
    values = [value for value in values if value is not None]
    if len(values) < 2:
        return values[0] if values else None
    if field == "reference":
        return values
    if field == "answer" and all(isinstance(value, str) for value in values):
        return "".join(values) if any(value != value.strip() for value in values) else " ".join(values)
    raise DataError(f"fields.{field}: {path} matches {len(values)} values in one row; narrow it, or set fields.rows")
