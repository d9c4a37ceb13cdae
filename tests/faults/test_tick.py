"""The tick's own faults."""

from datetime import timedelta

import pytest
from sqlalchemy import event
from sqlalchemy.exc import OperationalError
from sqlmodel import update

from leadline.engine.embedded import EmbeddedDriver
from leadline.engine.loops import Ticker
from leadline.engine.units import MOST_CRASHES
from leadline.store.columns import now
from leadline.store.tables import Job, Unit
from tests.driving import RECORDED, make_job
from tests.faults.rig import units_of


class NoWorkers(EmbeddedDriver):
    def send(self, unit):
        pass


def with_expired_lease(service, crashes=0):
    job = make_job(service, {"rag": RECORDED})
    expired = {"state": "running", "deadline": now() - timedelta(seconds=1), "crashes": crashes}
    service.db.persist(lambda session: session.exec(update(Unit).where(Unit.job_id == job.id).values(expired)))
    return job.id


def states(service, job_id):
    return {(unit.state, unit.crashes) for unit in units_of(service, job_id)}


def test_a_damaged_job_does_not_hold_up_the_others(service):
    damaged, sound = with_expired_lease(service, MOST_CRASHES - 1), with_expired_lease(service)
    service.db.persist(lambda session: session.exec(update(Job).where(Job.id == damaged).values(plan={})))
    service.db.persist(lambda session: session.exec(update(Unit).where(Unit.job_id == damaged).values(lane="its")))
    Ticker(NoWorkers(service)).tick()
    assert states(service, sound) == {("sent", 1)}


def test_a_lease_that_ran_out_while_the_database_was_away_is_not_taken_back_at_once(service):
    service.settings.lease_seconds = 1000
    job_id, ticker = with_expired_lease(service), Ticker(NoWorkers(service))

    def refuse(*_):
        raise OperationalError(None, None, OSError("away"))

    event.listen(service.db.engine, "checkout", refuse, once=True)
    with pytest.raises(OperationalError):
        ticker.tick()
    ticker.tick()
    assert states(service, job_id) == {("running", 0)}
