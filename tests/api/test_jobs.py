"""The job routes."""

import pytest

from leadline.client import _zipped
from tests.driving import EXAMPLES, ruler_job
from tests.servers import wait_for
from tests.standins.receiver import Receiver, verified


def upload(http, name, data):
    return http.post("/v1/uploads", files={"file": (name, data)}).json()["id"]


def finished(http, job_id):
    return wait_for(lambda: (job := http.get(f"/v1/jobs/{job_id}").json())["verdict"] and job)


def test_a_posted_job_with_uploads_finishes_and_leads_to_its_samples(http, model):
    files = {"dataset": "questions.jsonl", "answers": "answers.jsonl"}
    rag = {key: upload(http, name, (EXAMPLES / name).read_bytes()) for key, name in files.items()}
    rag |= {"corpus": upload(http, "corpus.zip", _zipped(EXAMPLES / "corpus")), "metrics": ["citations", "spans"]}
    posted = http.post("/v1/jobs", json=ruler_job(model) | {"rag": rag})
    assert (posted.status_code, posted.json()["verdict"]) == (202, None)
    job, path = finished(http, posted.json()["id"]), posted.headers["location"]

    row = job["ruler"]["lengths"][0]
    assert row["score"] == {"value": 100, "low": pytest.approx(67.56, abs=0.01), "high": 100, "n": 8}
    assert set(row["depth"]) == {"first", "middle", "last"}
    page = http.get(f"{path}/samples", params={"axis": "ruler", "limit": 5}).json()
    assert (len(page["items"]), page["total"], page["next_offset"]) == (5, 8, 5)
    multi_hop = http.get(f"{path}/samples", params={"stratum": "type:multi_hop"}).json()
    assert multi_hop["total"] == job["rag"]["strata"]["type"]["multi_hop"]["abstention_rate"]["n"]
    prompt = http.get(f"{path}/samples/{page['items'][0]['key']}/prompt").json()
    assert prompt["references"][0] in prompt["messages"][0]["content"]
    assert [item["id"] for item in http.get("/v1/jobs").json()["items"]] == [job["id"]]
    assert http.put("/v1/baselines/main", json={"job_id": job["id"]}).status_code == 200
    assert http.get(f"{path}/compare", params={"baseline": "main"}).json()["ruler"][0]["score"]["value"] == 0


def test_the_reply_has_the_secret_that_signs_a_cancelled_jobs_end(http, model):
    model.service_seconds = 0.5
    with Receiver() as receiver:
        made = http.post("/v1/jobs", json=ruler_job(model, samples=50) | {"webhooks": [{"url": receiver.url}]}).json()
        secret = made["webhooks"][0]["secret"]
        assert secret not in http.post(f"/v1/jobs/{made['id']}/cancel").text
        wait_for(lambda: receiver.bodies)
    data = verified(secret, receiver.calls[0])["data"]
    assert (data["job_id"], data["status"], data["severity"]) == (made["id"], "cancelled", "warning")


def test_a_key_is_needed_for_all_but_health(http):
    wrong = {"Authorization": "Bearer wrong"}
    assert (http.get("/v1/jobs", headers=wrong).status_code, http.get("/healthz", headers=wrong).status_code) == (
        401,
        200,
    )


def test_faults_are_problems_that_name_the_field(http, model):
    reply = http.post("/v1/jobs", json=ruler_job(model, sampels=1))
    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")
    assert reply.json()["detail"] == "ruler: unknown key 'sampels': did you mean 'samples'?"
    assert http.get("/v1/jobs/job_absent").status_code == 404


def test_an_idempotency_key_makes_one_job(http, model):
    def post(**ruler):
        return http.post("/v1/jobs", json=ruler_job(model, **ruler), headers={"Idempotency-Key": "build-7"})

    assert post(samples=1).json()["id"] == post(samples=1).json()["id"]
    assert (post(samples=2).status_code, http.get("/v1/jobs").json()["total"]) == (409, 1)


def test_cancelling_drops_the_requests_in_flight_and_a_retry_finishes_the_job(http, model):
    job_id = http.post("/v1/jobs", json=ruler_job(model, samples=10)).json()["id"]
    model.service_seconds = 600
    wait_for(lambda: model.in_flight == 4)
    assert http.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    wait_for(lambda: model.in_flight == 0)
    model.service_seconds = 0
    assert http.post(f"/v1/jobs/{job_id}/retry").status_code == 202
    assert finished(http, job_id)["ruler"]["lengths"][0]["score"]["n"] == 40
    assert http.post(f"/v1/jobs/{job_id}/cancel").status_code == 409
