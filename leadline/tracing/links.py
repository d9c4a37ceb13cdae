"""Links into Langfuse. Each holds the project's id, which only the server knows, so it is asked ahead of need."""

import time
from contextlib import suppress
from weakref import WeakKeyDictionary

from sqlmodel import Session, col, select, update

from leadline.config.settings import LangfuseSettings
from leadline.service import Service
from leadline.store.database import Database, insert
from leadline.store.tables import Cached, Job
from leadline.tracing.sinks.faults import SinkError
from leadline.tracing.sinks.langfuse import connect

STORED_PROJECT = "langfuse project url"
_ASK_AGAIN_SECONDS = 5
_projects: dict[tuple[str, str | None], str] = {}
_next_ask: WeakKeyDictionary[Database, float] = WeakKeyDictionary()


def find_project(service: Service) -> None:
    """Store the project's address once, for the workers and the API, which may never talk to Langfuse."""
    if service.settings.langfuse.on and time.monotonic() >= _next_ask.get(service.db, 0):
        _next_ask[service.db] = time.monotonic() + _ASK_AGAIN_SECONDS
        # A delivery meets the same fault, and reports it.
        with suppress(SinkError):
            url = project_url(service.settings.langfuse).encode()
            with service.db.write() as session:
                row = insert(session, Cached).values(Cached(key=STORED_PROJECT, value=url).model_dump())
                session.exec(row.on_conflict_do_update(index_elements=["key"], set_={"value": url}))
            _next_ask[service.db] = float("inf")


def project_url(settings: LangfuseSettings) -> str:
    key = settings.address, settings.public_key
    if key not in _projects:
        with connect(settings) as client:
            _projects[key] = f"{_public(settings)}/project/{client.project()[0]}"
    return _projects[key]


def link_job(session: Session, job_id: str, project: str | None = None) -> None:
    """Store a job's link to Langfuse.

    A caller that gives no `project` gets the stored one. Such a caller holds a unit's row, so it must not wait for the
    job's row: others lock the job first, and the two would deadlock.
    """
    hurried = project is None
    if project is None:
        stored = session.get(Cached, STORED_PROJECT)
        if stored is None:
            return
        project = stored.value.decode()
    url = f"{project}/sessions/{job_id}"
    unlinked = select(Job.id).where(Job.id == job_id, col(Job.langfuse_url).is_distinct_from(url))
    if session.exec(unlinked.with_for_update(skip_locked=hurried, key_share=True)).first():
        session.exec(update(Job).where(col(Job.id) == job_id).values(langfuse_url=url))


def sample_url(job: Job, trace_id: str) -> str | None:
    return job.langfuse_url and f"{job.langfuse_url.rpartition('/sessions/')[0]}/traces/{trace_id}"


def trace_url(settings: LangfuseSettings, trace_id: str) -> str:
    """Return a trace's link: until the project is known, the short form, which Langfuse redirects."""
    project = _projects.get((settings.address, settings.public_key))
    return f"{project}/traces/{trace_id}" if project else f"{_public(settings)}/trace/{trace_id}"


def _public(settings: LangfuseSettings) -> str:
    return (settings.public_url or settings.address).rstrip("/")
