"""The body of a request to an OpenAI-compatible server."""

from typing import Any

from leadline.config.endpoints import ModelEndpoint
from leadline.models.base import ModelInfo, Request
from leadline.models.dialects import DIALECTS
from leadline.models.replies import is_prefill
from ruler.prompt import Prompt


def prompt_fields(endpoint: ModelEndpoint, info: ModelInfo, prompt: Prompt) -> dict[str, Any]:
    """Return the fields that decide the prompt's tokens, for generating and counting alike."""
    if prompt.text is not None:
        return {"model": info.name, "prompt": prompt.text}
    body: dict[str, Any] = {"model": info.name, "messages": list(prompt.messages)}
    if is_prefill(prompt):
        body |= DIALECTS[info.server].prefill or {}
    if endpoint.template_options:
        body["chat_template_kwargs"] = endpoint.template_options
    return body


def request_body(endpoint: ModelEndpoint, info: ModelInfo, request: Request, limit: int) -> dict[str, Any]:
    dialect = DIALECTS[info.server]
    body = prompt_fields(endpoint, info, request.prompt)
    body |= {"temperature": request.temperature, "top_p": request.top_p, "stream": False, **dialect.sampling}
    body["max_completion_tokens" if "max_tokens" in info.refused_fields else "max_tokens"] = limit
    if request.seed is not None:
        body["seed"] = request.seed % 2**31  # the narrowest range that any server takes
    if request.schema and info.can_schema:
        schema = {"name": "reply", "strict": True, "schema": _closed(request.schema, info.loose_schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    left_out = [*info.refused_fields, *(name for name, value in dialect.refused_values.items() if body[name] == value)]
    return {name: value for name, value in body.items() if name not in left_out} | endpoint.extra_body


def _closed(schema: Any, loose: bool) -> Any:
    """Make every object need all its properties and allow no others, as a strict schema must.

    A `loose` one also lacks what Claude refuses, the length of a list, and what Gemini does, an enum of integers.
    """
    if isinstance(schema, list):
        return [_closed(part, loose) for part in schema]
    if not isinstance(schema, dict):
        return schema
    left_out = {"array": ("minItems", "maxItems"), "integer": ("enum",)}.get(str(schema.get("type")), ())
    closed = {key: _closed(part, loose) for key, part in schema.items() if not (loose and key in left_out)}
    if schema.get("type") == "object" and "properties" in schema:
        closed |= {"required": list(schema["properties"]), "additionalProperties": False}
    return closed
