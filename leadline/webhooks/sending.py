"""Makes one attempt at one receiver: it renders the body, signs it and posts it."""

import json
import logging
import time
from contextlib import suppress
from dataclasses import replace

import httpx
from standardwebhooks import Webhook as Signer

from leadline.errors import InputError
from leadline.net.guard import parse_url
from leadline.net.retry import retry_after
from leadline.net.transport import http_client
from leadline.outbox import Outcome
from leadline.service import Service
from leadline.store.columns import now
from leadline.webhooks.events import AlertData, Event
from leadline.webhooks.formats import FORMATS, Notice, shorten
from leadline.webhooks.hiding import redact
from leadline.webhooks.tables import Attempt, Webhook

log = logging.getLogger(__name__)
GONE = 410
_TIMEOUT_SECONDS = 15
_MOST_ERROR_CHARACTERS = 300


def send(service: Service, webhook: Webhook, notice: Notice) -> tuple[Attempt, Outcome]:
    """Post the notice once, and return how it went. It never raises."""
    at, began, status = now(), time.monotonic(), None
    try:
        webhook = webhook.with_values()
        response = _post(service, webhook, replace(notice, routing_key=webhook.routing_key))
        status, outcome = response.status_code, _outcome(webhook, response)
    except httpx.TimeoutException:
        outcome = Outcome("The receiver did not answer in time")
    except (httpx.HTTPError, InputError) as error:
        outcome = Outcome(_safe(webhook, f"The receiver was not reached: {error}"))
    except Exception as error:
        log.exception("Sending to %s failed", webhook.id)
        outcome = Outcome(f"Leadline failed with {type(error).__name__}; see its log")
    seconds = round(time.monotonic() - began, 3)
    return Attempt(delivery_id=notice.id, status=status, error=outcome.error, seconds=seconds, at=at), outcome


def with_full_links(event: Event, site: str) -> Event:
    def full(link: str) -> str:
        return site.rstrip("/") + link if link.startswith("/") else link

    data = event.data.model_copy()
    data.link = data.link and full(data.link)
    if isinstance(data, AlertData):
        data.examples = [full(link) for link in data.examples]
    return event.model_copy(update={"data": data})


def _post(service: Service, webhook: Webhook, notice: Notice) -> httpx.Response:
    form, url, at = FORMATS[webhook.format], parse_url(webhook.url), now()
    if form.path and url.path == "/":
        url = url.copy_with(path=form.path)
    body = json.dumps(form.render(notice), separators=(",", ":"))
    headers = {
        "content-type": "application/json",
        "user-agent": "Leadline",
        "webhook-id": notice.id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Signer(webhook.secret).sign(notice.id, at, body),
    }
    with (
        http_client(None if webhook.trusted else service.guard, timeout=_TIMEOUT_SECONDS) as client,
        client.stream("POST", url, content=body, headers=headers) as response,
    ):
        # The status settles it. The body is read only to explain a refusal.
        start = b""
        with suppress(httpx.HTTPError):
            start = b"" if response.is_success else next(response.iter_bytes(4096), b"")
        wait = {name: value for name, value in response.headers.raw if name.lower() == b"retry-after"}
        return httpx.Response(response.status_code, content=start, headers=wait)


def _outcome(webhook: Webhook, response: httpx.Response) -> Outcome:
    if response.is_success:
        return Outcome()
    status = response.status_code
    said = "redirects are not followed, so give the final URL" if response.is_redirect else response.text.strip()
    error = _safe(webhook, f"The receiver answered {status}" + (f": {said}" if said else ""))
    final = status == GONE or status in FORMATS[webhook.format].final_statuses
    return Outcome(error, final, retry_after(response.headers))


def _safe(webhook: Webhook, text: str) -> str:
    line = "".join(filter(str.isprintable, " ".join(redact(webhook, text).split())))
    return shorten(line, _MOST_ERROR_CHARACTERS)
