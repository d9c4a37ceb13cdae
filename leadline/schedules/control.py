"""What a user does to a schedule."""

from sqlmodel import Session, col, delete, select

from leadline.alerts.control import remove_owner
from leadline.engine.jobs.drafting import discard, draft_job
from leadline.errors import ConflictError, InputError, field_named
from leadline.schedules.runs import end_runs_that_are_over, next_firing, unfinished_run
from leadline.schedules.tables import Run, Schedule
from leadline.schedules.views import MadeSchedule, RunView, ScheduleSpec, get_schedule, view_schedule
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import lock
from leadline.webhooks.control import check_webhooks, create_webhooks
from leadline.webhooks.spec import new_secret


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
