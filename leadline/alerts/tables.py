"""The tables of alerts. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field, SQLModel

from leadline.store.columns import Moment, new_id, now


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
