"""Reads webhooks and their deliveries for showing. No secret leaves here."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, Field
from sqlmodel import Session, col, func, select

from leadline.errors import NotFoundError
from leadline.net.guard import parse_url
from leadline.store.database import read_page
from leadline.webhooks.queue import owned
from leadline.webhooks.tables import UNSENT, Attempt, Delivery, Webhook, has_secret_url, names_variable, shown_url


class WebhookView(BaseModel):
    id: str
    owner_id: str
    url: str
    """The parts of the URL that may be secret are hidden."""
    format: str
    min_severity: str
    disabled_at: datetime | None
    created_at: datetime
    unsent: int
    last_error: str | None
    """This says why the latest attempt failed, if it did."""

    @property
    def is_failing(self) -> bool:
        return bool(self.disabled_at or self.last_error)


class AttemptView(BaseModel):
    at: datetime
    seconds: float
    status: int | None
    error: str | None


class DeliveryView(BaseModel):
    id: str
    """The id is sent in the header `webhook-id`."""
    webhook_id: str
    type: str
    state: str
    """A delivery is held (behind an earlier event of its alert), pending, delivered or failed."""
    error: str | None
    created_at: datetime
    next_attempt_at: datetime | None
    event: dict[str, Any]
    attempts: list[AttemptView]


def get_webhook(session: Session, webhook_id: str, *, lock: bool = False) -> Webhook:
    webhook = session.get(Webhook, webhook_id, with_for_update=lock) if webhook_id.isidentifier() else None
    if webhook is None or webhook.removed:
        raise NotFoundError(f"There is no webhook {webhook_id[:80]!r}; GET /v1/webhooks lists them")
    return webhook


def view_webhook(session: Session, webhook: Webhook) -> WebhookView:
    its = col(Delivery.webhook_id) == webhook.id
    latest = select(Attempt.error).join(Delivery).where(its).order_by(col(Attempt.id).desc()).limit(1)
    return WebhookView(
        **webhook.model_dump(include=set(WebhookView.model_fields) - {"url"}),
        url=shown_url(webhook),
        unsent=session.exec(select(func.count()).where(its, col(Delivery.state).in_(UNSENT))).one(),
        last_error=session.exec(latest).first(),
    )


def webhooks_of(session: Session, owner_id: str) -> list[WebhookView]:
    return [view_webhook(session, webhook) for webhook in owned(session, owner_id)]


def list_webhooks(
    session: Session, *, owner_id: str | None = None, limit: int = 50, offset: int = 0
) -> tuple[list[WebhookView], int]:
    """Return one page, newest first, and the total."""
    filters = [~col(Webhook.removed), *([col(Webhook.owner_id) == owner_id] if owner_id else [])]
    newest_first = select(Webhook).where(*filters).order_by(col(Webhook.created_at).desc(), col(Webhook.id))
    page, total = read_page(session, newest_first, limit, offset)
    return [view_webhook(session, webhook) for webhook in page], total


def list_deliveries(
    session: Session, webhook_id: str, *, alert_id: str | None = None, limit: int = 50, offset: int = 0
) -> tuple[list[DeliveryView], int]:
    """Return one page, newest first, and the total."""
    its = col(Delivery.webhook_id) == get_webhook(session, webhook_id).id
    if alert_id:
        its &= col(Delivery.alert_id) == alert_id
    page, total = read_page(session, select(Delivery).where(its).order_by(col(Delivery.number).desc()), limit, offset)
    return view_deliveries(session, page), total


class WebhookRecord(NamedTuple):
    webhook: WebhookView
    deliveries: list[DeliveryView]


def latest_deliveries(session: Session, owner_id: str, alert_id: str | None = None) -> list[WebhookRecord]:
    """Return each of the owner's webhooks with its latest few deliveries, or with those of one alert."""
    return [
        WebhookRecord(webhook, list_deliveries(session, webhook.id, alert_id=alert_id, limit=8)[0])
        for webhook in webhooks_of(session, owner_id)
    ]


def backlog(session: Session) -> Sequence[tuple[str, int, Any]]:
    """Return how many deliveries are pending and how many failed, each with when the oldest was queued."""
    left = select(Delivery.state, func.count(), func.min(Delivery.queued_at))
    left = left.where(col(Delivery.state).in_(("pending", "failed")), col(Delivery.queued_at).is_not(None))
    return session.exec(left.group_by(Delivery.state)).all()


def delivery_errors(session: Session, owner_id: str, state: str) -> Sequence[str | None]:
    """Return the latest error, if any, of each of the owner's deliveries in this state."""
    errors = select(Delivery.error).join(Webhook).where(Webhook.owner_id == owner_id, Delivery.state == state)
    return session.exec(errors).all()


def view_deliveries(session: Session, deliveries: Sequence[Delivery]) -> list[DeliveryView]:
    tried = select(Attempt).where(col(Attempt.delivery_id).in_([delivery.id for delivery in deliveries]))
    attempts = defaultdict(list)
    for attempt in session.exec(tried.order_by(col(Attempt.id))):
        attempts[attempt.delivery_id].append(AttemptView.model_validate(attempt, from_attributes=True))
    return [
        DeliveryView(
            **delivery.model_dump(include=set(DeliveryView.model_fields)),
            next_attempt_at=delivery.due_at if delivery.state == "pending" else None,
            attempts=attempts[delivery.id],
        )
        for delivery in deliveries
    ]


class MadeWebhook(BaseModel):
    """A webhook with its signing secret, which only the reply to the request that made it may hold."""

    id: str
    url: str
    secret: str = Field(repr=False)


def as_made(webhook: Webhook) -> MadeWebhook:
    hide = names_variable(webhook) or has_secret_url(webhook) or (url := parse_url(webhook.url)).userinfo or url.query
    return MadeWebhook(id=webhook.id, url=shown_url(webhook) if hide else webhook.url, secret=webhook.secret)
