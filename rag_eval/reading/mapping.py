"""Takes fields out of a row by their paths: those of a known format, or the user's own."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.paths import CONTEXT_COLUMNS, COSTLY_PATH, compile_path, find, find_list, join_context_columns

FIELDS = (*f.NAMES, *CONTEXT_COLUMNS, "messages", "latency_s", "rows")
EXPORTED = "exported row"
"""Under this key a trace's answer keeps the row of its root. Paths reach into that, and nothing else is read."""
_NESTED = re.compile(r"(?:scores|vars)\.\w+")
_LISTS = {"contexts", "citations", "spans", "facts", "steps", "tags", "history", "messages", *CONTEXT_COLUMNS}
_FIRST_STEP = re.compile(r"""\$(?:\.([\w-]+)|\[["']([^"'\\]+)["']\])""")
# Under these names no column of a flat table can be taken in a field's place.
_COLUMN = {"answer": "response", "reference": "ground_truth"}


class Derived(NamedTuple):
    """A value that needs reshaping once it is found."""

    path: str
    reshape: Callable[[Any], Any]


Candidates = Mapping[str, Sequence[str | Derived]]
"""For each field, its paths. The first that leads to something is taken."""


class Mapped(NamedTuple):
    fields: dict[str, Any]
    origins: dict[str, str]
    """The path that each mapped field came from."""


def check_fields(fields: Mapping[str, str]) -> None:
    """Raise a DataError unless each name is a field's, and each value a column's name or a JSONPath."""
    from difflib import get_close_matches

    import jsonpath

    for name, path in fields.items():
        if name not in FIELDS and not _NESTED.fullmatch(name):
            near = get_close_matches(name, FIELDS, n=1)
            fix = f"did you mean '{near[0]}'?" if near else f"the fields are {', '.join(FIELDS)} and scores.NAME"
            raise DataError(f"there is no field '{name}'; {fix}")
        if not path.strip() or COSTLY_PATH.search(path):
            raise DataError(
                f"{name}: give a column's name, or a JSONPath with no regular expression and one `..` at most"
            )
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


def apply_mapping(row: Mapping[str, Any], candidates: Candidates, dropped: Sequence[str] = ()) -> Mapped:
    """Return a flat row: what the paths found, and the columns that they neither used nor replaced."""
    cells = {**row.get(EXPORTED, {}), **row} if candidates else {}
    view, found, origins = opened(cells), {}, {}
    for field, paths in candidates.items():
        for each in paths:
            path = each.path if isinstance(each, Derived) else each
            value = _value(field, each, cells, view)
            if value is not None:
                found[field], origins[field] = value, path
                break
    if not found.keys().isdisjoint(CONTEXT_COLUMNS):
        contexts = found.get("contexts", f.pick(f.by_plain_name(row), f.NAMES["contexts"]))
        found = join_context_columns(
            found | ({} if contexts is None else {"contexts": f.as_list(contexts, "contexts")}), "fields"
        )
    used = {_first_step(path) for path in origins.values()} | {EXPORTED, *dropped}
    replaced = {name for field in found for name in f.NAMES.get(field, (field,))} - {"answer"}
    flat = {
        key: value
        for key, value in row.items()
        if used.isdisjoint((key, key.partition(".")[0])) and f.plain_name(key) not in replaced
    }
    return Mapped(flat | {_COLUMN.get(field, field): value for field, value in found.items()}, origins)


def _first_step(path: str) -> str:
    step = _FIRST_STEP.match(path)
    return step[1] or step[2] if step else path


def _value(field: str, each: str | Derived, row: Mapping[str, Any], view: dict[str, Any]) -> Any:
    import jsonpath

    path = each.path if isinstance(each, Derived) else each
    first = _FIRST_STEP.match(path)
    if first and _first_step(path) not in view:
        return None
    try:
        if isinstance(each, Derived):
            return next((each.reshape(value) for value in find(path, view) if value or value == []), None)
        if not path.startswith("$") or (first and first.end() == len(path)):
            column = _first_step(path)
            # A cell that only looks like a list, as the answer "[1, 2]" does, stays as it is.
            value = (view if field in _LISTS else row).get(column, view.get(column))
            return [value] if field in CONTEXT_COLUMNS and isinstance(value, str) else value
        return find_list(path, view) if field in _LISTS else _one(field, path, find(path, view))
    except jsonpath.JSONPathError:
        raise DataError(f"fields.{field}: {path} cannot be applied to it") from None


def _one(field: str, path: str, values: list[Any]) -> Any:
    values = [value for value in values if value is not None]
    if len(values) < 2:
        return values[0] if values else None
    if field == "reference":
        return values
    if path.endswith(".*"):  # a format's last resort: the object's only value
        return None
    if field == "answer" and all(isinstance(value, str) for value in values):
        return "".join(values) if any(value != value.strip() for value in values) else " ".join(values)
    raise DataError(f"fields.{field}: {path} matches {len(values)} values in one row; narrow it, or set fields.rows")
