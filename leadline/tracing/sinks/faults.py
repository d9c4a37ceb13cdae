"""Says why a request to a sink failed, and what becomes of its messages. No error holds a URL, a key or a user's text.

- The sink is down, or refuses the keys: try again without limit, at most about 30 seconds apart.
- 429: send nothing of that kind until `Retry-After` has passed.
- A timeout, a broken connection or a 5xx other than 503: wait 30 seconds, read back what Langfuse holds, and send the
  rest.
- 400, 413 or 422: halve the request until the message at fault is alone, and mark that one `failed`.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx

from leadline.errors import InputError
from leadline.net.retry import retry_after
from leadline.outbox import Outcome

_FIXES = {
    "Langfuse": (
        "LANGFUSE_BASE_URL, and that it runs version 3.59 or later",
        "LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY",
    ),
    "The OTLP endpoint": ("LEADLINE_OTLP_ENDPOINT", "LEADLINE_OTLP_HEADERS"),
}
_REST_SECONDS = 3
_INGESTION_SECONDS = 30
"""Langfuse queues what it accepts, so looking for a span sooner than this would find nothing."""
_TURN_SECONDS = 35
"""A batch stops well before its claim on the outbox ends, when another worker would send the same messages."""


class SinkError(Exception):
    """A request failed. It is worth another try unless `refused`, and may have taken effect if `unsure`."""

    status: int | None = None

    def __init__(
        self, message: str, *, refused: bool = False, unsure: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.refused, self.unsure, self.retry_after = refused, unsure, retry_after


def check_reply(sink: str, status: int, headers: Mapping[str, str]) -> None:
    if 200 <= status < 300:
        return
    address, keys = _FIXES[sink]
    said, wait = f"{sink} answered {status}", min(retry_after(headers) or 0, 3600) or None
    if status in (400, 413, 422):
        error = SinkError(f"{said}: it refuses the request", refused=True)
    elif status == 429:
        error = SinkError(f"{said}: its rate limit is reached", retry_after=wait or 60)
    elif status >= 500 or status in (408, 409):
        error = SinkError(said, unsure=status not in (409, 503), retry_after=wait)
    else:
        error = SinkError(f"{said}; check {keys if status in (401, 403) else address}")
    error.status = status
    raise error


@contextmanager
def reaching(sink: str) -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol, httpx.InvalidURL, InputError):
        raise SinkError(f"{sink} cannot be reached; if it is up, check {_FIXES[sink][0]}") from None
    except httpx.HTTPError as error:
        raise SinkError(f"{sink} did not answer ({type(error).__name__})", unsure=True) from None


def put_off(error: SinkError) -> Outcome:
    wait = max(error.retry_after or 0, _INGESTION_SECONDS if error.unsure else 0)
    return Outcome(str(error), retry_after=wait, rest=error.retry_after or _REST_SECONDS)


def outcome_of(error: SinkError) -> Outcome:
    """Return the outcome for messages that had a request to themselves, so that a refusal of it is final for them."""
    return Outcome(str(error), final=True) if error.refused else put_off(error)


class SendingTime:
    """Stops a slow batch before the outbox would hand its messages to another worker."""

    def __init__(self) -> None:
        self._end = time.monotonic() + _TURN_SECONDS

    def check(self) -> None:
        if time.monotonic() > self._end:
            raise SinkError("Sending is slow, and goes on shortly")
