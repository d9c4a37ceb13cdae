"""Says what an open job waits for, while none of its samples is being worked on."""

from sqlalchemy import bindparam
from sqlmodel import Session, col, func, select

from leadline.store.presence import without_worker
from leadline.store.tables import BACKGROUND, QUICK, Job, Unit, with_variants

_ITS = col(Unit.job_id).in_(with_variants(bindparam("job")))
_FIRST = select(Unit.kind, Unit.queue, Unit.lane, Unit.cap).where(_ITS, Unit.state == bindparam("state")).limit(1)
_TASKS = {"plan": "its files to be read and its samples planned", "summary": "its samples to be summed up"}
_LANES = {"local": "the local judge", QUICK: "the thread for answers that need no judge"}
_ENDPOINTS = {"model": "the model", "judge": "the judge", "rag.endpoint": "the RAG system"}


def describe_holdup(session: Session, job: Job) -> str | None:
    awaited = _awaited(session, job)
    return awaited and f"Waiting for {awaited}."


def _awaited(session: Session, job: Job) -> str | None:
    for state in ("running", "sent", "waiting"):
        if first := session.connection().execute(_FIRST, {"job": job.id, "state": state}).first():
            break
    else:
        return None
    kind, queue, lane, cap = first
    if queue == BACKGROUND:
        return _TASKS[kind]
    if state == "running":
        return None
    if not job.foreground and without_worker(session, [queue]):
        return f"a worker of the queue '{queue}' to be started"
    if state == "sent":
        return f"a free worker of the queue '{queue}'{_busy_with(session, Unit.queue == queue)}"
    roles = (role for role, binding in job.plan["bindings"].items() if binding["lane"] == lane)
    name = _LANES.get(lane) or _ENDPOINTS.get(next(roles, ""), "its endpoint")
    return f"{name}{f' (concurrency {cap})' if cap else ''}{_busy_with(session, Unit.lane == lane)}"


def _busy_with(session: Session, same: bool) -> str:
    count = session.exec(select(func.count(col(Unit.job_id).distinct())).where(Unit.state == "running", same)).one()
    return f", which is busy with {count:,} other job{'s' * (count > 1)}" if count else ""
