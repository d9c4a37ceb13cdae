import pytest

from leadline.engine.embedded import EmbeddedDriver
from leadline.monitors.control import hasten_tasks
from tests.api.web.visiting import Visitor
from tests.driving import AUTH
from tests.standins.credulous import row, rows, use_credulous_judge
from tests.standins.traffic import Watching
from workers.ops import run_due


@pytest.fixture(autouse=True)
def _judge(monkeypatch):
    use_credulous_judge(monkeypatch)


def judged(watching, answers):
    watching.take(answers)
    with watching.service.db.write() as session:
        hasten_tasks(session, watching.id)
    while run_due(EmbeddedDriver(watching.service), "judge"):
        pass
    watching.take()
    return watching.view


def test_a_stronger_judge_corrects_a_monitors_figure(service, model):
    watching = Watching(service, sample_rate=1, audit={"judge": {"url": model.url, "api_key": "sk-hush"}, "share": 0.7})
    view = judged(watching, rows(44, "pony", 2))
    audit = view.audit.metrics["faithfulness"]
    assert audit.judge.value == 1 and 10 <= audit.auditor.n == audit.drawn < 44
    assert audit.corrected.high < 1 and audit.corrected.value == audit.agreement.value
    assert "sk-hush" not in view.model_dump_json()

    model.api_key = "changed since"
    view = judged(watching, [row(n) for n in range(44, 56)])
    assert view.judged == 56 and 0 < view.audit.metrics["faithfulness"].undecided == watching.problems["audit_failed"]


def test_people_label_a_monitors_answers_and_its_draw(each_service):
    watching = Watching(each_service, sample_rate=1, audit={"labels": 10})
    api, path = Visitor(each_service, headers=AUTH), f"/v1/monitors/{watching.id}"
    assert api.post(f"{path}/audit").status_code == 409
    view = judged(watching, [row(0, "pony", faithful=False), row(1, "reworded"), *map(row, range(2, 20))])
    assert view.rates["faithfulness"].figure.value == 0.9

    assert api.post(f"{path}/labels", json=[{"id": "q1", "faithful": True}]).status_code == 200
    assert api.get(f"{path}/answers/q1").json()["scores"]["faithfulness"] == 1
    assert api.post(f"{path}/labels", json=[{"id": "q1", "correct": True}]).status_code == 422
    waiting = api.post(f"{path}/audit").json()["waiting"]
    judged(watching, [row(1, "reworded", id="again"), *map(row, range(20, 40))])
    assert api.get(f"{path}/answers/again").json()["scores"]["faithfulness"] == 1
    assert api.get(f"{path}/audit").json()["waiting"] == waiting

    api.sign_in()
    page = path.removeprefix("/v1")
    for key in waiting:
        assert api.read(f"{page}/review").select_one("[name=key]")["value"] == key
        api.submit(f"{page}/review", f"{page}/review", key=key, faithful="yes")
    audit = watching.view.audit.metrics["faithfulness"]
    assert (audit.judge.n, audit.corrected.n, audit.waiting) == (20, 10, 0)
    assert "10 of 10 counted" in api.read(page).select_one("#audit").text


def test_a_label_says_whether_a_monitors_answer_is_a_refusal_and_counts_when_it_comes_again(service):
    watching, curt = Watching(service, sample_rate=1), {"answer": "I don't know."}
    api, path = Visitor(service, headers=AUTH), f"/v1/monitors/{watching.id}"
    judged(watching, [row(0, "reworded"), row(1, **curt)])

    def found(key):
        answer = api.get(f"{path}/answers/{key}").json()
        return answer["scores"]["abstention_rate"], answer["scores"].get("faithfulness"), answer["fault"]

    api.sign_in()
    page = f"{path.removeprefix('/v1')}/review?queue=refusals"
    assert api.read(page).select_one("[name=key]")["value"] == "q1"
    api.submit(page, page, key="q1", refused="no")
    api.post(f"{path}/labels", json=[{"id": "q0", "refused": True}]).raise_for_status()
    assert (found("q0"), found("q1")) == ((1, None, None), (0, None, None))

    view = judged(
        watching, [row(0, "reworded", id="again"), row(1, id="curt", **curt), row(2, "bicycle", refused=True)]
    )
    assert [found(key) for key in ("again", "curt", "q2")] == [(1, None, None), (0, 1, None), (1, None, None)]
    assert view.rates["faithfulness"].figure.n == 2
    api.post(f"{path}/labels", json=[{"id": "q0", "refused": "unsure"}]).raise_for_status()
    assert found("q0") == (0, 0, "unfaithful")
