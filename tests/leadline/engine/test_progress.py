from datetime import timedelta

import pytest
from sqlmodel import select

from leadline.store.columns import now
from leadline.store.tables import Job, Sample, Unit
from tests.driving import look, make_job, ruler_job


def test_the_time_left_allows_for_the_long_prompts_that_are_still_to_come(each_service, model):
    job = make_job(each_service, ruler_job(model, tasks=["vt"], lengths=["1K", "7K"], samples=1))
    with each_service.db.write() as session:
        session.get(Job, job.id).started_at = now() - timedelta(hours=1)
        short = next(unit for unit in session.exec(select(Unit)) if unit.payload.get("length") == 1024)
        short.state = "done"
        session.add(Sample(job_id=job.id, key=short.samples[0], axis="ruler", done=True, facts={}))
    assert look(each_service, job.id).seconds_left == pytest.approx(7 * 3600, rel=0.1)
