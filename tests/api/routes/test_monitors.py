import json
from urllib.parse import quote

import pytest

from rag_eval.reading.questions import read_questions
from tests.servers import wait_for
from tests.standins.receiver import Receiver
from tests.standins.traffic import answers


def make(http, **spec):
    reply = http.post("/v1/monitors", json={"name": "support-bot", "sample_rate": 0} | spec)
    assert reply.status_code == 201, reply.text
    return f"/v1/monitors/{reply.json()['id']}", reply.json()


def send(http, path, rows):
    reply = http.post(f"{path}/answers", json=rows)
    assert reply.status_code == 202, reply.text
    assert http.post(f"{path}/evaluate").status_code == 202
    return reply.json()


def test_an_alert_reaches_its_receiver_leads_to_the_bad_answers_and_resolves(http):
    with Receiver() as receiver:
        path, made = make(http, webhooks=[{"url": receiver.url, "min_severity": "critical"}])
        assert made["webhooks"][0]["secret"].startswith("whsec_")
        assert "whsec_" not in http.get(path).text
        send(http, path, answers(400, release="v1") + answers(150, "miss", every=8, release="v2"))
        data = wait_for(lambda: receiver.bodies)[0]["data"]
        assert (data["metric"], data["severity"], data["threshold"]) == ("citation_miss_rate", "critical", 0.02)
        assert data["low"] < data["value"] < data["high"]
        assert data["value"] > 0.1
        assert data["release"] == "v2"
        example = http.get("/v1" + data["examples"][0].removeprefix("http://127.0.0.1:8080")).json()
        assert example["citations"]["citations"][0]["outcome"] == "not_found"
        assert http.get(f"/v1/alerts/{data['alert_id']}").json()["state"] == "firing"
        assert http.get("/v1/monitors").json()["items"][0]["status"] == "critical"

        send(http, path, answers(1000, release="v3"))
        wait_for(lambda: len(receiver.bodies) == 2)
        assert receiver.types == ["alert.firing", "alert.resolved"]
        assert receiver.bodies[1]["data"]["value"] < 0.02
    assert http.get("/v1/alerts", params={"state": "firing"}).json()["total"] == 0
    page = http.get("/v1/alerts", params={"limit": 1}).json()
    assert (page["total"], page["next_offset"]) == (2, 1)
    points = http.get(f"{path}/trend", params={"points": 16}).json()
    assert [point["rates"]["citation_miss_rate"]["value"] for point in points[3:7]] == [0, 0.12, 0.06, 0]
    assert http.get(f"{path}/answers", params={"fault": "citation_miss"}).json()["total"] == 18


def test_a_bad_row_costs_only_itself_and_an_id_counts_once(http):
    path, _ = make(http)
    good = answers(2)
    bad = [{"id": "x"}, 7, None, {"answer": "no id"}, {"id": "y" * 501, "answer": ""}]
    bad += [{"id": "z", "answer": "", "latency_ms": float("nan"), "corpus_size": "many"}, {"\ud800": 1}]
    odd = {"id": "a/b?\0\ud800", "answer": "\0\udc00", "timestamp": "0001-01-01T00:00:00+14:00", "corpus_size": 10**12}
    body = json.dumps([good[0], *bad, good[1], good[0], odd])
    receipt = http.post(f"{path}/answers", content=body, headers={"Content-Type": "application/json"}).json()
    assert (receipt["accepted"], receipt["duplicates"]) == (3, 1)
    assert [row["index"] for row in receipt["rejected"]] == [1, 2, 3, 4, 5, 6, 7]
    assert receipt["rejected"][0]["id"] == "x"
    assert send(http, path, good) == {"accepted": 0, "duplicates": 2, "rejected": []}
    monitor = http.get(path).json()
    assert (monitor["answers"], monitor["problems"][0]["count"]) == (3, 7)
    latest = http.get(f"{path}/answers", params={"limit": 1}).json()["items"][0]
    assert http.get(f"{path}/answers/{quote(latest['id'], safe='')}").json() == latest
    assert http.get(f"{path}/answers", params={"offset": 2}).json()["items"][0]["id"] == good[0]["id"]
    assert http.post(f"{path}/answers", json=good[0]).status_code == 422


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"sample_rat": 1}, "did you mean 'sample_rate'"),
        ({"sample_rate": 5}, "sample_rate"),
        ({"rules": {"citation_miss_rate": 2}}, "rules.citation_miss_rate: should be less than 1"),
        ({"rules": {"faithfulness": True}}, "give a number"),
        ({"rules": {"window": 100, "min_answers": 200}}, "nothing could warn"),
        ({"schedule": "often"}, "5 fields"),
        ({"pull": {}}, "LANGFUSE_BASE_URL"),
        ({"judge": "nobody"}, "no endpoint is named 'nobody'"),
        ({"judge": {"local": "some/model"}}, "cannot be set over the API"),
        ({"judge": {"entailment": "some/model"}}, "LEADLINE_ALLOWED_MODELS"),
        ({"judge": {"url": "http://127.0.0.2:9/v1"}}, "LEADLINE_OUTBOUND_HOSTS"),
        ({"webhooks": [{"url": "http://127.0.0.2:9/"}]}, "LEADLINE_OUTBOUND_HOSTS"),
    ],
)
def test_a_bad_setting_is_named_when_made_and_when_changed(service, spec, complaint):
    from fastapi.testclient import TestClient

    from api.app import create_app
    from tests.driving import AUTH
    from workers.drivers import StandaloneDriver

    # Never started, so nothing can be called.
    http = TestClient(create_app(StandaloneDriver(service)), headers=AUTH)
    for reply in (http.post("/v1/monitors", json={"name": "m"} | spec), http.patch(make(http)[0], json=spec)):
        assert reply.status_code == 422
        assert complaint in reply.json()["detail"]


def test_a_monitor_is_changed_and_deleted_and_never_shows_a_secret(http, model):
    path, made = make(http, judge={"url": model.url, "api_key": "sk-very-secret"}, rules={"window": 500})
    changed = http.patch(path, json={"name": "renamed", "rules": {"citation_miss_rate": 0.05, "uncited_rise": "off"}})
    rules = changed.json()["settings"]["rules"]
    assert (rules["window"], rules["citation_miss_rate"], rules["uncited_rise"]) == (500, 0.05, None)
    assert "very-secret" not in json.dumps(made) + changed.text
    send(http, path, answers(3))
    assert http.post(f"{path}/mute", json={"rule": "faithfulnes"}).status_code == 422
    assert "all" in http.post(f"{path}/mute").json()["mutes"]
    assert http.post(f"{path}/relearn").json()["name"] == "renamed"
    assert http.delete(path).status_code == 204
    for reply in (http.get(path), http.post(f"{path}/answers", json=[]), http.get("/v1/alerts/%00")):
        assert reply.status_code == 404


def test_each_scope_does_its_own_work(http):
    path, _ = make(http)
    calls = {
        "ingest": ("POST", f"{path}/answers", []),
        "read": ("GET", f"{path}/answers", None),
        "submit": ("POST", "/v1/monitors", {"name": "other", "sample_rate": 0}),
    }
    for scope in calls:
        key = http.post("/v1/keys", json={"name": scope, "scopes": [scope]}).json()["key"]
        for needed, (method, url, body) in calls.items():
            reply = http.request(method, url, json=body, headers={"Authorization": f"Bearer {key}"})
            assert reply.is_success if needed == scope else reply.status_code == 403


def test_a_promoted_answer_is_a_question_that_a_job_can_read(http, tmp_path):
    path, _ = make(http)
    history = [{"role": "user", "content": "I bought a lamp."}, {"role": "assistant", "content": "How can I help?"}]
    earlier = {"history": history, "vars": {"tenant": "acme"}}
    send(http, path, answers(1, "miss", id="t/1", tags=["returns"], **earlier) + answers(1, id="bare", question=None))
    assert http.put(f"{path}/questions/t/1").json()["answer"] is None
    assert http.put(f"{path}/questions/t/1", json={"answer": "Within 30 days"}).status_code == 200
    assert http.put(f"{path}/questions/bare").status_code == 409
    (tmp_path / "questions.jsonl").write_text(http.get(f"{path}/questions").text)
    (question,) = read_questions(tmp_path / "questions.jsonl").questions
    assert (question.question, question.answer) == ("Can I send it back?", "Within 30 days")
    assert question.tags == ["returns", "from-production"]
    assert question.model_dump(include={"history", "vars"}) == earlier
    assert http.delete(f"{path}/questions/t/1").status_code == 204
    assert not http.get(f"{path}/questions").text
