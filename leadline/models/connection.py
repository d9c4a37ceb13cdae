"""Requests to one endpoint: its credentials, retries, and faults put in plain words with no secret in them."""

import json
import os
import re
import threading
import time
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any, TypeVar

import httpx

from leadline.config.endpoints import Endpoint, ModelEndpoint
from leadline.errors import InputError
from leadline.models.base import ModelError
from leadline.models.pace import Pace
from leadline.models.refusals import is_web_page, read_refusal, status_in_body
from leadline.net.blanking import blank_data
from leadline.net.guard import BlockedError, Guard, parse_url
from leadline.net.retry import retry
from leadline.net.transport import RequestStoppedError, http_client

T = TypeVar("T")
_TRIES = 5
_TRIES_WHEN_LIMITED = 10
_RETRY_SECONDS = 90.0
"""Enough for a limit that is counted by the minute."""


@lru_cache(maxsize=64)
def _client(guard: Guard | None, ca_file: str | None, process: int) -> httpx.Client:
    """Return this process's own client, since a forked worker must not share its parent's sockets."""
    return http_client(guard, ca_file=ca_file)


@lru_cache(maxsize=256)
def _pace(url: httpx.URL, model: str | None, process: int) -> Pace:
    return Pace()


class Connection:
    def __init__(
        self, endpoint: Endpoint, guard: Guard | None, stop: threading.Event | None, in_job: bool = False
    ) -> None:
        """Make a connection. With `in_job`, a rate limit is raised, so that a job's workers wait it out together."""
        if guard and endpoint.ca_file:
            raise InputError("ca_file: an API caller cannot name a file on the server; use an entry of endpoints.yaml")
        self._endpoint, self._guard, self._stop = endpoint, guard, stop or threading.Event()
        self._in_job, self._credentials = in_job, endpoint.credentials()
        self.url = parse_url(endpoint.url or "")
        self._headers = httpx.Headers({"User-Agent": "leadline"})
        if endpoint.api_key:
            self._headers["Authorization"] = f"Bearer {endpoint.api_key}"
        self._headers.update(endpoint.headers)

    def send(
        self,
        url: httpx.URL,
        body: object = None,
        *,
        timeout: float | None = None,
        tries: int = _TRIES,
        session: str | None = None,
        traceparent: str | None = None,
    ) -> tuple[httpx.Response, float]:
        """POST the body, or GET with none. Return a successful response and the seconds of the try that got it."""
        limit, failures = timeout or self._endpoint.timeout, count(1)
        # Built apart from the client, which is shared, so that no cookie passes between requests.
        request = httpx.Request(
            "GET" if body is None else "POST",
            url.copy_with(userinfo=b""),
            content=None if body is None else json.dumps(body, separators=(",", ":")),
            headers=self._headers,
            extensions={"stop": self._stop, "timeout": httpx.Timeout(limit).as_dict()},
        )
        form = None if body is None else "application/json"
        for name, value in (("Content-Type", form), ("X-Session-Id", session), ("traceparent", traceparent)):
            if value:
                request.headers.setdefault(name, value)

        def passing(error: BaseException) -> bool:
            if not isinstance(error, ModelError) or isinstance(error.__cause__, httpx.TimeoutException):
                return False
            if error.rate_limited:
                return not self._in_job or ((error.retry_after or 0) < 1 and next(failures) < tries)
            return error.kind == "unavailable" and next(failures) < tries

        attempt = partial(self._try, url, request, limit)
        return retry(attempt, passing, tries=_TRIES_WHEN_LIMITED, seconds=_RETRY_SECONDS, pause=self._pause)

    def fetch(self, url: httpx.URL, body: object = None, **limits: Any) -> dict[str, Any]:
        """Return the JSON object that a route answers."""
        return self.read_object(self.send(url, body, **limits)[0])

    def read_object(self, response: httpx.Response) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(data := response.json(), dict):
                return data
        raise self.bad_reply(response, f"{self.show(response.url)} did not answer a JSON object: {response.text}")

    def bad_reply(self, response: httpx.Response, message: str) -> ModelError:
        error = ModelError("bad_reply", self.quote(message))
        error.misrouted = is_web_page(response)
        return error

    def show(self, url: httpx.URL) -> str:
        """Write a URL without what may be secret. Azure's api-version stays, since the URL fails without it."""
        version = url.params.get("api-version")
        return self._endpoint.shown_url(url) + (f"?api-version={version}" if version else "")

    def quote(self, text: str) -> str:
        """Make a server's words fit for a message. Secrets go before the cut, which could halve one."""
        words = " ".join("".join(c if c.isprintable() else " " for c in self._endpoint.redact(text)[:2000]).split())
        return words if len(words) <= 400 else f"{words[:400]}..."

    def without_secrets(self, data: T) -> T:
        """Blank the endpoint's credentials in what was read from a successful reply."""
        blanked: T = blank_data(data, self._credentials)
        return blanked

    def pace(self, url: httpx.URL) -> Pace:
        return _pace(url.copy_with(query=None), getattr(self._endpoint, "name", None), os.getpid())

    def _try(self, url: httpx.URL, request: httpx.Request, timeout: float) -> tuple[httpx.Response, float]:
        self._pause(0)
        pace, client = self.pace(url), _client(self._guard, self._endpoint.ca_file, os.getpid())
        with pace.turn(self._stop) as ticket:
            started = time.perf_counter()
            try:
                response = client.send(request, auth=(url.username, url.password) if url.userinfo else None)
            except httpx.HTTPError as error:
                if isinstance(error, httpx.ReadTimeout):
                    pace.refused(ticket)
                raise self._failure(error, url, timeout) from error
            seconds, status = time.perf_counter() - started, self._status(response)
            if status in (429, 503):
                pace.refused(ticket)
            if not httpx.codes.is_success(status):
                has_key = bool(self._endpoint.api_key or self._endpoint.headers or self.url.userinfo)
                raise read_refusal(response, status, self.show(url), self.quote, has_key)
            pace.served()
            return response, seconds

    def _status(self, response: httpx.Response) -> int:
        if response.is_success and isinstance(self._endpoint, ModelEndpoint) and b'"error"' in response.content:
            with suppress(ValueError, RecursionError):
                return status_in_body(response.json()) or response.status_code
        return min(response.status_code, 999)

    def _pause(self, seconds: float) -> None:
        """Wait, and raise if the request is stopped before or meanwhile."""
        if self._stop.wait(seconds):
            raise ModelError("stopped", "the request was stopped")

    def _failure(self, error: httpx.HTTPError, url: httpx.URL, timeout: float) -> ModelError:
        cause = self.quote(re.sub(r"\[Errno -?\d+\] | \(_ssl\.c:\d+\)", "", str(error))) or type(error).__name__
        if isinstance(error, RequestStoppedError):
            return ModelError("stopped", "the request was stopped")
        if isinstance(error, BlockedError):
            return ModelError("refused", str(error))
        if isinstance(error, httpx.DecodingError):
            return ModelError("bad_reply", f"{self.show(url)}: {cause}")
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return ModelError("refused", f"{self.show(url)} is not trusted ({cause}); for a private CA, set ca_file")
        if "WRONG_VERSION_NUMBER" in cause or "record layer failure" in cause:
            return ModelError("refused", f"{self.show(url)} does not speak TLS; write http:// in place of https://")
        if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
            fix = "raise timeout or lower concurrency"
            return ModelError("unavailable", f"{self.show(url)} gave no whole reply in {timeout:g} s; {fix}")
        fix = "check the url and that the server is up"
        return ModelError("unavailable", f"cannot reach {self.show(url)} ({cause}); {fix}")
