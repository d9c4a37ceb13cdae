"""A schedule as a user writes it, and as it is shown."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from leadline.alerts.shapes import ScheduleAlertView
from leadline.core.cron import Cron
from leadline.core.shapes import Name
from leadline.spec import JobSpec
from leadline.webhooks.owners import MadeWebhook
from leadline.webhooks.spec import WebhookSpec
from leadline.webhooks.views import WebhookView


class ScheduleSpec(Cron):
    name: Name | None = Field(None, description="Left out, the job's name.")
    job: JobSpec
    webhooks: list[WebhookSpec] = Field([], description="They hear when runs go bad, and when they recover.")
    timeout_hours: float = Field(12, gt=0, le=24 * 31, description="A run that takes longer is cancelled, and alerts.")


class RunView(BaseModel):
    id: str
    state: Literal["starting", "running", "finished", "failed", "not_started", "timed_out", "cancelled"]
    due_at: datetime | None
    """This is the time that the cron expression named, or None for a run started by hand."""
    job_id: str | None
    verdict: str | None
    error: str | None
    skipped: int
    """This many firings were passed over because the run was still under way."""
    created_at: datetime
    ended_at: datetime | None


class _Shown(BaseModel):
    id: str
    name: str
    cron: str
    timezone: str
    timeout_hours: float
    paused: bool
    next_at: datetime | None
    created_at: datetime
    job: dict[str, Any]
    """This is the job's spec without its secrets."""
    alert: ScheduleAlertView | None
    """This is the schedule's alert, while one is firing."""
    runs: list[RunView]
    """Only the latest few runs are listed, newest first."""


class ScheduleView(_Shown):
    webhooks: list[WebhookView]


class MadeSchedule(_Shown):
    """The one reply that holds the signing secrets."""

    webhooks: list[MadeWebhook]
    job_secrets: list[str] = Field(repr=False)
    """These sign the job's own webhooks, in their order. Every run signs with the same."""
