"""The names that people give each field in a flat table, and which column is taken where several are there."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from rapidfuzz.distance import OSA

from rag_eval.citations.vendors import from_vendor
from rag_eval.reading import fields as f
from rag_eval.reading.rows import Row

# A name in an earlier group is taken before one in a later group. Two in one group leave it open which is meant.
GROUPS: dict[str, tuple[tuple[str, ...], ...]] = {
    "id": tuple((name,) for name in f.ID),
    "question": (f.QUESTION[:1], f.QUESTION[1:4], *((name,) for name in f.QUESTION[4:])),
    "answer": (f.RESPONSE[:5], f.OTHER_RESPONSE, ("answer", "output"), ("outputs",), f.LAST_RESPONSE),
    "reference": (f.REFERENCE[:12], f.REFERENCE[12:], ("answers",)),
    "contexts": (f.CONTEXTS[:5], *((name,) for name in (*f.CONTEXTS[5:], *f.OTHER_CONTEXTS))),
    "citations": (("citations",), ("citation",)),
    "spans": tuple((name,) for name in f.SPANS),
    "type": (("type",), ("question_type",)),
    "tags": (("tags",), ("tag",)),
    "history": tuple((name,) for name in f.HISTORY),
    "conversation_id": (("conversation_id",), ("thread_id",)),
    "latency_ms": (("latency_ms",), ("latency_s",), ("latency_seconds",)),
    **{name: ((name,),) for name in ("vars", "turn", "faithful", "correct", "scores", "timestamp", "usage", "release")},
}
NAMES = {field: tuple(name for group in groups for name in group) for field, groups in GROUPS.items()}
_READ_FROM_METADATA = {name for names in NAMES.values() for name in names}
_FIGURE = re.compile(r"\d{1,2}(?:\.\d+)?(?:e[+-]?\d+)?|true|false")
_ALSO_READ = {
    *("other_answers", "is_impossible", "unanswerable", "answerable", "corpus_size", "trace_id", "observation_id"),
    *("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "cached_tokens", "cost", "total_cost"),
    *("thumbs", "earlier_contexts", "quote", "end", "paragraphs", "qas", "metadata", *f.START),
}


def written_names(rows: Sequence[Row]) -> dict[str, str]:
    """Map the plain name of each column that holds something to the name as it is written."""
    filled = dict.fromkeys(key for row in rows for key, value in row.fields.items() if value not in (None, ""))
    names = {f.plain_name(key): key for key in filled}
    for key in list(names.values()):
        if "." in key and (lifted := f.lifted_name(key)):
            names.setdefault(lifted, key)
    if outer := names.get("metadata") or names.get("meta"):
        for key in dict.fromkeys(key for row in rows for key in f.nested(row.fields, outer)):
            if f.plain_name(key) in _READ_FROM_METADATA:
                names.setdefault(f.plain_name(key), f"{outer}.{key}")
    return names


def origins(rows: Sequence[Row]) -> dict[str, str]:
    """Map each field to the column that it is read from."""
    written = written_names(rows)
    found = {field: next((written[n] for n in names if n in written), "") for field, names in NAMES.items()}
    if "answer" in written and found["answer"] != written["answer"]:
        found["reference"] = found["reference"] or written["answer"]
    if not found["contexts"] and (numbered := [key for name, key in written.items() if _is_numbered(name)]):
        found["contexts"] = f"{numbered[0]} ... {numbered[-1]}"
    return {field: column for field, column in found.items() if column}


def _is_numbered(name: str) -> bool:
    return bool(f.NUMBERED_CONTEXT.fullmatch(name) or f.NUMBERED_DOCUMENT.fullmatch(name))


def tallies(rows: Sequence[Row]) -> list[str]:
    """List the columns that are named as citations or contexts are, but hold a count of them, or a score."""
    found = []
    for name, key in written_names(rows).items():
        if name in (*NAMES["citations"], "contexts", "sources", "chunks", "documents"):
            cells = {str(cell)[:30].lower() for row in rows if not f.is_blank(cell := row.fields.get(key))}
            is_figures = bool(cells) and all(map(_FIGURE.fullmatch, cells))
            # One number may be the one source that is cited, but that is counted from 1.
            if is_figures and (
                name not in NAMES["citations"] or not all(re.fullmatch(r"[1-9]\d*(\.0)?", c) for c in cells)
            ):
                found.append(key)
    return found


def may_hold(rows: Sequence[Row], field: str) -> bool:
    """Tell whether the field is worth looking for row by row: it is nested, misspelt, or there and empty."""
    keys = {f.plain_name(key) for row in rows for key in row.fields}
    nested = (f.by_plain_name(row.fields) for row in rows[:3])
    is_misspelt = any(OSA.distance(key, field) == 1 for key in keys - {"answers"})
    if is_misspelt or not keys.union(*nested).isdisjoint(NAMES[field]):
        return True
    if field == "answer":
        return any(from_vendor(row.fields) for row in rows[:3])
    return not keys.isdisjoint(("paragraphs", "qas"))


def ignored(rows: Sequence[Row]) -> list[str]:
    """List the columns that no field is read from."""
    taken, written = origins(rows), written_names(rows)
    has_span = "spans" in taken or not written.keys().isdisjoint(("quote", *f.START))
    also = _ALSO_READ | ({*f.DOCUMENT, "text", "title"} if has_span else set())
    keys = [key for key in dict.fromkeys(written.values()) if key not in taken.values()]
    return [
        key
        for key in keys
        if f.plain_name(key) not in also
        and not key.startswith(("scores.", "vars.", "usage."))
        and not _is_numbered(f.plain_name(key))
    ]


def ambiguities(rows: Sequence[Row], wanted: Sequence[str]) -> Iterator[str]:
    """Ask which is meant wherever two columns fit one of the wanted fields equally well, and differ."""
    written = written_names(rows)
    keys = list(dict.fromkeys(key for row in rows for key in row.fields))
    for field in wanted:
        group = next((group for group in GROUPS[field] if not written.keys().isdisjoint(group)), ())
        rivals = [key for key in keys if f.plain_name(key) in group]
        rivals = rivals or [key for key in keys if "." in key and f.lifted_name(key) in group]
        if field == "answer" and "answer" in written and not written.keys().isdisjoint(f.REFERENCE):
            # With the reference in a column of its own, `answer` is a reply too.
            rivals = list(dict.fromkeys([*rivals, written["answer"]]))
        if pair := next((pair for pair in combinations(rivals, 2) if any(_differ(row, *pair) for row in rows)), None):
            options = " or ".join(f"--field {shlex.quote(f'{field}={key}')}" for key in pair)
            yield f"'{pair[0]}' and '{pair[1]}' could each be the {field}; choose with {options} (in a job, rag.fields)"


def _differ(row: Row, first: str, second: str) -> bool:
    one, other = (_comparable(row.fields.get(key)) for key in (first, second))
    return bool(one and other and type(one) is type(other) and not isinstance(one, dict) and one != other)


def _comparable(value: Any) -> Any:
    value = f.try_structure(value)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return value.strip() if isinstance(value, str) else value
