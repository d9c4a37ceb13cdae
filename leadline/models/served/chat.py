"""Requests to an OpenAI-compatible server, to generate a reply or to count tokens, and the reading of its answers.

It also tells a server that cuts prompts from one that only counts them lower than Leadline's tokenizer does.
"""

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import httpx

from leadline.config.endpoints import ModelEndpoint
from leadline.models.base import SERVER, ModelError, ModelInfo, Reply, Request
from leadline.models.connection import Connection
from leadline.models.dialects import DIALECTS
from leadline.models.refusals import StatusError
from leadline.models.replies import is_prefill, output_limit, sign_of_cut
from rag_eval.text.reasoning import split_reasoning
from ruler.prompt import Prompt
from ruler.tokenizer.rough import RoughTokenizer

_LEAST_OUTPUT = 16  # some hosted models refuse a lower limit
# A server may be restarted with another limit, so what was proved of it is soon forgotten.
_REMEMBERED_SECONDS = 600
_CLEARLY_MORE = 1.05


@dataclass(frozen=True)
class Generation:
    reply: Reply
    thought: bool
    thought_apart: bool
    """The server itself separates reasoning from the answer."""
    tokens_a_minute: int | None = None
    """The key's rate limit, where the reply tells it."""


def route(connection: Connection, path: str) -> httpx.URL:
    """Return a route's URL: `chat/completions` lies under the endpoint's, and `/tokenize` beside its /v1."""
    base = connection.url.path.rstrip("/")
    return connection.url.copy_with(path=base.removesuffix("/v1") + path if path[0] == "/" else f"{base}/{path}")


def dig(data: Any, *steps: str | int) -> Any:
    """Return a value deep in a reply, or None if the reply has another shape."""
    try:
        for step in steps:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def dig_count(data: Any, *steps: str | int) -> int | None:
    value = dig(data, *steps)
    return value if type(value) is int and 0 <= value < 2**31 else None


def generate(connection: Connection, endpoint: ModelEndpoint, info: ModelInfo, request: Request) -> Generation:
    prompt = request.prompt
    if is_prefill(prompt) and not info.can_prefill:
        raise ModelError("refused", "this model cannot continue an answer prefix; choose another prefix mode")
    limit = output_limit(info, request)
    url = route(connection, "chat/completions" if prompt.text is None else "completions")
    try:
        response, seconds = connection.send(url, request_body(endpoint, info, request, limit), session=request.session)
    except StatusError as error:
        if error.kind != "cut_off_thinking":
            raise
        return Generation(Reply("", 0.0, cut_off=True, cut_off_thinking=True), thought=True, thought_apart=True)
    data = connection.read_object(response)
    choice = dig(data, "choices", 0)
    content, apart = _content(connection, data, choice)

    def count(longer: Request) -> int | None:
        body = request_body(endpoint, info, longer, _LEAST_OUTPUT)
        return _tokens_read(connection.fetch(url, body, session=request.session))

    read = _tokens_read(data) if info.counts_prompts else None
    cut = sign_of_cut(info, request, read)
    if cut and (info.tokenizer_checked or not reads_past(f"{url} {info.name}", request, read or 0, count)):
        raise cut
    cut_off = choice.get("finish_reason") == "length"
    opened = cut_off and info.opens_thinking and not apart and prompt.text is None and not is_prefill(prompt)
    text, inline = split_reasoning(_without_echo(content, prompt, info), opened)
    written, hidden = _tokens_written(data)
    thought = apart or inline or hidden > 0
    # Where the server does not count the reasoning apart, the answer's own tokens are estimated, on the high side.
    answered = written - hidden if written and hidden else RoughTokenizer().count([text])[0] * 3 // 2
    reply = Reply(
        text=text,
        seconds=seconds,
        cut_off=cut_off,
        cut_off_thinking=cut_off and (not content or (thought and (not text.strip() or answered < request.max_tokens))),
        prompt_tokens=read,
        prompt_length=read,
        completion_tokens=written if read else None,
        cached_tokens=dig_count(data, "usage", "prompt_tokens_details", "cached_tokens"),
        model=connection.quote(named) if isinstance(named := data.get("model"), str) and named else None,
    )
    if read:
        connection.pace(url).timed(read - (reply.cached_tokens or 0), reply.completion_tokens or 0, seconds)
    allowed = response.headers.get("x-ratelimit-limit-tokens", "")
    per_minute = int(allowed) if allowed.isascii() and allowed.isdigit() and len(allowed) < 13 else None
    return Generation(reply, thought or reply.cut_off_thinking, apart, per_minute)


def _tokens_written(data: dict[str, Any]) -> tuple[int | None, int]:
    """Return all the tokens that were written, and those of them that are known to be reasoning.

    Gemini and xAI leave reasoning out of `completion_tokens`, and Gemini shows it in `total_tokens` alone.
    """
    written, read = dig_count(data, "usage", "completion_tokens"), _tokens_read(data)
    reasoning = dig_count(data, "usage", "completion_tokens_details", "reasoning_tokens") or 0
    unseen = (dig_count(data, "usage", "total_tokens") or 0) - read - (written or 0) if read else 0
    return ((written or 0) + unseen, max(unseen, reasoning)) if unseen > 0 else (written, reasoning)


def _tokens_read(data: dict[str, Any]) -> int | None:
    return dig_count(data, "usage", "prompt_tokens") or None


def _content(connection: Connection, data: dict[str, Any], choice: Any) -> tuple[str, bool]:
    """Return the text of a choice, and whether reasoning came beside it."""
    finish = dig(choice, "finish_reason")
    if finish in ("abort", "error") or dig(choice, "error"):
        raise ModelError("unavailable", f"the server gave up on the request (finish_reason: {finish})")
    if str(finish).startswith(("content_filter", "refusal")) or dig(choice, "message", "refusal"):
        raise ModelError("refused", "the provider's content filter withheld the reply")
    apart = bool(dig(choice, "message", "reasoning") or dig(choice, "message", "reasoning_content"))
    content = dig(choice, "message", "content") if dig(choice, "message") else dig(choice, "text")
    if isinstance(content, list):
        apart = apart or any(dig(part, "type") == "thinking" for part in content)
        content = "".join(str(dig(part, "text") or "") for part in content if dig(part, "type") == "text")
    if content is None and (finish == "length" or (dig(choice, "message") and (apart or finish == "stop"))):
        content = ""
    if not isinstance(content, str):
        raise ModelError("bad_reply", f"the server's reply holds no text: {connection.quote(json.dumps(data))}")
    # Half a surrogate pair or a NUL could not be stored.
    return connection.without_secrets(content.encode(errors="replace").decode().replace("\0", "\ufffd")), apart


def _without_echo(text: str, prompt: Prompt, info: ModelInfo) -> str:
    """Remove the answer prefix, where the server returns it along with its continuation."""
    if DIALECTS[info.server].echoes_prefill and is_prefill(prompt):
        prefix = prompt.messages[-1]["content"]
        for echo in (prefix, prefix.strip()):
            if (start := text.find(echo)) >= 0 and not text[:start].strip():
                return text[start + len(echo) :]
    return text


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


@lru_cache(maxsize=64)
def _proved(server: str, period: int) -> list[tuple[float, float]]:
    """Return the sizes that the server has read past, in tokens and characters, as its limit may be in either."""
    return []


def reads_past(server: str, request: Request, read: int, count: Callable[[Request], int | None]) -> bool:
    """Tell whether a prompt a tenth longer gets a higher count. One that was cut to a limit gets the same."""
    proved = _proved(server, int(time.monotonic() // _REMEMBERED_SECONDS))
    size = sum(map(len, request.prompt.texts))
    if any(read <= tokens and size <= characters for tokens, characters in proved):
        return True
    try:
        longer = count(replace(request, prompt=_longer(request.prompt), schema=None)) or 0
    except ModelError as error:
        if error.kind in ("stopped", "unavailable"):
            raise
        return False
    if longer < _CLEARLY_MORE * read:
        return False
    proved.append((longer / _CLEARLY_MORE, size * _CLEARLY_MORE))
    return True


def _longer(prompt: Prompt) -> Prompt:
    """Lengthen a prompt at its end, by its own words: its mix of tokens stays, and a prefix cache holds the rest."""
    if prompt.text is not None:
        return Prompt(text=_extended(prompt.text))
    longest = max(prompt.messages, key=lambda message: len(message["content"]))
    return Prompt([m | {"content": _extended(m["content"])} if m is longest else m for m in prompt.messages])


def _extended(text: str) -> str:
    middle = len(text) // 2
    return f"{text} {text[middle : middle + len(text) // 10]}"


class ServerTokenizer:
    """Counts through the server's /tokenize route, at a request for each text."""

    def __init__(self, connection: Connection, endpoint: ModelEndpoint, info: ModelInfo) -> None:
        self._connection, self._endpoint, self._info = connection, endpoint, info
        self._by_template = DIALECTS[info.server].counting == "template"

    @property
    def name(self) -> str:
        return f"{SERVER}:{self._info.name}"

    def count(self, texts: Sequence[str]) -> list[int]:
        distinct = list(dict.fromkeys(texts))
        with ThreadPoolExecutor(self._endpoint.concurrency) as pool:
            counts = dict(zip(distinct, pool.map(self._count_text, distinct), strict=True))
        return [counts[text] for text in texts]

    def count_prompt(self, prompt: Prompt) -> int:
        if prompt.text is not None:
            return self._count_text(prompt.text, special=True)
        fields = prompt_fields(self._endpoint, self._info, prompt)
        if not self._by_template:
            return self._tokenize(fields)
        templated = self._connection.fetch(route(self._connection, "/apply-template"), fields).get("prompt")
        return self._count_text(str(templated), special=True)

    def _count_text(self, text: str, special: bool = False) -> int:
        if not text:
            return 0
        if self._by_template:
            return self._tokenize({"model": self._info.name, "content": text, "add_special": special})
        return self._tokenize({"model": self._info.name, "prompt": text, "add_special_tokens": special})

    def _tokenize(self, body: dict[str, Any]) -> int:
        data = self._connection.fetch(route(self._connection, "/tokenize"), body)
        count = len(data["tokens"]) if isinstance(data.get("tokens"), list) else dig_count(data, "count")
        if not count:  # llama.cpp answers 200 and no tokens to a request that it does not understand
            raise ModelError("bad_reply", "the server's /tokenize route counted no tokens; set tokenizer")
        return count
