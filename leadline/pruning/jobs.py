"""Deletes a job or an upload.

A job goes with its samples, its variants, and the inputs, passages and cached replies that no other job has. Once it
has been planned, it has its own copy of what it read from an upload.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import BaseModel
from sqlalchemy import String, cast
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, delete, exists, func, or_, select, update

from leadline.engine.jobs.create import PLAN
from leadline.engine.jobs.views import get_job
from leadline.errors import ConflictError, NotFoundError
from leadline.schedules.tables import UNDER_WAY, Run, Schedule
from leadline.store import blobs
from leadline.store.database import Database
from leadline.store.leases import lock_job
from leadline.store.tables import (
    BACKGROUND,
    DELETING,
    OPEN,
    Baseline,
    Blob,
    BlobUse,
    Cached,
    Job,
    Outbox,
    Sample,
    Unit,
    with_variants,
)
from leadline.store.uploads import pieces_of
from leadline.webhooks.control import remove_webhooks

IS_UNPLANNED = (
    col(Job.status).in_(OPEN),
    select(Unit.id)
    .where(Unit.job_id == Job.id, Unit.queue == BACKGROUND, Unit.kind == PLAN, Unit.state != "done")
    .exists(),
)
_IS_UPLOAD = col(Blob.name).is_not(None)
_UPLOAD_ID = re.compile(r'"(upl_\w+)"')
_ROWS_A_STEP = 500


class UploadView(BaseModel):
    id: str
    name: str
    size: int
    """In bytes, as it is stored. A large file is compressed."""


class StoredUpload(UploadView):
    created_at: datetime
    """When it was last sent."""


def list_uploads(session: Session, *, limit: int = 50, offset: int = 0) -> tuple[list[StoredUpload], int]:
    """Return one page, newest first, and how many there are in all."""
    piece = aliased(Blob)
    size = select(func.sum(func.length(piece.data))).where(pieces_of(Blob.id, piece)).scalar_subquery()
    columns = select(Blob.id, Blob.name, size.label("size"), Blob.created_at).where(_IS_UPLOAD)
    rows = session.exec(columns.order_by(col(Blob.created_at).desc(), col(Blob.id)).limit(limit).offset(offset))
    views = [StoredUpload.model_validate(row, from_attributes=True) for row in rows]
    return views, session.exec(select(func.count()).select_from(Blob).where(_IS_UPLOAD)).one()


def delete_upload(db: Database, upload_id: str) -> None:
    """Delete it a piece at a time. The first piece goes last, so that a deletion that is interrupted can be redone."""
    first = select(Blob.id).where(Blob.id == upload_id, _IS_UPLOAD).with_for_update()
    last, piece = select(func.max(Blob.id)).where(pieces_of(upload_id)), None
    while piece != upload_id:
        with db.write() as session:
            if user := _needed_uploads(session).get(upload_id):
                raise ConflictError(f"{upload_id} is needed by {user}")
            if not session.exec(first).first():
                raise NotFoundError(f"There is no upload with the id {upload_id[:80]!r}; GET /v1/uploads lists them")
            piece = session.exec(last).one()
            session.exec(delete(Blob).where(col(Blob.id) == piece))
        db.give_way()
    db.empty_log()


def uploads_of(session: Session, job_id: str) -> dict[str, bool]:
    """Return the stored uploads that a job names, and for each whether another job names it too."""
    spec = cast(Job.spec, String)
    named = _UPLOAD_ID.findall(session.exec(select(spec).where(Job.id == job_id)).one())
    others = select(Job.id).where(Job.id != job_id, col(Job.parent_id).is_(None)).limit(1)
    return {
        upload_id: session.exec(others.where(spec.contains(upload_id, autoescape=True))).first() is not None
        for upload_id in session.exec(select(Blob.id).where(col(Blob.id).in_(named))).all()
    }


def old_uploads(session: Session, before: datetime) -> list[str]:
    """Name the uploads that were neither sent nor named by a job since this time, and that nothing needs."""
    old = set(session.exec(select(Blob.id).where(_IS_UPLOAD, Blob.created_at < before)))
    old -= _needed_uploads(session).keys()
    for spec in session.exec(select(cast(Job.spec, String)).where(Job.created_at >= before)) if old else ():
        old.difference_update(_UPLOAD_ID.findall(spec))
    return sorted(old)


def _needed_uploads(session: Session) -> dict[str, str]:
    """Say what needs each upload that must be kept."""
    jobs = session.exec(select(Job.id, cast(Job.spec, String)).where(*IS_UNPLANNED))
    users = [(f"{job_id}, which has not read it yet; wait, or cancel that", spec) for job_id, spec in jobs]
    schedules = session.exec(select(Schedule.name, cast(Schedule.shown_job, String)))
    users += [(f"the schedule '{name}'; remove that first", spec) for name, spec in schedules]
    return {upload_id: user for user, spec in users for upload_id in _UPLOAD_ID.findall(spec)}


def delete_job(db: Database, job_id: str) -> list[str]:
    """Return the ids of the uploads that the job named and that are still there."""
    with db.write() as session:
        ids, job = _mark(session, job_id), get_job(session, job_id)
    uploads = db.look(lambda session: uploads_of(session, job.id))
    # `evaluate` makes uploads of its rows, so the user knows of none to delete.
    for upload_id in [each for each, is_shared in uploads.items() if job.plan["trusted"] and not is_shared]:
        with suppress(ConflictError, NotFoundError):
            delete_upload(db, upload_id)
            del uploads[upload_id]
    for each in ids:
        for key, owner in ((Outbox.id, Outbox.subject), (Sample.key, Sample.job_id), (Unit.id, Unit.job_id)):
            _repeat(db, partial(_delete_some, key, owner), each)
        _repeat(db, blobs.release, each)
    # Such as its budget's account.
    named = select(Cached.key).where(or_(*(col(Cached.key).contains(each, autoescape=True) for each in ids)))
    keys = db.look(lambda session: session.exec(named).all())
    with db.write() as session:
        for each in ids:
            remove_webhooks(session, each)
        session.exec(delete(Cached).where(col(Cached.key).in_(keys)))
        session.exec(update(Run).where(col(Run.job_id) == job_id).values(job_id=None))
        session.exec(delete(Job).where(col(Job.id).in_(ids)))
    db.empty_log()
    return list(uploads)


def old_jobs(session: Session, before: datetime) -> list[str]:
    """Name the jobs that ended before this time and that nothing needs."""
    ended = select(Job.id).where(col(Job.finished_at) < before, col(Job.parent_id).is_(None))
    needed = {job_id for job_id, _ in _needed_jobs(session)}
    needed |= set(session.exec(select(Job.parent_id).where(col(Job.id).in_(list(filter(None, needed))))))
    return [job_id for job_id in session.exec(ended.order_by(col(Job.finished_at))) if job_id not in needed]


def release_drafts(db: Database, before: datetime) -> None:
    """Delete the inputs that were stored for a job which was then refused, or only checked."""
    has_job = exists().where(col(Job.id) == BlobUse.job_id)
    never_made = select(BlobUse.job_id).where(BlobUse.created_at < before, ~has_job).distinct()
    for job_id in db.look(lambda session: session.exec(never_made).all()):
        _repeat(db, blobs.release, job_id)


def _mark(session: Session, job_id: str) -> Sequence[str]:
    """Take the job's result away, so that nothing is made of the samples while they go."""
    job = lock_job(session, get_job(session, job_id).id)
    if job.parent_id:
        raise ConflictError(f"{job.id} is a variant of {job.parent_id}; delete that job")
    if job.status in OPEN:
        raise ConflictError(f"{job.id} is still {job.status}; cancel it first")
    ids = [lock_job(session, each).id for each in session.exec(with_variants(job.id).order_by(col(Job.id))).all()]
    if reason := next((reason for needed, reason in _needed_jobs(session) if needed in ids), None):
        raise ConflictError(f"{job.id} {reason}")
    gone = {"status": "failed", "error": DELETING, "verdict": None, "result": None, "scores_id": None}
    session.exec(update(Job).where(col(Job.id).in_(ids)).values(gone))
    return ids


def _needed_jobs(session: Session) -> Iterator[tuple[str | None, str]]:
    """Yield each job that must be kept, and why."""
    for name, job_id in session.exec(select(Baseline.name, Baseline.job_id)):
        yield job_id, f"is pinned as the baseline '{name}'; pin another, or use `leadline baseline remove`"
    for name, spec in session.exec(select(Schedule.name, Schedule.shown_job)):
        for baseline in _baselines(spec):
            yield baseline, f"is the baseline of the schedule '{name}'; remove that first"
    for job_id, spec in session.exec(select(Job.id, Job.spec).where(*IS_UNPLANNED)):
        for baseline in _baselines(spec):
            yield baseline, f"is the baseline of {job_id}, which has not read it yet; wait, or cancel that"
    for of_run in session.exec(select(Run.job_id).where(col(Run.state).in_(UNDER_WAY))):
        yield of_run, "is a run that its schedule has not recorded yet; try again shortly"


def _baselines(spec: Mapping[str, Any]) -> list[str | None]:
    return [each.get("baseline") for each in (spec, *(spec.get("variants") or {}).values())]


def _repeat(db: Database, step: Callable[[Session, str], int], job_id: str) -> None:
    """Take the step until it finds nothing. A full disk is told of at once, where `persist` would wait."""
    while True:
        with db.write() as session:
            if not step(session, job_id):
                return
        db.give_way()


def _delete_some(key: Any, owner: Any, session: Session, job_id: str) -> int:
    """Delete a few of the rows whose column `owner` names this job."""
    some = session.exec(select(key).where(owner == job_id).limit(_ROWS_A_STEP)).all()
    return session.exec(delete(key.class_).where(owner == job_id, key.in_(some))).rowcount
