"""Schedules and their runs."""

from contextlib import suppress
from typing import Literal

from fastapi import Request, Response

from api.access import Offset, Reading, TheService
from api.web.serving import PAGE_SIZE, READ, SUBMIT, go_to, page, page_router
from leadline.errors import ConflictError
from leadline.reports.html import links
from leadline.schedules import control, views
from leadline.webhooks.views import latest_deliveries

router = page_router()


@router.get("/schedules", dependencies=READ)
def schedules_page(request: Request, session: Reading, offset: Offset = 0) -> Response:
    schedules, total = views.list_schedules(session, limit=PAGE_SIZE, offset=offset, alerting_first=True)
    return page(request, "watching/schedules.html", schedules=schedules, total=total, offset=offset)


@router.get("/schedules/{schedule_id}", dependencies=READ)
def schedule_page(request: Request, schedule_id: str, session: Reading, offset: Offset = 0) -> Response:
    schedule = views.view_schedule(session, schedule_id)
    runs, total = views.list_runs(session, schedule.id, limit=PAGE_SIZE, offset=offset)
    values = {"runs": runs, "total": total, "offset": offset, "webhooks": latest_deliveries(session, schedule.id)}
    return page(request, "watching/schedule.html", schedule=schedule, **values)


@router.post("/schedules/{schedule_id}/{action}", dependencies=SUBMIT)
def change_schedule(schedule_id: str, action: Literal["run", "pause", "resume"], service: TheService) -> Response:
    changes = {"run": control.run_now, "pause": control.pause_schedule, "resume": control.resume_schedule}
    # Asked twice to run it now, the page shows the run that is under way.
    with suppress(ConflictError), service.db.write() as session:
        changes[action](session, schedule_id)
    return go_to(links.to("schedules", schedule_id))
