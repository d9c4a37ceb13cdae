"""Finds the passages that reached the model, among a trace's spans."""

import re
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading.passages import in_tool_result
from rag_eval.reading.traces.tree import SpanTree, TraceSpan, UnmappedError, parsed

_SOURCE_LABEL = re.compile(r"Source \d+:\n")
_MOST_TRACED = 200


def find_contexts(tree: SpanTree) -> list[Any] | None:
    """Return what the retrievers found, in order, or else what the tools did. None if there was neither."""
    steps = tree.outermost(lambda span: span.kind == "RETRIEVER" or span.details.get("documents") is not None)
    if not steps:
        tools = tree.outermost(lambda span: span.kind == "TOOL" and span.output is not None)
        return [passage for tool in tools for passage in _tool_result(tool)] if tools else None
    ranked: list[Any] = []
    found: list[Any] = []
    for step in steps:
        if step.kind == "RERANKER":
            ranked, found = ranked + _retrieved(step), []
        else:
            found += _retrieved(step)
    writers = tree.outermost(is_given_chunks)
    return (len(writers) == 1 and _as_given(writers[0], ranked + found)) or ranked + found


def is_given_chunks(span: TraceSpan) -> bool:
    """Tell the step in which LlamaIndex writes from its passages, which it may have cut, dropped or reordered."""
    is_writer = (span.name or "").endswith("get_response")
    return is_writer and isinstance(span.input, str) and '"text_chunks"' in span.input


def _as_given(writer: TraceSpan, retrieved: list[Any]) -> list[Any]:
    chunks = given.get("text_chunks") if isinstance(given := parsed(writer.input), dict) else None
    if not (isinstance(chunks, list) and all(isinstance(chunk, str) for chunk in chunks)):
        return []
    texts = [(chunk[label.end() :] if (label := _SOURCE_LABEL.match(chunk)) else chunk).strip() for chunk in chunks]
    documents = [each for each in retrieved if isinstance(each, dict) and isinstance(each.get("text"), str)]
    return [_traced(text, documents if len(texts) * len(documents) <= _MOST_TRACED**2 else []) for text in texts]


def _traced(text: str, documents: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the passage with the name of its document. Its id and offset hold only if it is the whole of it."""
    if whole := next((each for each in documents if each["text"].strip() == text), None):
        return whole
    source = next((each for each in documents if text in each["text"] or each["text"] in text), {})
    metadata = {key: value for key, value in f.nested(source, "metadata").items() if key not in (*f.START, "id")}
    return {"text": text, "metadata": metadata}


def _retrieved(step: TraceSpan) -> list[Any]:
    if step.details.get("is_cut"):
        raise UnmappedError(
            f"its sender dropped attributes of '{step.name}', so passages may be missing; "
            "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the application"
        )
    output = step.details.get("documents", parsed(step.output))
    if isinstance(output, dict):
        lists = [value for value in output.values() if isinstance(value, list)]
        output = lists[0] if len(lists) == 1 else None
    if not isinstance(output, list):
        raise UnmappedError(f"the output of its retriever '{step.name}' is not a list; set mapping.contexts")
    return list(output)


def _tool_result(tool: TraceSpan) -> list[Any]:
    output = parsed(tool.output)
    if isinstance(output, dict) and output.get("type") == "tool":  # LangChain's message
        message = output["data"] if isinstance(output.get("data"), dict) else output
        output = message.get("artifact") or message.get("content")
    passages = in_tool_result(output)
    return passages if isinstance(passages, list) else [passages]
