"""What becomes of a unit that crashed or lost its worker."""

from sqlmodel import Session

from leadline.jobs.finish import end_unit
from leadline.jobs.records import lost_samples
from leadline.jobs.samples import save_samples
from leadline.planning.shapes import Plan
from leadline.store.database import Database
from leadline.store.tables import Job, Unit
from rag_eval.judges.base import Failure

MOST_STRIKES = 4


def strike(db: Database, session: Session, job: Job, unit_id: int, cause: str) -> None:
    """Queue it again or, after a few tries that stored nothing, report its samples as lost. Lock the job first."""
    unit = session.get_one(Unit, unit_id, populate_existing=True)
    unit.strikes += 1
    if unit.strikes < MOST_STRIKES:
        unit.state, unit.deadline = "waiting", None
        return
    problem = Failure(kind="unit_failed", message=f"A unit was given up after {MOST_STRIKES} tries: {cause}.")
    save_samples(session, job, unit, lost_samples(db, Plan.model_validate(job.plan), unit, problem))
    end_unit(session, job, unit_id)
