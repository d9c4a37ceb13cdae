"""Takes fields out of a row by their paths: those of a known format, or the user's own."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.paths import (
    CONTEXT_COLUMNS,
    COSTLY_PATH,
    compile_path,
    find,
    find_list,
    join_context_columns,
    step_to,
)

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
