"""Gives webhooks to a monitor, a schedule or a job, and takes them away."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import Session, col, select

from leadline.config.variables import escape
from leadline.errors import InputError
from leadline.net.guard import parse_url
from leadline.service import Service
from leadline.webhooks import queue
from leadline.webhooks.events import Event
from leadline.webhooks.formats import FORMATS
from leadline.webhooks.hiding import has_secret_url, names_variable, shown_url
from leadline.webhooks.spec import MOST_WEBHOOKS, WebhookSpec, new_secret
from leadline.webhooks.tables import Delivery, Webhook

_REMOVED = "This webhook was removed from Leadline, so the alert is closed here. The fault may remain."


class MadeWebhook(BaseModel):
    """For the reply to the request that made it, and no other."""

    id: str
    url: str
    secret: str = Field(repr=False)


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
    """Add to the owner's webhooks, after `check_webhooks`."""
    first = max((webhook.position + 1 for webhook in owned(session, owner_id)), default=0)
    webhooks = []
    for position, spec in enumerate(specs, first):
        columns = _columns(spec)
        if trusted:
            secrets = {name: columns[name] for name in ("url", "routing_key", "secret")}
            columns |= spec.to_store(secrets) if names_variables else escape(secrets)
        webhooks.append(Webhook(owner_id=owner_id, position=position, trusted=trusted, **columns))
    session.add_all(webhooks)
    session.flush()
    return [as_made(webhook) for webhook in webhooks]


def replace_webhooks(session: Session, owner_id: str, specs: Sequence[WebhookSpec]) -> list[MadeWebhook]:
    """Make these the owner's webhooks. One with the same receiver as before keeps its id and its deliveries."""
    old, receiver = list(queue.lock_owned(session, owner_id)), attrgetter("url", "format", "routing_key")
    for position, spec in enumerate(specs):
        same = next((webhook for webhook in old if receiver(webhook) == receiver(spec)), None)
        old = [webhook for webhook in old if webhook is not same]
        columns: dict[str, Any] = _columns(spec) | {"position": position, "disabled_at": None}
        session.add(same.sqlmodel_update(columns) if same else Webhook(owner_id=owner_id, **columns))
    for webhook in old:
        remove(session, webhook)
    return made_webhooks(session, owner_id)


def _columns(spec: WebhookSpec) -> dict[str, Any]:
    min_severity = spec.min_severity or FORMATS[spec.format].min_severity
    return spec.model_dump() | {"min_severity": min_severity, "secret": spec.secret or new_secret()}


def made_webhooks(session: Session, owner_id: str) -> list[MadeWebhook]:
    """Return what `create_webhooks` gave, for the route that made the owner."""
    return [as_made(webhook) for webhook in owned(session, owner_id)]


def specs_of(session: Session, owner_id: str) -> list[WebhookSpec]:
    """Return the owner's webhooks, secrets and all, to give another owner the same."""
    fields = set(WebhookSpec.model_fields)
    return [WebhookSpec.model_validate(webhook.model_dump(include=fields)) for webhook in owned(session, owner_id)]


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
            queue.enqueue(session, webhook, Event("alert.resolved", data))
    webhook.removed = True
    queue.purge_if_done(session, webhook)


def owned(session: Session, owner_id: str) -> Sequence[Webhook]:
    found = select(Webhook).where(Webhook.owner_id == owner_id, ~col(Webhook.removed))
    return session.exec(found.order_by(col(Webhook.position))).all()


def as_made(webhook: Webhook) -> MadeWebhook:
    hide = names_variable(webhook) or has_secret_url(webhook) or (url := parse_url(webhook.url)).userinfo or url.query
    return MadeWebhook(id=webhook.id, url=shown_url(webhook) if hide else webhook.url, secret=webhook.secret)
