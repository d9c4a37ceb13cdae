"""Runs one unit under its lease: either a batch of samples, or a background task that plans a job or sums it up.

Background tasks run outside any transaction, and are not sent to a queue. A process that has a thread free takes them
from the database.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select, update

from leadline.config.logs import about
from leadline.engine.apart import DiedError, run_apart
from leadline.engine.driver import Driver
from leadline.engine.jobs.create import add_units, add_variants, plan_stored_job
from leadline.engine.jobs.finish import SUMMARY, end_unit, fail_job, record_summary, sum_up
from leadline.engine.jobs.labels import relabelled_samples
from leadline.engine.units import count_crash, give_up_task, lost_samples, run_samples, save
from leadline.engine.variants.advancing import advance
from leadline.errors import USER_FAULTS
from leadline.evaluations import BY_STAGE
from leadline.evaluations.base.context import Context, StoppedError
from leadline.extras import naming_extras
from leadline.models.base import ModelError
from leadline.service import Service
from leadline.store import leases
from leadline.store.database import UNREACHABLE
from leadline.store.leases import Lease, LeaseLostError, renewing
from leadline.store.tables import BACKGROUND, Job, Sample, Unit, with_variants
from rag_eval.judges.base import Failure

log = logging.getLogger(__name__)

_RENEW_SECONDS = 2
_SUMMED_APART_FROM = 10_000
_UNITS_A_TRANSACTION = 500


def run_unit(driver: Driver, unit_id: int) -> None:
    service = driver.service
    if driver.draining.is_set():
        return
    claimed = service.db.persist(lambda session: leases.claim(session, unit_id, service.settings.lease_seconds))
    if claimed is None:
        return
    job, unit, lease = claimed
    context = Context(service, job, unit, lease, evaluation=BY_STAGE[unit.kind].name, draining=driver.draining)
    every = min(_RENEW_SECONDS, context.lease.seconds / 4)
    was_last = False
    with (
        about(job=context.job.id, unit=unit_id),
        renewing(
            service.db, context.lease.renew, every=every, leaving=driver.aborting, stop=context.stop, name=str(unit_id)
        ),
        suppress(LeaseLostError),
    ):
        # Claiming made room in the queue for another unit.
        driver.dispatch()
        was_last = _work(context)
    if job.parent_id:
        advance(service.db, job.parent_id)
    driver.dispatch()
    if was_last:
        run_background_task(driver, SUMMARY, job.id)


def _work(context: Context) -> bool:
    """Return whether the job is now ready to be summed up."""
    try:
        with naming_extras():
            run_samples(context)
    except LeaseLostError:
        raise
    except USER_FAULTS as error:
        # Trying again would not help: this worker lacks an endpoint, a model or some data.
        problem = Failure(kind="worker_setup", message=str(error))
        save(context, lost_samples(context.service.db, context.plan, context.unit, problem))
    except Exception as error:
        if isinstance(error, StoppedError) or (isinstance(error, ModelError) and error.kind == "stopped"):
            context.service.db.persist(lambda session: context.lease.renew(session, state="waiting"))
            return False
        log.exception("The unit crashed")
        context.service.db.persist(partial(_count_crash, context=context, cause=type(error).__name__))
        return False
    log.info("The %s unit ran its %s samples", context.unit.kind, context.unit.size)
    job_id, lease = context.job.id, context.lease
    return context.service.db.persist(lambda session: end_unit(session, lease.lock_job(session, job_id), lease.unit_id))


def _count_crash(session: Session, context: Context, cause: str) -> None:
    job = context.lease.lock_job(session, context.job.id)
    reason = f"it raised {cause}; the worker's log has the details"
    count_crash(context.service, session, job, context.lease.unit_id, reason)


def waiting_tasks(kind: str, job_id: str | None) -> list[ColumnElement[bool]]:
    """Return the SQL conditions that select this job's waiting tasks or, with no job, the service's."""
    of_service = col(Unit.job_id).not_in(select(Job.id).where(col(Job.foreground)))
    ours = col(Unit.job_id).in_(with_variants(job_id)) if job_id else of_service
    return [col(Unit.state) == "waiting", col(Unit.queue) == BACKGROUND, col(Unit.kind) == kind, ours]


def run_background_task(driver: Driver, kind: str, job_id: str | None = None) -> bool:
    """Run the task of this kind that has waited longest, and return whether there was one."""
    service = driver.service
    first = select(Unit.id).where(*waiting_tasks(kind, job_id or driver.job_id)).order_by(col(Unit.id)).limit(1)
    unit_id = None if driver.draining.is_set() else service.db.look(lambda session: session.exec(first).first())
    if unit_id is None:
        return False
    seconds = service.settings.lease_seconds
    if claimed := service.db.persist(lambda session: leases.claim(session, unit_id, seconds, "waiting")):
        job, unit, lease = claimed
        task = _Task(service, job, unit, lease)
        with (
            about(job=job.id),
            renewing(service.db, lease.renew, every=seconds / 4, leaving=driver.draining, stop=task.stop, name=kind),
            suppress(LeaseLostError),
        ):
            task.run()
        if job.parent_id:
            advance(service.db, job.parent_id)
        driver.dispatch()
    return True


class _Task:
    def __init__(self, service: Service, job: Job, unit: Unit, lease: Lease) -> None:
        self._service, self._job, self._unit, self._lease = service, job, unit, lease
        self.stop = threading.Event()

    def run(self) -> None:
        try:
            self._sum_up() if self._unit.kind == SUMMARY else self._plan()
        except (LeaseLostError, *UNREACHABLE):
            raise
        except USER_FAULTS as fault:
            self._write(partial(fail_job, error=str(fault)))
        except DiedError as error:
            if self.stop.is_set():
                self._write(lambda session, _: self._lease.renew(session, state="waiting"))
            else:
                self._write(partial(count_crash, self._service, unit_id=self._lease.unit_id, cause=str(error)))
        except Exception as error:
            log.exception("The job's %s could not be made", self._unit.kind)
            self._write(partial(give_up_task, kind=self._unit.kind, cause=type(error).__name__))

    def _plan(self) -> None:
        columns, work, variants = run_apart(self._service, self.stop, plan_stored_job, self._job.id)
        ours = self._lease.unit_id
        # An earlier try may have added some.
        self._write(lambda s, job: s.exec(delete(Unit).where(col(Unit.job_id) == job.id, col(Unit.id) != ours)))
        for first in range(0, len(work), _UNITS_A_TRANSACTION):
            # Not `_write`, whose second try could add them twice.
            with self._service.db.write() as session:
                self._lease.lock_job(session, self._job.id)
                add_units(session, self._job.id, work[first : first + _UNITS_A_TRANSACTION], after=ours)

        def start(session: Session, job: Job) -> None:
            job.plan = columns["plan"]
            add_variants(session, job, variants)
            end_unit(session, job, ours)

        self._write(start)

    def _sum_up(self) -> None:
        service, job = self._service, self._job
        # Whatever started the job again, its result counts the labels that exist now.
        for rows in relabelled_samples(service.db, job):
            self._write(partial(_update_samples, rows=rows))
        is_large = self._unit.payload["samples"] >= _SUMMED_APART_FROM and not job.foreground
        summary = run_apart(service, self.stop, sum_up, job.id) if is_large else sum_up(service, job.id)
        self._write(partial(record_summary, summary=summary))

    def _write(self, change: Callable[[Session, Job], object]) -> None:
        self._service.db.persist(lambda session: change(session, self._lease.lock_job(session, self._job.id)))


def _update_samples(session: Session, _: Job, rows: list[dict[str, Any]]) -> None:
    session.exec(update(Sample), params=rows)
