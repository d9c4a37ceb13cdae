"""A schedule as a user writes it, and schedules and their runs as they are shown."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlmodel import Session, col, or_, select

from leadline.alerts import ScheduleAlertView, is_alerting, list_alerts
from leadline.core.cron import Cron
from leadline.core.shapes import Name, is_one_line
from leadline.errors import NotFoundError
from leadline.schedules.tables import UNDER_WAY, Run, Schedule
from leadline.spec import JobSpec
from leadline.store.database import read_page
from leadline.webhooks.spec import WebhookSpec
from leadline.webhooks.views import MadeWebhook, WebhookView, webhooks_of

_LATEST_RUNS = 10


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


def get_schedule(session: Session, reference: str, *, lock: bool = False) -> Schedule:
    """Return the schedule with this id or name."""
    found = select(Schedule).where(or_(Schedule.id == reference, Schedule.name == reference))
    schedule = session.exec(found.with_for_update() if lock else found).first() if is_one_line(reference) else None
    if schedule is None:
        raise NotFoundError(f"There is no schedule {reference[:80]!r}; `leadline schedule list` shows them")
    return schedule


def view_schedule(session: Session, reference: str) -> ScheduleView:
    schedule = get_schedule(session, reference)
    firing, _ = list_alerts(session, owner_id=schedule.id, state="firing")
    return ScheduleView(
        **schedule.model_dump(exclude={"job", "shown_job"}),
        paused=schedule.next_at is None,
        job=schedule.shown_job,
        alert=firing[0] if firing else None,
        runs=list_runs(session, schedule.id, limit=_LATEST_RUNS)[0],
        webhooks=webhooks_of(session, schedule.id),
    )


def list_schedules(
    session: Session, *, limit: int = 50, offset: int = 0, alerting_first: bool = False
) -> tuple[list[ScheduleView], int]:
    """Return one page, by name, and the total."""
    first = [is_alerting(Schedule.id).desc()] if alerting_first else []
    ids, total = read_page(session, select(Schedule.id).order_by(*first, col(Schedule.name)), limit, offset)
    views = []
    for schedule_id in ids:
        with suppress(NotFoundError):  # deleted meanwhile
            views.append(view_schedule(session, schedule_id))
    return views, total


def list_runs(session: Session, schedule_id: str, *, limit: int = 50, offset: int = 0) -> tuple[list[RunView], int]:
    """Return one page, newest first, and the total."""
    newest_first = select(Run).where(Run.schedule_id == schedule_id).order_by(col(Run.created_at).desc())
    page, total = read_page(session, newest_first, limit, offset)
    runs = [RunView.model_validate(run, from_attributes=True) for run in page]
    for run in runs:
        run.ended_at = None if run.state in UNDER_WAY else run.ended_at
    return runs, total
