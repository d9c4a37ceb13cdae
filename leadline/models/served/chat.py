"""One generation request to an OpenAI-compatible server, and the reading of its reply."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx

from leadline.config.endpoints import ModelEndpoint
from leadline.models.base import ModelError, ModelInfo, Reply, Request
from leadline.models.connection import Connection
from leadline.models.dialects import DIALECTS
from leadline.models.refusals import StatusError
from leadline.models.replies import is_prefill, output_limit, sign_of_cut
from leadline.models.served.bodies import request_body
from leadline.models.served.cuts import reads_past
from rag_eval.text.reasoning import split_reasoning
from ruler.prompt import Prompt
from ruler.tokenizer.rough import RoughTokenizer

_LEAST_OUTPUT = 16  # some hosted models refuse a lower limit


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
    read = _tokens_read(data) if info.counts_prompts else None
    if cut := sign_of_cut(info, request, read):
        count = partial(_count, connection, url, endpoint, info)
        if info.tokenizer_checked or not reads_past(f"{url} {info.name}", request, read or 0, count):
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


def _count(
    connection: Connection, url: httpx.URL, endpoint: ModelEndpoint, info: ModelInfo, request: Request
) -> int | None:
    body = request_body(endpoint, info, request, _LEAST_OUTPUT)
    return _tokens_read(connection.fetch(url, body, session=request.session))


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
