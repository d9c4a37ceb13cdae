"""Schedules on a clock that the test moves, with real jobs against a simulated model."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest
from sqlmodel import select, update

from leadline.alerts import list_alerts
from leadline.core.shapes import parse
from leadline.engine.driver import Driver
from leadline.engine.jobs.baselines import pin
from leadline.engine.jobs.control import cancel_job, retry_job
from leadline.errors import ConflictError
from leadline.schedules import control
from leadline.schedules.control import advance, claim_runs, start_run
from leadline.schedules.tables import Run
from leadline.schedules.views import ScheduleSpec, view_schedule
from leadline.store.tables import Job
from tests.driving import finish, look, ruler_job, run_job
from tests.servers import wait_for
from tests.standins.model_server import ModelServer
from tests.standins.receiver import Receiver, send_due
from workers.ops import Scheduler

HOUR = timedelta(hours=1)


class NoWorkers(Driver):
    """Jobs stay queued until a test runs them."""

    def send(self, unit):
        raise NotImplementedError

    def start(self):
        raise NotImplementedError

    def dispatch(self):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


def small_job(model, samples=1):
    return ruler_job(model, tasks=["niah_single_1"], lengths=["1K"], samples=samples) | {"context_length": "1K"}


def add(service, job, receiver=None, **spec):
    data = {"cron": "@hourly", "job": job, "webhooks": [{"url": receiver.url}] if receiver else []}
    return control.create_schedule(service, parse(ScheduleSpec, data | spec))


def view(service, schedule):
    return service.db.look(lambda session: view_schedule(session, schedule.id))


def jobs(service):
    return service.db.look(lambda session: session.exec(select(Job)).all())


def tick(service, moment):
    """By a scheduler that has just started, and to the end of any preflight."""
    Scheduler(NoWorkers(service)).tick(moment)
    for thread in threading.enumerate():
        if thread.name.startswith("run_") and thread.is_alive():
            thread.join()


def fire(service, schedule):
    """The next firing, seen through to its alerts. Returns the run."""
    due = view(service, schedule).next_at
    tick(service, due)
    if job_id := view(service, schedule).runs[0].job_id:
        finish(service, job_id)
    tick(service, due + timedelta(minutes=1))
    send_due(service)
    return view(service, schedule).runs[0]


def test_several_schedulers_fire_once_and_missed_firings_come_to_one(each_service, model):
    schedule = add(each_service, small_job(model))
    tick(each_service, schedule.next_at - timedelta(seconds=1))
    assert jobs(each_service) == []
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: tick(each_service, schedule.next_at + 50.5 * HOUR), range(6)))
    seen, (job,) = view(each_service, schedule), jobs(each_service)
    assert [(run.state, run.job_id, run.due_at, run.skipped) for run in seen.runs] == [
        ("running", job.id, schedule.next_at, 0)
    ]
    assert seen.next_at == schedule.next_at + 51 * HOUR


def test_a_scheduler_that_dies_while_starting_a_run_neither_loses_nor_doubles_it(each_service, model):
    schedule = add(each_service, small_job(model))
    with each_service.db.write() as session:
        advance(session, schedule.id, schedule.next_at)
    (claimed,) = claim_runs(each_service, [], 1, schedule.next_at)
    tick(each_service, schedule.next_at + timedelta(seconds=1))
    assert jobs(each_service) == []
    start_run(each_service, claimed)
    with each_service.db.write() as session:  # as if it had died between making the job and recording it
        session.exec(update(Run).values(state="starting", job_id=None))
    tick(each_service, schedule.next_at + timedelta(minutes=1))
    start_run(each_service, claimed)
    (job,) = jobs(each_service)
    assert (job.status, [run.job_id for run in view(each_service, schedule).runs]) == ("queued", [job.id])


def test_a_run_never_overlaps_its_predecessor(service, model, receiver):
    schedule = add(service, small_job(model), receiver)
    for hours in (0, 1, 2):
        tick(service, schedule.next_at + hours * HOUR)
    (job,) = jobs(service)
    with pytest.raises(ConflictError, match=job.id), service.db.write() as session:
        control.run_now(session, schedule.id)
    with service.db.write() as session:
        cancel_job(session, job.id)
    tick(service, schedule.next_at + 2.5 * HOUR)
    with service.db.write() as session:
        retry_job(session, job.id, foreground=False)
    tick(service, schedule.next_at + 3 * HOUR)
    assert [(run.state, run.skipped) for run in view(service, schedule).runs] == [("running", 3)]
    finish(service, job.id)
    fire(service, schedule)
    assert [(run.state, run.verdict) for run in view(service, schedule).runs] == [("finished", "ship")] * 2
    assert (len(jobs(service)), receiver.calls) == (2, [])


def test_a_run_takes_the_verdict_of_its_job_each_time_that_the_job_is_resumed(each_service, model, receiver):
    service, schedule = each_service, add(each_service, small_job(model), receiver)
    tick(service, moment := schedule.next_at)
    (job,) = jobs(service)
    for change in (cancel_job, partial(retry_job, foreground=False)):
        with service.db.write() as session:
            change(session, job.id)
        tick(service, moment)
    finish(service, job.id)
    tick(service, moment)
    assert [(run.state, run.verdict) for run in view(service, schedule).runs] == [("finished", "ship")]
    with service.db.write() as session:  # as after a retry, or once labels have overruled the judge
        session.exec(update(Job).values(verdict="fix"))
    tick(service, moment)
    assert (view(service, schedule).runs[0].verdict, view(service, schedule).alert.severity) == ("fix", "critical")


def test_a_slow_preflight_holds_up_nothing_and_its_job_is_dropped_if_the_schedule_is(service, model):
    with ModelServer() as slow:
        stuck, other = add(service, small_job(slow), name="slow"), add(service, small_job(model), name="quick")
        answering, respond = threading.Event(), slow.respond
        slow.respond = lambda call: answering.wait() and respond(call)
        scheduler = Scheduler(NoWorkers(service))
        scheduler.tick(other.next_at)
        wait_for(lambda: view(service, other).runs[0].job_id)
        scheduler.tick(other.next_at + timedelta(minutes=5))
        assert view(service, stuck).runs[0].state == "starting"
        assert claim_runs(service, [], 1, other.next_at + timedelta(minutes=5, seconds=1)) == []
        with service.db.write() as session:
            control.delete_schedule(session, "slow")
        answering.set()
        tick(service, other.next_at)
    assert sorted(job.status for job in jobs(service)) == ["cancelled", "queued"]


def test_a_regression_alerts_once_and_resolves_and_the_pinned_name_is_looked_up_each_time(service, model, receiver):
    job = small_job(model, samples=10)
    first = run_job(service, job)
    with service.db.write() as session:
        pin(session, "prod", first.id)
    schedule = add(service, job | {"baseline": "prod"}, receiver, name="nightly")
    model.blind = lambda length, depth: True
    bad = [fire(service, schedule) for _ in range(2)]
    wait_for(lambda: receiver.bodies)
    (data,) = (body["data"] for body in receiver.bodies)
    assert [data[key] for key in ("metric", "value", "severity", "name")] == ["ruler_drop", 100, "critical", "nightly"]
    assert data["examples"] == [f"http://127.0.0.1:8080/jobs/{bad[0].job_id}"]
    shown = view(service, schedule).alert
    assert (shown.id, shown.since, shown.examples) == (data["alert_id"], bad[0].created_at, [f"/jobs/{bad[1].job_id}"])

    model.blind = None
    with service.db.write() as session:
        pin(session, "prod", bad[0].job_id)
    good = fire(service, schedule)
    assert look(service, good.job_id).comparison.baseline == bad[0].job_id
    assert (receiver.types, view(service, schedule).alert) == (["alert.firing", "alert.resolved"], None)
    assert [(found.id, found.state) for found in service.db.look(list_alerts)[0]] == [(shown.id, "resolved")]


def test_a_run_that_cannot_start_alerts_once_and_resolves(each_service, model, receiver):
    schedule = add(each_service, small_job(model), receiver)
    model.down()
    assert [fire(each_service, schedule).state for _ in range(2)] == ["not_started"] * 2
    (body,) = receiver.bodies
    assert (body["data"]["metric"], body["data"]["value"]) == ("run_not_started", None)
    assert body["data"]["message"].startswith("The run could not start. model: ")
    model.up()
    fire(each_service, schedule)
    assert receiver.types == ["alert.firing", "alert.resolved"]


def test_an_unclear_run_warns_and_a_run_that_never_ends_is_cancelled_and_critical(each_service, model, receiver):
    schedule = add(each_service, small_job(model) | {"gate": {"strict": True}}, receiver, timeout_hours=0.5)
    assert fire(each_service, schedule).verdict == "inconclusive"
    due = view(each_service, schedule).next_at
    tick(each_service, due)
    tick(each_service, due + 0.6 * HOUR)
    run = view(each_service, schedule).runs[0]
    assert (run.state, look(each_service, run.job_id).status) == ("timed_out", "cancelled")
    with each_service.db.write() as session:
        control.delete_schedule(session, schedule.id)
    send_due(each_service)
    assert [(body["type"], body["data"]["severity"], body["data"]["metric"]) for body in receiver.bodies] == [
        ("alert.firing", "warning", "ruler_floor"),
        ("alert.firing", "critical", "run_timed_out"),
        ("alert.resolved", "critical", "run_timed_out"),
    ]


def test_a_paused_schedule_runs_only_by_hand(service, model):
    schedule = add(service, small_job(model))
    with service.db.write() as session:
        control.pause_schedule(session, schedule.id)
    tick(service, schedule.next_at + HOUR)
    assert jobs(service) == []
    with service.db.write() as session:
        control.run_now(session, schedule.id)
    tick(service, schedule.next_at + HOUR)
    assert (len(jobs(service)), view(service, schedule).paused) == (1, True)
    with service.db.write() as session:
        control.resume_schedule(session, schedule.id)
    assert view(service, schedule).next_at >= schedule.next_at
