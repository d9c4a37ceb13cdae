"""Lists and deletes uploads. A job that has been planned has its own copy of what it read from one."""

import re
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import String, cast
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, delete, func, select

from leadline.engine.jobs.drafting import PLAN
from leadline.errors import ConflictError, NotFoundError
from leadline.schedules.tables import Schedule
from leadline.store.database import Database
from leadline.store.tables import BACKGROUND, OPEN, Blob, Job, Unit
from leadline.store.uploads import pieces_of

IS_UNPLANNED = (
    col(Job.status).in_(OPEN),
    select(Unit.id)
    .where(Unit.job_id == Job.id, Unit.queue == BACKGROUND, Unit.kind == PLAN, Unit.state != "done")
    .exists(),
)
_IS_UPLOAD = col(Blob.name).is_not(None)
_UPLOAD_ID = re.compile(r'"(upl_\w+)"')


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
            if user := _needed(session).get(upload_id):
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
    old = set(session.exec(select(Blob.id).where(_IS_UPLOAD, Blob.created_at < before))) - _needed(session).keys()
    for spec in session.exec(select(cast(Job.spec, String)).where(Job.created_at >= before)) if old else ():
        old.difference_update(_UPLOAD_ID.findall(spec))
    return sorted(old)


def _needed(session: Session) -> dict[str, str]:
    """Say what needs each upload that must be kept."""
    jobs = select(Job.id, cast(Job.spec, String)).where(*IS_UNPLANNED)
    users = [
        (f"{job_id}, which has not read it yet; wait, or cancel that", spec) for job_id, spec in session.exec(jobs)
    ]
    schedules = session.exec(select(Schedule.name, cast(Schedule.shown_job, String)))
    users += [(f"the schedule '{name}'; remove that first", spec) for name, spec in schedules]
    return {upload_id: user for user, spec in users for upload_id in _UPLOAD_ID.findall(spec)}
