"""Reads what a RAG system replied."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rag_eval.citations.vendors import from_vendor
from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.columns import NAMES
from rag_eval.reading.conversations import conversation_fields
from rag_eval.reading.decoding import storable_value
from rag_eval.reading.envelopes import open_question, open_reply
from rag_eval.reading.formats.retrieved import objects
from rag_eval.reading.matching import row_id
from rag_eval.reading.packed import PackedAnswers
from rag_eval.reading.rows import Row, convert_rows
from rag_eval.reading.sources import read_citations, read_contexts
from rag_eval.reading.table import Layout, Source, flatten_row, load_table
from rag_eval.reading.times import as_time
from rag_eval.records import Answer, Question, Usage
from rag_eval.text.reasoning import reasoning_spans, split_reasoning

# Beside a `response` or its like, a column named `answer` holds the reference.
_ANSWER, _CONTEXTS = NAMES["answer"], NAMES["contexts"]
_LABELS = dict.fromkeys(("true", "yes", "y", "1", "1.0", "pass", "faithful", "correct", "up", "like", "👍"), True)
_LABELS |= dict.fromkeys(("false", "no", "n", "0", "0.0", "fail", "unfaithful", "incorrect", "down", "dislike"), False)
_LABELS |= {"👎": False}
_TOKENS = {
    "prompt_tokens": ("prompt_tokens", "input_tokens"),
    "completion_tokens": ("completion_tokens", "output_tokens"),
    "cached_tokens": ("cached_tokens", "cache_read_input_tokens"),
}


@dataclass
class AnswerSet:
    answers: Sequence[Answer]
    layout: Layout
    unanswered: list[Question]
    """The rows that record a failed call."""


def read_answers(path: Source, fields: Mapping[str, str] | None = None) -> list[Answer]:
    """Read a file, or rows in memory. A row with no id gets `row-N`, counted from 1."""
    return list(read_answer_set(path, fields).answers)


def read_answer_set(
    source: Source, fields: Mapping[str, str] | None = None, elsewhere: Collection[str] = (), *, packed: bool = False
) -> AnswerSet:
    """Read the answers, and say how. `fields` maps fields to paths; those named in `elsewhere` may match no row."""
    table = load_table(source, fields, elsewhere)
    table.require("answer")
    # A tool that records its failed calls leaves their replies out, where a flat table would say null.
    origin = table.layout.origins.get("answer", "")
    may_lack, has_turns = origin.startswith("$"), origin == "the messages"
    unanswered: dict[str, Question] = {}
    answers: list[Answer] | PackedAnswers[Answer] = PackedAnswers() if packed else []

    def convert(row: Row, number: int) -> None:
        if (may_lack and row.fields.get("response") is None) or _has_failed(row.fields, has_turns):
            named = f.by_plain_name(storable_value(row.fields))
            name = f.as_name(f.pick(named, f.ID), "id") or row_id(number)
            unanswered[row.place] = Question(id=name, question=_question(named) or "")
        else:
            answers.append(_parse(storable_value(row.fields), row_id(number)))

    convert_rows(table.take_rows(), table.faults, convert)
    if not any(answer.answer for answer in answers) and (not answers or table.layout.format == "DeepEval"):
        raise DataError(f"{table.name}: no row has a reply; if it holds questions, give it as the dataset")
    if unanswered:
        table.layout.notes.append(f"{len(unanswered):,} of its rows have no reply, such as {next(iter(unanswered))}")
    return AnswerSet(answers, table.layout, list(unanswered.values()))


def _has_failed(row: dict[str, Any], is_turn: bool) -> bool:
    """Tell a turn that got no reply, or a row that records an error in place of one."""
    error = row.get("error") or row.get("Error")
    has_error = error and not f.is_blank(error) and str(error).lower() != "false"
    return bool(is_turn or has_error) and f.pick(f.by_plain_name(row), _ANSWER) is None


def parse_answer(
    row: Mapping[str, Any], default_id: str | None = None, fields: Mapping[str, str] | None = None
) -> Answer:
    """Read one answer, in Leadline's shape or any other that is accepted."""
    if not isinstance(row, Mapping):
        raise DataError(f'expected an object such as {{"answer": ...}}, but found {f.show(row)}')
    try:
        return _parse(flatten_row(storable_value(row), fields), default_id)
    except RecursionError:
        raise DataError("its values are nested too deeply") from None


def _parse(row: dict[str, Any], default_id: str | None) -> Answer:
    return _build(_gather(row), default_id)


def _gather(row: dict[str, Any]) -> dict[str, Any]:
    """Return the row's fields by plain name, with the reply's text under `answer`."""
    fields = f.by_plain_name(row)
    if fields.keys().isdisjoint(f.OTHER_RESPONSE) and (converted := from_vendor(row)) is not None:
        replaced = (*_CONTEXTS, "citations", "citation")
        return {name: value for name, value in fields.items() if name not in replaced} | dict(storable_value(converted))
    name = next((name for name in _ANSWER if name in fields), None)
    if name is None:
        f.refuse_misspelling(fields, ("answer", "response"))
        raise DataError(f"no 'answer' (or 'response' or 'output') among {f.show(list(row))}; name the reply so")
    text = fields[name]
    if not isinstance(text, str) or name in ("output", "outputs"):
        text, beside = open_reply(text)
        fields = beside | fields
    return fields | {"answer": text}


def _build(fields: dict[str, Any], default_id: str | None) -> Answer:
    name = f.as_name(f.pick(fields, (*f.ID, "dataset_item_id", "trace_id")), "id") or default_id
    if name is None:
        raise DataError("id: this field is required")
    if fields["answer"] is None:
        raise DataError('answer: it is null; write "" if the system replied with nothing, or leave the row out')
    retrieved = _find_contexts(fields)
    contexts = read_contexts(retrieved)
    citations = f.pick(fields, ("citations", "citation"))
    if citations is None:
        f.refuse_misspelling(fields, ("citations", "citation"))
    answer = Answer.model_validate(
        {
            "id": name,
            "question": _question(fields),
            "answer": f.as_text(fields["answer"], "answer"),
            # To have retrieved nothing is not the same as not to have recorded it.
            **({} if f.is_blank(retrieved) else {"contexts": contexts}),
            "citations": None if f.is_blank(citations) else read_citations(citations, contexts),
            **_circumstances(fields),
            **conversation_fields(fields),
            **_opinions(fields),
            **({"earlier_contexts": read_contexts(earlier)} if (earlier := fields.get("earlier_contexts")) else {}),
        }
    )
    return _without_reasoning(answer)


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


def _question(fields: dict[str, Any]) -> str | None:
    asked = fields.get("question")
    return f.as_name(asked if isinstance(asked, str) else open_question(f.pick(fields, f.QUESTION)), "question")


def _find_contexts(fields: dict[str, Any]) -> Any:
    if (contexts := f.pick(fields, _CONTEXTS)) is not None:
        return contexts
    logged = f.try_structure(fields.get("input"))
    if isinstance(logged, dict) and (contexts := f.pick(f.by_plain_name(logged), _CONTEXTS)) is not None:
        return contexts
    texts, names = (_numbered(fields, pattern) for pattern in (f.NUMBERED_CONTEXT, f.NUMBERED_DOCUMENT))
    if not texts and not names:
        f.refuse_misspelling(fields, ("contexts", "context", "retrieved_contexts"))
        return None
    if not texts:
        return [name for name in names.values() if name]
    shift = 0 in texts
    return [{"id": at + shift, "text": text, "document": names.get(at)} for at, text in texts.items() if text]


def _numbered(fields: dict[str, Any], pattern: re.Pattern[str]) -> dict[int, Any]:
    """Return the cells of columns such as `context_1` and `context_2`, in order."""
    columns = {int(match[1]): name for name in fields if (match := pattern.fullmatch(name))}
    return {at: f.pick(fields, [columns[at]]) for at in sorted(columns)}


def _circumstances(fields: dict[str, Any]) -> dict[str, Any]:
    # Langfuse's own records: their id is that of a trace or an observation, and their latency is in seconds.
    traced = "output" in fields and not {"project_id", "session_id", "html_path", "start_time"}.isdisjoint(fields)
    trace, observation = f.pick(fields, ["trace_id"]), f.pick(fields, ["observation_id"])
    latency = _amount(f.as_number(f.pick(fields, ["latency_ms"]), "latency_ms", "ms"), "latency_ms")
    if traced:
        trace, observation = (trace, observation or fields.get("id")) if trace else (fields.get("id"), None)
    seconds = f.pick(
        fields, ("latency_s", "latency_seconds", "latency") if traced else ("latency_s", "latency_seconds")
    )
    if latency is None and (number := _amount(f.as_number(seconds, "latency", "s"), "latency")) is not None:
        latency = 1000 * number
    timestamp = f.pick(fields, ("timestamp", "start_time") if traced else ("timestamp",))
    return {
        "timestamp": as_time(timestamp),
        "latency_ms": latency,
        "usage": _usage(fields),
        "corpus_size": _amount(f.as_integer(fields.get("corpus_size"), "corpus_size"), "corpus_size"),
        "release": f.as_name(fields.get("release"), "release"),
        "tags": f.as_tags(tags) if (tags := f.pick(fields, ("tags", "tag"))) else [],
        "trace_id": f.as_name(trace, "trace_id"),
        "observation_id": f.as_name(observation, "observation_id"),
    }


def _opinions(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a person's labels and the user's own scores. Other values under those names are someone else's fields."""
    found: dict[str, Any] = {name: _label(fields[name]) for name in ("faithful", "correct") if name in fields}
    if "scores" not in fields and "thumbs" not in fields:
        return found
    listed = f.try_structure(fields.get("scores"))
    given = f.nested(fields, "scores") | ({"thumbs": fields["thumbs"]} if "thumbs" in fields else {})
    # Langfuse lists them.
    given |= {each["name"]: each.get("value") for each in objects(listed) if isinstance(each.get("name"), str)}
    scores = {}
    for name, value in given.items():
        with suppress(DataError):
            label = _label(value)
            scores[name] = f.as_number(value, name) if label is None else float(label)
    return found | {"scores": {name: value for name, value in scores.items() if value is not None}}


def _label(value: Any) -> bool | None:
    return _LABELS.get(str(value).strip().casefold())


def _usage(fields: dict[str, Any]) -> Usage | None:
    given = f.as_structure(fields.get("usage"), "usage")
    if isinstance(given, dict):
        named = f.by_plain_name(given)
        details = named.get("prompt_tokens_details") or named.get("input_tokens_details")
        logged = {"input_tokens": named.get("input"), "output_tokens": named.get("output")}
        fields = fields | {key: count for key, count in logged.items() if count is not None} | named
        fields |= details if isinstance(details, dict) else {}
    elif not f.is_blank(given):
        raise DataError(f'usage: expected an object such as {{"prompt_tokens": 900}}, but found {f.show(given)}')
    usage = {key: _amount(f.as_integer(f.pick(fields, names), key), key) for key, names in _TOKENS.items()}
    usage["cost"] = _amount(f.as_number(f.pick(fields, ("cost", "total_cost")), "cost", "$"), "cost")
    return Usage.model_validate(usage) if any(value is not None for value in usage.values()) else None


def _amount(number: float | None, field: str) -> float | None:
    if number is not None and number < 0:
        raise DataError(f"{field}: {number:g} is negative; leave it out if it is not known")
    return number
