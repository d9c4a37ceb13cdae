"""Webhooks and their deliveries. A webhook is made with its monitor, schedule or job."""

from fastapi import APIRouter

from api.access import READ, SUBMIT, Limit, Offset, Page, TheService, needs, page_of
from leadline.core.shapes import Name
from leadline.webhooks import control, views
from leadline.webhooks.views import DeliveryView, MadeWebhook, WebhookView

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"])
# Either would let a key silence an alert that someone else set up.
_ADMIN = [needs("admin")]


@router.get("", dependencies=READ)
def list_webhooks(
    service: TheService, owner_id: Name | None = None, limit: Limit = 50, offset: Offset = 0
) -> Page[WebhookView]:
    """List webhooks. `owner_id` is the id of a monitor, a schedule or a job."""
    with service.db.read() as session:
        return page_of(*views.list_webhooks(session, owner_id=owner_id, limit=limit, offset=offset), offset)


@router.get("/{webhook_id}", dependencies=READ)
def get_webhook(webhook_id: str, service: TheService) -> WebhookView:
    with service.db.read() as session:
        return views.view_webhook(session, views.get_webhook(session, webhook_id))


@router.get("/{webhook_id}/deliveries", dependencies=READ)
def list_deliveries(webhook_id: str, service: TheService, limit: Limit = 50, offset: Offset = 0) -> Page[DeliveryView]:
    """List deliveries, newest first, each with its attempts."""
    with service.db.read() as session:
        return page_of(*views.list_deliveries(session, webhook_id, limit=limit, offset=offset), offset)


@router.post("/{webhook_id}/deliveries/{delivery_id}/redeliver", status_code=202, dependencies=SUBMIT)
def redeliver(webhook_id: str, delivery_id: str, service: TheService) -> DeliveryView:
    """Send it again now, under the same `webhook-id`."""
    with service.db.write() as session:
        return control.redeliver(session, webhook_id, delivery_id)


@router.post("/{webhook_id}/test", dependencies=SUBMIT)
def send_test(webhook_id: str, service: TheService) -> DeliveryView:
    """Send a `webhook.test` event once, and say how it went."""
    return control.send_test(service, webhook_id)


@router.post("/{webhook_id}/enable", dependencies=SUBMIT)
def enable_webhook(webhook_id: str, service: TheService) -> WebhookView:
    """Turn on again a webhook whose receiver answered 410."""
    with service.db.write() as session:
        control.enable(session, webhook_id)
    return get_webhook(webhook_id, service)


@router.post("/{webhook_id}/secret", dependencies=_ADMIN)
def replace_secret(webhook_id: str, service: TheService) -> MadeWebhook:
    """Make a new signing secret and show it once. The old one stops at once."""
    with service.db.write() as session:
        return control.replace_secret(session, webhook_id)


@router.delete("/{webhook_id}", status_code=204, dependencies=_ADMIN)
def delete_webhook(webhook_id: str, service: TheService) -> None:
    """Delete a webhook. What is queued is still sent, and alerts that its receiver holds open are resolved there."""
    with service.db.write() as session:
        control.remove_webhook(session, webhook_id)
