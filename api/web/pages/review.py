"""Labelling a job's or a monitor's answers one after another: an audit's draw, the failing ones or the refusals."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, Form, Request, Response
from pydantic import BaseModel, Field
from sqlmodel import Session

from api.access import TheDriver, TheService, Writing
from api.web.serving import READ, SUBMIT, go_to, page, page_router, read_query
from leadline.core.shapes import parse
from leadline.engine.jobs.labels import job_pool, keep_draw, relabel
from leadline.engine.jobs.samples import view_sample
from leadline.engine.jobs.views import get_job
from leadline.labels.audit import DrawSize, Item
from leadline.labels.kinds import KINDS, LabelSpec
from leadline.labels.pool import SOURCES, Pool, Queue, Review
from leadline.monitors.answers import view_answer
from leadline.monitors.audit import draw_anew, monitor_pool
from leadline.monitors.spec import settings_of
from leadline.monitors.tables import get_monitor
from leadline.reports.html import links
from leadline.reports.html.answers import overrulings, show_answer
from leadline.service import Service

router = page_router()


class _Place(BaseModel):
    queue: Queue | None = None
    draw: DrawSize | None = None
    at: str | None = None
    """The answer to show. By default, the next that lacks a label."""
    after: str | None = None
    """The one that was just labelled."""
    only: str | None = None
    """The answer on whose own page the label is given. That is outside any draw, as the judge's opinion is in sight."""


@dataclass
class _Visit:
    service: Service
    kind: Literal["jobs", "monitors"]
    id: str
    place: _Place
    pool: Pool
    author: str

    @property
    def queue(self) -> Queue:
        if self.place.only:
            return "failing"
        return self.place.queue or ("audit" if self.pool.draw else "failing")

    def review(self, session: Session, only: Item | None = None) -> Review:
        return Review.of(session, self.pool, self.queue, only)

    def go_on(self, **place: object) -> Response:
        """Lead back to the answer's own page if the form was there, or else to this place in the queue."""
        own_page = "samples" if self.kind == "jobs" else "answers"
        return go_to(links.to(self.kind, self.id, own_page, self.place.only) if self.place.only else self.link(**place))

    def link(self, *action: str, **changes: object) -> str:
        query = {"queue": self.queue, "draw": self.place.draw} | changes
        return links.to(self.kind, self.id, "review", *action, **query)


def _visit(request: Request, kind: Literal["jobs", "monitors"], owner_id: str, service: TheService) -> _Visit:
    place = read_query(request, _Place)
    if kind == "jobs":
        pool = job_pool(service.db, owner_id, place.draw)
    else:
        also = [place.only] if place.only else []
        pool = monitor_pool(service.db, owner_id, also, refusals=place.queue == "refusals")
    return _Visit(service, kind, owner_id, place, pool, request.state.key.name)


TheVisit = Annotated[_Visit, Depends(_visit)]


def labelling_of(request: Request, session: Session, pool: Pool, key: str) -> dict[str, Any]:
    """Return what an answer's own page needs to show its labels and to take more."""
    item = next((item for item in pool.items if item.key == key), None)
    if item is None:
        return {"review": None, "undo": [], "overrulings": []}
    review = Review.of(session, pool, "failing", item)
    undo = review.last_given(session, request.state.key.name)
    return {"review": review, "undo": undo, "overrulings": overrulings(item, review.labels.get(key, {}))}


@router.get("/{kind}/{owner_id}/review", dependencies=READ)
def review_page(request: Request, visit: TheVisit) -> Response:
    with visit.service.db.read() as session:
        review = visit.review(session)
        last, at = review.place_of(visit.place.after), review.place_of(visit.place.at)
        at = review.next_open(last or 0) if at is None else at
        item = None if at is None else review.items[at]
        values = (_of_job if visit.kind == "jobs" else _of_monitor)(session, visit, item.key if item else None)
        undo = review.last_given(session, visit.author)
    if (scored := values["scored"]) and item and review.hides_judge(item):
        scored = scored.model_copy(update={"claims": [], "sentences": []})
    shown = scored and show_answer(scored, whole=True)
    previous = None if last is None or review.hides_judge(review.items[last]) else review.items[last]
    values |= {"at": at, "item": item, "previous": previous, "shown": shown, "undo": undo, "kinds": KINDS}
    values["overrulings"] = item and not review.hides_judge(item) and overrulings(item, review.labels.get(item.key, {}))
    return page(request, "review.html", visit=visit, review=review, **values)


@router.post("/{kind}/{owner_id}/review", dependencies=SUBMIT)
def label(
    visit: TheVisit,
    key: Annotated[str, Form()],
    faithful: Annotated[Literal["yes", "no"] | None, Form()] = None,
    correct: Annotated[Literal["yes", "no"] | None, Form()] = None,
    refused: Annotated[Literal["yes", "no"] | None, Form()] = None,
) -> Response:
    """Keep a label. With none, the person cannot tell, which settles whatever the answer still lacks."""
    item, given = visit.pool.find(key), {"faithful": faithful, "correct": correct, "refused": refused}
    with visit.service.db.write() as session:
        if visit.kind == "jobs" and visit.queue == "audit" and visit.place.draw:
            keep_draw(session, visit.id, visit.place.draw)
        before = visit.review(session, item)
        asked, had = before.asked_of(item), before.labels.get(item.key, {})
        values: dict[str, object] = {name: word == "yes" for name, word in given.items() if word}
        values = values or dict.fromkeys([name for name in asked if name not in had] or asked, "unsure")
        visit.pool.give(session, [parse(LabelSpec, {"id": item.key, **values})], SOURCES[visit.queue], visit.author)
        is_done = visit.review(session, item).is_done(item)
    return visit.go_on(after=item.key) if is_done else visit.go_on(at=item.key)


@router.post("/{kind}/{owner_id}/review/undo", dependencies=SUBMIT)
def undo(visit: TheVisit, label: Annotated[list[Annotated[int, Field(ge=1, lt=2**63)]], Form()]) -> Response:
    with visit.service.db.write() as session:
        keys = {item.key for item in visit.pool.take_back(session, label)}
        at = next((item.key for item in visit.review(session).items if item.key in keys), None)
    return visit.go_on(at=at)


@router.post("/jobs/{job_id}/review/apply", dependencies=SUBMIT)
def apply(request: Request, job_id: str, driver: TheDriver) -> Response:
    db = driver.service.db
    with db.read() as session:
        is_being_summed_up = get_job(session, job_id).status != "finished"
    if not is_being_summed_up:
        change = relabel(db, job_id, read_query(request, _Place).draw)
        with db.write() as session:
            change.apply(session, foreground=False)
        driver.dispatch()
    return go_to(links.to("jobs", job_id))


@router.post("/monitors/{monitor_id}/review/draw", dependencies=SUBMIT)
def draw(monitor_id: str, session: Writing) -> Response:
    draw_anew(session, monitor_id)
    return go_to(links.to("monitors", monitor_id, "review", queue="audit"))


def _of_job(session: Session, visit: _Visit, key: str | None) -> dict[str, Any]:
    job = get_job(session, visit.id)
    return {"name": job.name, "scored": key and view_sample(session, job, key).scored}


def _of_monitor(session: Session, visit: _Visit, key: str | None) -> dict[str, Any]:
    monitor = get_monitor(session, visit.id)
    audit = settings_of(monitor).audit
    scored = key and view_answer(session, visit.service.settings, monitor, key).scored
    return {"name": monitor.name, "scored": scored, "may_draw": bool(audit and audit.labels)}
