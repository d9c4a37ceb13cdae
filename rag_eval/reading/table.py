"""Brings a file of any shape into flat rows under the usual names, and keeps account of how."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from rag_eval.errors import DataError, NoRowsError
from rag_eval.reading import columns
from rag_eval.reading import fields as f
from rag_eval.reading.columns import IN_A_JOB, as_options
from rag_eval.reading.formats import FORMATS, FileFormat, find_format
from rag_eval.reading.mapping import apply_mapping, check_fields
from rag_eval.reading.matching import row_id
from rag_eval.reading.messages import split_turns
from rag_eval.reading.rows import Row, converted, load_rows, rows_in_memory
from rag_eval.reading.vendors import from_vendor

Source = str | PathLike[str] | Iterable[Mapping[str, Any]]
"""A file, or rows in memory."""
_SAMPLE = 100
_MAIN = ("question", "answer", "reference", "contexts")
_OF_AN_ITEM = {*f.ID, *f.QUESTION, *f.NAMES["answer"], "messages", "error"}
_USUAL_PLACES = [path for known in FORMATS for path in known.rows]


@dataclass
class Layout:
    """How a file was read."""

    format: str
    origins: dict[str, str]
    """The column or path that each field came from."""
    ignored: list[str]
    notes: list[str]
    missed: dict[str, str]
    """Fields that were not found, each with an ignored path that looks like it."""
    mapped: list[str]
    """The fields that the user's mapping found."""
    unread_gold: list[str]
    """Ignored columns that are named like a gold answer, where no other column gave one."""

    def line(self) -> str:
        taken = ", ".join(f"{name} from {origin}" for name, origin in self.origins.items())
        more = f" and {len(self.ignored) - 8} more" if len(self.ignored) > 8 else ""
        ignored = f"; ignored {', '.join(self.ignored[:8])}{more}" if self.ignored else ""
        return f"Read as {self.format}{taken and ': '}{taken}{ignored}."

    def warnings(self, wanted: Sequence[str]) -> list[str]:
        """Return the notes, and the fix for each of the wanted fields that seems to have been missed."""
        fixes = {name: as_options({name: self.missed[name]}) + IN_A_JOB for name in wanted if name in self.missed}
        return self.notes + [f"no field gave the {n}; if {self.missed[n]} does, add {fix}" for n, fix in fixes.items()]


class Table:
    """The rows of a file, which can be read once. Only the first few are held, so a file may be of any size.

    A mapping may serve two files, so the fields that `elsewhere` names need not match in this one.
    """

    def __init__(self, source: Source, fields: Mapping[str, str] | None = None, elsewhere: Collection[str] = ()):
        check_fields(fields or {})
        self.name = str(source) if isinstance(source, str | PathLike) else "the rows"
        self._fields, self._elsewhere, self._notes = dict(fields or {}), elsewhere, list[str]()
        rows, self.faults = self._load(source)
        sample, rows = _peek(_without_settings(rows, self._notes))
        self.format = find_format(sample)
        self._sample, rows = _peek(_regrouped(rows, self.format, self.name, self._notes, self._fields))
        self._tallies = [key for key in columns.tallies(self._sample) if key not in self._fields.values()]
        self._paths: dict[str, str] = {}
        self._renamed: dict[str, str] = {}
        self._written: set[str] = set()
        # It holds the first value of every column.
        self.example: dict[str, Any] = {}
        _, self._rows = _peek(chain.from_iterable(converted(rows, [], self._flatten)))

    def _load(self, source: Source) -> tuple[Iterable[Row], list[str]]:
        self._place = self._fields.pop("rows", None)
        if not isinstance(source, str | PathLike):
            return rows_in_memory(source)
        try:
            return load_rows(Path(source), self._place, _USUAL_PLACES, self._notes)
        except NoRowsError:
            if "rows" not in self._elsewhere:
                raise
            return self._load(source)

    def _flatten(self, row: Row, number: int) -> list[Row]:
        self._written.update(row.fields)
        cells = {key: value for key, value in row.fields.items() if key not in self._tallies}
        cells = _mapped(cells, self.format, self._fields, self._elsewhere, self._paths)
        turns = split_turns(columns.with_usual_names(cells, self._renamed), row_id(number))
        for key, value in (cell for turn in turns for cell in turn.items()):
            self.example[key] = value if self.example.get(key) in (None, "", []) else self.example[key]
        return [Row(row.place, turn) for turn in turns]

    def rows(self, needed: str) -> Iterator[Row]:
        """Yield the rows. Then raise a DataError if the needed field is missing, or a column is in doubt."""
        wanted = ("question", "answer", "contexts") if needed == "answer" else ("question", "reference")
        doubts: dict[str, None] = {}
        for row in self._rows:
            doubts |= dict.fromkeys(columns.doubts(row.fields, wanted))
            yield row
        layout = self.layout()
        unmatched = [name for name in self._fields if name not in (*layout.mapped, *self._elsewhere)]
        faults = [f"fields.{name}: no row has {self._fields[name]}" for name in unmatched]
        if faults or not self._may_hold(needed):
            absent = [name for name in (needed, *_MAIN, *unmatched) if name not in layout.origins] or unmatched
            offer = columns.offer_mapping(self._sample, absent, layout.origins.values())
            raise DataError(f"{self.name}: {'; '.join(faults) or f'no {needed!r} was found'}; {offer}")
        if needed == "question" and (gold := layout.unread_gold):
            # To pass it over would leave correctness unchecked, and wrong answers could ship.
            options = " or ".join(as_options({"reference": column}) for column in gold)
            fix = f"if it is one, add {options}{IN_A_JOB}, and if not, rename or remove it"
            doubts[f"the column '{gold[0]}' is named like the right answer, and was not read; {fix}"] = None
        if doubts:
            raise DataError(*(f"{self.name}: {doubt}" for doubt in doubts))

    def _may_hold(self, needed: str) -> bool:
        """Tell whether a column has the field, or is misspelt, so that each row has given its own fault."""
        names = f.by_plain_name(self.example, strict=False).keys()
        if not names or not names.isdisjoint(f.NAMES[needed]) or f.misspelling(tuple(names - {"answers"}), (needed,)):
            return True
        return needed == "answer" and from_vendor(self.example) is not None

    def layout(self) -> Layout:
        """Say how the rows that have come so far were read."""
        taken, others = columns.origins(self.example)
        origins = {
            field: self._renamed.get(key) or (key if key in self._written or "." in key else "the messages")
            for field, key in taken.items()
        } | self._paths
        ignored = [key for key in others if key in self._written]
        left = [{key: row.get(key) for key in ignored} for row in self._sample]
        absent = [field for field in ("question", "reference", "contexts") if field not in origins]
        gold = [key for key in ignored if columns.is_named_like_gold(key, [row[key] for row in left])]
        mapped = [name for name, path in self._fields.items() if origins.get(name) == path]
        mapped += ["rows"] if self._place else []
        name, missed = self.format.name + " with a mapping" * bool(mapped), columns.likeliest(left, absent, (), 2)
        unread = gold if "reference" in absent else []
        return Layout(name, origins, ignored + self._tallies, self._notes, missed, mapped, unread)


def _peek(rows: Iterable[Row]) -> tuple[list[dict[str, Any]], Iterator[Row]]:
    """Return the cells of the first rows, and all the rows."""
    first = list(islice(rows := iter(rows), _SAMPLE))
    return [row.fields for row in first], chain(first, rows)


def _without_settings(rows: Iterable[Row], notes: list[str]) -> Iterator[Row]:
    """Leave out a first or last line that holds a run's settings or totals, where the next holds a question."""

    def is_an_item(row: Row) -> bool:
        return not _OF_AN_ITEM.isdisjoint(map(f.plain_name, row.fields))

    edge = Row("", {})
    for (before, row), (_, after) in pairwise(pairwise(chain([edge], rows, [edge]))):
        near = after if before is edge else before if after is edge else edge
        is_odd = is_an_item(near) and not is_an_item(row)
        if is_odd and 2 * len(row.fields.keys() & near.fields.keys()) < len(near.fields):
            notes.append(f"{row.place} is left out, as it holds neither a question nor an answer")
        else:
            yield row


def flatten_row(row: dict[str, Any], fields: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Flatten one row that comes alone, such as a live system's reply. Of a conversation it gives the last turn."""
    known = find_format([row])
    *_, last = _regrouped([Row("the row", row)], known, "the row", [], fields)
    return split_turns(columns.with_usual_names(_mapped(last.fields, known, fields or {}, (), {}), {}), None)[-1]


def _regrouped(rows: Iterable[Row], known: FileFormat, name: str, notes: list[str], fields: object) -> Iterable[Row]:
    rows = known.regroup(rows) if known.regroup else rows
    if known.to_spans:
        # Each trace is read as a single answer is, and so by way of this module.
        from rag_eval.reading.traces.files import trace_rows

        return trace_rows(rows, known.to_spans, name, notes, is_mapped=bool(fields))
    return rows


def _mapped(
    row: dict[str, Any], known: FileFormat, own: Mapping[str, str], elsewhere: Collection[str], paths: dict[str, str]
) -> dict[str, Any]:
    """Apply the user's paths, and the format's for the other fields and for those that may be in another file."""
    if not (own or known.paths or known.to_spans):
        return row
    tried = {name: [(own[name], None), *(known.paths.get(name, ()) if name in elsewhere else ())] for name in own}
    flat = apply_mapping(row, {**known.paths, **tried}, known.dropped, paths)
    # Whoever logged a product's reply knows best what it answers.
    return flat | {
        key: row[key] for key in ("id", "question") if key not in own and isinstance(row.get(key), str | int)
    }
