"""Makes and changes schedules, starts and ends their runs, and raises an alert when a run goes bad.

Every change holds the lock on the schedule's row.
"""

import logging
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, or_, select, update

from leadline import alerts
from leadline.alerts import Finding, Severity, remove_owner
from leadline.core.cron import Cron
from leadline.core.results import Check
from leadline.core.shapes import parse
from leadline.core.stats import Figure
from leadline.engine.jobs.control import cancel_job
from leadline.engine.jobs.create import create_job, discard, draft_job
from leadline.errors import USER_FAULTS, ConflictError, InputError, field_named
from leadline.results.shapes import Result
from leadline.schedules.tables import UNDER_WAY, Run, Schedule
from leadline.schedules.views import MadeSchedule, RunView, ScheduleSpec, get_schedule, view_schedule
from leadline.service import Service
from leadline.spec import JobSpec
from leadline.store.columns import now
from leadline.store.database import UNREACHABLE, lock
from leadline.store.leases import lock_job
from leadline.store.tables import OPEN, Job
from leadline.webhooks.control import check_webhooks, create_webhooks
from leadline.webhooks.spec import new_secret

_RUNS = select(Run).outerjoin(Job, col(Job.id) == Run.job_id)
# A user has started its job again, or has had it summed up again.
_IS_RESUMED = or_(
    col(Run.state).in_(("cancelled", "timed_out")) & (col(Job.status) != "cancelled"),
    (col(Run.state) == "failed") & (col(Job.status) != "failed"),
    (col(Run.state) == "finished") & ((col(Job.status) != "finished") | (col(Job.verdict) != Run.verdict)),
)
_IS_LIVE = or_(col(Run.state).in_(UNDER_WAY), _IS_RESUMED)
_DUE = select(Schedule.id).where(col(Schedule.next_at) <= bindparam("now"))
_LIVE = (
    select(Run, Schedule.timeout_hours, Job.status)
    .join(Schedule, col(Schedule.id) == Run.schedule_id)
    .outerjoin(Job, col(Job.id) == Run.job_id)
    .where(_IS_LIVE)
)
MAY_NEED_WORK = _DUE.exists() | _LIVE.exists()
log = logging.getLogger(__name__)
_RULE = "run"
_WORST_FIRST = ("fail", "unmeasured", "unclear", "pass")


def create_schedule(service: Service, spec: ScheduleSpec) -> MadeSchedule:
    """Store a schedule, first checking its job as if it were to run, so that a fault shows today and not at night."""
    name, job = spec.name or spec.job.name, spec.job.model_copy(deep=True)
    with service.db.read() as session:
        _check_name(session, name)
    check_webhooks(service, spec.webhooks)
    with field_named("job"):
        discard(draft_job(service, job, trusted=False, may_put_off=True))
    for webhook in job.webhooks:
        webhook.secret = webhook.secret or new_secret()
    schedule = Schedule(
        name=name,
        cron=spec.cron,
        timezone=spec.timezone,
        timeout_hours=spec.timeout_hours,
        job=job.model_dump(mode="json", exclude_unset=True),
        shown_job=job.public(),
        next_at=spec.next_after(now()),
    )
    with service.db.write() as session:
        lock(session, "create schedule")
        _check_name(session, name)
        session.add(schedule)
        made = create_webhooks(session, schedule.id, spec.webhooks)
        shown = view_schedule(session, schedule.id).model_dump(exclude={"webhooks"})
    return MadeSchedule(**shown, webhooks=made, job_secrets=[webhook.secret or "" for webhook in job.webhooks])


def pause_schedule(session: Session, reference: str) -> None:
    """Stop it from firing. A run that is under way goes on."""
    get_schedule(session, reference, lock=True).next_at = None


def resume_schedule(session: Session, reference: str) -> None:
    """Let it fire again. The firings of the pause are not made up for."""
    schedule = get_schedule(session, reference, lock=True)
    schedule.next_at = schedule.next_at or next_firing(schedule, now())


def run_now(session: Session, reference: str) -> RunView:
    """Start a run, even if it is paused. The next firing stays as it is."""
    schedule = get_schedule(session, reference, lock=True)
    end_runs_that_are_over(session, schedule, now())
    if earlier := unfinished_run(session, schedule):
        fix = f"wait for it, or cancel {earlier.job_id}" if earlier.job_id else "wait for it"
        raise ConflictError(f"A run of '{schedule.name}' is under way; {fix}")
    run = Run(schedule_id=schedule.id)
    session.add(run)
    return RunView.model_validate(run, from_attributes=True)


def delete_schedule(session: Session, reference: str) -> None:
    """Delete it. Its jobs are kept, and one that is running goes on."""
    schedule = get_schedule(session, reference, lock=True)
    remove_owner(session, schedule)
    session.exec(delete(Run).where(col(Run.schedule_id) == schedule.id))
    session.delete(schedule)


def _check_name(session: Session, name: str) -> None:
    if name.startswith("sch_") or "/" in name or not name.strip(". "):
        raise InputError("name: it goes in URLs, so give one that has a word, has no '/' and does not start with sch_")
    if other := session.exec(select(Schedule.id).where(Schedule.name == name)).first():
        raise ConflictError(f"The schedule {other} is called '{name}' already; remove it, or give another name")


def needing_work(session: Session, moment: datetime) -> Sequence[str]:
    """Return the schedules that are due, or that have a run which has just ended, been resumed or run out of time."""
    changed = [
        run.schedule_id
        for run, hours, status in session.exec(_LIVE).all()
        if run.state not in UNDER_WAY or (status and status not in OPEN) or _is_late(run, hours, moment)
    ]
    return sorted({*session.exec(_DUE, params={"now": moment}), *changed})


def advance(session: Session, schedule_id: str, moment: datetime) -> None:
    """Bring a schedule up to this moment. It is safe to do twice, and side by side."""
    schedule = session.get(Schedule, schedule_id, with_for_update=True)
    if schedule is None:
        return
    end_runs_that_are_over(session, schedule, moment)
    if schedule.next_at is None or schedule.next_at > moment:
        return
    if predecessor := unfinished_run(session, schedule):
        predecessor.skipped += 1
    else:
        session.add(Run(schedule_id=schedule.id, due_at=schedule.next_at, created_at=moment, claimed_until=moment))
    # Counted from now, so that all the firings missed in an outage come to this one.
    schedule.next_at = next_firing(schedule, moment)


def next_firing(schedule: Schedule, moment: datetime) -> datetime:
    return Cron(cron=schedule.cron, timezone=schedule.timezone).next_after(moment)


def unfinished_run(session: Session, schedule: Schedule) -> Run | None:
    """Return a run that is under way, or whose job a user has started again."""
    open_jobs = select(Job.id).where(col(Job.status).in_(OPEN))
    unfinished = or_(col(Run.state).in_(UNDER_WAY), col(Run.job_id).in_(open_jobs))
    return session.exec(select(Run).where(Run.schedule_id == schedule.id, unfinished)).first()


def end_runs_that_are_over(session: Session, schedule: Schedule, moment: datetime) -> None:
    for run in session.exec(_RUNS.where(Run.schedule_id == schedule.id, _IS_LIVE)).all():
        if run.state not in UNDER_WAY:
            # While it runs again, `ended_at` is when it was resumed, and its timeout counts from then.
            run.state, run.verdict, run.error, run.ended_at = "running", None, None, moment
        _end_if_over(session, schedule, run, moment)


def _end_if_over(session: Session, schedule: Schedule, run: Run, moment: datetime) -> None:
    job = lock_job(session, run.job_id) if run.job_id else None
    if job and job.status not in OPEN:
        run.state, run.verdict, run.error = job.status, job.verdict, job.error
    elif _is_late(run, schedule.timeout_hours, moment):
        run.error = (
            f"The run was still {job.status if job else run.state} after {schedule.timeout_hours:g} hours, so it was "
            "cancelled. Check the workers and the model, or raise the schedule's timeout_hours."
        )
        run.state = "timed_out"
        if job:
            cancel_job(session, job.id)
    else:
        return
    run.ended_at = moment
    if not session.exec(select(Run.id).where(Run.schedule_id == schedule.id, Run.created_at > run.created_at)).first():
        _alert_on_run(session, schedule, run, job)


def _is_late(run: Run, hours: float, moment: datetime) -> bool:
    return moment - (run.ended_at or run.created_at) > timedelta(hours=hours)


def claim_runs(service: Service, held: Collection[str], most: int, moment: datetime) -> Sequence[Run]:
    """Renew the claims on the runs that this process is starting, and take up to `most` that nobody holds."""
    is_starting = col(Run.state) == "starting"
    free = select(Run).where(is_starting, Run.claimed_until <= moment, col(Run.id).not_in(held)).limit(most)
    with service.db.read() as session:
        if not held and not session.exec(free).first():
            return []
    until = moment + timedelta(seconds=service.settings.lease_seconds)
    with service.db.write() as session:
        runs = session.exec(free.order_by(col(Run.created_at)).with_for_update(skip_locked=True)).all()
        ours = col(Run.id).in_([*held, *(run.id for run in runs)])
        session.exec(update(Run).where(is_starting, ours).values(claimed_until=until))
    return runs


def start_run(service: Service, run: Run) -> None:
    """Make the run's job. That probes the model, which may be slow, so it happens outside any transaction."""
    with service.db.read() as session:
        schedule = session.get(Schedule, run.schedule_id)
    if schedule is None:
        return
    job_id = error = None
    try:
        # With the key, a second scheduler that takes over after a crash finds the same job.
        job_id = create_job(service, parse(JobSpec, schedule.job), trusted=False, idempotency_key=run.id).id
    except USER_FAULTS as fault:
        error = f"The run could not start. {fault}"
    except UNREACHABLE:
        raise
    except Exception as fault:
        log.exception("A run of %s could not start", schedule.id)
        error = f"The run could not start. Leadline failed with {type(fault).__name__}; see its log."
    service.db.persist(partial(_record, claimed=run, job_id=job_id, error=error))


def _record(session: Session, claimed: Run, job_id: str | None, error: str | None) -> None:
    schedule = session.get(Schedule, claimed.schedule_id, with_for_update=True)
    run = session.get(Run, claimed.id)
    if not schedule or not run or run.state != "starting":
        # It timed out or was deleted meanwhile, unless another scheduler recorded this very job.
        if job_id and (not run or run.job_id != job_id) and lock_job(session, job_id).status in OPEN:
            cancel_job(session, job_id)
    elif job_id:
        run.state, run.job_id = "running", job_id
    else:
        run.state, run.error, run.ended_at = "not_started", (error or "").replace("\0", ""), now()
        _alert_on_run(session, schedule, run, None)


def _alert_on_run(session: Session, schedule: Schedule, run: Run, job: Job | None) -> None:
    """Open, update or resolve the schedule's one alert. A run that a user cancelled says nothing of health."""
    if run.state == "cancelled":
        return
    alert = next(iter(alerts.open_alerts(session, schedule.id)), None)
    result = Result.model_validate(job.result if job and job.result else {})
    if run.verdict == "ship":
        if alert:
            finding = _finding(run, result, alert.finding["metric"])
            finding.message = f"The latest run is healthy. {result.summary}"
            alerts.resolve(session, alert, finding)
        return
    worst = min(result.checks, key=_urgency, default=None)
    # A run that measured nothing is as bad as one that failed: silence must not pass for health.
    severity: Severity = "warning" if worst and worst.outcome == "unclear" else "critical"
    finding = _finding(run, result, worst.name if worst else f"run_{run.state}")
    if alert:
        alerts.revise(session, alert, severity, finding)
    else:
        alerts.fire(session, schedule, _RULE, severity, finding)


def _urgency(check: Check) -> tuple[int, bool]:
    """Rank a check. Among equals a fall from the baseline comes first, as it is the news."""
    return _WORST_FIRST.index(check.outcome), not check.name.endswith("_drop")


def _finding(run: Run, result: Result, metric: str) -> Finding:
    check = next((check for check in result.checks if check.name == metric), None)
    return Finding(
        metric=metric,
        message=run.error or " ".join(filter(None, (result.summary, check.message if check else None))),
        figure=Figure(value=check.value, low=check.low, high=check.high, n=check.n or 0) if check else Figure(),
        threshold=check.threshold if check else None,
        start=run.created_at,
        end=run.ended_at,
        since=run.created_at,
        examples={run.job_id: f"/jobs/{run.job_id}"} if run.job_id else {},
    )
