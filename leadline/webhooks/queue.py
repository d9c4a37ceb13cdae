"""Queues events. Whoever changes a webhook's deliveries holds the lock on its row."""

from collections.abc import Sequence

from sqlmodel import Session, col, delete, select

from leadline.store.tables import Job
from leadline.webhooks.events import RANK, AlertData, Event, JobData, Severity
from leadline.webhooks.tables import UNSENT, Attempt, Delivery, Webhook

_SEVERITIES: dict[str, Severity] = {"ship": "info", "inconclusive": "warning", "cancelled": "warning"}


def announce(session: Session, owner_id: str, event: Event) -> None:
    """Queue an event, in the caller's transaction, for each of the owner's webhooks that wants it."""
    for webhook in lock_owned(session, owner_id):
        if not webhook.disabled_at and _wants(session, webhook, event):
            enqueue(session, webhook, event)


def owned(session: Session, owner_id: str) -> Sequence[Webhook]:
    return session.exec(select(Webhook).filter_by(owner_id=owner_id, removed=False).order_by("position")).all()


def lock_owned(session: Session, owner_id: str) -> Sequence[Webhook]:
    in_order = select(Webhook).filter_by(owner_id=owner_id, removed=False).order_by("id")
    return session.exec(in_order.with_for_update()).all()


def enqueue(session: Session, webhook: Webhook, event: Event) -> None:
    alert_id = event.data.alert_id if isinstance(event.data, AlertData) else None
    must_wait = any(earlier.state in UNSENT for earlier in of_alert(session, webhook.id, alert_id))
    delivery = Delivery(webhook_id=webhook.id, alert_id=alert_id, type=event.type, event=event.model_dump(mode="json"))
    session.add(delivery)
    if not must_wait:
        delivery.queue()


def of_alert(session: Session, webhook_id: str, alert_id: str | None) -> Sequence[Delivery]:
    """Return the deliveries of one alert to one webhook, in order."""
    same = select(Delivery).where(Delivery.webhook_id == webhook_id, Delivery.alert_id == alert_id)
    return session.exec(same.order_by(col(Delivery.number))).all() if alert_id else []


def unsent(session: Session, webhook: Webhook) -> Sequence[Delivery]:
    its = select(Delivery).where(Delivery.webhook_id == webhook.id)
    return session.exec(its.where(col(Delivery.state).in_(UNSENT))).all()


def purge_if_done(session: Session, webhook: Webhook) -> None:
    if webhook.removed and not unsent(session, webhook):
        deliveries = select(Delivery.id).where(Delivery.webhook_id == webhook.id)
        session.exec(delete(Attempt).where(col(Attempt.delivery_id).in_(deliveries)))
        session.exec(delete(Delivery).where(col(Delivery.webhook_id) == webhook.id))
        session.delete(webhook)


def _wants(session: Session, webhook: Webhook, event: Event) -> bool:
    """Tell whether to send the event. An alert's updates and its end go to exactly those who heard it fire."""
    if isinstance(event.data, AlertData):
        told = of_alert(session, webhook.id, event.data.alert_id)
        if told and told[-1].type == "alert.firing":
            last = told[-1].event["data"]
            return event.type != "alert.firing" or last != event.data.model_dump(mode="json")
    return event.type != "alert.resolved" and RANK[event.data.severity] >= RANK[webhook.min_severity]


def announce_job_end(session: Session, job: Job) -> None:
    """Queue the event `job.finished` for the job's webhooks."""
    result = job.result or {}
    data = JobData(
        job_id=job.id,
        name=job.name,
        status=job.status,
        verdict=job.verdict,
        severity=_SEVERITIES.get(job.verdict or job.status, "critical"),
        message=result.get("summary") or job.error or f"The job is {job.status}.",
        failed_checks=[check["name"] for check in result.get("checks", ()) if check["outcome"] == "fail"],
        link=f"/jobs/{job.id}",
    )
    announce(session, job.id, Event(type="job.finished", data=data))
