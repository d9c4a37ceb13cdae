"""People's labels on the answers of jobs and monitors, and their audits."""

from typing import Annotated

from fastapi import Body, Path, Query

from api.access import READ, SUBMIT, Reading, Router, TheDriver, TheService, needs
from leadline.engine.jobs.labels import earlier_result, job_pool, relabel
from leadline.engine.jobs.shapes import JobView
from leadline.engine.jobs.views import view_job
from leadline.errors import ConflictError, NotFoundError
from leadline.labels.audit import MOST_LABELS
from leadline.labels.importing import AnnotationNames, read_annotations
from leadline.labels.kinds import LabelSpec, Source
from leadline.labels.pool import AuditView, KeptLabel, Pool, view_audit
from leadline.monitors.audit import draw_anew, monitor_pool
from leadline.service import Service
from leadline.store.tables import ApiKey

router = Router(prefix="/v1", tags=["labels"])
_Caller = Annotated[ApiKey, needs("submit")]
_Labels = Annotated[list[LabelSpec], Body(min_length=1, max_length=MOST_LABELS)]
_Number = Annotated[int, Path(ge=1, lt=2**31)]
_Draw = Annotated[int | None, Query(ge=10, le=MOST_LABELS, description="Audit this many, in place of `rag.audit`.")]


@router.post("/jobs/{job_id}/labels")
def label_job(job_id: str, labels: _Labels, key: _Caller, service: TheService) -> list[KeptLabel]:
    """Keep labels by their answers' content. Later jobs use them, and this one does once it is summed up again."""
    return _give(service, job_pool(service.db, job_id), labels, "api", key.name)


@router.post("/jobs/{job_id}/labels/pull", dependencies=SUBMIT)
def pull_for_job(job_id: str, names: AnnotationNames, service: TheService) -> list[KeptLabel]:
    """Take labels from Langfuse's annotations on the answers' traces."""
    return _pull(service, job_pool(service.db, job_id), names)


@router.delete("/jobs/{job_id}/labels/{label_id}", status_code=204, dependencies=SUBMIT)
def unlabel_job(job_id: str, label_id: _Number, service: TheService) -> None:
    """Take a label back, so that what stood before stands again."""
    pool = job_pool(service.db, job_id)
    with service.db.write() as session:
        if not pool.take_back(session, [label_id]):
            raise NotFoundError(f"None of these answers has a label with the id {label_id}")


@router.post("/jobs/{job_id}/labels/apply", status_code=202, dependencies=SUBMIT)
def apply_labels(job_id: str, driver: TheDriver, draw: _Draw = None) -> JobView:
    """Sum the job up again with the labels that stand. Its earlier result is kept."""
    db = driver.service.db
    change = relabel(db, job_id, draw)
    with db.write() as session:
        change.apply(session, foreground=False)
    driver.dispatch()
    with db.read() as session:
        return view_job(session, job_id)


@router.get("/jobs/{job_id}/earlier/{number}", dependencies=READ)
def read_earlier_result(job_id: str, number: _Number, session: Reading, scores: bool = True) -> JobView:
    """The job as it stood before it was summed up again. Its first result is number 1."""
    return earlier_result(session, job_id, number, scores=scores)


@router.get("/jobs/{job_id}/audit", dependencies=READ)
def read_job_audit(job_id: str, service: TheService, draw: _Draw = None) -> AuditView:
    """The audit's figures with the labels that stand now, and the drawn answers that still wait for theirs."""
    return _audit(service, job_pool(service.db, job_id, draw), "This job has no `rag.audit`; pass ?draw=60")


@router.post("/monitors/{monitor_id}/labels")
def label_monitor(monitor_id: str, labels: _Labels, key: _Caller, service: TheService) -> list[KeptLabel]:
    pool = monitor_pool(service.db, monitor_id, [label.id for label in labels])
    return _give(service, pool, labels, "api", key.name)


@router.post("/monitors/{monitor_id}/labels/pull", dependencies=SUBMIT)
def pull_for_monitor(monitor_id: str, names: AnnotationNames, service: TheService) -> list[KeptLabel]:
    return _pull(service, monitor_pool(service.db, monitor_id), names)


@router.get("/monitors/{monitor_id}/audit", dependencies=READ)
def read_monitor_audit(monitor_id: str, service: TheService) -> AuditView:
    fix = "This monitor has no audit yet; set its `audit` and, for people, POST to this address to draw"
    return _audit(service, monitor_pool(service.db, monitor_id), fix)


@router.post("/monitors/{monitor_id}/audit", dependencies=SUBMIT)
def draw_for_monitor(monitor_id: str, service: TheService) -> AuditView:
    """Draw for people from the latest judged answers, in place of any earlier draw."""
    with service.db.write() as session:
        draw_anew(session, monitor_id)
    return read_monitor_audit(monitor_id, service)


def _give(service: Service, pool: Pool, labels: list[LabelSpec], source: Source, author: str | None) -> list[KeptLabel]:
    with service.db.write() as session:
        return pool.give(session, labels, source, author)


def _pull(service: Service, pool: Pool, names: AnnotationNames) -> list[KeptLabel]:
    return _give(service, pool, read_annotations(pool, names, service.settings.langfuse), "langfuse", None)


def _audit(service: Service, pool: Pool, fix: str) -> AuditView:
    if pool.draw is None:
        raise ConflictError(fix)
    with service.db.read() as session:
        return view_audit(session, pool, pool.draw)
