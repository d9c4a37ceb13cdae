"""What a server's refusal means. Servers agree on few codes, so their own words are read, and only here."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import httpx

from leadline.models.base import ErrorKind, ModelError
from leadline.net.retry import retry_after


class _Reading(NamedTuple):
    statuses: Iterable[int]
    words: str
    kind: ErrorKind
    fix: str = ""


_KEY = "check api_key and headers"
_OVER_LIMIT = "one request is more than the key may send in a minute; raise that limit, or test a shorter length"
_TOO_LONG = (
    r"context[ _](length|size|window|limit)|maximum (model|allowed|prompt) length|max_(model|seq|input)_len"
    r"|max_num_tokens|(prompt|input) is too long|input token count|input tokens exceed|`inputs` (tokens|must have less)"
)
_TOO_LONG_CODE = re.compile(r'"(code|type)\\?": ?\\?"(context_length_exceeded|exceed_context_size_error)')
_READINGS = (
    _Reading((403,), "moderation|was flagged", "refused"),
    _Reading((401, 403), "", "unauthorised", _KEY),
    _Reading((400,), "valid api key|api key not valid", "unauthorised", _KEY),
    _Reading((413, 429), "request too large for", "too_long", _OVER_LIMIT),
    _Reading((413,), "", "too_long", "raise the limit on request size in the server or its proxy"),
    _Reading((400, 422, 500), _TOO_LONG, "too_long"),
    # OpenAI's reasoning models refuse, where others reply with nothing.
    _Reading((400,), "model output limit was reached", "cut_off_thinking"),
    _Reading((429,), "insufficient_quota", "refused"),
    _Reading((408, 429, *range(500, 600)), "", "unavailable"),
    _Reading(range(400), "", "refused", "redirects are not followed, so set url to the final address"),
    _Reading(range(1000), "", "refused"),
)
_WAIT_IN_WORDS = re.compile(r"(?:retry|try again) (?:in|after) (\d{1,6}(?:\.\d+)?) ?s", re.IGNORECASE)
_OUTPUT_LIMIT = re.compile(r"max(imum|_completion|_new|_output)?[ _]?(output ?)?tokens|output tokens", re.IGNORECASE)
_COUNT = re.compile(r"(?<![\w.-])(\d{3,7})(?![\w-])( \(exclusive)?")


class StatusError(ModelError):
    """The server answered, but not with success."""

    def __init__(self, kind: ErrorKind, fact: str, fix: str, status: int, said: str) -> None:
        super().__init__(kind, f"{fact}; {fix}" if fix else fact)
        self.fact, self.status, self.said = fact, status, said
        self.rate_limited = status == 429 and kind == "unavailable"
        self.is_invalid = kind == "refused" and status in (400, 422)

    def named_field(self, fields: Iterable[str]) -> str | None:
        """Return the first of these request fields that it refuses, as `top_p` or as `topP`."""
        plain = self.said.lower().replace("_", "") if self.is_invalid else ""
        return next((field for field in fields if field.replace("_", "") in plain), None)

    def output_cap(self, asked: int) -> int | None:
        """Return the most that the model may write, if it refuses to write as much as was asked."""
        if self.kind != "refused" or not _OUTPUT_LIMIT.search(self.said):
            return None
        counts = (int(count) - bool(exclusive) for count, exclusive in _COUNT.findall(self.said))
        return max((count for count in counts if 512 <= count < asked), default=None)


def read_refusal(
    response: httpx.Response, status: int, place: str, quote: Callable[[str], str], has_key: bool
) -> StatusError:
    """Make the error for a reply that is no success. `quote` makes the server's words fit for a message."""
    said = quote(_error_text(response))
    # A code, such as insufficient_quota, stands beside the message.
    text = response.text[:4000] if status == 429 else said
    text += " context length" if _TOO_LONG_CODE.search(response.text[:4000]) else ""
    reading = next(r for r in _READINGS if status in r.statuses and re.search(r.words, text, re.IGNORECASE))
    fix = "set api_key" if reading.fix == _KEY and not has_key else reading.fix
    if response.is_redirect:
        fix += f" ({quote(response.headers.get('location', '').partition('?')[0])})"
    if reading.fix == _OVER_LIMIT:
        said = re.split(r", Requested", said)[0]  # so that all such samples show as one problem
    error = StatusError(reading.kind, f"{place} answered {status}" + (f" ({said})" if said else ""), fix, status, said)
    in_words = _WAIT_IN_WORDS.search(text)
    error.retry_after = retry_after(response.headers) or (float(in_words[1]) if in_words else None)
    error.misrouted = reading.kind != "too_long" and (status == 404 or is_web_page(response))
    error.over_limit = reading.fix == _OVER_LIMIT
    return error


def status_in_body(data: Any) -> int | None:
    """Return the status of an error that came as 200, as a gateway sends one once it has begun its reply."""
    if not isinstance(data, dict) or not data.get("error") or data.get("choices"):
        return None
    code = str(data["error"].get("code")) if isinstance(data["error"], dict) else ""
    return int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else 502


def is_web_page(response: httpx.Response) -> bool:
    return re.match(rb"\s*<(!doctype|html|head|body|title|h1)", response.content[:200], re.IGNORECASE) is not None


def _error_text(response: httpx.Response) -> str:
    """Find the message, which servers wrap in `error`, `detail`, a list, or nothing."""
    try:
        data = response.json()
    except (ValueError, RecursionError):
        title = re.search(r"<title>([^<]{0,200})</title>", response.text[:4000], re.IGNORECASE)
        return title[1] if title else response.text
    data = data[0] if isinstance(data, list) and data else data
    # OpenRouter says only "Provider returned error", and keeps the provider's own words under metadata.raw.
    for key in ("error", "detail", "message"):
        if isinstance(data, dict) and isinstance(inner := data.get("metadata"), dict) and inner.get("raw"):
            data = inner["raw"]
        elif isinstance(data, dict) and data.get(key):
            data = data[key]
    if isinstance(data, list):  # pydantic's faults repeat the whole request under `input`
        data = [{k: v for k, v in item.items() if k != "input"} if isinstance(item, dict) else item for item in data]
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
