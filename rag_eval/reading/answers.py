"""Reads what a RAG system replied."""

import json
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from tempfile import SpooledTemporaryFile
from typing import Any

from rag_eval.citations.sources import FILE
from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.decoding import storable_value
from rag_eval.reading.matching import LazyList, row_id
from rag_eval.reading.messages import conversation_fields
from rag_eval.reading.passages import read_contexts
from rag_eval.reading.rows import Row, convert_rows
from rag_eval.reading.steps import read_steps
from rag_eval.reading.table import Layout, Source, Table, flatten_row
from rag_eval.reading.usage import COLUMNS, usage_of_row
from rag_eval.reading.vendors import from_vendor
from rag_eval.records import Answer, Citation, Context, Question
from rag_eval.text.reasoning import reasoning_spans, split_reasoning

_MOST_IN_MEMORY = 32 * 1024**2
_ANSWER, _CONTEXTS = f.NAMES["answer"], f.NAMES["contexts"]
_BULKY = {"contexts", "earlier_contexts", "steps", "citations"}
_POINTER = ("context", "context_id", "chunk_id", "source_id", "id", *f.DOCUMENT)
_QUOTE = ("quote", "cited_text", "text", "snippet", "excerpt")
# A quote under a name that is passed over would leave a pointer, which resolves whatever the words are.
_OTHER_QUOTE = ("quote", "quotation", "quoted_text", "quote_text", "source_text", "supporting_text", "evidence_text")


class _PackedAnswers:
    """Keeps each answer as JSON, and on disk once they are many megabytes."""

    def __init__(self) -> None:
        self._file, self._ends = SpooledTemporaryFile(_MOST_IN_MEMORY), [0]  # noqa: SIM115
        self._outlines: list[str] = []
        weakref.finalize(self, self._file.close)

    def append(self, answer: Answer) -> None:
        self._file.seek(self._ends[-1])
        self._ends.append(self._ends[-1] + self._file.write(answer.model_dump_json(exclude_unset=True).encode()))
        self._outlines.append(answer.model_dump_json(exclude_unset=True, exclude=_BULKY))

    def as_lists(self) -> tuple[Sequence[Answer], Sequence[Answer]]:
        """Return the answers, and their outlines."""
        count, outlines = len(self._outlines), self._outlines
        return LazyList(count, self._read), LazyList(count, lambda at: Answer.model_validate(json.loads(outlines[at])))

    def _read(self, at: int) -> Answer:
        self._file.seek(self._ends[at])
        return Answer.model_validate(json.loads(self._file.read(self._ends[at + 1] - self._ends[at])))


@dataclass
class AnswerSet:
    answers: Sequence[Answer]
    layout: Layout
    unanswered: list[Question]
    outlines: Sequence[Answer]
    """The same answers, for a caller that needs no passages. Packed ones are far quicker to read without them."""
    """The rows that record a failed call."""


def read_answers(path: Source, fields: Mapping[str, str] | None = None) -> list[Answer]:
    """Read a file, or rows in memory. A row with no id gets `row-N`, counted from 1."""
    return list(read_answer_set(path, fields).answers)


def read_answer_set(
    source: Source, fields: Mapping[str, str] | None = None, elsewhere: Collection[str] = (), *, packed: bool = False
) -> AnswerSet:
    """Read the answers, and say how. `fields` maps fields to paths; those named in `elsewhere` may match no row."""
    table = Table(source, fields, elsewhere)
    # A tool that records its failed calls leaves their replies out, where a flat table would say null.
    origin = table.layout().origins.get("answer") or (fields or {}).get("answer", "")
    may_lack, has_turns = origin.startswith("$"), origin == "the messages"
    unanswered: dict[str, Question] = {}
    kept: list[Answer] | _PackedAnswers = _PackedAnswers() if packed else []
    lost: dict[str, list[str]] = {}

    def convert(row: Row, number: int) -> None:
        cells = storable_value(row.fields)
        error = cells.get("error") or cells.get("Error")
        # A turn may have got no reply, and a row may record an error in place of one.
        may_have_failed = has_turns or (error and not f.is_blank(error) and str(error).lower() != "false")
        named = f.by_plain_name(cells)
        if (may_lack and cells.get("response") is None) or (may_have_failed and f.pick(named, _ANSWER) is None):
            name = f.as_name(f.pick(named, f.ID), "id") or row_id(number)
            unanswered[row.place] = Question(id=name, question=f.asked(named) or "")
        else:
            faults: dict[str, DataError] = {}
            kept.append(_build(_gather(cells), row_id(number), faults))
            for name, fault in faults.items():
                lost.setdefault(name, []).append(f"{row.place}: {fault}")

    convert_rows(table.rows("answer"), table.faults, convert)
    answers, outlines = (kept, kept) if isinstance(kept, list) else kept.as_lists()
    layout = table.layout()
    if not any(answer.answer for answer in outlines) and (not answers or layout.format == "DeepEval"):
        raise DataError(f"{table.name}: no row has a reply; if it holds questions, give it as the dataset")
    if unanswered:
        layout.notes.append(f"{len(unanswered):,} of its rows have no reply, such as {next(iter(unanswered))}")
    for name, faults in lost.items():
        layout.notes.append(f"{name} is left out of {len(faults):,} of its rows, as it cannot be read: {faults[0]}")
    return AnswerSet(answers, layout, list(unanswered.values()), outlines)


def parse_answer(
    row: Mapping[str, Any], default_id: str | None = None, fields: Mapping[str, str] | None = None
) -> Answer:
    """Read one answer, in Leadline's shape or any other that is accepted."""
    if not isinstance(row, Mapping):
        raise DataError(f'expected an object such as {{"answer": ...}}, but found {f.show(row)}')
    try:
        return _build(_gather(flatten_row(storable_value(dict(row)), fields)), default_id)
    except RecursionError:
        raise DataError("its values are nested too deeply") from None


def _gather(row: dict[str, Any]) -> dict[str, Any]:
    """Return the row's fields by plain name, with the reply's text under `answer`."""
    fields = f.by_plain_name(row)
    name = next((name for name in _ANSWER if name in fields), None)
    # Beside a column such as `rag_answer`, the `answer` in which a vendor's reply would be looked for is the reference.
    if (name in ("response", "output", "outputs") or name not in f.RESPONSE) and (converted := from_vendor(row)):
        own = {name: value for name, value in fields.items() if name not in (*_CONTEXTS, "citation")}
        # What the row itself records of the whole request counts for more than its last reply does.
        return own | dict(storable_value(converted)) | {name: own[name] for name in ("steps", "usage") if own.get(name)}
    if name is None:
        f.refuse_misspelling(fields, ("answer", "response"))
        raise DataError(f"no 'answer' (or 'response' or 'output') among {f.show(list(row))}; name the reply so")
    text = fields[name]
    if not isinstance(text, str) or name in ("output", "outputs") or '"page_content"' in text or '_nodes"' in text:
        text, beside = f.open_reply(text)
        fields = beside | fields
    return _as_structured_output(text, fields) or fields | {"answer": text}


def _as_structured_output(text: Any, fields: dict[str, Any]) -> dict[str, Any] | None:
    """Open a reply that is JSON text, bare or in a fence, with the answer and its citations inside."""
    if not isinstance(text, str) or "{" not in text[:20]:
        return None
    parsed = f.try_structure(text.strip().strip("`").removeprefix("json").removeprefix("JSON"))
    inside = f.by_plain_name(parsed, strict=False) if isinstance(parsed, dict) else {}
    answer = next((inside[name] for name in ("answer", "final_answer", "response", "reply") if name in inside), None)
    if not isinstance(answer, str):
        return None
    # The sources that a model lists are what it cites. They say nothing of what was retrieved.
    cited = f.pick(fields, f.NAMES["citations"]) or f.pick(inside, (*f.NAMES["citations"], "sources", "references"))
    contexts = f.pick(inside, f.CONTEXTS) if f.pick(fields, _CONTEXTS) is None else None
    return fields | {"answer": answer, "citations": cited} | ({} if contexts is None else {"contexts": contexts})


def _build(fields: dict[str, Any], default_id: str | None, faults: dict[str, DataError] | None = None) -> Answer:
    """Make the answer. With `faults` to note it in, a bad cell in an optional column costs only that cell."""
    name = f.as_name(f.pick(fields, (*f.ID, "dataset_item_id", "trace_id")), "id") or default_id
    if name is None:
        raise DataError("id: this field is required")
    if fields["answer"] is None:
        raise DataError('answer: it is null; write "" if the system replied with nothing, or leave the row out')
    found: dict[str, Any] = {"id": name, "question": f.asked(fields), "answer": f.as_text(fields["answer"], "answer")}
    found |= _sources(fields) | conversation_fields(fields)
    if faults is not None and "steps" not in found and f.objects(f.try_structure(f.pick(fields, f.NAMES["steps"]))):
        faults["steps"] = DataError("no item is a tool's call, with a 'name' and its 'query' or 'results'")
    for name in _optional_among(tuple(fields)):
        try:
            found[name] = _OPTIONAL[name](fields)
        except DataError as fault:
            # Only the large numbers of a column have two readings, so the rest would make the system look quick.
            if faults is None or isinstance(fault, f.TwoReadingsError):
                raise
            faults[name] = fault
    return _without_reasoning(Answer.model_validate(found))


def _sources(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the contexts, the citations, an agent's steps, and what was retrieved for earlier turns."""
    retrieved, citations = f.pick(fields, _CONTEXTS), f.pick(fields, f.NAMES["citations"])
    if retrieved is None and (retrieved := f.pick(f.by_plain_name(f.nested(fields, "input")), _CONTEXTS)) is None:
        f.refuse_misspelling(fields, ("contexts", "context", "retrieved_contexts"))
    calls = f.try_structure(f.pick(fields, f.NAMES["steps"]))
    steps, contexts = read_steps(calls) if isinstance(calls, list) else (None, None)
    contexts = contexts if f.is_blank(retrieved) else read_contexts(retrieved)
    if citations is None:
        f.refuse_misspelling(fields, f.NAMES["citations"])
    found: dict[str, Any] = {"citations": None if f.is_blank(citations) else _citations(citations, contexts or [])}
    # To have retrieved nothing is not the same as not to have recorded it.
    if contexts is not None:
        found["contexts"] = contexts
    if steps or calls == []:
        found["steps"] = steps
    if earlier := fields.get("earlier_contexts"):
        found["earlier_contexts"] = read_contexts(earlier)
    return found


def _citations(value: Any, contexts: list[Context]) -> list[Citation]:
    numbers = value.translate(str.maketrans("[],;", "    ")).split() if isinstance(value, str) else []
    items = numbers if "".join(numbers).isdecimal() else f.as_list(value, "citations")
    return [_citation(item, f"citation {number}", contexts) for number, item in enumerate(items, 1)]


def _citation(item: Any, field: str, contexts: list[Context]) -> Citation:
    if not isinstance(item, dict):
        text = f.as_name(item, field) or ""
        is_known = any(text in (context.id, context.document, context.title) for context in contexts)
        is_label = (text.isascii() and " " not in text) or text.partition(" ")[2].isdecimal()
        is_name = is_known or is_label or FILE.fullmatch(text)
        item = {"context": text[1:-1] if text[:1] + text[-1:] == "[]" else text} if is_name else {"quote": text}
    fields = f.by_plain_name(item)
    pointer = f.as_name(f.pick(fields, _POINTER), f"{field}: context")
    # A number, as in `passage: 2`, quotes nothing.
    others = (name for name in fields if name.endswith(_OTHER_QUOTE) or name in ("evidence", "passage"))
    quote = f.pick(fields, (*_QUOTE, *(name for name in others if (f.text_of(fields, name) or "").strip("0123456789"))))
    if quote is None:
        f.refuse_misspelling(fields, ["quote"])
        if pointer is None:
            raise DataError(f"{field}: it has neither a 'context' nor a 'quote'; give one or both")
    offsets = fields.keys() & {"answer_start", "answer_end", "source_start"}
    places = {name: f.as_integer(fields[name], f"{field}: {name}") for name in offsets}
    return Citation(context=pointer, quote=f.as_text(quote, f"{field}: quote"), **places)


def _without_reasoning(answer: Answer) -> Answer:
    """Cut out a reasoning model's notes: their guesses are no claims, and their "passage 4" no citation."""
    spans = reasoning_spans(answer.answer)
    if not spans:
        return answer
    for citation in answer.citations or []:
        citation.answer_start, citation.answer_end = (
            None if at is None else at - sum(min(at, end) - start for start, end in spans if start < at)
            for at in (citation.answer_start, citation.answer_end)
        )
    return answer.model_copy(update={"answer": split_reasoning(answer.answer)[0]})


def _latency(fields: dict[str, Any]) -> float | None:
    if (milliseconds := f.as_amount(fields.get("latency_ms"), "latency_ms", "ms")) is not None:
        return milliseconds
    seconds = f.as_amount(f.pick(fields, f.NAMES["latency_ms"][1:]), "latency", "s")
    return None if seconds is None else 1000 * seconds


def _scores(fields: dict[str, Any]) -> dict[str, float]:
    """Return the user's own scores. A value that is neither a number nor a label is somebody else's field."""
    given = f.nested(fields, "scores") | ({"thumbs": fields["thumbs"]} if "thumbs" in fields else {})
    # Langfuse lists them.
    listed = f.objects(f.try_structure(fields.get("scores")))
    given |= {each["name"]: each.get("value") for each in listed if isinstance(each.get("name"), str)}
    scores = {}
    for name, value in given.items():
        with suppress(DataError):
            label = f.as_label(value)
            scores[name] = f.as_number(value, name) if label is None else float(label)
    return {name: value for name, value in scores.items() if value is not None}


_OPTIONAL: dict[str, Callable[[dict[str, Any]], Any]] = {
    **f.plain_readers(Answer, "question", "conversation_id", "turn"),
    "latency_ms": _latency,
    "usage": usage_of_row,
    "scores": _scores,
    "tags": lambda fields: f.as_tags(f.pick(fields, f.NAMES["tags"])),
}
"""What reads each of the fields whose bad cell need not cost the row."""


@lru_cache(maxsize=256)
def _optional_among(keys: tuple[str, ...]) -> list[str]:
    return [name for name in _OPTIONAL if {*f.NAMES[name], *(COLUMNS if name == "usage" else ())} & {*keys}]
