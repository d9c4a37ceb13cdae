"""The tables of schedules. A change here needs a migration."""

from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from leadline.store.columns import Moment, new_id, now

UNDER_WAY = ("starting", "running")


class Schedule(SQLModel, table=True):
    kind: ClassVar[str] = "schedule"

    id: str = Field(default_factory=lambda: new_id("sch"), primary_key=True)
    name: str = Field(unique=True)
    cron: str
    timezone: str
    timeout_hours: float
    job: dict[str, Any] = Field(sa_type=JSON, repr=False)
    """This is the job's spec with its secrets, so it is never shown."""
    shown_job: dict[str, Any] = Field(sa_type=JSON)
    next_at: datetime | None = Field(sa_type=Moment, index=True)
    """This is when the schedule next fires, or None while it is paused."""
    created_at: datetime = Field(default_factory=now, sa_type=Moment)


class Run(SQLModel, table=True):
    """One firing. It is starting, running, and then finished, failed, not_started, timed_out or cancelled."""

    __tablename__ = "schedule_run"

    id: str = Field(default_factory=lambda: new_id("run"), primary_key=True)
    schedule_id: str = Field(foreign_key="schedule.id", index=True)
    state: str = Field(default="starting", index=True)
    due_at: datetime | None = Field(default=None, sa_type=Moment)
    """This is the time that the cron expression named, or None for a run started by hand."""
    job_id: str | None = None
    verdict: str | None = None
    error: str | None = None
    skipped: int = 0
    """This many firings were passed over because the run was still under way."""
    claimed_until: datetime = Field(default_factory=now, sa_type=Moment)
    """If the run is still starting after this time, any scheduler may take it over."""
    created_at: datetime = Field(default_factory=now, sa_type=Moment)
    ended_at: datetime | None = Field(default=None, sa_type=Moment)
