"""Jobs that run by the clock. A schedule is named by its id or its name."""

from fastapi import Response

from api.access import SUBMIT, Limit, Offset, Page, Reading, Router, TheService, Writing, needs, page_of
from leadline.schedules import control, views
from leadline.schedules.views import MadeSchedule, RunView, ScheduleSpec, ScheduleView

router = Router(prefix="/v1/schedules", tags=["schedules"])
_READ = [needs("read", "submit")]


@router.post("", status_code=201, dependencies=SUBMIT)
def post_schedule(spec: ScheduleSpec, service: TheService, response: Response) -> MadeSchedule:
    """Check the job and schedule it. Only this reply holds the webhooks' secrets."""
    made = control.create_schedule(service, spec)
    response.headers["Location"] = f"/v1/schedules/{made.id}"
    return made


@router.get("", dependencies=_READ)
def list_schedules(session: Reading, limit: Limit = 50, offset: Offset = 0) -> Page[ScheduleView]:
    return page_of(*views.list_schedules(session, limit=limit, offset=offset), offset)


@router.get("/{schedule}", dependencies=_READ)
def get_schedule(schedule: str, session: Reading) -> ScheduleView:
    return views.view_schedule(session, schedule)


@router.get("/{schedule}/runs", dependencies=_READ)
def list_runs(schedule: str, session: Reading, limit: Limit = 50, offset: Offset = 0) -> Page[RunView]:
    found = views.list_runs(session, views.get_schedule(session, schedule).id, limit=limit, offset=offset)
    return page_of(*found, offset)


@router.post("/{schedule}/run", status_code=202, dependencies=SUBMIT)
def run_schedule(schedule: str, session: Writing) -> RunView:
    """Run it now, unless a run is under way."""
    return control.run_now(session, schedule)


@router.post("/{schedule}/pause", dependencies=SUBMIT)
def pause_schedule(schedule: str, session: Writing) -> ScheduleView:
    control.pause_schedule(session, schedule)
    return views.view_schedule(session, schedule)


@router.post("/{schedule}/resume", dependencies=SUBMIT)
def resume_schedule(schedule: str, session: Writing) -> ScheduleView:
    control.resume_schedule(session, schedule)
    return views.view_schedule(session, schedule)


@router.delete("/{schedule}", status_code=204, dependencies=SUBMIT)
def delete_schedule(schedule: str, session: Writing) -> None:
    """Delete a schedule. Its jobs are kept. An alert that is firing is resolved at its receivers."""
    control.delete_schedule(session, schedule)
