"""Reads an agent's tool calls: what each was asked, and the passages that it gave or the error that it met."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading.formats import on_your_data
from rag_eval.reading.passages import as_contexts, context_fields, context_items, listed_in, numbered_passages, unscored
from rag_eval.records import Context, Step, names_of

Call = dict[str, Any]
"""A step as a row may hold it. It has no `results` where they were not recorded."""
_NAMES = {field: names.all for field, names in names_of(Step).items()}
# These frameworks catch a tool's exception, and tell the model in these words with no flag beside them.
_CAUGHT = re.compile(
    r"An error occurred while running the tool\.|Error: .{0,2000}Please fix your mistakes\.\s*$"
    r"|Error (?:invoking|executing) tool",
    re.DOTALL,
)
# Pydantic AI returns structured output through a tool, and the Agents SDK hands over to another agent through one.
_NO_STEP = ("final_result", "transfer_to_", "handoff to ")
_AROUND_A_RESULT = ({"text"}, {"json"}, {"result"}, {"output"})
_LONGEST_TEXT = 2000
_as_json = partial(json.dumps, ensure_ascii=False, default=str)


def is_step(name: str | None) -> bool:
    return not (name or "").startswith(_NO_STEP)


def outcome(result: Any, failure: object = None) -> Call:
    """Return the `results` or the `error` of a call. `failure` is true, or the error, if it is known to have failed."""
    value = f.try_structure(result)
    # A result may be one of a vendor's blocks of text, or of Bedrock's of JSON. Gemini puts a plain one under a key.
    only = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(only, dict) and (only.get("type") == "text" or only.keys() in _AROUND_A_RESULT):
        return outcome(only.get("text", next(iter(only.values()))), failure)
    if isinstance(value, dict):
        inner = value | f.nested(value, "kwargs") | f.nested(value, "data")
        if inner.get("type") == "tool" or "tool_call_id" in inner:  # LangChain's message
            failure = failure or inner.get("status") == "error"
            return outcome((not failure and inner.get("artifact")) or inner.get("content"), failure)
        if value.keys() == {"type", "value"}:  # Vercel's
            return outcome(value["value"], failure or str(value["type"]).startswith("error"))
        if "isError" in value or "is_error" in value:  # MCP's
            return outcome(value.get("content"), failure or f.get(value, "is_error"))
        if not any(each for each in value.values() if isinstance(each, list)):
            failure = failure or value.get("error") or value.get("status") in ("error", "failed")
    if failure or (isinstance(value, str) and _CAUGHT.match(value)):
        said = failure if isinstance(failure, str) else f.joined_text(value) or value
        return {"error": _text(said) or "The tool failed, and gave no reason."}
    return {} if value is None else {"results": _passages(value)}


def _passages(value: Any) -> list[Any]:
    """Return the passages in a tool's result: its list of them, or else the whole result as one."""
    if isinstance(value, dict):
        is_azure = any(f.get(each, "content") for each in f.list_of(value, "citations"))
        listed = on_your_data(value) if is_azure else listed_in(value)
        value = [value] if listed is None else listed
    if not isinstance(value, list):
        text = str(value)
        return numbered_passages(text, from_a_tool=True) or (context_items([text]) if text.strip() else [])
    # A record such as an order has no one field for its text: the model read all of it.
    return [item if _is_passage(item) else _as_json(item) for item in map(unscored, value)]


def _is_passage(item: Any) -> bool:
    """Tell a passage, or a source that is named as one of Leadline's own contexts is, from any other record."""
    if not isinstance(item, dict):
        return isinstance(item, str)
    names = set(map(f.plain_name, item))
    return not names.isdisjoint((*f.PASSAGE, "node", "kwargs", "payload")) or names <= Context.model_fields.keys()


def read_steps(value: Any) -> tuple[list[Step], list[Context] | None]:
    """Return the steps, and all their results as the answer's contexts: None if no result was recorded."""
    calls = [call for item in f.as_list(value, "steps") if (call := _call(item)) and is_step(call["name"])]
    groups = as_numbered([call.get("results") or [] for call in calls])
    steps = [
        Step.model_validate(call | {"results": group} if "results" in call else call)
        for call, group in zip(calls, groups, strict=True)
    ]
    is_recorded = any("results" in call for call in calls) or (steps and all(step.error for step in steps))
    return steps, [context for group in groups for context in group] if is_recorded else None


def _call(item: Any) -> Call | None:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], dict):  # LangChain's action and observation
        item = item[0].get("kwargs", item[0]) | {"observation": item[1]}
    fields = f.by_plain_name(item) if isinstance(item, dict) else {}
    name, asked, result = (f.pick(fields, _NAMES[field]) for field in ("name", "query", "results"))
    # A list named `steps` may also be a plan or a log of stages, whose items were asked nothing and gave nothing.
    if not isinstance(name, str) or (asked is None and result is None and fields.keys() - Step.model_fields.keys()):
        return None
    failure = fields.get("error") or fields.get("status") in ("error", "failed")
    latency = f.as_amount(fields.get("latency_ms"), "steps: latency_ms")
    return {"name": name, "query": _query(asked), "latency_ms": latency} | outcome(result, failure)


def _query(arguments: Any) -> str | None:
    """Return a call's only argument if that is text, and else all of them as JSON, so that a filter stays in sight."""
    given = f.try_structure(arguments)
    if isinstance(given, dict):
        given = {name: value for name, value in given.items() if value is not None}
        given = next(iter(given.values())) if len(given) == 1 else given
    if isinstance(given, list) and all(isinstance(each, str) for each in given):
        given = "; ".join(given)
    return _text(given)


def _text(value: Any) -> str | None:
    if value in (None, "", {}):
        return None
    return (value if isinstance(value, str) else _as_json(value))[:_LONGEST_TEXT]


def as_numbered(searches: Sequence[Any]) -> list[list[Context]]:
    """Read the results of several searches as one list of contexts, in a group for each.

    Where each search numbers its own results, the third of the second gets the id `2.3`, and keeps the number 3.
    """
    groups = [context_fields(results) for results in searches]
    found = [fields for group in groups for fields in group]
    numbers = [each.get("number") or f.number_of(each, "id") for each in found]
    given = {number for number in numbers if number is not None}
    texts = {(number, each.get("text")) for number, each in zip(numbers, found, strict=True)}
    if sum(map(bool, groups)) > 1 and given and given == set(range(1, len(given) + 1)) and len(texts) > len(given):
        for search, group in enumerate(groups, 1):
            for place, fields in enumerate(group, 1):
                fields["number"] = fields.get("number") or f.number_of(fields, "id")
                fields["id"] = f"{search}.{place}" if fields.get("id", "0").isdecimal() else fields["id"]
    contexts = iter(as_contexts(found))
    return [[next(contexts) for _ in group] for group in groups]
