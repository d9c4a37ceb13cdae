"""What particular products record as retrieved, reshaped into a list of contexts."""

import json
import re
from typing import Any

from rag_eval.reading import fields as f

_BAR = re.compile(r"(?<! )\||\|(?! )")
_BAR_BESIDE_A_TABLE = re.compile(r"(?<![ \n|:-])\|(?![ \n|:-])")
_LISTED = ("documents", "results", "chunks", "contexts", "passages", "sources", "hits", "matches", "nodes", "data")


def objects(value: Any) -> list[dict[str, Any]]:
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return [item for item in items if isinstance(item, dict)]


def on_your_data(citations: Any) -> list[dict[str, Any]]:
    """Keep only the order: `[doc2]` is the second, and `chunk_id` counts chunks inside each file."""
    return [
        {"text": each.get("content"), "document": each.get("filepath") or each.get("url"), "title": each.get("title")}
        for each in objects(citations)
    ]


def open_webui(sources: Any) -> list[dict[str, Any]]:
    """Open a group for each collection into its chunks. A marker counts distinct files, so their chunks share an id."""
    numbers: dict[str, int] = {}
    contexts = []
    for group in objects(sources):
        source = group["source"] if isinstance(group.get("source"), dict) else {}
        details = objects(group.get("metadata"))
        for at, text in enumerate(f.as_list(group.get("document"), "sources")):
            own = details[at] if at < len(details) else {}
            number = numbers.setdefault(str(own.get("source") or source.get("id")), len(numbers) + 1)
            name = own.get("name") or own.get("source") or source.get("name")
            contexts.append({"id": number, "text": text, "document": name, "start": own.get("start_index")})
    return contexts


def is_grouped(sources: Any) -> bool:
    return isinstance(sources, list) and any(isinstance(each.get("document"), list) for each in objects(sources))


def graphrag(tables: Any) -> list[dict[str, Any]]:
    """Make a context of each row of each table, with an id such as `reports:7`."""
    contexts = []
    for table, rows in tables.items() if isinstance(tables, dict) else ():
        if isinstance(rows, dict) and isinstance(rows.get("id"), dict):  # a DataFrame, by column
            rows = [
                {name: cells.get(at) for name, cells in rows.items() if isinstance(cells, dict)} for at in rows["id"]
            ]
        for row in objects(rows):
            words = (value for name, value in row.items() if name != "id" and isinstance(value, str))
            if row.get("in_context", True):
                text = "\n".join(value for value in words if not value.replace(".", "").isdigit())
                contexts.append({"id": f"{table.lower()}:{row.get('id', row.get('source_id'))}", "text": text})
    return contexts


def ragflow(chunks: Any) -> list[dict[str, Any]]:
    """Keep the numbers that an agent's chunks are filed under, since its markers use them."""
    if isinstance(chunks, dict) and all(map(str.isdecimal, chunks)):
        return [chunk | {"id": key} for key, chunk in chunks.items() if isinstance(chunk, dict)]
    return objects(chunks)


def between_bars(cell: Any) -> Any:
    """Split a list that DeepEval has joined with `|`, but not a Markdown table."""
    if not isinstance(cell, str):
        return cell
    bar = _BAR_BESIDE_A_TABLE if re.search(r"\| ?:?---|^\| ", cell, re.MULTILINE) else _BAR
    return [part for part in bar.split(cell) if part.strip()]


def mlflow_spans(spans: Any) -> list[Any] | None:
    retrievers = [
        f.try_structure(span.get("outputs") or attributes.get("mlflow.spanOutputs"))
        for span in objects(spans)
        if isinstance(attributes := span.get("attributes") or {}, dict)
        and str(span.get("span_type") or attributes.get("mlflow.spanType")).strip('"') == "RETRIEVER"
    ]
    return [each for found in retrievers if isinstance(found, list) for each in found] if retrievers else None


def in_message(message: dict[str, Any]) -> Any:
    """Return what an assistant's message records as retrieved, if anything."""
    context, reference = message.get("context"), message.get("reference")
    if isinstance(context, dict) and "citations" in context:
        return on_your_data(context["citations"])
    if isinstance(reference, dict | list):
        return ragflow(reference.get("chunks") if isinstance(reference, dict) else reference)
    return f.pick({f.plain_name(key): value for key, value in message.items()}, (*f.CONTEXTS, "sources", "context"))


def in_tool_result(result: Any) -> Any:
    """Return the passages in a tool's result: its list of them, or else the whole result as one."""
    value = f.try_structure(result)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and value[0].get("type") == "text":
        value = f.try_structure(value[0].get("text"))
    if isinstance(value, dict):
        if "citations" in value:
            return on_your_data(value["citations"])
        lists = [items for items in value.values() if isinstance(items, list)]
        listed = next((value[key] for key in _LISTED if isinstance(value.get(key), list)), None)
        is_passage = f.pick(f.by_plain_name(value), f.PASSAGE) is not None
        value = listed if listed is not None else lists[0] if len(lists) == 1 and not is_passage else [value]
    if not isinstance(value, list):
        return "" if value is None else str(value)
    # A record such as an order has no one field for its text: the model read all of it.
    return [
        item if isinstance(item, str) or _is_passage(item) else json.dumps(item, ensure_ascii=False, default=str)
        for item in value
    ]


def _is_passage(item: Any) -> bool:
    return isinstance(item, dict) and f.pick(f.by_plain_name(item), (*f.PASSAGE, "node", "kwargs")) is not None
