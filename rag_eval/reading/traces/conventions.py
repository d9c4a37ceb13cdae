"""Reads a span's attributes, as OpenInference, OpenTelemetry's GenAI conventions and Langfuse name them."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading.decoding import storable
from rag_eval.reading.fields import objects
from rag_eval.reading.traces.contexts import is_given_chunks
from rag_eval.reading.traces.otlp import RawSpan
from rag_eval.reading.traces.tree import TraceSpan, parsed

_KIND = ("openinference.span.kind", "langfuse.observation.type", "gen_ai.operation.name")
_KINDS = {
    **dict.fromkeys(("GENERATION", "CHAT", "TEXT_COMPLETION", "GENERATE_CONTENT"), "LLM"),
    **{"RETRIEVAL": "RETRIEVER", "EXECUTE_TOOL": "TOOL", "EMBEDDINGS": "EMBEDDING"},
}
_INPUT = (
    *("langfuse.observation.input", "input.value", "langfuse.trace.input"),
    *("gen_ai.retrieval.query.text", "gen_ai.tool.call.arguments", "gen_ai.prompt"),
)
_OUTPUT = (
    *("langfuse.observation.output", "output.value", "langfuse.trace.output"),
    *("gen_ai.tool.call.result", "gen_ai.completion"),
)
_ABOUT = {
    "name": ("langfuse.trace.name",),
    "environment": ("langfuse.environment", "deployment.environment.name", "deployment.environment"),
    "release": ("langfuse.release", "langfuse.version", "service.version"),
    "conversation_id": ("session.id", "gen_ai.conversation.id", "langfuse.session.id"),
    "tags": ("langfuse.trace.tags", "tag.tags"),
}
_ABOUT_KEYS = frozenset(key for keys in _ABOUT.values() for key in keys)
_USAGE = {
    "prompt_tokens": ("llm.token_count.prompt", "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "completion_tokens": ("llm.token_count.completion", "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "cost": ("llm.cost.total", "gen_ai.usage.cost"),
}
_LANGFUSE_USAGE = {
    "prompt_tokens": ("usage_details", ("input", "input_tokens", "prompt_tokens")),
    "completion_tokens": ("usage_details", ("output", "output_tokens", "completion_tokens")),
    "cost": ("cost_details", ("total",)),
}
_ROOT_MARKS = ("langfuse.internal.as_root", "langfuse.internal.is_app_root")
_DOCUMENT = re.compile(r"(?:retrieval\.|reranker\.output_)documents\.(\d{1,4})\.document\.(id|content|metadata)")
_MESSAGE = re.compile(
    r"(?:llm\.|gen_ai\.)(input|output|prompt|completion)(?:_messages)?\.(\d{1,4})\.(?:message\.)?"
    r"(role|content|contents\.\d+\.message_content\.text)"
)
_METADATA = re.compile(r"langfuse\.(?:observation|trace)\.metadata\.(.+)")
_MOST_TAGS, _LONGEST_LABEL = 50, 200
_HIDDEN = "__REDACTED__"
_READ_WHEREVER = ("RETRIEVER", "RERANKER", "LLM", "TOOL")


def read_spans(raws: Iterable[RawSpan], named: Container[str] | None = None) -> list[TraceSpan]:
    """Keep only what an answer can be read from: inner steps repeat the prompt many times over.

    With `named`, paths will be applied to the root and to spans of these names, so all of those is kept.
    """
    kinds = [(raw, _kind(raw.attributes)) for raw in raws]
    speaking = {(raw.trace_id, raw.id) for raw, kind in kinds if kind and f.pick(raw.attributes, _INPUT)}
    spans = []
    for raw, kind in kinds:
        is_whole = (raw.trace_id, raw.parent_id) not in speaking or raw.name in (named or ())
        spans.append(_span(raw, kind, is_whole=is_whole, for_paths=is_whole and named is not None))
    return spans


def _kind(attributes: Mapping[str, Any]) -> str | None:
    if kind := f.pick(attributes, _KIND):
        return _KINDS.get(kind := str(kind).upper(), kind)
    if "gen_ai.request.model" in attributes or "gen_ai.output.messages" in attributes:
        return "LLM"
    return "CHAIN" if f.pick(attributes, (*_INPUT, *_OUTPUT)) else None


def _span(raw: RawSpan, kind: str | None, *, is_whole: bool, for_paths: bool) -> TraceSpan:
    attributes = raw.attributes
    asked, said, details = f.pick(attributes, _INPUT), None, {}
    if is_whole or not _ABOUT_KEYS.isdisjoint(attributes):
        details = _about(attributes, raw.resource)
    if raw.has_remote_parent or any(map(attributes.get, _ROOT_MARKS)):
        details["is_root"] = True
    if raw.failed:
        details["failed"] = True
    if for_paths:
        details["metadata"] = _metadata(attributes)
    if is_whole or kind in _READ_WHEREVER:
        said = _reply(attributes) if kind == "LLM" else None
        said = said or f.pick(attributes, _OUTPUT) or _reply(attributes)
        details |= _documents(raw, kind, said) if kind != "LLM" else {}
        details |= _usage(attributes) if kind != "EMBEDDING" else {}
    if is_whole:
        asked = ((kind == "LLM" or not asked) and _messages(attributes, "input", "prompt")) or asked
    elif "documents" in details:
        said = None
    span = TraceSpan(*raw[:6], kind, _shown(asked), _shown(said), details)
    is_asked = is_whole or kind == "RETRIEVER" or is_given_chunks(span)
    return span if is_asked else TraceSpan(*span[:7], None, *span[8:])


def _shown(value: Any) -> Any:
    return None if value == _HIDDEN else value


def _about(attributes: Mapping[str, Any], resource: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a span says of its whole trace."""
    found = {
        name: value for name, keys in _ABOUT.items() if (value := f.pick(attributes, keys) or f.pick(resource, keys))
    }
    if "release" not in found and '"release"' in str(attributes.get("metadata")):
        found |= {"release": release} if (release := f.nested(attributes, "metadata").get("release")) else {}
    tags = found.pop("tags", [])
    tags = parsed(tags[: _MOST_TAGS * _LONGEST_LABEL]) if isinstance(tags, str) else tags
    listed = list(filter(None, map(_label, tags[:_MOST_TAGS] if isinstance(tags, list) else [tags])))
    return {name: _label(value) for name, value in found.items()} | ({"tags": listed} if listed else {})


def _label(value: Any) -> str | None:
    """Return it short, as a resource's attributes are copied to each of its spans."""
    return storable(str(value)[:_LONGEST_LABEL]) if isinstance(value, str | int | float) else None


def _metadata(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Gather it as Langfuse does, with the span's attributes under `attributes`."""
    whole = f.nested(attributes, "metadata") | f.nested(attributes, "langfuse.observation.metadata")
    keyed = {match[1]: value for key, value in attributes.items() if (match := _METADATA.fullmatch(key))}
    others = {key: parsed(value) for key, value in attributes.items() if key not in (*_INPUT, *_OUTPUT)}
    return whole | keyed | {"attributes": others}


def _documents(raw: RawSpan, kind: str | None, output: Any) -> dict[str, Any]:
    """Return the passages that a retriever's or a re-ranker's attributes list. One that is missing keeps its place."""
    listed: dict[int, dict[str, Any]] = {}
    for key, value in raw.attributes.items():
        if match := _DOCUMENT.fullmatch(key):
            document = listed.setdefault(int(match[1]), {})
            document["text" if match[2] == "content" else match[2]] = _shown(value)
    found: dict[str, Any] = {"is_cut": True} if raw.is_cut and (listed or kind == "RETRIEVER") else {}
    if listed and max(listed) > 2 * len(listed):
        return {"is_cut": True}
    if listed:
        return found | {"documents": [listed.get(at, {"id": str(at + 1)}) for at in range(max(listed) + 1)]}
    if isinstance(given := parsed(raw.attributes.get("gen_ai.retrieval.documents")), list):
        return found | {"documents": given}
    return found


def _usage(attributes: Mapping[str, Any]) -> dict[str, Any]:
    usage = {}
    for name, keys in _USAGE.items():
        amount = f.pick(attributes, keys)
        where, parts = _LANGFUSE_USAGE[name]
        if amount is None and (key := f"langfuse.observation.{where}") in attributes:
            given = f.nested(attributes, key)
            amount = f.pick(given, parts)
            if amount is None and name == "cost":
                amount = sum(part for part in given.values() if _is_amount(part))
        if _is_amount(amount):
            usage[name] = amount if name == "cost" else round(amount)
    return {"usage": usage} if usage else {}


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < 1e10


def _reply(attributes: Mapping[str, Any]) -> str | None:
    """Return the text of a model's first choice."""
    return next((message["content"] for message in _messages(attributes, "output", "completion")), None)


def _messages(attributes: Mapping[str, Any], side: str, older_name: str) -> list[dict[str, str]]:
    """Return the messages that hold text."""
    messages = [
        {"role": str(message.get("role")), "content": _text(message)}
        for message in objects(parsed(attributes.get(f"gen_ai.{side}.messages")))
    ]
    numbered: dict[int, dict[str, str]] = {}
    for key, value in attributes.items():
        if (match := _MESSAGE.fullmatch(key)) and match[1] in (side, older_name) and isinstance(_shown(value), str):
            message = numbered.setdefault(int(match[2]), {"role": "", "content": ""})
            message["role" if match[3] == "role" else "content"] += value
    return [message for message in messages or [numbered[at] for at in sorted(numbered)] if message["content"]]


def _text(message: dict[str, Any]) -> str:
    parts = (part.get("content") for part in objects(message.get("parts")) if part.get("type") == "text")
    return "".join(text for text in (message.get("content"), *parts) if isinstance(text, str))
