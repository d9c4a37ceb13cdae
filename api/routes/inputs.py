"""Routes for what a job can name: uploads, which stand in for a job file's paths, and pinned baselines."""

from pathlib import PureWindowsPath

from fastapi import UploadFile

from api.access import READ, SUBMIT, Limit, Offset, Page, Reading, Router, TheService, Writing, page_of
from leadline.core.shapes import Name, Shape, is_one_line
from leadline.engine.jobs import baselines
from leadline.errors import InputError
from leadline.pruning import jobs as pruning
from leadline.pruning.jobs import StoredUpload, UploadView
from leadline.store.tables import Baseline
from leadline.store.uploads import put_upload, stored_size

router = Router()
_LONGEST_NAME = 200


@router.post("/v1/uploads", tags=["uploads"], status_code=201, dependencies=SUBMIT)
def post_upload(file: UploadFile, service: TheService) -> UploadView:
    """Upload one file, as the multipart field `file`. Its name's ending says how to read it; zip a folder.

    It may be compressed with gzip or Zstandard.
    """
    name = PureWindowsPath(file.filename or "").name
    if name in ("", "..") or not is_one_line(name) or len(name.encode()) > _LONGEST_NAME:
        raise InputError("file: give it a short name with its ending, such as questions.jsonl")
    upload_id = put_upload(service.db, name, file.file)
    with service.db.read() as session:
        return UploadView(id=upload_id, name=name, size=stored_size(session, upload_id))


@router.get("/v1/uploads", tags=["uploads"], dependencies=READ)
def list_uploads(session: Reading, limit: Limit = 50, offset: Offset = 0) -> Page[StoredUpload]:
    return page_of(*pruning.list_uploads(session, limit=limit, offset=offset), offset)


@router.delete("/v1/uploads/{upload_id}", tags=["uploads"], status_code=204, dependencies=SUBMIT)
def delete_upload(upload_id: str, service: TheService) -> None:
    """Delete an upload. The jobs that read it keep their results, but cannot be run again."""
    pruning.delete_upload(service.db, upload_id)


class Pin(Shape):
    job_id: Name


@router.put("/v1/baselines/{name}", tags=["baselines"], dependencies=SUBMIT)
def pin_baseline(name: Name, pin: Pin, session: Writing) -> Baseline:
    baselines.pin(session, name, pin.job_id)
    return session.get_one(Baseline, name)


@router.get("/v1/baselines", tags=["baselines"], dependencies=READ)
def list_baselines(session: Reading, limit: Limit = 100, offset: Offset = 0) -> Page[Baseline]:
    pinned = baselines.pinned(session)
    return page_of(pinned[offset : offset + limit], len(pinned), offset)


@router.delete("/v1/baselines/{name}", tags=["baselines"], status_code=204, dependencies=SUBMIT)
def unpin_baseline(name: Name, session: Writing) -> None:
    """Take the name off its job, which is kept."""
    baselines.unpin(session, name)
