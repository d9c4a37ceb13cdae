"""Messages for other systems, delivered at least once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, bindparam
from sqlmodel import Session, col, delete, select

from leadline.net.retry import back_off
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.tables import Outbox

_CLAIM = timedelta(seconds=60)
_LONGEST_WAIT_SECONDS = 3600
_LONGEST_RESTED_WAIT_SECONDS = 30
_FAILED_ARE_KEPT = timedelta(days=7)
_PRUNED_AT_ONCE = 5000


@dataclass(frozen=True)
class Outcome:
    """How one try went: delivered when there is no `error`, and tried again unless it is `final`."""

    error: str | None = None
    final: bool = False
    retry_after: float | None = None
    rest: float = 0
    """Seconds for which no message of this kind is tried: they all go to one server, and it is down or busy."""


@dataclass(frozen=True)
class Handler:
    """Delivers one kind of message, up to `batch` at a time, and gives an outcome for each."""

    deliver: Callable[[Service, Sequence[Outbox]], Sequence[Outcome]]
    batch: int
    keep: timedelta
    """A message loses its payload once it is settled, and its row this long after delivery."""
    prepare: Callable[[Service], None] | None = None
    """Called at every turn, whether or not a message is due."""
    to_prepare: ColumnElement[bool] | None = None
    """Holds while `prepare` has work that should not wait for a message."""


def add(session: Session, kind: str, subject: str, payload: dict[str, Any]) -> Outbox:
    message = Outbox(kind=kind, subject=subject, payload=payload)
    session.add(message)
    return message


def is_due(kind: str) -> ColumnElement[bool]:
    """The condition that a message of this kind is due at the parameter `now`."""
    return (
        select(Outbox.id)
        .where(Outbox.state == "pending", Outbox.kind == kind, Outbox.due_at <= bindparam("now"))
        .exists()
    )


def claim(session: Session, kind: str, limit: int) -> Sequence[Outbox]:
    """Take the messages that are due. If the taker dies they fall due again, with `attempts` over 1."""
    due = select(Outbox).where(Outbox.state == "pending", Outbox.kind == kind, Outbox.due_at <= now())
    messages = session.exec(due.order_by(col(Outbox.due_at)).limit(limit).with_for_update(skip_locked=True)).all()
    for message in messages:
        message.attempts += 1
        message.due_at = now() + _CLAIM
    return messages


def next_try(tries: int, outcome: Outcome) -> datetime:
    """Return when to try again after this many tries."""
    # A rest spares the server already, so its messages need not wait long after it is back.
    longest = _LONGEST_RESTED_WAIT_SECONDS if outcome.rest else _LONGEST_WAIT_SECONDS
    wait = back_off(tries, 2, longest, growth=3)
    return now() + timedelta(seconds=max(wait, min(outcome.retry_after or 0, _LONGEST_WAIT_SECONDS)))


def settle(session: Session, messages: Sequence[Outbox], outcomes: Sequence[Outcome]) -> None:
    """Record each outcome. Those that will not be tried again lose their payload, which may hold users' text."""
    by_id = {message.id: outcome for message, outcome in zip(messages, outcomes, strict=True)}
    for row in session.exec(select(Outbox).where(col(Outbox.id).in_(by_id), Outbox.state == "pending")).all():
        outcome = by_id[row.id]
        row.error = outcome.error
        if outcome.error is None or outcome.final:
            row.state, row.payload = "delivered" if outcome.error is None else "failed", {}
        else:
            row.due_at = next_try(row.attempts, outcome)


def prune(session: Session, kind: str, keep: timedelta) -> None:
    """Remove some old settled messages. A settled message's `due_at` is about when it was last tried."""
    for state, age in (("delivered", keep), ("failed", _FAILED_ARE_KEPT)):
        old = select(Outbox.id).where(Outbox.state == state, Outbox.kind == kind, Outbox.due_at < now() - age)
        if ids := session.exec(old.limit(_PRUNED_AT_ONCE).with_for_update(skip_locked=True)).all():
            session.exec(delete(Outbox).where(col(Outbox.id).in_(ids)))
