"""Large jobs, crowds of jobs, a full disk and an idle hour: none of them holds up or wears out the rest."""

import json
import pickle
import threading

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event
from sqlmodel import update

from api.app import create_app
from leadline.core.compact import Compactor
from leadline.engine import runner
from leadline.engine.apart import DiedError, run_apart
from leadline.engine.jobs import finish as finishing
from leadline.engine.jobs.control import cancel_job
from leadline.engine.loops import start_quick_work
from leadline.engine.runner import run_unit
from leadline.evaluations.base import inputs
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.rag.shapes import RagSample
from leadline.store import blobs
from leadline.store.presence import without_worker
from leadline.store.tables import Unit
from tests.driving import AUTH, EXAMPLES, RECORDED, look, make_job, run_job
from tests.faults.rig import units_of
from tests.faults.test_tick import NoWorkers
from tests.servers import wait_for
from tests.standins.traffic import Watching, answers
from workers.drivers import StandaloneDriver


def post(http, data, **job):
    upload = http.post("/v1/uploads", files={"file": ("a.jsonl", data)}).json()["id"]
    return http.post("/v1/jobs", json={"rag": {"answers": upload, "metrics": ["citations"]}} | job)


def in_this_process(service, _, function, *arguments):
    return pickle.loads(pickle.dumps(function(service, *arguments)))


def ended(http, posted):
    return wait_for(lambda: (job := http.get(posted.headers["location"]).json())["finished_at"] and job)


def test_a_large_job_is_planned_and_summed_up_apart_and_ends_as_a_small_one_does(http, monkeypatch):
    data = (EXAMPLES / "answers.jsonl").read_bytes()
    small = ended(http, post(http, data))
    monkeypatch.setattr("leadline.engine.uploads._LARGE_BYTES", 10)
    monkeypatch.setattr(runner, "_SUMMED_APART_FROM", 1)
    posted = post(http, data)
    assert (posted.status_code, posted.json()["progress"]) == (202, {})
    assert "planned" in posted.json()["waiting"]
    large = ended(http, posted)
    assert [large[part] for part in ("rag", "scores", "progress")] == [
        small[part] for part in ("rag", "scores", "progress")
    ]


def test_a_large_job_that_cannot_be_planned_fails_with_what_a_small_one_is_told(service, monkeypatch):
    driver = NoWorkers(service)
    http = TestClient(create_app(driver), headers=AUTH)
    refused = post(http, b'{"answer": 1')
    monkeypatch.setattr("leadline.engine.uploads._LARGE_BYTES", 10)
    monkeypatch.setattr(runner, "run_apart", in_this_process)
    assert post(http, b'{"answer": 1', baseline="absent").status_code == 422
    posted = post(http, b'{"answer": 1')
    path = posted.headers["location"]
    assert http.delete(f"/v1/uploads/{posted.json()['spec']['rag']['answers']}").status_code == 409
    assert http.get(path.removeprefix("/v1")).status_code == 200
    assert [http.post(f"{path}/{verb}").json()["status"] for verb in ("cancel", "retry")] == ["cancelled", "queued"]
    runner.run_background_task(driver, "plan")
    job = http.get(path).json()
    assert (refused.status_code, job["status"], job["error"]) == (422, "failed", refused.json()["detail"])


def test_a_job_of_very_many_units_stores_them_a_few_at_a_time(http, monkeypatch):
    monkeypatch.setattr("leadline.engine.jobs.create._MOST_UNITS_AT_ONCE", 1)
    monkeypatch.setattr("leadline.engine.jobs.views._MOST_COUNTED", 1)
    monkeypatch.setattr("leadline.evaluations.rag.plan._UNIT_SAMPLES_QUICK", 2)
    monkeypatch.setattr(runner, "_UNITS_A_TRANSACTION", 2)
    monkeypatch.setattr(runner, "run_apart", in_this_process)
    posted = post(http, json.dumps(answers(9)).encode())
    assert posted.json()["progress"] == {}
    job = ended(http, posted)
    assert (job["progress"], job["rag"]["questions"]) == ({"score": {"done": 9, "total": 9}}, 9)


def test_a_large_job_with_variants_is_planned_after_the_request_too(http, monkeypatch):
    monkeypatch.setattr("leadline.engine.uploads._LARGE_BYTES", 10)
    monkeypatch.setattr(runner, "run_apart", in_this_process)
    variants = {"plain": {}, "quotes": {"rag": {"citation_style": "quotes"}}}
    posted = post(http, (EXAMPLES / "answers.jsonl").read_bytes(), variants=variants)
    assert posted.json()["progress"] == {}
    job = ended(http, posted)
    assert [(each["name"], each["status"]) for each in job["variants"]] == [(name, "finished") for name in variants]
    assert http.delete(f"/v1/jobs/{job['variants'][0]['job_id']}").status_code == 409
    assert http.delete(f"/v1/jobs/{job['id']}").status_code == 204
    assert http.get(f"/v1/jobs/{job['variants'][0]['job_id']}").status_code == 404


def test_a_background_task_whose_process_keeps_dying_fails_its_job_and_a_retry_fixes_it(http, monkeypatch):
    def die(*_):
        raise DiedError("its process ended with the code -9")

    with monkeypatch.context() as patch:
        patch.setattr(runner, "_SUMMED_APART_FROM", 1)
        patch.setattr(runner, "run_apart", die)
        job = ended(http, posted := post(http, (EXAMPLES / "answers.jsonl").read_bytes()))
    assert (job["status"], "code -9" in job["error"]) == ("failed", True)
    http.post(f"/v1/jobs/{job['id']}/retry")
    assert ended(http, posted)["status"] == "finished"


def test_a_process_apart_is_ended_when_its_work_is_called_off(service):
    (stop := threading.Event()).set()
    with pytest.raises(DiedError):
        run_apart(service, stop, finishing.sum_up, "job")


def test_summing_up_holds_no_lock_and_a_job_cancelled_meanwhile_gets_no_result(each_service, monkeypatch):
    job, driver, summarise = make_job(each_service, {"rag": RECORDED}), NoWorkers(each_service), finishing.summarise
    waits = []

    def interrupted(*arguments, **options):
        waits.append(look(each_service, job.id).waiting)
        other = threading.Thread(target=each_service.db.persist, args=(lambda session: cancel_job(session, job.id),))
        other.start()
        other.join(120)
        return summarise(*arguments, **options)

    monkeypatch.setattr(finishing, "summarise", interrupted)
    driver.dispatch()
    for unit in units_of(each_service, job.id):
        run_unit(driver, unit.id)
    view = look(each_service, job.id)
    assert (waits, view.status, view.verdict) == (["Waiting for its samples to be summed up."], "cancelled", None)


def test_a_job_with_no_judge_passes_one_that_waits_for_the_judge(service):
    judged = {"rag": RECORDED | {"metrics": ["faithfulness"]}}
    slow, behind = make_job(service, judged), make_job(service, judged)
    service.db.persist(lambda session: session.exec(update(Unit).where(Unit.job_id == slow.id).values(state="running")))
    assert look(service, behind.id).waiting == "Waiting for a worker of the queue 'score' to be started."
    cheap, driver = make_job(service, {"rag": RECORDED}), StandaloneDriver(service)
    driver.start()
    try:
        wait_for(lambda: look(service, cheap.id).verdict and "started" not in look(service, behind.id).waiting)
        assert look(service, behind.id).waiting == "Waiting for the local judge, which is busy with 1 other job."
    finally:
        driver.stop(abort=True)


def test_a_job_with_no_judge_needs_no_free_thread_of_the_queue(service):
    job, driver = make_job(service, {"rag": RECORDED}), NoWorkers(service)
    driver.dispatch()
    start_quick_work(driver, "score")
    try:
        wait_for(lambda: look(service, job.id).verdict)
    finally:
        driver.stop()


def test_a_unit_reads_only_its_own_rows(service, monkeypatch):
    rows = [{"text": "x" * (200_000 if place == 450 else 9), "place": place} for place in range(1000)]
    draft, read, get_json = Draft(service, None), [], blobs.get_json
    paged, whole = draft.store_rows(rows), draft.store(rows)
    monkeypatch.setattr(blobs, "get_json", lambda *arguments: read.append(get_json(*arguments)) or read[-1])
    assert list(inputs.load_rows(service.db, paged, dict)[460:470]) == rows[460:470]
    assert len(json.dumps(read)) < 10_000
    for stored in (inputs.load_rows(service.db, blob_id, dict) for blob_id in (paged, whole)):
        assert (list(stored), len(stored), stored[-1]) == (rows, 1000, rows[-1])


def test_an_idle_service_asks_one_question_a_tick_and_writes_nothing(each_service, monkeypatch):
    run_job(each_service, {"rag": RECORDED})
    Watching(each_service).take(answers(3))
    monkeypatch.setattr("leadline.engine.driver.TICK_SECONDS", 0.01)
    statements, driver = [], StandaloneDriver(each_service)

    @event.listens_for(each_service.db.engine, "after_cursor_execute")
    def note(_, cursor, statement, *__):
        is_write = statement.startswith(("INSERT", "UPDATE", "DELETE")) and cursor.rowcount
        statements.append("write" if is_write else threading.current_thread().name)

    driver.start()
    try:
        wait_for(lambda: statements[-60:] == ["agenda"] * 60)
        assert each_service.db.look(lambda session: without_worker(session, ["ops"])) == []
    finally:
        driver.stop()
    assert "write" not in statements
    wait_for(lambda: each_service.db.look(lambda session: without_worker(session, ["ops"])))


def test_a_full_disk_is_called_that_until_there_is_space_again(service):
    http, pages = TestClient(create_app(NoWorkers(service)), headers=AUTH), 1
    event.listen(service.db.engine, "checkout", lambda raw, *_: raw.execute(f"PRAGMA max_page_count = {pages}"))
    replies = [http.post("/v1/uploads", files={"file": ("a.txt", b"a" * 100_000)}), *map(http.get, ["/readyz"] * 2)]
    assert {(reply.status_code, reply.json()["detail"][:16]) for reply in replies} == {(503, "The disk is full")}
    assert http.get("/v1/jobs").status_code == 200
    pages = 100_000
    assert http.get("/readyz").status_code == 200


@pytest.mark.parametrize(
    "name", ["release\u00a02", "ship 🚢", "👩\u200d💻 \U0001fae9", "می\u200cخواهم", "全角\u3000空白"]
)
def test_ordinary_names_are_taken(service, name):
    assert make_job(service, {"name": name, "rag": RECORDED}).name == name


@pytest.mark.parametrize(
    ("name", "cause"), [("a\tb", r"2 is U\+0009 \(a tab\)"), ("ab\u202e", r"3 is U\+202E \(right-to-left override\)")]
)
def test_a_refused_name_says_which_character_is_at_fault(service, name, cause):
    with pytest.raises(ValueError, match=cause):
        make_job(service, {"name": name, "rag": RECORDED})


def test_samples_that_share_their_values_do_not_share_their_changes():
    compact = Compactor()
    first, second = (compact(RagSample(question_id=n, question="", fingerprint="", scores={"a": 1})) for n in "12")
    assert first.scores is second.scores
    with pytest.raises(TypeError):
        first.scores["a"] = 0
    first.scores |= {"a": 0}
    first.warnings += ["its own"]
    second.model_copy(deep=True).scores["a"] = 0.5
    assert (first.scores, second.scores, second.warnings) == ({"a": 0}, {"a": 1}, [])
