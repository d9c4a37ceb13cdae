"""Runs one unit under its lease, whichever driver delivered it."""

import logging
from contextlib import suppress
from functools import partial

from sqlmodel import Session

from leadline.config.logs import about
from leadline.engine.background import run_background_task
from leadline.engine.driver import Driver
from leadline.engine.jobs.finish import SUMMARY, end_unit
from leadline.engine.units.crashes import count_crash
from leadline.engine.units.loop import lost_samples, run_samples, save
from leadline.engine.variants.advancing import advance
from leadline.errors import USER_FAULTS
from leadline.evaluations import BY_STAGE
from leadline.evaluations.base.context import Context, StoppedError
from leadline.extras import naming_extras
from leadline.models.base import ModelError
from leadline.store import leases
from leadline.store.leases import LeaseLostError
from leadline.store.renewing import renewing
from rag_eval.judges.base import Failure

log = logging.getLogger(__name__)

_RENEW_SECONDS = 2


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
