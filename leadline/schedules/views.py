"""Reads schedules, their runs and their alerts for showing."""

from contextlib import suppress

from sqlmodel import Session, col, func, or_, select

from leadline.errors import NotFoundError
from leadline.schedules.shapes import RunView, ScheduleAlertView, ScheduleView
from leadline.schedules.tables import Run, Schedule, ScheduleAlert
from leadline.webhooks.views import webhooks_of

_LATEST_RUNS = 10


def get_schedule(session: Session, reference: str, *, lock: bool = False) -> Schedule:
    """By its id or its name."""
    found = select(Schedule).where(or_(Schedule.id == reference, Schedule.name == reference))
    schedule = session.exec(found.with_for_update() if lock else found).first() if reference.isprintable() else None
    if schedule is None:
        raise NotFoundError(f"There is no schedule {reference[:80]!r}; `leadline schedule list` shows them")
    return schedule


def view_schedule(session: Session, reference: str) -> ScheduleView:
    schedule = get_schedule(session, reference)
    firing = schedule_alerts(session, schedule_id=schedule.id, state="firing")
    return ScheduleView(
        **schedule.model_dump(exclude={"job", "shown_job"}),
        paused=schedule.next_at is None,
        job=schedule.shown_job,
        alert=firing[0] if firing else None,
        runs=list_runs(session, schedule.id, limit=_LATEST_RUNS)[0],
        webhooks=webhooks_of(session, schedule.id),
    )


def list_schedules(session: Session, *, limit: int = 50, offset: int = 0) -> tuple[list[ScheduleView], int]:
    """One page, by name, and how many there are in all."""
    views = []
    for schedule_id in session.exec(select(Schedule.id).order_by(col(Schedule.name)).limit(limit).offset(offset)).all():
        with suppress(NotFoundError):  # deleted meanwhile
            views.append(view_schedule(session, schedule_id))
    return views, session.exec(select(func.count()).select_from(Schedule)).one()


def list_runs(session: Session, schedule_id: str, *, limit: int = 50, offset: int = 0) -> tuple[list[RunView], int]:
    """One page, newest first, and how many there are in all."""
    its = col(Run.schedule_id) == schedule_id
    page = select(Run).where(its).order_by(col(Run.created_at).desc()).limit(limit).offset(offset)
    runs = [RunView.model_validate(run, from_attributes=True) for run in session.exec(page)]
    return runs, session.exec(select(func.count()).where(its)).one()


def schedule_alerts(
    session: Session, *, schedule_id: str | None = None, state: str | None = None, limit: int | None = None
) -> list[ScheduleAlertView]:
    """Those that are firing, and then the resolved; each newest first. `state` is firing or resolved."""
    is_resolved = col(ScheduleAlert.resolved_at).is_not(None)
    found = select(ScheduleAlert).order_by(is_resolved, col(ScheduleAlert.fired_at).desc()).limit(limit)
    if schedule_id:
        found = found.where(ScheduleAlert.schedule_id == schedule_id)
    if state:
        found = found.where(is_resolved if state == "resolved" else ~is_resolved)
    return [_alert(alert) for alert in session.exec(found)]


def find_schedule_alert(session: Session, alert_id: str) -> ScheduleAlertView | None:
    alert = session.get(ScheduleAlert, alert_id) if alert_id.isprintable() else None
    return _alert(alert) if alert else None


def _alert(alert: ScheduleAlert) -> ScheduleAlertView:
    return ScheduleAlertView(
        **alert.data,
        id=alert.id,
        state="resolved" if alert.resolved_at else "firing",
        fired_at=alert.fired_at,
        resolved_at=alert.resolved_at,
    )
