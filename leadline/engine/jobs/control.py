"""Stops a job, and starts it again where it left off."""

from sqlmodel import Session, col, delete, select, update

from leadline.core.samples import OVER_BUDGET
from leadline.engine.jobs.create import PLAN
from leadline.engine.jobs.finish import close_job, finish_if_done
from leadline.engine.jobs.views import get_job, restart_clock
from leadline.engine.variants.planning import allow_round
from leadline.errors import ConflictError, NothingToDoError
from leadline.evaluations import BY_STAGE, EVALUATIONS
from leadline.evaluations.base.asking import has_ended
from leadline.evaluations.base.context import inline_endpoints
from leadline.labels.store import has_labels
from leadline.results.summary import BUDGET_ADVICE
from leadline.store.leases import lock_job
from leadline.store.tables import DELETING, OPEN, Baseline, Job, Sample, Unit, with_variants
from leadline.variants.shapes import VariantsPlan

_ROWS_A_STEP = 500


def cancel_job(session: Session, job_id: str) -> None:
    """Stop a job. Workers find their leases gone at the next renewal, and drop their requests."""
    job, variants = _lock_with_variants(session, job_id)
    if job.status == "cancelled":
        return
    if job.status not in OPEN:
        raise NothingToDoError(f"{job.id} has {job.status} already, so there is nothing to cancel")
    for each in (each for each in (job, *variants) if each.status in OPEN):
        close_job(session, each, "cancelled")


def retry_job(session: Session, job_id: str, *, foreground: bool) -> Job:
    """Run again only the samples that failed or were never reached. Those that were scored are kept."""
    job, variants = _lock_with_variants(session, job_id)
    if job.status in OPEN:
        raise NothingToDoError(
            f"{job.id} is still {job.status}; `leadline resume {job.id}` takes up an interrupted run"
        )
    failed = select(Sample.key).where(col(Sample.job_id).in_(with_variants(job.id)), col(Sample.problem).is_not(None))
    if all(each.status == "finished" for each in (job, *variants)) and not session.exec(failed.limit(1)).first():
        raise NothingToDoError(f"{job.id} has no failed samples to retry")
    could_fix = failed.where(Sample.problem != OVER_BUDGET, col(Sample.detail)["answer"].as_string().is_not(None))
    if job.status == "finished" and has_ended(session, job.id) and not session.exec(could_fix.limit(1)).first():
        raise ConflictError(f"{job.id} has spent its budget, so a retry could ask nothing. {BUDGET_ADVICE}")
    inline_endpoints(job)  # a variable that is not set is refused while the job still has its result
    for each in (job, *variants):
        _reopen(session, each, foreground)
    for variant in VariantsPlan.of(job.plan).variants if variants else ():
        allow_round(session, variant)
    return job


def resume_job(session: Session, job_id: str, *, foreground: bool) -> Job:
    """Take over a job whose `leadline run` was interrupted or cancelled. A finished one is left as it is."""
    job, variants = _lock_with_variants(session, job_id)
    if job.status == "cancelled":
        return retry_job(session, job_id, foreground=foreground)
    for each in (each for each in (job, *variants) if each.status in OPEN and each.foreground):
        inline_endpoints(each)  # or a variable that is not set would fail every sample that is left
        each.foreground = foreground
        restart_clock(session, each)
    return job


def _lock_with_variants(session: Session, job_id: str) -> tuple[Job, list[Job]]:
    job = get_job(session, job_id)
    if job.parent_id:
        raise ConflictError(f"{job.id} is a variant of {job.parent_id}, which stops and starts as a whole; name that")
    job, variants = lock_job(session, job.id), select(Job.id).where(Job.parent_id == job.id).order_by(col(Job.id))
    return job, [lock_job(session, each) for each in session.exec(variants).all()]


def _reopen(session: Session, job: Job, foreground: bool) -> None:
    if job.error == DELETING:
        raise ConflictError(f"{job.id} is being deleted, so its samples may be gone; delete it again")
    restart_clock(session, job)
    _forget_failures(session, job.id)
    stored = dict(session.exec(select(Sample.key, Sample.done).where(Sample.job_id == job.id)).all())
    units = session.exec(select(Unit).where(Unit.job_id == job.id).order_by(col(Unit.id))).all()
    unplanned = {unit.id for unit in units if unit.kind == PLAN and unit.state != "done"}
    reopened = unplanned or {unit.id for unit in units if _lacks_samples(unit, stored)}
    if job.parent_id and job.status == "finished" and not reopened:
        # It has nothing to run, but the choice among the variants must count the labels that were given since.
        rag = (job.result or {}).get("rag") or {}
        may_differ = rag.get("labels") or rag.get("without_labels") or has_labels(session, since=job.created_at)
        if may_differ and not _pinned_as(session, job):
            requeue(session, job, foreground)
        return
    for unit in units:
        if unit.id in reopened:
            unit.state, unit.crashes = "blocked" if unit.after_id in reopened else "waiting", 0
    passed = {role: test for role, test in job.plan.get("judge_tests", {}).items() if test["passed"]}
    job.plan = job.plan | {"left_early": None, "judge_tests": passed}
    requeue(session, job, foreground)


def requeue(session: Session, job: Job, foreground: bool) -> None:
    """Drop the result of a job whose row is locked, so that it gets another once its units are done."""
    if pin := _pinned_as(session, job):
        raise ConflictError(f"{job.id} is pinned as the baseline '{pin}', which must not change; pin another first")
    job.status, job.foreground, job.outages = "queued", foreground, {}
    job.verdict = job.result = job.scores_id = job.error = job.finished_at = None
    finish_if_done(session, job)


def _pinned_as(session: Session, job: Job) -> str | None:
    return session.exec(select(Baseline.name).where(Baseline.job_id == job.id)).first()


def _forget_failures(session: Session, job_id: str) -> None:
    """Drop the samples that failed. What an earlier stage made, such as an answer, is kept for the last."""
    its, failed = col(Sample.job_id) == job_id, col(Sample.problem).is_not(None)
    rows = session.exec(
        select(Sample.key, Sample.axis, Sample.detail).where(its, failed).execution_options(yield_per=_ROWS_A_STEP)
    )
    kept = [
        key for key, axis, detail in rows if not detail.keys().isdisjoint(EVALUATIONS[axis].earlier_stages.values())
    ]
    for first in range(0, len(kept), _ROWS_A_STEP):
        session.exec(
            update(Sample)
            .where(its, col(Sample.key).in_(kept[first : first + _ROWS_A_STEP]))
            .values(done=False, problem=None)
        )
    session.exec(delete(Sample).where(its, failed))


def _lacks_samples(unit: Unit, stored: dict[str, bool]) -> bool:
    return not all(key in stored and BY_STAGE[unit.kind].has_passed(unit.kind, stored[key]) for key in unit.samples)
