"""Signs and posts the deliveries that are due, and records each attempt. Any number of processes may do it at once."""

import json
import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import httpx
from sqlalchemy import bindparam
from sqlmodel import Session, col, or_, select
from standardwebhooks import Webhook as Signer

from leadline.errors import InputError
from leadline.net.guard import parse_url
from leadline.net.retry import retry_after
from leadline.net.transport import http_client
from leadline.outbox import Outcome, next_try
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import UNREACHABLE, first_line
from leadline.webhooks import queue
from leadline.webhooks.events import AlertData, Event
from leadline.webhooks.formats import FORMATS, Notice, shorten
from leadline.webhooks.tables import Attempt, Delivery, Webhook, redact

log = logging.getLogger(__name__)
_LEASE = timedelta(seconds=50)
_GIVE_UP = timedelta(days=3)
_WAIT_SECONDS = 0.5
_IS_DUE = (col(Delivery.due_at) <= bindparam("now")) & or_(
    col(Delivery.sending_until).is_(None), col(Delivery.sending_until) <= bindparam("now")
)
_DUE = select(Delivery.webhook_id, Delivery.id).where(_IS_DUE).order_by(col(Delivery.due_at)).limit(32)
ANY_DUE = select(Delivery.id).where(_IS_DUE).exists()
GONE = 410
_TIMEOUT_SECONDS = 15
_MOST_ERROR_CHARACTERS = 300


def send_due(service: Service) -> bool:
    """Start a thread for each due delivery, so that a slow receiver holds up no other. True if there were any."""
    with service.db.read() as session:
        due = session.exec(_DUE, params={"now": now()}).all()
    threads = []
    for webhook_id, delivery_id in due:
        if claimed := _claim(service, webhook_id, delivery_id):
            # Not a daemon: a process that is ending sees its sends through.
            threads.append(threading.Thread(target=_attempt, args=(service, *claimed), name="webhook", daemon=False))
            threads[-1].start()
    move_on = time.monotonic() + _WAIT_SECONDS
    for thread in threads:
        thread.join(max(move_on - time.monotonic(), 0))
    return bool(due)


def notice_of(session: Session, service: Service, webhook: Webhook, delivery: Delivery) -> Notice:
    events = list(queue.of_alert(session, webhook.id, delivery.alert_id))
    earlier = [Event.model_validate(other.event) for other in events[: events.index(delivery)]] if events else []
    event, site = Event.model_validate(delivery.event), service.settings.url.rstrip("/")

    def in_full(link: str) -> str:
        return site + link if link.startswith("/") else link

    event.data.link = event.data.link and in_full(event.data.link)
    if isinstance(event.data, AlertData):
        event.data.examples = list(map(in_full, event.data.examples))
    return Notice(delivery.id, event, earlier)


def conclude(session: Session, webhook: Webhook, delivery: Delivery, attempt: Attempt, outcome: Outcome) -> None:
    """Set the delivery's state after an attempt, and queue what was waiting for it."""
    delivery.sending_until, delivery.error = None, outcome.error
    if outcome.error and not outcome.final:
        delivery.due_at = next_try(delivery.tries, outcome)
        return
    delivery.state, delivery.due_at = "failed" if outcome.error else "delivered", None
    held = [other for other in queue.of_alert(session, webhook.id, delivery.alert_id) if other.state == "held"]
    repeat = FORMATS[webhook.format].repeat
    if attempt.status == GONE:
        _disable(session, webhook)
    elif held:
        held[0].queue()
    elif repeat and delivery.type == "alert.firing" and not outcome.error:
        delivery.due_at = now() + repeat
    queue.purge_if_done(session, webhook)


def _claim(service: Service, webhook_id: str, delivery_id: str) -> tuple[Webhook, Delivery, Notice, bool] | None:
    """Take the delivery's lease if it is still due. The last item says whether this is a repeat."""
    with service.db.write() as session:
        webhook = session.get(Webhook, webhook_id, with_for_update=True)
        still_due = select(Delivery).where(Delivery.id == delivery_id, _IS_DUE)
        delivery = session.exec(still_due, params={"now": now()}).first()
        if webhook is None or delivery is None:
            return None
        if is_repeat := delivery.state == "delivered":
            if webhook.disabled_at or queue.of_alert(session, webhook.id, delivery.alert_id)[-1] is not delivery:
                delivery.due_at = None
                return None
            # A repeat too is pending while it is sent, so that a resolve waits for it.
            delivery.queue()
        delivery.tries, delivery.sending_until = delivery.tries + 1, now() + _LEASE
        return webhook, delivery, notice_of(session, service, webhook, delivery), is_repeat


def _attempt(service: Service, webhook: Webhook, claimed: Delivery, notice: Notice, is_repeat: bool) -> None:
    attempt, outcome = send(service, webhook, notice)
    if outcome.error:
        log.warning("%s was not delivered to %s: %s", claimed.type, webhook.id, outcome.error)
        outcome = replace(outcome, final=outcome.final or now() - (claimed.queued_at or now()) > _GIVE_UP)
    ours = select(Delivery).where(Delivery.id == claimed.id, Delivery.sending_until == claimed.sending_until)
    try:
        with service.db.write() as session:
            locked, delivery = session.get(Webhook, webhook.id, with_for_update=True), session.exec(ours).first()
            if locked and delivery:
                session.add_all([attempt] if outcome.error or not is_repeat else [])
                conclude(session, locked, delivery, attempt, outcome)
    except UNREACHABLE as error:
        log.warning("The database did not answer, so a webhook will be sent again: %s", first_line(error))


def _disable(session: Session, webhook: Webhook) -> None:
    webhook.disabled_at = now()
    for delivery in queue.unsent(session, webhook):
        delivery.state, delivery.due_at, delivery.sending_until = "failed", None, None
        delivery.error = "The receiver answered 410, so the webhook was disabled"


def send(service: Service, webhook: Webhook, notice: Notice) -> tuple[Attempt, Outcome]:
    """Post the notice once, and return how it went. It never raises."""
    at, began, status = now(), time.monotonic(), None
    try:
        webhook = webhook.with_values()
        status, outcome = _post(service, webhook, replace(notice, routing_key=webhook.routing_key))
    except httpx.TimeoutException:
        outcome = Outcome("The receiver did not answer in time")
    except (httpx.HTTPError, InputError) as error:
        outcome = Outcome(_safe(webhook, f"The receiver was not reached: {error}"))
    except Exception as error:
        log.exception("Sending to %s failed", webhook.id)
        outcome = Outcome(f"Leadline failed with {type(error).__name__}; see its log")
    seconds = round(time.monotonic() - began, 3)
    return Attempt(delivery_id=notice.id, status=status, error=outcome.error, seconds=seconds, at=at), outcome


def _post(service: Service, webhook: Webhook, notice: Notice) -> tuple[int, Outcome]:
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
        return response.status_code, Outcome() if response.is_success else _refusal(webhook, response)


def _refusal(webhook: Webhook, response: httpx.Response) -> Outcome:
    """Explain a reply that is no success. Its status settles it, so no more than the start of its body is read."""
    status, said = response.status_code, ""
    with suppress(httpx.HTTPError):
        said = next(response.iter_bytes(4096), b"").decode(errors="replace").strip()
    said = "redirects are not followed, so give the final URL" if response.is_redirect else said
    error = _safe(webhook, f"The receiver answered {status}" + (f": {said}" if said else ""))
    final = status == GONE or status in FORMATS[webhook.format].final_statuses
    return Outcome(error, final, retry_after(response.headers))


def _safe(webhook: Webhook, text: str) -> str:
    line = "".join(filter(str.isprintable, " ".join(redact(webhook, text).split())))
    return shorten(line, _MOST_ERROR_CHARACTERS)
