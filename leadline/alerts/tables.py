"""Stores alerts, and which of an owner's rules are muted until when. A change to a table needs a migration."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field, Session, SQLModel, col, delete, select

from leadline.store.columns import Moment, new_id, now

EVERY_RULE = "all"


class Alert(SQLModel, table=True):
    __table_args__ = (Index("ix_alert_open", "resolved_at", "owner_id"),)

    id: str = Field(default_factory=lambda: new_id("alert"), primary_key=True)
    owner_kind: str
    """The owner is a `monitor` or a `schedule`."""
    owner_id: str = Field(index=True)
    owner_name: str
    rule: str
    severity: str
    finding: dict[str, Any] = Field(sa_type=JSON)
    resolution: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    announced: bool = False
    """This stays False while a mute keeps the alert from the webhooks."""
    fired_at: datetime = Field(default_factory=now, sa_type=Moment)
    resolved_at: datetime | None = Field(default=None, sa_type=Moment)


class Mute(SQLModel, table=True):
    __tablename__ = "alert_mute"

    owner_id: str = Field(primary_key=True)
    rule: str = Field(primary_key=True)
    until: datetime | None = Field(sa_type=Moment)
    """None exempts this rule from the mute of every rule."""


def set_mute(session: Session, owner_id: str, rule: str, minutes: float) -> None:
    """Mute a rule, or every rule. With 0 minutes, unmute it. A rule's own setting stands over that of every rule."""
    until = now() + timedelta(minutes=minutes)
    if rule == EVERY_RULE:
        outlasted = col(Mute.until).is_(None) | (col(Mute.until) < until)
        session.exec(delete(Mute).where(col(Mute.owner_id) == owner_id, outlasted))
    session.merge(Mute(owner_id=owner_id, rule=rule, until=until if minutes else None))


def live_mutes(session: Session, owner_id: str) -> dict[str, datetime]:
    """Return when each mute that is in force ends, by rule."""
    mutes = session.exec(select(Mute).where(Mute.owner_id == owner_id, col(Mute.until) > now()))
    return {mute.rule: mute.until for mute in mutes if mute.until}


def exempt_rules(session: Session, owner_id: str) -> list[str]:
    """Return the rules that are heard again before the mute of every rule ends."""
    end = muted_until(session, owner_id, EVERY_RULE) or now()
    sooner = col(Mute.until).is_(None) | (col(Mute.until) < end)
    return list(session.exec(select(Mute.rule).where(Mute.owner_id == owner_id, Mute.rule != EVERY_RULE, sooner)))


def muted_until(session: Session, owner_id: str, rule: str) -> datetime | None:
    """Return when this rule will be heard again, or None if it is heard now."""
    mute = session.get(Mute, (owner_id, rule)) or session.get(Mute, (owner_id, EVERY_RULE))
    return mute.until if mute and mute.until and mute.until > now() else None
