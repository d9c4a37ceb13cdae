"""Faults where one process does all the work: `leadline serve` with no broker, and `leadline run`."""

import json
import re
import signal

import pytest
import yaml

from leadline.client import Client
from leadline.config.settings import Settings
from leadline.core.shapes import parse
from leadline.service import open_service
from leadline.spec import JobSpec
from tests.driving import KEY, command, finish, look, make_job, run_job
from tests.faults.rig import CAP, JOB, LEASE_SECONDS, SAMPLES, outcome, units_of
from tests.servers import wait_for


@pytest.fixture(scope="module")
def undisturbed(llm, tmp_path_factory):
    service = open_service(Settings(home=tmp_path_factory.mktemp("undisturbed")))
    found = outcome(service, run_job(service, JOB | {"model": {"url": llm.url}}).id)
    service.db.engine.dispose()
    return found


@pytest.fixture(autouse=True)
def _files(llm, tmp_path, monkeypatch):
    monkeypatch.setenv("LEADLINE_LEASE_SECONDS", str(LEASE_SECONDS))
    (tmp_path / "endpoints.yaml").write_text(yaml.safe_dump({"llm": {"url": llm.url, "concurrency": CAP}}))
    (tmp_path / "job.json").write_text(json.dumps(JOB))


def test_the_embedded_service_is_killed_and_then_drained(each_service, llm, processes, undisturbed):
    llm.halt_after(10)
    api = processes.serve()
    job_id = Client(api.url, KEY).submit(parse(JobSpec, JOB))
    stored = llm.wait_until_halted()
    api.kill()
    wait_for(lambda: llm.held == 0)

    api = processes.serve()
    llm.wait_until_halted()
    api.send_signal(signal.SIGTERM)
    wait_for(lambda: "Stopping" in api.log.read_text())
    llm.go_on()
    assert api.wait(120) == 0
    progress = look(each_service, job_id).progress
    assert progress["ruler"].done + progress["answer"].done == len(llm.answered) == len(stored) + CAP
    assert "running" not in {unit.state for unit in units_of(each_service, job_id)}

    finish(each_service, job_id)
    assert outcome(each_service, job_id) == undisturbed
    assert {llm.asked[prompt] for prompt in stored} == {1}


@pytest.mark.parametrize(("interruption", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_is_resumed(service, llm, processes, undisturbed, interruption, code):
    llm.halt_after(10)
    run = processes.start("run", "job.json")
    stored = llm.wait_until_halted()
    run.send_signal(interruption)
    assert run.wait(120) == code
    job_id = re.search(r"job_\w+", run.log.read_text())[0]
    assert (f"leadline resume {job_id}" in run.log.read_text()) == (code == 130)
    wait_for(lambda: llm.held == 0)

    llm.go_on()
    assert json.loads(command("resume", job_id, "--json").out)["status"] == "finished"
    assert outcome(service, job_id) == undisturbed
    assert {llm.asked[prompt] for prompt in stored} == {1}


def test_a_server_that_never_comes_back_ends_the_job_with_no_made_up_score(service, llm, undisturbed):
    service.settings.outage_seconds = 0.1
    job_id = make_job(service, JOB).id

    def crash(prompt):
        if len(llm.answered) >= 10:
            llm.fail_with = 503

    llm.trap = crash
    try:
        job = finish(service, job_id)
    finally:
        llm.reset()
        llm.fail_with = None
    samples = outcome(service, job_id)["samples"]
    kept = set(samples) & set(undisturbed["samples"])
    assert (job.status, job.verdict, len(samples)) == ("finished", "inconclusive", SAMPLES)
    assert {(score, problem) for _, _, score, _, problem in set(samples) - kept} == {(None, "unavailable")}
    assert sum(problem.count for problem in job.problems) == SAMPLES - len(kept) <= SAMPLES - 10

    command("retry", job_id)
    assert outcome(service, job_id) == undisturbed
    assert llm.asked.total() == SAMPLES - len(kept)
