"""Finds the requests among a trace's spans, and fills in what its root leaves out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rag_eval.reading.traces.mapping import Address, map_spans
from rag_eval.reading.traces.tree import (
    FailedRequestError,
    IncompleteError,
    OtherTraceError,
    SpanTree,
    TraceSpan,
    UnmappedError,
    parsed,
)
from rag_eval.records import Answer

_OF_THE_TRACE = ("name", "environment", "release", "conversation_id", "tags")
_NEVER_ANSWER = ("RETRIEVER", "RERANKER", "EMBEDDING", "TOOL", "PROMPT", "GUARDRAIL", "EVALUATOR")
_NO_OUTPUT = "no span holds its answer; have the instrumentation record the content of messages, or set mapping.answer"


def find_requests(spans: Iterable[TraceSpan]) -> list["TracedRequest"]:
    """Return the trace's request, or each of several that share it. Raise an IncompleteError if it has no root."""
    tree = SpanTree(spans)
    roots = [span for span in tree.tops if not span.parent_id or span.details.get("is_root")]
    if not roots:
        raise IncompleteError("its root span did not come; send the spans of every service that it passes through")
    # The outermost span that says each of these has the last word.
    about = {key: span.details[key] for span in tree.spans[::-1] for key in _OF_THE_TRACE if key in span.details}
    roots = [root for root in roots if any(span.kind for span in tree.under(root))] or roots[:1]
    found = [
        (root, *request)
        for root in roots
        for request in _split(root, SpanTree(tree.under(root)) if roots[1:] else tree)
    ]
    return [
        TracedRequest(f"{step.trace_id}:{step.id}" if place else step.trace_id, step, inside, about, root.name)
        for place, (root, step, inside) in enumerate(found)
    ]


def _split(root: TraceSpan, tree: SpanTree) -> list[tuple[TraceSpan, SpanTree]]:
    """Go past the spans of a web framework, to each step that holds a question and its answer."""
    if _speaks(root):
        return [(root, tree)]
    steps = SpanTree(tree.under(root)).outermost(_speaks)
    whole = [step for step in steps if {"RETRIEVER", "LLM"} <= {span.kind for span in tree.under(step)}]
    if whole and len(steps) > 1:
        return [(step, SpanTree(tree.under(step))) for step in whole]
    return [(steps[0] if len(steps) == 1 and len(tree.tops) == 1 else root, tree)]


@dataclass(frozen=True)
class TracedRequest:
    """The spans of one question and its answer."""

    id: str
    root: TraceSpan
    tree: SpanTree
    about: dict[str, Any]
    """What is said of its whole trace."""
    outer_name: str | None

    @property
    def names(self) -> tuple[str | None, ...]:
        return self.about.get("name"), self.outer_name, self.root.name

    def answer(self, places: Mapping[str, Address]) -> Answer:
        """Read the answer, or raise an UnmappedError that says why there is none."""
        root = self.root
        said = root.output if "answer" in places else self._reply()
        asked = self._query() if root.input is None else root.input
        usage: Counter[str] = Counter()
        for span in self.tree.outermost(lambda span: "usage" in span.details):
            usage.update(span.details["usage"])
        # A stream goes on after the call that began it has returned.
        end = max(span.end or 0 for span in self.tree.spans if span is root or span.kind == "LLM")
        details = {**root.details, **self.about, "usage": dict(usage)}
        filled = root._replace(input=asked, output=said, end=end, details=details)
        return map_spans(places, filled, self.tree, self.id)

    def _reply(self) -> Any:
        root = self.root
        if root.kind not in _NEVER_ANSWER and (said := _own_reply(root.output)) is not None:
            return said
        if root.details.get("failed"):
            raise FailedRequestError(f"its span '{root.name}' ended in an error, with no answer")
        # An earlier call only rewrote the question.
        searched = max((span.end or 0 for span in self.tree.spans if span.kind == "RETRIEVER"), default=0)
        models = [span for span in self.tree.spans if span.kind == "LLM"]
        replies = [span for span in models if span.output is not None and (span.end or 0) >= searched]
        is_streamed = root.kind not in _NEVER_ANSWER and root.output is not None
        if is_streamed and (not replies or len(self.tree.tops) > 1):
            raise IncompleteError("its answer is streamed, and the span of the stream did not come")
        if replies:
            return max(replies, key=lambda span: span.end or 0).output
        if models or root.kind not in (None, *_NEVER_ANSWER):
            raise UnmappedError(_NO_OUTPUT)
        raise OtherTraceError(f"'{root.name}' has no span in which a model or a chain gives an answer")

    def _query(self) -> Any:
        """Return what was searched for, which is nearer to the question than a prompt is."""
        asking = [span for span in self.tree.spans if span.input is not None]
        return next((span.input for span in sorted(asking, key=lambda span: span.kind != "RETRIEVER")), None)


def _speaks(span: TraceSpan) -> bool:
    return span.input is not None or span.output is not None


def _own_reply(output: Any) -> Any:
    """Return the root's output, or None if it only stands for a stream."""
    said = parsed(output)
    if isinstance(said, dict) and ("response_gen" in said or _is_printed(said.get("source_nodes"))):
        # LlamaIndex's response. Its passages are there only as Python prints them.
        return said.get("response") or None
    if isinstance(said, dict) and said.get("type") in ("ai", "AIMessageChunk") and isinstance(said.get("data"), dict):
        return {"role": "assistant", "content": said["data"].get("content")}  # LangChain's message
    return None if isinstance(said, str) and said.startswith(("<generator", "<async_generator")) else said


def _is_printed(nodes: Any) -> bool:
    return isinstance(nodes, list) and all(isinstance(node, str) for node in nodes)
