"""Gives webhooks to a monitor, a schedule or a job, takes them away, and does what a user asks of one by hand."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from sqlmodel import Session, col, select

from leadline.config.userfiles import escape
from leadline.errors import ConflictError, InputError, NotFoundError
from leadline.service import Service
from leadline.store.columns import now
from leadline.webhooks import queue
from leadline.webhooks.delivering import conclude, notice_of, send
from leadline.webhooks.events import Event, EventData
from leadline.webhooks.formats import FORMATS
from leadline.webhooks.spec import MOST_WEBHOOKS, WebhookSpec, new_secret
from leadline.webhooks.tables import Delivery, Webhook, shown_url
from leadline.webhooks.views import DeliveryView, MadeWebhook, as_made, get_webhook, view_deliveries

_REMOVED = "This webhook was removed from Leadline, so the alert is closed here. The fault may remain."
_TEST = EventData(name="Test from Leadline", severity="info", message="This webhook works. Nothing is wrong.", link="/")


def check_webhooks(service: Service, specs: Sequence[WebhookSpec], trusted: bool = False) -> None:
    """Refuse URLs that the caller may not name. It looks names up, so call it outside any transaction."""
    if len(specs) > MOST_WEBHOOKS:
        raise InputError(f"webhooks: there are {len(specs):,}; give at most {MOST_WEBHOOKS}")
    for place, spec in enumerate(() if trusted else specs):
        try:
            service.guard.check(spec.url)
        except InputError as error:
            raise InputError(f"webhooks[{place}].url: {error}") from None


def create_webhooks(
    session: Session, owner_id: str, specs: Sequence[WebhookSpec], trusted: bool = False, names_variables: bool = False
) -> list[MadeWebhook]:
    """Make these the owner's webhooks, after `check_webhooks`. One with a known receiver keeps its id and history."""
    old, receiver = list(queue.lock_owned(session, owner_id)), attrgetter("url", "format", "routing_key")
    for position, spec in enumerate(specs):
        columns: dict[str, Any] = spec.model_dump() | {"position": position, "trusted": trusted, "disabled_at": None}
        columns["min_severity"] = spec.min_severity or FORMATS[spec.format].min_severity
        columns["secret"] = spec.secret or new_secret()
        if trusted:
            secrets = {name: columns[name] for name in ("url", "routing_key", "secret")}
            columns |= spec.to_store(secrets) if names_variables else escape(secrets)
        same = next((webhook for webhook in old if receiver(webhook) == receiver(spec)), None)
        old = [webhook for webhook in old if webhook is not same]
        session.add(same.sqlmodel_update(columns) if same else Webhook(owner_id=owner_id, **columns))
    for webhook in old:
        remove(session, webhook)
    return made_webhooks(session, owner_id)


def made_webhooks(session: Session, owner_id: str) -> list[MadeWebhook]:
    """Return what `create_webhooks` gave, for the route that made the owner."""
    return [as_made(webhook) for webhook in queue.owned(session, owner_id)]


def specs_of(session: Session, owner_id: str) -> list[WebhookSpec]:
    """Return the owner's webhooks, secrets and all, to give another owner the same."""
    stored = (webhook.model_dump(include=set(WebhookSpec.model_fields)) for webhook in queue.owned(session, owner_id))
    return list(map(WebhookSpec.model_validate, stored))


def remove_webhooks(session: Session, owner_id: str) -> None:
    """Remove the owner's webhooks. What is queued is still sent, and alerts open at a receiver are resolved there."""
    for webhook in queue.lock_owned(session, owner_id):
        remove(session, webhook)


def remove(session: Session, webhook: Webhook) -> None:
    alerts = select(Delivery).where(Delivery.webhook_id == webhook.id, col(Delivery.alert_id).is_not(None))
    latest = {delivery.alert_id: delivery for delivery in session.exec(alerts.order_by(col(Delivery.number)))}
    for delivery in latest.values():
        if delivery.type == "alert.firing" and not webhook.disabled_at:
            data = Event.model_validate(delivery.event).data.model_copy(update={"message": _REMOVED})
            queue.enqueue(session, webhook, Event(type="alert.resolved", data=data))
    webhook.removed = True
    queue.purge_if_done(session, webhook)


def send_test(service: Service, webhook_id: str) -> DeliveryView:
    """Make one try at once, whatever the webhook's minimum severity and even if it is disabled."""
    event = Event(type="webhook.test", data=_TEST)
    delivery = Delivery(webhook_id=webhook_id, type=event.type, event=event.model_dump(mode="json"))
    with service.db.read() as session:
        webhook = get_webhook(session, webhook_id)
        notice = notice_of(session, service, webhook, delivery)
    attempt, outcome = send(service, webhook, notice)
    with service.db.write() as session:
        webhook = get_webhook(session, webhook_id, lock=True)
        session.add(delivery)
        session.flush()
        session.add(attempt)
        conclude(session, webhook, delivery, attempt, replace(outcome, final=True))
        return view_deliveries(session, [delivery])[0]


def redeliver(session: Session, webhook_id: str, delivery_id: str) -> DeliveryView:
    """Send it again now, under the same id. It is refused where that would put an alert's events out of order."""
    webhook = get_webhook(session, webhook_id, lock=True)
    found = select(Delivery).where(Delivery.webhook_id == webhook.id, Delivery.id == delivery_id)
    delivery = session.exec(found).first() if delivery_id.isidentifier() else None
    if delivery is None:
        raise NotFoundError(f"{webhook.id} has no delivery {delivery_id[:80]!r}")
    if webhook.disabled_at:
        raise ConflictError(f"{webhook.id} is disabled; first POST /v1/webhooks/{webhook.id}/enable")
    events = queue.of_alert(session, webhook.id, delivery.alert_id)
    if delivery.state == "held":
        raise ConflictError(f"{delivery.id} waits for an earlier event of its alert; redeliver the one that is pending")
    if delivery.state != "pending" and events and events[-1] is not delivery:
        raise ConflictError(f"Its alert has moved on, so {delivery.id} would mislead; redeliver {events[-1].id}")
    if not delivery.sending_until or delivery.sending_until < now():
        delivery.queue()
    return view_deliveries(session, [delivery])[0]


def replace_secret(session: Session, webhook_id: str) -> MadeWebhook:
    webhook = get_webhook(session, webhook_id, lock=True)
    webhook.secret = new_secret()
    return as_made(webhook).model_copy(update={"url": shown_url(webhook)})
