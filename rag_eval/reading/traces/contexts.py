"""Finds an agent's steps, and the passages that reached the model, in a tree of spans."""

from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading.passages import as_context
from rag_eval.reading.steps import Call, as_numbered, outcome
from rag_eval.reading.traces.otlp import FAILED
from rag_eval.reading.traces.tree import SpanTree, TraceSpan, UnmappedError, parsed

_MOST_TRACED = 200


def find_sources(tree: SpanTree) -> dict[str, Any]:
    """Return a row's `steps` if the trace is an agent's, and else its `contexts` if anything was retrieved."""
    spans = tree.outermost(lambda span: span.kind == "TOOL" or _is_search(span) or "calls" in span.details)
    has_tools = any(not _is_search(span) or span.details.get("failed") for span in spans)
    if not spans:
        return {"steps": []} if any(span.kind == "AGENT" for span in tree.spans) else {}
    if has_tools:
        # A re-ranker outside any tool is no call of the agent's, but it decides what the model saw.
        calls = [span.details.get("calls") or [_step(span, tree)] for span in spans if span.kind != "RERANKER"]
        kept = _searched([span for span in spans if span.kind == "RERANKER"], SpanTree([]))
        contexts = {"contexts": [each for results in kept for each in results]} if kept else {}
        return {"steps": [call for some in calls for call in some]} | contexts
    searches = _searched(spans, tree)
    if len(searches) == 1:
        return {"contexts": searches[0]}
    return {"contexts": [each.model_dump(exclude_defaults=True) for group in as_numbered(searches) for each in group]}


def _is_search(span: TraceSpan) -> bool:
    return span.kind in ("RETRIEVER", "RERANKER") or span.details.get("documents") is not None


def _step(span: TraceSpan, tree: SpanTree) -> Call:
    inside = SpanTree(tree.under(span))
    searches = inside.outermost(_is_search)
    failures = [each.details.get("failed") for each in searches]
    # A tool may catch its retriever's error, and tell the model in words of its own.
    failure = span.details.get("failed") or (all(failures) and next(iter(failures), None))
    found = outcome(parsed(span.output), failure == FAILED or failure)
    is_numbered = any(f.number_of(result, "id") for result in found.get("results", ())) and span.kind == "TOOL"
    if searches and "error" not in found and not is_numbered:
        # The retrievers name the documents that the tool has joined into one text.
        found = {"results": [each for results in _searched(searches, inside) for each in results]}
    took = (span.end - span.start) / 1e6 if span.end and span.end >= span.start else None
    name = str(span.details.get("tool") or span.name or "tool")
    return {"name": name, "query": parsed(span.input), "latency_ms": took} | found


def _searched(spans: list[TraceSpan], tree: SpanTree) -> list[list[Any]]:
    """Return each outermost retriever's output, which is what the model saw, unless a re-ranker chose among them."""
    ranked: list[list[Any]] = []
    found: list[list[Any]] = []
    for span in (span for span in spans if not span.details.get("failed")):
        if span.kind != "RERANKER":
            found.append(_retrieved(span))
        elif span.output is not None or "documents" in span.details:
            ranked, found = [*ranked, _retrieved(span)], []
    writers = tree.outermost(lambda span: is_given_chunks(span.name, span.input))
    given = len(writers) == 1 and _as_given(writers[0], [each for results in ranked + found for each in results])
    return [given] if given else ranked + found


def is_given_chunks(name: str | None, given: Any) -> bool:
    """Tell the step in which LlamaIndex writes from its passages, which it may have cut, dropped or reordered."""
    return (name or "").endswith(("get_response", ".task")) and isinstance(given, str) and '"text_chunks"' in given


def _as_given(writer: TraceSpan, retrieved: list[Any]) -> list[Any]:
    chunks = given.get("text_chunks") if isinstance(given := parsed(writer.input), dict) else None
    if not (isinstance(chunks, list) and all(isinstance(chunk, str) for chunk in chunks)):
        return []
    texts = [as_context({"text": chunk})["text"].strip() for chunk in chunks]
    documents = [each for each in map(as_context, retrieved) if "text" in each]
    return [_traced(text, documents if len(texts) * len(documents) <= _MOST_TRACED**2 else []) for text in texts]


def _traced(text: str, documents: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the passage with the name of its document. Its id and offset hold only if it is the whole of it."""
    if whole := next((each for each in documents if each["text"].strip() == text), None):
        return whole
    source = next((each for each in documents if text in each["text"] or each["text"] in text), {})
    return {"text": text} | {name: source[name] for name in ("document", "title") if name in source}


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
    # OpenLLMetry writes each of LlamaIndex's nodes as JSON text.
    return [parsed(each) if '"NodeWithScore"' in str(each) else each for each in output]
