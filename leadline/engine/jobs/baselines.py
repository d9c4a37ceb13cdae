"""Earlier results to compare with: by job id, by a pinned name, or from a result file."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from sqlmodel import Session, col, select

from leadline.core.shapes import explain, is_one_line
from leadline.engine.jobs.views import get_job
from leadline.errors import ConflictError, InputError, NotFoundError
from leadline.results.scores import Scores
from leadline.store import blobs
from leadline.store.columns import now
from leadline.store.database import insert
from leadline.store.leases import lock_job
from leadline.store.tables import Baseline, Job
from leadline.store.uploads import is_upload, open_upload
from rag_eval.reading.decoding import decode

_JOB_ID = re.compile(r"job_\w{1,64}", re.ASCII)
_MOST_RESULT_BYTES = 256 * 1024**2
_FIX = "save a finished job's result with `leadline status ID --json`, or `leadline run JOB --json`"


def pin(session: Session, name: str, job_id: str) -> None:
    if not is_one_line(name) or not 0 < len(name) <= 200 or name.startswith(("job_", "upl_")):
        raise InputError("A baseline's name is one short line that does not start with job_ or upl_")
    scores_of(session, lock_job(session, get_job(session, job_id).id))
    row = {"job_id": job_id, "pinned_at": now()}
    first = insert(session, Baseline).values(name=name, **row)
    session.exec(first.on_conflict_do_update(index_elements=["name"], set_=row))


def unpin(session: Session, name: str) -> None:
    baseline = session.get(Baseline, name) if is_one_line(name) else None
    if baseline is None:
        raise NotFoundError(f"No job is pinned as {name[:80]!r}; `leadline baseline list` shows the names")
    session.delete(baseline)


def pinned(session: Session) -> list[Baseline]:
    return list(session.exec(select(Baseline).order_by(col(Baseline.name))))


def find_scores(session: Session, reference: str, *, files: bool, by_name: bool = False) -> tuple[str, Scores]:
    """Return what to call a result, and its scores."""
    return find_scores_and_job(session, reference, files=files, by_name=by_name)[:2]


def find_scores_and_job(
    session: Session, reference: str, *, files: bool, by_name: bool = False
) -> tuple[str, Scores, str | None]:
    """Return what to call a result, its scores, and the id of the job that made them, if that is known."""
    found = find_result(session, reference, files=files, by_name=by_name)
    if isinstance(found, Job):
        return found.id, scores_of(session, found), found.id
    name, data = found
    result = read_result_file(data, name)
    job_id = _JOB_ID.fullmatch(str(result.get("id")))
    try:
        return name, Scores.model_validate(result["scores"]), job_id[0] if job_id else None
    except ValidationError as error:
        raise InputError(f"{explain(error.errors()[:1], f'{name}: scores')}; {_FIX}") from None


def find_result(session: Session, reference: str, *, files: bool, by_name: bool = False) -> Job | tuple[str, bytes]:
    """Find a finished job, or a result file's name and content.

    `files` allows a path on this machine, and `by_name` the latest finished job of a name.
    """
    if is_upload(reference):
        with open_upload(session, reference) as (name, content):
            if len(data := content.read(_MOST_RESULT_BYTES + 1)) > _MOST_RESULT_BYTES:
                raise InputError(f"{name} is over {_MOST_RESULT_BYTES >> 20} MB; name its job in place of the file")
            return name, data
    if files and (path := Path(reference)).is_file():
        return path.name, path.read_bytes()
    baseline = session.get(Baseline, reference)
    job = session.get(Job, baseline.job_id if baseline else reference)
    if job is None and by_name:
        named = select(Job).where(Job.name == reference, Job.status == "finished")
        job = session.exec(named.order_by(col(Job.created_at).desc()).limit(1)).first()
    if job is None:
        names = ", ".join(row.name for row in pinned(session)[:20]) or "none"
        kinds = f"a job's id{' or name' * by_name}, a pinned name or {'a' if files else 'an uploaded'} result file"
        raise NotFoundError(
            f"'{reference}' is not {kinds}; pin one with `leadline baseline set NAME ID` (pinned now: {names})"
        )
    _check_finished(job)
    return job


def _check_finished(job: Job) -> str:
    if job.scores_id is None:
        raise ConflictError(f"{job.id} is {job.status}; only a finished job has scores to compare with")
    return job.scores_id


def scores_of(session: Session, job: Job) -> Scores:
    """Load a finished job's scores, once in a session. A large job's take seconds, and comparing reads them twice."""
    if (key := ("scores", job.id, _check_finished(job))) not in session.info:
        session.info[key] = Scores.compactly(blobs.get_json(session, key[2]))
    scores: Scores = session.info[key]
    return scores


def read_result_file(data: bytes, name: str) -> dict[str, Any]:
    try:
        result = json.loads((decode(data) or "").lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        cause = f"is not JSON ({error})" if data.strip() else "is empty, as it is when `>` names it for the same run"
        raise InputError(f"{name} {cause}; {_FIX}, with no standard error mixed in") from None
    if not isinstance(result, dict) or not result.get("scores"):
        raise InputError(f"{name} has no `scores`; {_FIX}")
    return result
