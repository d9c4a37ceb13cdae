"""Delivers the outbox. Any number of processes may do it side by side."""

import logging

from sqlmodel import select

from leadline.service import Service
from leadline.store import outbox
from leadline.store.outbox import Outcome
from leadline.store.tables import Outbox
from leadline.tracing import couriers as tracing
from leadline.webhooks import couriers as webhooks

log = logging.getLogger(__name__)
COURIERS = tracing.COURIERS | webhooks.COURIERS


def deliver(service: Service, kind: str) -> bool:
    """Try one batch of the messages that are due. True if any was delivered, as more may be waiting."""
    courier = COURIERS[kind]
    with service.db.write() as session:
        messages = outbox.claim(session, kind, courier.batch)
    if not messages:
        return False
    try:
        outcomes = courier.deliver(service, messages)
    except Exception as error:
        log.exception("Delivering %s messages failed", kind)
        outcomes = [Outcome(f"Leadline failed with {type(error).__name__}; see its log")] * len(messages)
    with service.db.write() as session:
        for message, outcome in zip(messages, outcomes, strict=True):
            outbox.settle(session, message, outcome)
    return any(outcome.error is None for outcome in outcomes)


def flush(service: Service, subject: str) -> str | None:
    """Deliver what is due before the process ends. Says what of this subject's is left, if anything."""
    for kind in COURIERS:
        while deliver(service, kind):
            pass
    left = select(Outbox.error).where(Outbox.subject == subject, Outbox.state == "pending")
    errors = service.db.look(lambda session: session.exec(left).all())
    cause = next(filter(None, errors), None)
    return f"{len(errors):,} messages were not delivered: {cause}" if cause else None
