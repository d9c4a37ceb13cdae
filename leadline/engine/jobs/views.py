"""Reads jobs for showing, and keeps the clock of how long each has worked.

The time between a job's end, or an interruption, and a `retry` or `resume` is left out.
"""

from collections import Counter
from datetime import datetime

from sqlalchemy import bindparam, case, false
from sqlalchemy.orm import load_only
from sqlmodel import Session, col, func, select

from leadline.core.results import Problem
from leadline.engine.jobs.shapes import JobBrief, JobView, Progress
from leadline.evaluations import EVALUATIONS
from leadline.evaluations.base.retry_policy import ROLE_NAMES, describe_wait
from leadline.results.scores import Scores
from leadline.store import blobs
from leadline.store.columns import now
from leadline.store.leases import no_such_job
from leadline.store.presence import WORKER_SILENCE, without_worker
from leadline.store.tables import BACKGROUND, QUICK, Job, Sample, Unit, with_variants
from leadline.variants.shapes import VariantsPlan, VariantView

_LEAST_OF_AN_ID = 6
_READY = select(Unit.queue).where(col(Unit.state).in_(("waiting", "sent")), Unit.queue != BACKGROUND).distinct()
# A job's status is read many times a second, and building these anew cost more than running them.
_JOBS = with_variants(bindparam("job"))
_READY_IN_JOB = _READY.where(col(Unit.job_id).in_(_JOBS))
_PLANNED = (
    select(Unit.kind, func.sum(Unit.size), func.sum(case((col(Unit.state) == "done", Unit.size), else_=0)))
    .where(col(Unit.job_id).in_(_JOBS), Unit.size > 0)
    .group_by(col(Unit.kind))
)
_TOKENS = col(Unit.size) * col(Unit.payload)["length"].as_float()
_LONG_PROMPTS = select(func.sum(case((col(Unit.state) == "done", _TOKENS), else_=0)), func.sum(_TOKENS)).where(
    col(Unit.job_id).in_(_JOBS), col(Unit.kind).in_(("ruler", "sweep"))
)
_MOST_COUNTED = 20_000
_STORED = (
    select(Sample.axis, Sample.done, func.count())
    .where(col(Sample.job_id).in_(_JOBS))
    .group_by(col(Sample.axis), col(Sample.done))
)
_ITS = col(Unit.job_id).in_(_JOBS)
_FIRST = select(Unit.kind, Unit.queue, Unit.lane, Unit.cap).where(_ITS, Unit.state == bindparam("state")).limit(1)
_TASKS = {"plan": "its files to be read and its samples planned", "summary": "its samples to be summed up"}
_LANES = {"local": "the local judge", QUICK: "the thread that scores answers without a judge"}


def get_job(session: Session, job_id: str) -> Job:
    job = session.get(Job, job_id) if job_id.isidentifier() else None
    if job is None:
        raise no_such_job(job_id)
    return job


def view_job(session: Session, job_id: str, *, scores: bool = False) -> JobView:
    job = get_job(session, job_id)
    so_far = job.result or {key: job.plan[key] for key in ("warnings", "not_tested")}
    own = job.model_dump(include={*JobBrief.model_fields, "parent_id", "error", "langfuse_url", "spec"})
    view = JobView(**so_far | own, context_length=job.plan["context_length"], estimate=job.plan["estimate"])
    view.progress = _progress(session, job.id)
    if job.has_variants and not view.variants:
        view.variants = _variants_so_far(session, job)
    if view.is_open:
        view.seconds_left = _seconds_left(session, job, view.progress)
        view.waiting = describe_wait(session, job)
        if not view.waiting and (awaited := _awaited(session, job)):
            view.waiting = f"Waiting for {awaited}."
        view.warnings += _idle_queues(session, job)
    if scores and job.scores_id:
        view.scores = Scores.model_validate(blobs.get_json(session, job.scores_id))
    return view


def list_jobs(
    session: Session,
    *,
    status: str | None = None,
    verdict: str | None = None,
    name: str | None = None,
    limit: int = 50,
    offset: int = 0,
) -> tuple[list[JobBrief], int]:
    """Return one page, newest first, and how many there are in all."""
    filters = [col(column) == value for column, value in ((Job.status, status), (Job.verdict, verdict)) if value]
    is_whole = col(Job.parent_id).is_(None)
    if name := (name or "").strip():
        # Every id holds "job_", and nearly every one holds any short text of hex digits.
        by_id = col(Job.id).icontains(name, autoescape=True) if len(name) >= _LEAST_OF_AN_ID else false()
        matches = col(Job.name).icontains(name, autoescape=True) | by_id
        # A variant is listed on its own only if its job is not found too.
        filters += [matches, is_whole | col(Job.parent_id).not_in(select(Job.id).where(matches))]
    else:
        filters.append(is_whole)
    columns = load_only(*(getattr(Job, field) for field in JobBrief.model_fields))
    page = select(Job).options(columns).where(*filters).order_by(col(Job.created_at).desc(), col(Job.id))
    jobs = session.exec(page.limit(limit).offset(offset))
    total = session.exec(select(func.count()).select_from(Job).where(*filters)).one()
    return [JobBrief.model_validate(job, from_attributes=True) for job in jobs], total


def problems_so_far(session: Session, job_id: str) -> list[Problem]:
    """Count the samples that a job with no result has lost, by kind, with the message of one of each."""
    messages = func.max(col(Sample.facts)[("problem", "message")].as_string())
    lost = (col(Sample.job_id).in_(with_variants(job_id)), col(Sample.problem).is_not(None))
    rows = session.exec(select(Sample.problem, func.count(), messages).where(*lost).group_by(col(Sample.problem)))
    return [Problem(kind=kind or "", count=count, message=message or "") for kind, count, message in rows]


def wanted_queues(session: Session) -> list[str]:
    """Name the queues of the service's jobs that have units ready to run."""
    return list(session.exec(_READY.join(Job).where(~col(Job.foreground))))


def no_worker_warning(queue: str) -> str:
    return f"No worker is taking the queue '{queue}'; start one with `leadline worker --queue {queue}`."


def _progress(session: Session, job_id: str) -> dict[str, Progress]:
    planned = sorted(session.connection().execute(_PLANNED, {"job": job_id}))
    # Counting a large job's samples at every look would cost more than scoring them.
    if sum(total for _, total, _ in planned) > _MOST_COUNTED:
        return {kind: Progress(done=in_done_units, total=total) for kind, total, in_done_units in planned}
    stored = session.connection().execute(_STORED, {"job": job_id})
    done: Counter[str] = Counter()
    for axis, finished, count in stored:
        evaluation = EVALUATIONS[axis]
        done.update({stage: count for stage in evaluation.stages if evaluation.has_passed(stage, finished)})
    return {kind: Progress(done=done[kind], total=total) for kind, total, _ in planned}


def _variants_so_far(session: Session, job: Job) -> list[VariantView]:
    rows = session.exec(select(Job.id, Job.status, Job.verdict).where(Job.parent_id == job.id))
    states = {job_id: {"status": status, "verdict": verdict} for job_id, status, verdict in rows}
    return [
        VariantView(**each.model_dump(), **states[each.job_id], left_early=each.exit and each.exit.reason)
        for each in VariantsPlan.of(job.plan).variants
    ]


def _seconds_left(session: Session, job: Job, progress: dict[str, Progress]) -> float | None:
    """Go by the tokens of long prompts as well as by samples, since the longest prompts are asked last."""
    samples = sum(part.done for part in progress.values()), sum(part.total for part in progress.values())
    tokens = session.connection().execute(_LONG_PROMPTS, {"job": job.id}).one()
    share = min((done / total for done, total in (samples, tokens) if total), default=0)
    return round(seconds_worked(job) * (1 - share) / share) if job.started_at and share else None


def _idle_queues(session: Session, job: Job) -> list[str]:
    if job.foreground or now() - job.created_at < WORKER_SILENCE / 4:
        return []
    needed = session.connection().scalars(_READY_IN_JOB, {"job": job.id}).all()
    return [no_worker_warning(queue) for queue in without_worker(session, needed)]


def _awaited(session: Session, job: Job) -> str | None:
    """Say what an open job waits for, while none of its samples is being worked on."""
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
        # A job that runs in the user's own process has no workers, and a queue named 'gpu' would only mislead.
        runner = "thread" if job.foreground else f"worker of the queue '{queue}'"
        return f"a free {runner}{_busy_with(session, Unit.queue == queue)}"
    roles = (role for role, binding in job.plan["bindings"].items() if binding["lane"] == lane)
    name = _LANES.get(lane) or ROLE_NAMES.get(next(roles, ""), "its endpoint")
    return f"{name}{f' (concurrency {cap})' if cap else ''}{_busy_with(session, Unit.lane == lane)}"


def _busy_with(session: Session, same: bool) -> str:
    count = session.exec(select(func.count(col(Unit.job_id).distinct())).where(Unit.state == "running", same)).one()
    return f", which is busy with {count:,} other job{'s' * (count > 1)}" if count else ""


def seconds_worked(job: Job, until: datetime | None = None) -> float:
    clock = job.plan.get("clock")
    since = datetime.fromisoformat(clock["restarted_at"]) if clock else job.started_at or job.created_at
    return (float(clock["seconds"]) if clock else 0) + max(((until or now()) - since).total_seconds(), 0)


def restart_clock(session: Session, job: Job) -> None:
    """Restart a job's clock. An interrupted job has no end, so it counts as having stopped with its last sample."""
    if job.started_at is None:
        return
    latest = select(func.max(Sample.created_at)).where(col(Sample.job_id).in_(with_variants(job.id)))
    stopped = job.finished_at or session.exec(latest).one() or job.started_at
    job.plan = job.plan | {"clock": {"seconds": seconds_worked(job, stopped), "restarted_at": now().isoformat()}}
