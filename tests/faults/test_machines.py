"""Many jobs on several workers, which share only PostgreSQL and Redis."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.driving import look
from tests.faults.rig import JOB, RULER, Cluster, HaltingModel, log_of, outcome
from tests.forking import Forks
from tests.servers import wait_for

CAP = 3


def ruler(samples, **job):
    return JOB | {"rag": None, "ruler": RULER | {"samples": samples}} | job


@pytest.fixture(scope="module")
def beside():
    with HaltingModel() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(llm, beside, tmp_path_factory):
    endpoints = {"llm": {"url": llm.url, "concurrency": CAP}, "tied": {"url": beside.url, "workers": "rack7"}}
    with Cluster(tmp_path_factory.mktemp("machines"), endpoints, Forks, LEADLINE_OUTBOUND_HOSTS="127.0.0.1") as cluster:
        cluster.open()
        # Neither can fill the cap alone, and together they could pass it.
        cluster.add_worker("gpu", "--concurrency", 2)
        cluster.add_worker("gpu,score", "--concurrency", 2)
        cluster.wait_until_ready()
        yield cluster


def jobs_worked_on(worker):
    return {line["job"] for line in log_of(worker) if "unit" in line}


def test_the_cap_holds_over_workers_and_jobs_however_the_endpoint_is_written(cluster, llm):
    llm.halt_after(0)
    inline = {"url": llm.url + "/", "concurrency": 64}
    jobs = [cluster.submit(ruler(20)), cluster.submit(ruler(10, model=inline))]
    llm.wait_until_halted(CAP)
    llm.service_seconds, llm.most_in_flight = 0.05, 0
    llm.go_on()
    found = [outcome(cluster.service, job_id) for job_id in jobs]
    llm.service_seconds = 0
    assert [len(job["samples"]) for job in found] == [40, 20]
    assert llm.most_in_flight <= CAP
    assert all(jobs[0] in jobs_worked_on(worker) for worker in cluster.workers[:2])


def test_a_short_job_passes_a_long_one(cluster, llm):
    llm.halt_after(0)
    nightly = cluster.submit(ruler(500))
    llm.wait_until_halted(CAP)
    short = cluster.submit(ruler(2))
    llm.service_seconds = 0.05
    llm.halt_after(60)
    assert len(outcome(cluster.service, short)["samples"]) == 4
    assert look(cluster.service, nightly).status == "running"
    llm.service_seconds = 0
    cluster.http.post(f"/v1/jobs/{nightly}/cancel")
    wait_for(lambda: llm.held == 0)


def test_uploads_reach_workers_that_share_no_disk(cluster):
    found = outcome(cluster.service, cluster.submit())
    assert (found["status"][2], found["rag"]["span_recall"].n > 10) == ([], True)
    for process in (cluster.api, *cluster.workers):
        assert {path.name for path in process.log.parent.iterdir()} == {"endpoints.yaml", process.log.name}


def test_a_tied_endpoint_waits_for_its_own_workers_and_says_so(cluster, beside):
    job_id = cluster.submit(ruler(2, model="tied"))
    advice = "`leadline worker --queue gpu.rack7`"
    wait_for(lambda: any(advice in warning for warning in cluster.http.get(f"/v1/jobs/{job_id}").json()["warnings"]))
    wait_for(lambda: any(advice in line["message"] and line["level"] == "warning" for line in log_of(cluster.api)))
    assert 'leadline_queue_has_worker{queue="gpu.rack7"} 0.0' in cluster.http.get("/metrics").text
    assert not beside.asked

    tied = cluster.add_worker("gpu.rack7")
    assert len(outcome(cluster.service, job_id)["samples"]) == 4
    wait_for(lambda: jobs_worked_on(tied) == {job_id})
    assert all(job_id not in jobs_worked_on(worker) for worker in cluster.workers[:2])


def test_one_idempotency_key_sent_at_once_by_many_makes_one_job(cluster):
    def post(_):
        return cluster.http.post("/v1/jobs", json=ruler(1, name="once"), headers={"Idempotency-Key": "build-1"})

    with ThreadPoolExecutor(6) as pool:
        (job_id,) = {reply.json()["id"] for reply in pool.map(post, range(6))}
    assert cluster.http.get("/v1/jobs", params={"name": "once"}).json()["total"] == 1
    assert len(outcome(cluster.service, job_id)["samples"]) == 2
