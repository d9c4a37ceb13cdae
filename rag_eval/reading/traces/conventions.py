"""Reads a span's attributes, as each instrumentation names them.

It knows OpenInference, OpenTelemetry's GenAI conventions, OpenLLMetry, Langfuse, MLflow, Pydantic AI and Vercel.
"""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.decoding import storable
from rag_eval.reading.messages import as_one_turn, has_tool_results, opened, text_in
from rag_eval.reading.traces.contexts import is_given_chunks
from rag_eval.reading.traces.otlp import RawSpan
from rag_eval.reading.traces.tree import TraceSpan, parsed
from rag_eval.reading.usage import Counts, read_usage, usage_of_reply

_KIND = (
    *("openinference.span.kind", "langfuse.observation.type", "mlflow.spanType", "ai.operationId"),
    *("gen_ai.operation.name", "traceloop.span.kind"),
)
# By the last word of what the span calls itself, as in `ai.generateText.doGenerate`.
_KINDS = {
    **dict.fromkeys(("GENERATION", "CHAT", "CHAT_MODEL", "TEXT_COMPLETION", "GENERATE_CONTENT"), "LLM"),
    **dict.fromkeys(("DOGENERATE", "DOSTREAM"), "LLM"),
    **dict.fromkeys(("RETRIEVAL", "VECTOR_DB_RETRIEVE"), "RETRIEVER"),
    **dict.fromkeys(("EXECUTE_TOOL", "TOOLCALL"), "TOOL"),
    **dict.fromkeys(("EMBEDDINGS", "EMBED", "EMBEDMANY", "DOEMBED"), "EMBEDDING"),
    **dict.fromkeys(("CREATE_AGENT", "PARSER"), "PROMPT"),
    "INVOKE_AGENT": "AGENT",
}
_INPUT = (
    *("langfuse.observation.input", "input.value", "langfuse.trace.input", "mlflow.spanInputs"),
    *("traceloop.entity.input", "ai.prompt", "ai.prompt.messages", "ai.toolCall.args", "tool_arguments"),
    *("gen_ai.retrieval.query.text", "gen_ai.tool.call.arguments", "gen_ai.prompt"),
)
_OUTPUT = (
    *("langfuse.observation.output", "output.value", "langfuse.trace.output", "mlflow.spanOutputs"),
    *("traceloop.entity.output", "ai.response.text", "ai.response.object", "ai.toolCall.result"),
    *("final_result", "tool_response", "gen_ai.tool.call.result", "gen_ai.completion"),
)
_TOOL_NAME = ("tool.name", "gen_ai.tool.name", "ai.toolCall.name", "traceloop.entity.name")
_ABOUT = {
    "name": ("langfuse.trace.name",),
    "environment": ("langfuse.environment", "deployment.environment.name", "deployment.environment"),
    "release": ("langfuse.release", "langfuse.version", "service.version"),
    "conversation_id": ("session.id", "gen_ai.conversation.id", "langfuse.session.id"),
    "tags": ("langfuse.trace.tags", "tag.tags"),
}
_ABOUT_KEYS = frozenset(key for keys in _ABOUT.values() for key in keys)
# All these conventions count the cached tokens among the prompt's.
_USAGE = {
    "prompt_tokens": (
        *("llm.token_count.prompt", "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens"),
    ),
    "completion_tokens": (
        *("llm.token_count.completion", "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens"),
    ),
    "cached_tokens": (
        *("llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens"),
        *("gen_ai.usage.cache_read_input_tokens", "ai.usage.cachedInputTokens"),
    ),
    "cost": ("llm.cost.total", "gen_ai.usage.cost", "operation.cost"),
}
_USAGE_OBJECTS = ("langfuse.observation.usage_details", "mlflow.chat.tokenUsage")
_COSTS = "langfuse.observation.cost_details"
_USAGE_KEYS = {_COSTS, *_USAGE_OBJECTS, *(key for keys in _USAGE.values() for key in keys)}
_ROOT_MARKS = ("langfuse.internal.as_root", "langfuse.internal.is_app_root")
_METADATA = ("langfuse.observation.metadata.", "langfuse.trace.metadata.")
_NAMES_NO_FIELD = {"document", "message", "message_content", "tool_call", "function"}
_MOST_TAGS, _LONGEST_LABEL = 50, 200
_HIDDEN = "__REDACTED__"
_READ_WHEREVER = ("RETRIEVER", "RERANKER", "LLM", "TOOL")


def read_spans(raws: Iterable[RawSpan], named: Container[str] | None = None) -> list[TraceSpan]:
    """Keep only what an answer can be read from: inner steps repeat the prompt many times over.

    With `named`, paths will be applied to the root and to spans of these names, so all of those is kept.
    """
    read = [(raw, _kind(raw.attributes), f.pick(raw.attributes, _INPUT)) for raw in raws]
    speaking = {(raw.trace_id, raw.id) for raw, kind, asked in read if kind and asked}
    spans = []
    for raw, kind, asked in read:
        is_whole = (raw.trace_id, raw.parent_id) not in speaking or raw.name in (named or ())
        spans.append(_span(raw, kind, _shown(asked), is_whole=is_whole, for_paths=is_whole and named is not None))
    return spans


def _kind(attributes: Mapping[str, Any]) -> str | None:
    # OpenLLMetry calls every step of LlamaIndex a task, so what it takes and returns has to tell.
    asked, said = str(attributes.get("traceloop.entity.input")), str(attributes.get("traceloop.entity.output"))
    if said.startswith("[") and ("NodeWithScore" in said or (said == "[]" and "query_bundle" in asked)):
        return "RERANKER" if '"nodes"' in asked else "RETRIEVER"
    if written := f.pick(attributes, _KIND):
        kind = str(written).strip('"').rpartition(".")[2].upper()
        return _KINDS.get(kind, kind)
    if "gen_ai.request.model" in attributes or "gen_ai.output.messages" in attributes:
        return "LLM"
    # The kind may be among the attributes that the sender dropped, and so may the first documents.
    if any(key.startswith("retrieval.documents.") for key in attributes):
        return "RETRIEVER"
    return "CHAIN" if f.pick(attributes, (*_INPUT, *_OUTPUT)) else None


def _span(raw: RawSpan, kind: str | None, asked: Any, *, is_whole: bool, for_paths: bool) -> TraceSpan:
    attributes, said = raw.attributes, None
    details = _about(attributes, raw.resource) if is_whole or not _ABOUT_KEYS.isdisjoint(attributes) else {}
    marks = {
        "is_root": raw.has_remote_parent or any(map(attributes.get, _ROOT_MARKS)),
        "failed": raw.failure,
        "tool": kind == "TOOL" and f.pick(attributes, _TOOL_NAME),
        "metadata": for_paths and _metadata(attributes),
    }
    details |= {name: mark for name, mark in marks.items() if mark} if any(marks.values()) else {}
    if is_whole or kind in _READ_WHEREVER:
        said = _unwrapped(attributes, _shown(f.pick(attributes, _OUTPUT)))
        details |= _usage(attributes, said if kind == "LLM" else None) if kind != "EMBEDDING" else {}
        if kind == "LLM" or (said is None and is_whole):
            said = _reply(attributes, said, details)
        details |= _documents(raw, kind) if kind != "LLM" else {}
    if is_whole or kind in ("RETRIEVER", "TOOL"):
        asked = _unwrapped(attributes, asked)
        asked = ((kind == "LLM" or not asked) and _prompt(attributes)) or asked
    elif not is_given_chunks(raw.name, asked):
        asked = None
    return TraceSpan(*raw[:6], kind, asked, None if "documents" in details and not is_whole else said, details)


def _shown(value: Any) -> Any:
    return None if value == _HIDDEN else value


def _unwrapped(attributes: Mapping[str, Any], value: Any) -> Any:
    """Return a value without the callback's other arguments, which OpenLLMetry records around it."""
    if "traceloop.span.kind" not in attributes or '"kwargs"' not in str(value):
        return value
    given = parsed(value)
    inner = f.pick(given, ("inputs", "outputs", "output", "input_str", "query")) if isinstance(given, dict) else None
    return value if inner is None else inner


def _about(attributes: Mapping[str, Any], resource: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a span says of its whole trace."""
    given = {name: f.pick(attributes, keys) or f.pick(resource, keys) for name, keys in _ABOUT.items()}
    found = {name: value for name, value in given.items() if value}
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
    keyed = {key.split(".", 3)[3]: value for key, value in attributes.items() if key.startswith(_METADATA)}
    others = {key: parsed(value) for key, value in attributes.items() if key not in (*_INPUT, *_OUTPUT)}
    return whole | keyed | {"attributes": others}


def _listed(attributes: Mapping[str, Any], *lists: str) -> dict[int, dict[str, Any]]:
    """Gather attributes such as `retrieval.documents.0.document.id` into an object for each number."""
    items: dict[int, dict[str, Any]] = {}
    for key in [key for key in attributes if key.startswith(lists)]:
        at, *steps = [step for step in key.split(".")[2:] if step not in _NAMES_NO_FIELD] or [""]
        if at.isdecimal() and len(at) < 5 and steps:
            item = items.setdefault(int(at), {})
            if len(steps) == 3 and steps[0] in ("contents", "tool_calls"):
                item.setdefault(steps[0], {}).setdefault(steps[1], {})[steps[2]] = _shown(attributes[key])
            elif steps in (["id"], ["content"], ["metadata"], ["role"], ["tool_call_id"]):
                item[steps[0]] = _shown(attributes[key])
            elif len(steps) == 2 and steps[0] == "metadata":  # Phoenix's API flattens that too.
                item["metadata"] = f.nested(item, "metadata") | {steps[1]: attributes[key]}
    return items


def _documents(raw: RawSpan, kind: str | None) -> dict[str, Any]:
    """Return the passages that a retriever's or a re-ranker's attributes list. One that is missing keeps its place."""
    listed = _listed(raw.attributes, "retrieval.documents.", "reranker.output_documents.")
    if (raw.is_cut and (listed or kind == "RETRIEVER")) or max(listed, default=0) > 2 * len(listed):
        return {"documents": [], "is_cut": True}
    if listed:
        return {"documents": [listed.get(at) or {"id": str(at + 1)} for at in range(max(listed) + 1)]}
    given = parsed(raw.attributes.get("gen_ai.retrieval.documents"))
    return {"documents": given} if isinstance(given, list) else {}


def _usage(attributes: Mapping[str, Any], output: Any) -> dict[str, Counts]:
    """Read the span's own counts or, with none, those inside its model's reply. A bad count costs only the usage."""
    if output is None and _USAGE_KEYS.isdisjoint(attributes):
        return {}
    with suppress(DataError):
        counts = {name: f.pick(attributes, keys) for name, keys in _USAGE.items()}
        usage = read_usage({name: count for name, count in counts.items() if count is not None})
        for key in _USAGE_OBJECTS:
            usage = read_usage(f.nested(attributes, key)) | usage if key in attributes else usage
        usage = usage or usage_of_reply(output and _generated(output))
        if costs := f.nested(attributes, _COSTS):
            parts = [costs["total"]] if "total" in costs else costs.values()
            usage["cost"] = sum(f.as_amount(part, "cost") or 0 for part in parts)
        return {"usage": usage} if usage and max(usage.values()) < 1e10 else {}
    return {}


def _generated(output: Any) -> Any:
    """Return a model's output, or the message in it if it is LangChain's result."""
    said = parsed(output)
    first = next(iter(f.list_of(said, "generations")), None)
    first = first[0] if isinstance(first, list) and first else first
    return (opened(first.get("message"))[1] or first.get("text")) if isinstance(first, dict) else said


def _reply(attributes: Mapping[str, Any], output: Any, details: dict[str, Any]) -> Any:
    """Return a model's reply without its reasoning, and add to `details` the searches that its vendor ran for it."""
    said, messages = None, _messages(attributes, "output", "completion")
    if not messages or '_call"' in str(output) or '_citation"' in str(output):
        said = _generated(output)
        chosen = [f.get(choice, "message") for choice in f.list_of(said, "choices")[:1]]
        messages = f.list_of(said, "output") or messages or chosen or ([said] if isinstance(said, dict) else [])
    turn = as_one_turn(messages)
    calls = turn.steps or []
    if hosted := [call for call in calls if call["name"] in ("file_search", "web_search")]:
        details["calls"] = hosted
    if turn.reply is None and calls:
        details["only_calls"] = True
        return None
    # Citations are read from the vendor's whole reply.
    return turn.reply_text if isinstance(turn.reply, str) else said or turn.reply or output


def _prompt(attributes: Mapping[str, Any]) -> list[Any]:
    """Return a model's input messages. They are kept whole only if they hold the results of tools."""
    messages = _messages(attributes, "input", "prompt") or f.objects(parsed(attributes.get("pydantic_ai.all_messages")))
    if has_tool_results(messages):
        return messages
    texts = ((role or "user", text_in(message)) for role, message in map(opened, messages))
    return [{"role": role, "content": text} for role, text in texts if text]


def _messages(attributes: Mapping[str, Any], side: str, older_name: str) -> list[dict[str, Any]]:
    """Return the messages of one side, from their JSON or from an attribute for each of their fields."""
    if listed := f.objects(parsed(attributes.get(f"gen_ai.{side}.messages"))):
        return listed
    messages = _listed(attributes, f"llm.{side}_messages.", f"gen_ai.{older_name}.")
    role = "assistant" if side == "output" else "user"
    # The Agents SDK's instrumentation gives a reply both as `content` and as `contents`.
    return [
        {"role": role} | each | {"content": each.get("content") or f.objects(each.get("contents"))}
        for _, each in sorted(messages.items())
    ]
