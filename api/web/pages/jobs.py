"""The list of jobs, one job, and its report."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import Path, Request, Response
from pydantic import BeforeValidator
from sqlmodel import Session, col, select

from api.access import Reading, TheDriver, TheService
from api.web.serving import PAGE_SIZE, READ, SUBMIT, Once, Paged, go_to, page, page_router, read_query, signed_in
from leadline.core.shapes import Name
from leadline.engine.jobs import baselines, control, views
from leadline.engine.jobs.create import rerun_job
from leadline.engine.jobs.labels import count_uncounted, earlier_result, earlier_verdicts
from leadline.engine.jobs.shapes import JobView, Status
from leadline.errors import NothingToDoError
from leadline.reports.changes import changes_from_baseline
from leadline.reports.files import make_report
from leadline.reports.html import links
from leadline.results.shapes import Result, Verdict
from leadline.store.tables import Job
from leadline.webhooks.views import latest_deliveries, webhooks_of

router = page_router()
_MEDIA_TYPES = {"html": "text/html", "md": "text/markdown", "json": "application/json", "csv": "text/csv"}
_CHANGES_SHOWN = 2
_LISTED = ("checks", "usage", "recommendation", "problems")


class _Filter(Paged):
    status: Status | None = None
    verdict: Verdict | None = None
    name: Annotated[Name | None, BeforeValidator(lambda text: text.strip() or None)] = None


@router.get("/")
async def home() -> Response:
    return go_to("/jobs")


@router.get("/jobs", dependencies=READ)
def jobs_page(request: Request, session: Reading) -> Response:
    wanted = read_query(request, _Filter)
    jobs, total = views.list_jobs(session, **wanted.model_dump(), limit=PAGE_SIZE)
    under_way = {job.id: views.view_job(session, job.id) for job in jobs if job.status == "running"}
    listed = col(Job.id).in_([job.id for job in jobs])
    parts = (col(Job.result)[name] for name in _LISTED)
    stored = session.exec(select(Job.id, *parts).where(listed))
    results = {row[0]: _result_of(row[1:]) for row in stored}
    pins = baselines.pinned(session)
    unheard = [job.id for job in jobs if any(hook.is_failing for hook in webhooks_of(session, job.id))]
    values = {"jobs": jobs, "total": total, "wanted": wanted, "under_way": under_way, "results": results, "pins": pins}
    return page(request, "jobs.html", unheard=unheard, **values)


def _result_of(parts: Sequence[Any]) -> Result:
    return Result.model_validate({name: part for name, part in zip(_LISTED, parts, strict=True) if part})


@router.get("/jobs/{job_id}", dependencies=READ)
def job_page(request: Request, job_id: str, service: TheService) -> Response:
    with service.db.read() as session:
        job, row = views.view_job(session, job_id), views.get_job(session, job_id)
        job.problems = job.problems if job.verdict else views.problems_so_far(session, job.id)
        values = _with_changes(session, job) | {"can_rerun": not row.plan["trusted"]}
        values |= {"earlier": earlier_verdicts(session, job.id), "webhooks": latest_deliveries(session, job.id)}
    labelled = {each.job_id: f"the variant {each.name}" for each in job.variants if each.job_id} or {job.id: "this job"}
    uncounted = [(each, name, count_uncounted(service.db, each)) for each, name in labelled.items() if job.verdict]
    return page(request, "job_page.html", uncounted=uncounted, **values)


@router.get("/jobs/{job_id}/earlier/{number}", dependencies=READ)
def earlier_page(
    request: Request, job_id: str, number: Annotated[int, Path(ge=1, lt=2**31)], session: Reading
) -> Response:
    values = _with_changes(session, earlier_result(session, job_id, number))
    return page(request, "job_page.html", number=number, **values)


def _with_changes(session: Session, job: JobView) -> dict[str, Any]:
    changes = changes_from_baseline(session, job)
    return {"job": job, "changes": changes, "changed": changes and changes.first_losses(session, _CHANGES_SHOWN)}


@router.post("/jobs/{job_id}/cancel", dependencies=SUBMIT)
def cancel(job_id: str, service: TheService) -> Response:
    with suppress(NothingToDoError), service.db.write() as session:
        control.cancel_job(session, job_id)
    return go_to(links.to("jobs", job_id))


@router.post("/jobs/{job_id}/retry", dependencies=SUBMIT)
def retry(job_id: str, driver: TheDriver) -> Response:
    with suppress(NothingToDoError), driver.service.db.write() as session:
        control.retry_job(session, job_id, foreground=False)
    driver.dispatch()
    return go_to(links.to("jobs", job_id))


@router.post("/jobs/{job_id}/rerun", dependencies=SUBMIT)
def rerun(job_id: str, driver: TheDriver, once: Once = "") -> Response:
    with driver.service.db.read() as session:
        earlier = views.get_job(session, job_id)
    job = rerun_job(driver.service, earlier, f"rerun {earlier.id} {once}")
    driver.dispatch()
    return go_to(links.to("jobs", job.id))


@router.get("/jobs/{job_id}/report.{form}", dependencies=[signed_in(bearer=True)])
def report(job_id: str, form: Literal["html", "md", "json", "csv"], service: TheService) -> Response:
    body = make_report(service, job_id, form)
    headers = {"Content-Disposition": f'attachment; filename="leadline-{job_id}.{form}"'}
    return Response(body, headers=headers, media_type=_MEDIA_TYPES[form])
