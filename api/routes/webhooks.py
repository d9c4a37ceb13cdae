"""Webhooks and their deliveries. A webhook is made with its monitor, schedule or job."""

from api.access import ADMIN, READ, SUBMIT, Limit, Offset, Page, Reading, Router, TheService, Writing, page_of
from leadline.core.shapes import Name
from leadline.webhooks import control, views
from leadline.webhooks.views import DeliveryView, MadeWebhook, WebhookView

router = Router(prefix="/v1/webhooks", tags=["webhooks"])


@router.get("", dependencies=READ)
def list_webhooks(
    session: Reading, owner_id: Name | None = None, limit: Limit = 50, offset: Offset = 0
) -> Page[WebhookView]:
    """List webhooks. `owner_id` is the id of a monitor, a schedule or a job."""
    return page_of(*views.list_webhooks(session, owner_id=owner_id, limit=limit, offset=offset), offset)


@router.get("/{webhook_id}", dependencies=READ)
def get_webhook(webhook_id: str, session: Reading) -> WebhookView:
    return views.view_webhook(session, views.get_webhook(session, webhook_id))


@router.get("/{webhook_id}/deliveries", dependencies=READ)
def list_deliveries(webhook_id: str, session: Reading, limit: Limit = 50, offset: Offset = 0) -> Page[DeliveryView]:
    """List deliveries, newest first, each with its attempts."""
    return page_of(*views.list_deliveries(session, webhook_id, limit=limit, offset=offset), offset)


@router.post("/{webhook_id}/deliveries/{delivery_id}/redeliver", status_code=202, dependencies=SUBMIT)
def redeliver(webhook_id: str, delivery_id: str, session: Writing) -> DeliveryView:
    """Send it again now, under the same `webhook-id`."""
    return control.redeliver(session, webhook_id, delivery_id)


@router.post("/{webhook_id}/test", dependencies=SUBMIT)
def send_test(webhook_id: str, service: TheService) -> DeliveryView:
    """Send a `webhook.test` event once, and say how it went."""
    return control.send_test(service, webhook_id)


@router.post("/{webhook_id}/enable", dependencies=SUBMIT)
def enable_webhook(webhook_id: str, session: Writing) -> WebhookView:
    """Turn on again a webhook whose receiver answered 410."""
    webhook = views.get_webhook(session, webhook_id, lock=True)
    webhook.disabled_at = None
    return views.view_webhook(session, webhook)


# This and deleting would each let a key silence an alert that someone else set up.
@router.post("/{webhook_id}/secret", dependencies=ADMIN)
def replace_secret(webhook_id: str, session: Writing) -> MadeWebhook:
    """Make a new signing secret and show it once. The old one stops at once."""
    return control.replace_secret(session, webhook_id)


@router.delete("/{webhook_id}", status_code=204, dependencies=ADMIN)
def delete_webhook(webhook_id: str, session: Writing) -> None:
    """Delete a webhook. What is queued is still sent, and alerts that its receiver holds open are resolved there."""
    control.remove(session, views.get_webhook(session, webhook_id, lock=True))
