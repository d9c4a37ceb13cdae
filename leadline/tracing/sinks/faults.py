"""Why a request to a sink failed, and so what to do about it. No message holds a URL, a key or a user's text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx

from leadline.errors import InputError
from leadline.net.retry import retry_after

_FIXES = {
    "Langfuse": (
        "LANGFUSE_BASE_URL, and that it runs version 3.59 or later",
        "LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY",
    ),
    "The OTLP endpoint": ("LEADLINE_OTLP_ENDPOINT", "LEADLINE_OTLP_HEADERS"),
}


class SinkError(Exception):
    """Worth another try unless it is `refused`. When `unsure`, the request may have taken effect."""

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
