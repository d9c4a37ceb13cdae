"""Reads webhooks and their deliveries for showing. No secret leaves here."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlmodel import Session, col, func, select

from leadline.errors import NotFoundError
from leadline.store.tables import Outbox
from leadline.webhooks.hiding import shown_url
from leadline.webhooks.owners import owned
from leadline.webhooks.tables import UNSENT, Attempt, Delivery, Webhook


class WebhookView(BaseModel):
    id: str
    owner_id: str
    url: str
    """Less what may be secret."""
    format: str
    min_severity: str
    disabled_at: datetime | None
    created_at: datetime
    unsent: int
    last_error: str | None
    """Why the latest try failed, if it did."""


class AttemptView(BaseModel):
    at: datetime
    seconds: float
    status: int | None
    error: str | None


class DeliveryView(BaseModel):
    id: str
    """Sent as `webhook-id`."""
    webhook_id: str
    type: str
    state: str
    """held (behind an earlier event of its alert), pending, delivered or failed."""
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
    """One page, newest first, and how many there are in all."""
    filters = [~col(Webhook.removed), *([col(Webhook.owner_id) == owner_id] if owner_id else [])]
    page = select(Webhook).where(*filters).order_by(col(Webhook.created_at).desc(), col(Webhook.id))
    total = session.exec(select(func.count()).select_from(Webhook).where(*filters)).one()
    return [view_webhook(session, webhook) for webhook in session.exec(page.limit(limit).offset(offset)).all()], total


def list_deliveries(
    session: Session, webhook_id: str, *, limit: int = 50, offset: int = 0
) -> tuple[list[DeliveryView], int]:
    """One page, newest first, and how many there are in all."""
    its = col(Delivery.webhook_id) == get_webhook(session, webhook_id).id
    page = select(Delivery).where(its).order_by(col(Delivery.number).desc()).limit(limit).offset(offset)
    return view_deliveries(session, session.exec(page).all()), session.exec(select(func.count()).where(its)).one()


def view_deliveries(session: Session, deliveries: Sequence[Delivery]) -> list[DeliveryView]:
    tried = select(Attempt).where(col(Attempt.delivery_id).in_([delivery.id for delivery in deliveries]))
    attempts = defaultdict(list)
    for attempt in session.exec(tried.order_by(col(Attempt.id))):
        attempts[attempt.delivery_id].append(AttemptView.model_validate(attempt, from_attributes=True))
    waiting = [delivery.outbox_id for delivery in deliveries if delivery.state == "pending"]
    due = dict(session.exec(select(Outbox.id, Outbox.due_at).where(col(Outbox.id).in_(waiting))).all())
    return [
        DeliveryView(
            **delivery.model_dump(include=set(DeliveryView.model_fields)),
            next_attempt_at=due.get(delivery.outbox_id),
            attempts=attempts[delivery.id],
        )
        for delivery in deliveries
    ]
