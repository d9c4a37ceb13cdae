"""Finds the requests in a tree of spans, and reads each one's answer. A fault's message never holds a trace's text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.answers import parse_answer
from rag_eval.reading.mapping import find, find_list, in_time, leaves
from rag_eval.reading.messages import has_tool_results
from rag_eval.reading.traces.contexts import find_sources
from rag_eval.reading.traces.tree import (
    EPOCH,
    FailedRequestError,
    IncompleteError,
    OtherTraceError,
    SpanTree,
    TraceSpan,
    UnmappedError,
    parsed,
)
from rag_eval.reading.usage import add_up
from rag_eval.records import Answer, Usage

ENVIRONMENT_TAG = "environment:"
"""An answer's tag that begins so names the environment of its trace, which its scores in Langfuse must share."""
_UNREADABLE = "its {} cannot be read; say where in `mapping`"
_OF_THE_TRACE = ("name", "environment", "release", "conversation_id", "tags")
_NEVER_ANSWER = ("RETRIEVER", "RERANKER", "EMBEDDING", "TOOL", "PROMPT", "GUARDRAIL", "EVALUATOR")
_NO_OUTPUT = "no span holds its answer; have the instrumentation record the content of messages, or set mapping.answer"


class Address(Protocol):
    """Where a part of an answer is: a JSONPath into the span of this name, or into the root."""

    observation: str | None
    path: str


def map_spans(places: Mapping[str, Address], root: TraceSpan, inside: SpanTree, answer_id: str) -> Answer:
    """Read each part from its place. With none, it is the root's input or output, or what was retrieved."""
    row: dict[str, Any] = {"input": _question_in(parsed(root.input)), "output": parsed(root.output)}
    try:
        row |= find_sources(inside)
    except (UnmappedError, DataError) as error:
        if "contexts" not in places:
            raise error if isinstance(error, UnmappedError) else UnmappedError(_UNREADABLE.format("contexts")) from None
    if row.get("steps") == [] and has_tool_results(f.list_of(row, "input") or f.list_of(row, "output", "messages")):
        del row["steps"]  # The tools have no spans, but the messages tell of them.
    for part, place in places.items():
        others = (seen for seen in inside.spans if seen.id != root.id)
        named = [seen for seen in (root, *others) if seen.name == place.observation] if place.observation else [root]
        if not named:
            raise IncompleteError(f"mapping.{part}: it has no observation named '{place.observation}'")
        if part in ("contexts", "citations"):
            ids = {seen.id for seen in named}
            row[part] = [item for seen in named if seen.parent_id not in ids for item in _found(part, place, seen)]
        else:
            key, seen = ("input", named[0]) if part == "question" else ("output", named[-1])
            [row[key]] = _found(part, place, seen)
    if row["output"] is None:
        raise UnmappedError("its root has no output; if the answer is elsewhere, set mapping.answer")
    return _read(row | {"id": answer_id}, root)


def _question_in(given: Any) -> Any:
    """Return a root's input, or the question in it where that stands under a name of the application's own."""
    if not isinstance(given, dict) or f.open_question(given) is not given:
        return given
    # Haystack files each input under its component. The query of a retriever may have been rewritten.
    texts = {path.rpartition(".")[2]: text for path, (text, *_) in leaves([given]).items() if isinstance(text, str)}
    return f.pick(texts, (*f.QUESTION, "query_str", "user_msg")) or (texts.popitem()[1] if len(texts) == 1 else given)


def document_of(span: TraceSpan) -> dict[str, Any]:
    """Return the span as paths see it."""
    given = parsed(span.details.get("metadata"))
    metadata = {key: parsed(value) for key, value in given.items()} if isinstance(given, dict) else {}
    return {"input": parsed(span.input), "output": parsed(span.output), "metadata": metadata}


def _read(row: dict[str, Any], root: TraceSpan) -> Answer:
    details, session = root.details, root.details.get("conversation_id")
    try:
        answer = parse_answer(row | {"conversation_id": session} if session else row)
    except ValueError as error:
        # The error opens with the part that is at fault, and goes on to quote it.
        parts = (part for part in ("question", "contexts", "citations") if str(error).startswith(part.rstrip("s")))
        raise UnmappedError(_UNREADABLE.format(next(parts, "answer"))) from None
    answer.trace_id = root.trace_id
    answer.usage = Usage(**details["usage"]) if details.get("usage") else answer.usage
    answer.timestamp = EPOCH + timedelta(microseconds=root.start // 1000) if root.start else None
    answer.observation_id = None if root.id == root.trace_id else root.id
    answer.release = details.get("release") or answer.release
    if root.start and root.end and root.end >= root.start:
        answer.latency_ms = (root.end - root.start) / 1e6
    environment = [ENVIRONMENT_TAG + name] if (name := details.get("environment")) and name != "default" else []
    answer.tags = list(dict.fromkeys([*environment, *(details.get("tags") or ()), *answer.tags]))
    return answer


def _found(part: str, place: Address, seen: TraceSpan) -> list[Any]:
    """Return the items of a list of contexts or citations, or the one value of another part."""
    import jsonpath

    is_list, fault = part in ("contexts", "citations"), f"mapping.{part}: {place.path}"
    try:
        found = in_time(find_list if is_list else find, place.path, document_of(seen))
    except (jsonpath.JSONPathError, RecursionError):
        raise UnmappedError(f"{fault} cannot be applied to it") from None
    except TimeoutError as error:
        raise UnmappedError(f"{fault} {error}; name the keys in place of `..` and filters") from None
    values = [value for value in found or () if value is not None]
    if not is_list and len(values) != 1:
        raise UnmappedError(f"{fault} matched {len(values)} values in '{seen.name}', not one")
    # An item that lacks the field would shift the numbers of the rest, and so turn good citations into misses.
    if is_list and (values != found or (not found and find(place.path, document_of(seen)) == [None])):
        raise UnmappedError(f"{fault} matched {'only some of the items' if values else 'nothing'} in '{seen.name}'")
    return values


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
        # The models' own counts come first, as some libraries give their root only the last call's.
        counted = self.tree.outermost(lambda span: span.kind == "LLM" and "usage" in span.details)
        counted = counted or self.tree.outermost(lambda span: "usage" in span.details)
        usage = add_up(span.details["usage"] for span in counted)
        # A stream goes on after the call that began it has returned.
        end = max(span.end or 0 for span in self.tree.spans if span is root or span.kind == "LLM")
        details = {**root.details, **self.about, "usage": usage}
        filled = root._replace(input=asked, output=said, end=end, details=details)
        return map_spans(places, filled, self.tree, self.id)

    def _reply(self) -> Any:
        root = self.root
        models = [span for span in self.tree.spans if span.kind == "LLM"]
        if root.kind not in _NEVER_ANSWER and (said := _own_reply(root.output)) is not None:
            return _reply_in(said, [span.output for span in models if isinstance(span.output, str)])
        if root.details.get("failed"):
            raise FailedRequestError(f"its span '{root.name}' ended in an error, with no answer")
        # An earlier call only rewrote the question.
        searched = max((span.end or 0 for span in self.tree.spans if span.kind == "RETRIEVER"), default=0)
        replies = [span for span in models if span.output is not None and (span.end or 0) >= searched]
        is_streamed = root.kind not in _NEVER_ANSWER and root.output is not None
        if is_streamed and (not replies or len(self.tree.tops) > 1):
            raise IncompleteError("its answer is streamed, and the span of the stream did not come")
        last = max(models, key=lambda span: span.end or 0, default=root)
        if last.details.get("failed") or (last is not root and last.details.get("only_calls")):
            raise FailedRequestError(f"its last call of a model, '{last.name}', gave no answer")
        if replies:
            return max(replies, key=lambda span: span.end or 0).output
        if root.kind == "LLM" and root.details.get("only_calls"):
            raise OtherTraceError(f"in '{root.name}' a model only asks for a tool")
        if models or root.kind not in (None, *_NEVER_ANSWER):
            raise UnmappedError(_NO_OUTPUT)
        raise OtherTraceError(f"'{root.name}' has no span in which a model or a chain gives an answer")

    def _query(self) -> Any:
        """Return an agent's messages, or else what was searched for, which is nearer to the question than a prompt."""
        asking = [span for span in self.tree.spans if span.input is not None and span.kind != "TOOL"]
        prompts = [parsed(span.input) for span in asking if span.kind == "LLM"]
        if transcripts := [prompt for prompt in prompts if isinstance(prompt, list) and has_tool_results(prompt)]:
            return transcripts[-1]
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


def _reply_in(output: Any, replies: list[str]) -> Any:
    """Return a root's output or, if no key in it names the answer, the longest reply of a model that it holds."""
    if not isinstance(output, dict) or "messages" in output or f.open_reply(output)[0] is not output:
        return output
    texts = [value for values in leaves([output]).values() for value in values if isinstance(value, str)]
    # Haystack's messages are there only as Python prints them.
    held = [reply for reply in replies if any(reply in text or repr(reply)[1:-1] in text for text in texts)]
    only = next(iter(output.values()), None) if len(output) == 1 else None
    return only if isinstance(only, str) else max(held, key=len, default=output)


def _is_printed(nodes: Any) -> bool:
    return isinstance(nodes, list) and all(isinstance(node, str) for node in nodes)
