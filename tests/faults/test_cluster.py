"""Faults in a service of real processes, on Redis and PostgreSQL. Each job must end as an undisturbed one does."""

import queue
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from leadline.config.settings import Settings
from leadline.engine.units import MOST_CRASHES
from leadline.service import Service
from leadline.store.database import lock
from tests.driving import look
from tests.faults.rig import CAP, JOB, LEASE_SECONDS, RULER, SAMPLES, Cluster, log_of, outcome, units_of
from tests.forking import Forks
from tests.servers import wait_for
from tests.standins.serving import Response
from tests.standins.traffic import answers
from workers.celery_driver import CeleryDriver


@pytest.fixture(scope="module")
def cluster(llm, tmp_path_factory):
    endpoints = {"llm": {"url": llm.url, "concurrency": CAP}}
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder, endpoints, Forks, LEADLINE_LEASE_SECONDS=str(LEASE_SECONDS)) as cluster:
        yield cluster.open()


@pytest.fixture(scope="module")
def undisturbed(cluster):
    cluster.keep_workers(1)
    found = outcome(cluster.service, cluster.submit())
    assert (len(found["samples"]), found["status"][2]) == (SAMPLES, [])
    assert 0 < found["ruler"].lengths[0].score.value < 100
    return found


class HaltedJob:
    """A job that stands in mid-run: some samples stored, a request in flight for each place under the cap."""

    def __init__(self, cluster, llm, undisturbed):
        self._cluster, self._llm, self._undisturbed = cluster, llm, undisturbed
        cluster.keep_workers(1)
        llm.reset()
        llm.halt_after(10)
        self.id = cluster.submit()
        self._stored = llm.wait_until_halted()

    def ends_as_if_undisturbed(self):
        self._llm.go_on()
        assert outcome(self._cluster.service, self.id) == self._undisturbed
        assert all(self._llm.asked[prompt] == self._llm.answered.count(prompt) == 1 for prompt in self._stored)


@pytest.fixture
def job(cluster, llm, undisturbed):
    halted = HaltedJob(cluster, llm, undisturbed)
    yield halted
    cluster.http.post(f"/v1/jobs/{halted.id}/cancel")


def kill(*processes):
    for process in processes:
        process.kill()
        process.wait()


def test_a_worker_is_killed(cluster, job):
    kill(*cluster.workers)
    cluster.keep_workers(1)
    job.ends_as_if_undisturbed()
    assert any(
        "went silent" in line["message"] and line["job"] == job.id for line in log_of(cluster.api) if "job" in line
    )


def test_a_worker_is_paused_with_the_dispatch_lock_and_wakes_when_another_has_done_its_work(cluster, llm, job):
    (paused,), db = cluster.workers, cluster.service.db
    waiters = text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
    monitor = cluster.http.post("/v1/monitors", json={"name": "bot", "sample_rate": 0}).json()["id"]
    try:
        with db.write(bounded=False) as session:
            lock(session, "dispatch")
            llm.go_on()
            # The API's tick is one. The worker is the other, and is given the lock when it is paused already.
            wait_for(lambda: session.scalar(waiters) == 2)
            paused.send_signal(signal.SIGSTOP)
        other = cluster.add_worker("gpu,score")
        tiny = JOB | {"rag": None, "ruler": RULER | {"seed": 2, "samples": 1}}
        with ThreadPoolExecutor(16) as pool:
            posts = [pool.submit(cluster.http.post, "/v1/jobs", json=tiny) for _ in range(16)]
            read = cluster.http.get(f"/v1/jobs/{job.id}")
            pushed = cluster.http.post(f"/v1/monitors/{monitor}/answers", json=answers(1))
        assert (read.status_code, pushed.status_code, {post.result().status_code for post in posts}) == (
            200,
            202,
            {202},
        )
        for post in posts:
            cluster.http.post(f"{post.result().headers['location']}/cancel")
        job.ends_as_if_undisturbed()
    finally:
        paused.send_signal(signal.SIGCONT)
    kill(other)
    assert len(outcome(cluster.service, cluster.submit(tiny))["samples"]) == 2
    job.ends_as_if_undisturbed()
    assert not [line for line in log_of(paused) if line["level"] == "error"]


def test_the_api_is_killed(cluster, job):
    kill(cluster.api)
    job.ends_as_if_undisturbed()
    cluster.serve(cluster.api.port)
    assert cluster.http.get(f"/v1/jobs/{job.id}").json()["status"] == "finished"


def test_redis_is_restarted(cluster, llm, job):
    cluster.redis.stop()
    assert cluster.http.get("/readyz").status_code == 503
    # Units end, and the messages of those that follow cannot be sent.
    llm.go_on()
    wait_for(lambda: any(unit.state == "done" and unit.kind == "answer" for unit in units_of(cluster.service, job.id)))
    posted_meanwhile = cluster.submit(JOB | {"rag": None, "ruler": RULER | {"seed": 1, "samples": 1}})
    cluster.redis.start()
    job.ends_as_if_undisturbed()
    assert len(outcome(cluster.service, posted_meanwhile)["samples"]) == 2
    assert cluster.http.get("/readyz").status_code == 200


def test_a_worker_drains_on_sigterm_and_redis_is_flushed_before_the_next_comes(cluster, llm, job):
    (worker,) = cluster.workers
    worker.send_signal(signal.SIGTERM)
    wait_for(lambda: "Stopping" in worker.log.read_text())
    llm.go_on()
    assert worker.wait(120) == 0
    stored = look(cluster.service, job.id).progress
    assert stored["ruler"].done + stored["answer"].done == len(llm.answered) == llm.asked.total() < SAMPLES
    assert {(unit.state == "running", unit.crashes) for unit in units_of(cluster.service, job.id)} == {(False, 0)}

    wait_for(lambda: cluster.redis.client.llen("leadline:gpu"))
    cluster.redis.client.flushall()
    cluster.keep_workers(1)
    job.ends_as_if_undisturbed()


def test_redis_is_flushed_under_a_live_worker(cluster, job):
    cluster.redis.client.flushall()
    job.ends_as_if_undisturbed()


def test_postgres_is_restarted_after_the_leases_ran_out(cluster, llm, job):
    def complaints():
        return cluster.api.log.read_text().count("did not answer the tick")

    before = complaints()
    cluster.postgres.stop()
    replies = [cluster.http.get(path) for path in (f"/v1/jobs/{job.id}", "/readyz", "/healthz")]
    assert [reply.status_code for reply in replies] == [503, 503, 200]
    # Two replies arrive with nowhere to be stored, and two requests stay in flight.
    llm.halt_after(2)
    wait_for(lambda: complaints() > before + LEASE_SECONDS)
    cluster.postgres.start()
    llm.wait_until_halted()
    job.ends_as_if_undisturbed()


def test_the_model_server_is_down_for_a_while(cluster, llm, job):
    (worker,) = cluster.workers
    llm.down()
    try:
        wait_for(
            lambda: any("did not answer" in line["message"] and line.get("job") == job.id for line in log_of(worker))
        )
    finally:
        llm.up()
    job.ends_as_if_undisturbed()


def test_every_message_is_delivered_again(cluster, job):
    driver = CeleryDriver(Service(Settings(broker_url=cluster.redis.url), cluster.service.db))
    for _ in range(2):
        for unit in units_of(cluster.service, job.id):
            driver.send(unit)
    job.ends_as_if_undisturbed()
    driver.app.close()


def test_cancelling_drops_the_calls_and_a_retry_goes_on_from_there(cluster, llm, job):
    assert cluster.http.post(f"/v1/jobs/{job.id}/cancel").json()["status"] == "cancelled"
    wait_for(lambda: llm.held == 0)
    assert len(llm.answered) == 10
    assert cluster.http.post(f"/v1/jobs/{job.id}/retry").status_code == 202
    job.ends_as_if_undisturbed()


def test_a_sample_that_the_server_always_chokes_on_is_one_problem(cluster, llm, undisturbed):
    cluster.keep_workers(1)
    choking = {}
    llm.trap = lambda prompt: choking.setdefault("on", prompt) == prompt and Response({"error": "engine"}, 500)
    job_id = cluster.submit()
    found = outcome(cluster.service, job_id)
    assert [(problem.kind, problem.count) for problem in found["status"][2]] == [("unavailable", 1)]
    assert len(set(found["samples"]) & set(undisturbed["samples"])) == SAMPLES - 1

    llm.reset()
    cluster.http.post(f"/v1/jobs/{job_id}/retry")
    assert outcome(cluster.service, job_id) == undisturbed
    assert list(llm.asked) == [choking["on"]]


def test_a_unit_that_kills_its_worker_each_time_is_given_up_and_its_neighbours_are_not(cluster, llm, undisturbed):
    cluster.keep_workers(1)
    poison, deaths = {}, queue.SimpleQueue()

    def trap(prompt):
        if "special magic" in prompt and poison.setdefault("is", prompt) == prompt:
            kill(*cluster.workers)
            deaths.put(prompt)

    llm.trap = trap
    job_id = cluster.submit()
    while wait_for(lambda: "died" if not deaths.empty() else not look(cluster.service, job_id).is_open) == "died":
        deaths.get()
        cluster.keep_workers(1)
    found = outcome(cluster.service, job_id)
    lost = set(found["samples"]) - set(undisturbed["samples"])
    assert [(problem.kind, problem.count) for problem in found["status"][2]] == [("unit_failed", 5)]
    assert [set(unit.samples) for unit in units_of(cluster.service, job_id) if unit.crashes == MOST_CRASHES] == [
        {key for key, *_ in lost}
    ]
    assert (len(found["samples"]), {score for _, _, score, *_ in lost}) == (SAMPLES, {None})
    assert llm.asked[poison["is"]] <= MOST_CRASHES

    llm.reset()
    cluster.http.post(f"/v1/jobs/{job_id}/retry")
    assert outcome(cluster.service, job_id) == undisturbed
