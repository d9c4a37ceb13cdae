"""Jobs held against each other: by quality and price, and two of them question by question."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from sqlmodel import Session, col, select

from api.access import Reading, TheService
from api.web.serving import READ, Paged, go_to, page, page_router, read_query
from leadline.core.shapes import Name
from leadline.engine.jobs import baselines, views
from leadline.engine.variants.weighing import weigh
from leadline.errors import NotFoundError
from leadline.reports.changes import Changes, Group, changes_from_baseline, find_changes, side_of
from leadline.reports.html import links
from leadline.results.scores import compare, without_collecting
from leadline.store.tables import Job
from leadline.variants.spec import Cheapest, Recommend

router = page_router()
_MOST_CHOICES, _ROWS_A_PAGE = 200, 20


class _Place(Paged):
    show: Group | None = None


class _Wanted(_Place):
    a: Name | None = None
    b: Name | None = None
    cheapest: Cheapest | None = None


@router.get("/compare", dependencies=READ)
@without_collecting()
def compare_page(request: Request, service: TheService, job: Annotated[list[Name] | None, Query()] = None) -> Response:
    wanted, picked = read_query(request, _Wanted), list(dict.fromkeys(job or ()))
    with service.db.read() as session:
        if 0 < len(picked) <= 2 and not _has_variants(session, picked):
            *older, newer = _oldest_first(session, picked)
            return go_to(links.to("compare", a=next(iter(older), None), b=newer))
        choices, _ = views.list_jobs(session, status="finished", limit=_MOST_CHOICES)
        values: dict[str, Any] = {"wanted": wanted, "choices": choices, "pins": baselines.pinned(session)}
        if wanted.a and wanted.b:
            values |= _pair(session, wanted.a, wanted.b, wanted)
            sides = (values["changes"].before, wanted.a), (values["changes"].after, wanted.b)
            picked = [side.job.id if side.job else reference for side, reference in sides]
        # Further pages are for reading answers, and need not weigh every score again.
        if picked and not wanted.show:
            values["choice"] = weigh(session, picked, Recommend(cheapest=wanted.cheapest), files=False)
    return page(request, "compare.html", picked=picked, **values)


@router.get("/jobs/{job_id}/changes", dependencies=READ)
def changes_page(request: Request, job_id: str, session: Reading) -> Response:
    job = views.view_job(session, job_id)
    if not (changes := changes_from_baseline(session, job)):
        raise NotFoundError("This job has no result against a baseline. Compare holds it against any other job.")
    values = _rows(session, changes, read_query(request, _Place))
    return page(request, "changes.html", job=job, **values)


def _pair(session: Session, a: str, b: str, place: _Place) -> dict[str, Any]:
    (label, before), (other, after) = (baselines.find_scores(session, each, files=False) for each in (a, b))
    comparison = compare(before, after, label)
    changes = find_changes(comparison, side_of(session, label, before.ruler), side_of(session, other, after.ruler))
    return {"comparison": comparison, **_rows(session, changes, place)}


def _rows(session: Session, changes: Changes, place: _Place) -> dict[str, Any]:
    group: Group = place.show or next(iter(changes.groups), "worse")
    rows = changes.page(session, group, _ROWS_A_PAGE, place.offset)
    return {"changes": changes, "group": group, "rows": rows, "offset": place.offset, "page_size": _ROWS_A_PAGE}


def _has_variants(session: Session, ids: list[str]) -> bool:
    return session.exec(select(Job.id).where(col(Job.parent_id).in_(ids))).first() is not None


def _oldest_first(session: Session, ids: list[str]) -> list[str]:
    known = list(session.exec(select(Job.id).where(col(Job.id).in_(ids)).order_by(col(Job.created_at))))
    return [*(each for each in ids if each not in known), *known]
