"""Messages for other systems, delivered at least once."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlmodel import Session, col, select

from leadline.service import Service
from leadline.store.columns import now
from leadline.store.tables import Outbox

_CLAIM = timedelta(seconds=60)
_LONGEST_WAIT_SECONDS = 3600


@dataclass(frozen=True)
class Outcome:
    """How one try went: delivered when there is no `error`, and tried again unless it is `final`."""

    error: str | None = None
    final: bool = False
    retry_after: float | None = None


@dataclass(frozen=True)
class Courier:
    """Delivers one kind of message, up to `batch` at a time, and gives an outcome for each."""

    deliver: Callable[[Service, Sequence[Outbox]], Sequence[Outcome]]
    batch: int


def add(session: Session, kind: str, subject: str, payload: dict[str, Any]) -> Outbox:
    message = Outbox(kind=kind, subject=subject, payload=payload)
    session.add(message)
    return message


def claim(session: Session, kind: str, limit: int) -> Sequence[Outbox]:
    """Take the messages that are due. If the taker dies they fall due again, with `attempts` over 1 and no error."""
    due = select(Outbox).where(Outbox.state == "pending", Outbox.kind == kind, Outbox.due_at <= now())
    messages = session.exec(due.order_by(col(Outbox.due_at)).limit(limit).with_for_update(skip_locked=True)).all()
    for message in messages:
        message.attempts += 1
        message.due_at = now() + _CLAIM
    return messages


def settle(session: Session, message: Outbox, outcome: Outcome) -> None:
    row = session.get(Outbox, message.id)
    if row is None or row.state != "pending":
        return
    row.error = outcome.error
    if outcome.error is None:
        row.state = "delivered"
    elif outcome.final:
        row.state = "failed"
    else:
        wait = min(2 * 3 ** min(row.attempts - 1, 10), _LONGEST_WAIT_SECONDS) * random.uniform(0.8, 1.2)
        row.due_at = now() + timedelta(seconds=max(wait, min(outcome.retry_after or 0, _LONGEST_WAIT_SECONDS)))
