"""Brings a file of any shape into flat rows under the usual names, and keeps account of how."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import Any

from rag_eval.errors import DataError, NoRowsError
from rag_eval.reading import columns
from rag_eval.reading import fields as f
from rag_eval.reading.conversations import split_turns
from rag_eval.reading.formats import FORMATS, FileFormat, find_format
from rag_eval.reading.mapping import Candidates, apply_mapping, check_fields
from rag_eval.reading.matching import row_id
from rag_eval.reading.rows import Row, convert_rows, drain, is_long_list, load_rows, row_batches, rows_in_memory

Source = str | PathLike[str] | Iterable[Mapping[str, Any]]
"""A file, or rows in memory."""
_SAMPLE = 200
_MAIN = ("question", "answer", "reference", "contexts")
_OF_AN_ITEM = {*f.ID, *f.QUESTION, *f.NAMES["answer"], "messages", "error"}
_FLAT = FileFormat("a table", ())


@dataclass
class Layout:
    """How a file was read."""

    format: str
    origins: dict[str, str]
    """The column or path that each field came from."""
    ignored: list[str]
    notes: list[str] = field(default_factory=list)
    missed: dict[str, str] = field(default_factory=dict)
    """Fields that were not found, each with an ignored path that looks like it."""
    mapped: list[str] = field(default_factory=list)
    """The fields that the user's mapping found."""
    unread_gold: list[str] = field(default_factory=list)
    """Ignored columns that are named like a gold answer, where no other column gave one."""

    def line(self) -> str:
        taken = ", ".join(f"{name} from {origin}" for name, origin in self.origins.items())
        more = f" and {len(self.ignored) - 8} more" if len(self.ignored) > 8 else ""
        ignored = f"; ignored {', '.join(self.ignored[:8])}{more}" if self.ignored else ""
        return f"Read as {self.format}{taken and ': '}{taken}{ignored}."

    def warnings(self, wanted: Sequence[str]) -> list[str]:
        """Return the notes, and the fix for each of the wanted fields that seems to have been missed."""
        return self.notes + [
            f"no field gave the {name}; if {path} does, add {columns.as_options({name: path})} (in a job, rag.fields)"
            for name, path in self.missed.items()
            if name in wanted
        ]


@dataclass
class Table:
    name: str
    rows: list[Row]
    faults: list[str]
    layout: Layout
    written: list[Row]
    """The rows before any mapping."""
    unmatched: dict[str, str]
    """The user's paths that no row has."""
    later: Iterator[list[Row]] | None = None
    """The further batches of a large file, of which `rows` is the first. Reading them completes the layout."""

    def take_rows(self) -> Iterator[Row]:
        """Yield the rows, and keep none of them."""
        self.written = []
        return chain.from_iterable(map(drain, chain([self.rows], self.later or ())))

    def require(self, needed: str) -> None:
        """Raise a DataError, with a mapping to try, if a field is missing or could be either of two columns."""
        origins = self.layout.origins
        none = f"none of the first {len(self.rows):,} rows" if self.later else "no row"
        faults = [f"fields.{name}: {none} has {path}" for name, path in self.unmatched.items()]
        if needed not in origins and not faults and self.rows and not columns.may_hold(self.rows[:_SAMPLE], needed):
            faults = [f"no '{needed}' was found"]
        if faults:
            absent = [name for name in (needed, *_MAIN, *self.unmatched) if name not in origins] or [*self.unmatched]
            raise DataError(
                f"{self.name}: {'; '.join(faults)}; {columns.offer_mapping(self.written, absent, origins.values())}"
            )
        asked = ("question", "answer", "contexts") if needed == "answer" else ("question", "reference")
        doubts = list(columns.ambiguities(self.rows[:_SAMPLE], asked))
        if needed == "question" and (gold := self.layout.unread_gold):
            # To pass it over would leave correctness unchecked, and wrong answers could ship.
            options = " or ".join(columns.as_options({"reference": column}) for column in gold)
            doubts.append(
                f"the column '{gold[0]}' is named like the right answer, and was not read; if it is one, add {options} "
                "(in a job, rag.fields), and if not, rename or remove it"
            )
        if doubts:
            raise DataError(*(f"{self.name}: {doubt}" for doubt in doubts))


def load_table(source: Source, fields: Mapping[str, str] | None = None, elsewhere: Collection[str] = ()) -> Table:
    """Read the rows. A mapping may serve two files, so the fields that `elsewhere` names need not match in this one."""
    fields = dict(fields or {})
    check_fields(fields)
    place = fields.pop("rows", None)
    notes: list[str] = []
    faults: list[str] = []
    batches = None
    if isinstance(source, str | PathLike) and not place and is_long_list(Path(source)):
        batches = (_without_settings(batch, notes) for batch in row_batches(Path(source), faults) if batch)
        name, rows = str(source), next(batches, [])
    elif isinstance(source, str | PathLike):
        declared = [path for known in FORMATS for path in known.rows]
        try:
            rows, faults = load_rows(Path(source), place, declared, notes)
        except NoRowsError:
            if "rows" not in elsewhere:
                raise
            place, (rows, faults) = None, load_rows(Path(source), None, declared, notes)
        name = str(source)
    else:
        name, (rows, faults) = "the rows", rows_in_memory(source)
    rows = _without_settings(rows, notes)
    known = find_format(row.fields for row in rows[:_SAMPLE]) or _FLAT
    if batches and (known.spans or known.regroup):
        # One answer may be spread over rows of several batches.
        rows, batches = [*rows, *chain.from_iterable(batches)], None
    written = _regrouped(rows, known, name, notes, fields)
    tallies = [key for key in columns.tallies(written[:_SAMPLE]) if key not in fields.values()]
    candidates = {**known.fields, **{name: [path] for name, path in fields.items()}}
    candidates |= {name: [fields[name], *known.fields.get(name, ())] for name in fields if name in elsewhere}
    origins: dict[str, str] = {}
    renamed: dict[str, str] = {}
    numbers = count(1)

    def flatten(row: Row, _: int) -> list[Row]:
        number = next(numbers)
        cells = {key: value for key, value in row.fields.items() if key not in tallies} if tallies else row.fields
        flat = columns.with_usual_names(_mapped(cells, known, candidates, origins, fields), renamed)
        return [Row(row.place, turn) for turn in split_turns(flat, row_id(number))]

    flat = [turn for turns in convert_rows(written, [], flatten) for turn in turns]
    mapped = [name for name, path in fields.items() if origins.get(name) == path] + ["rows"] * bool(place)
    layout = _layout(known.name + " with a mapping" * bool(mapped), written, flat, origins, renamed)
    layout.mapped, layout.ignored = mapped, [*layout.ignored, *tallies]
    unmatched = {name: path for name, path in fields.items() if name not in (*mapped, *elsewhere)}

    def flatten_later(batch: list[Row]) -> list[Row]:
        turns = [turn for turns in convert_rows(batch, [], flatten) for turn in turns]
        for found, origin in _layout("", batch, turns, origins, renamed).origins.items():
            layout.origins.setdefault(found, origin)
            layout.missed.pop(found, None)
        return turns

    layout.notes = notes
    return Table(name, flat, faults, layout, written, unmatched, map(flatten_later, batches) if batches else None)


def _without_settings(rows: list[Row], notes: list[str]) -> list[Row]:
    """Leave out a first or last line that holds a run's settings or totals, where the other rows hold questions."""

    def is_an_item(row: Row) -> bool:
        return not _OF_AN_ITEM.isdisjoint(map(f.plain_name, row.fields))

    for end in (0, -1):
        inner = rows[1:] if end == 0 else rows[:-1]
        is_odd = inner and not is_an_item(rows[end]) and all(map(is_an_item, inner[:20][:-1] or inner))
        if is_odd and 2 * len(rows[end].fields.keys() & inner[end].fields.keys()) < len(inner[end].fields):
            notes.append(f"{rows[end].place} is left out, as it holds neither a question nor an answer")
            rows = inner
    return rows


def flatten_row(row: dict[str, Any], fields: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Flatten one row that comes alone, such as a live system's reply. Of a conversation it gives the last turn."""
    known = find_format([row]) or _FLAT
    row = _regrouped([Row("the row", row)], known, "the row", [], fields or {})[-1].fields
    candidates = {**known.fields, **{name: [path] for name, path in (fields or {}).items()}}
    return split_turns(columns.with_usual_names(_mapped(row, known, candidates, {}, fields or {}), {}), None)[-1]


def _regrouped(rows: list[Row], known: FileFormat, name: str, notes: list[str], fields: Mapping[str, str]) -> list[Row]:
    """Return a row for each answer, where the format spreads one over several rows or packs several into one."""
    if known.spans:
        # Each trace is read as a single answer is, and so by way of this module.
        from rag_eval.reading.traces.files import trace_rows

        return trace_rows(rows, known.spans, name, notes, is_mapped=bool(fields))
    return known.regroup(rows) if known.regroup else rows


def _mapped(
    row: dict[str, Any], known: FileFormat, candidates: Candidates, origins: dict[str, str], own: Mapping[str, str]
) -> dict[str, Any]:
    if not candidates and not known.spans:
        return row
    flat, found = apply_mapping(row, candidates, known.dropped)
    for name, path in found.items():
        origins.setdefault(name, path)
    # Whoever logged a product's reply knows best what it answers.
    return flat | {key: row[key] for key in ("id", "question") if key not in own and isinstance(row.get(key), str)}


def _layout(name: str, written: list[Row], flat: list[Row], paths: dict[str, str], renamed: dict[str, str]) -> Layout:
    keys = {key for row in written for key in row.fields}
    guessed = {
        field: renamed.get(column) or (column if column in keys or "." in column else "the messages")
        for field, column in columns.origins(flat).items()
    }
    layout = Layout(name, guessed | paths, [key for key in columns.ignored(flat[:_SAMPLE]) if key in keys])
    absent = [field for field in ("reference", "contexts") if field not in layout.origins]
    left = [Row(row.place, {key: row.fields.get(key) for key in layout.ignored}) for row in written[:8]]
    layout.missed = columns.likeliest(left, absent, strict=True) if absent else {}
    layout.unread_gold = columns.named_like_gold(flat[:_SAMPLE], layout.ignored) if "reference" in absent else []
    return layout
