import zlib

from sqlmodel import select

from leadline.engine.jobs.control import retry_job
from leadline.evaluations.ruler.run import remake_sample
from leadline.store.tables import Job, Sample
from tests.driving import TRIAL, finish, ruler_job, run_job

TASKS = ["niah_multikey_2", "niah_single_2"]
ONLY_FLOOR = {"depth_gap": "off", **TRIAL}


def fast_job(model, samples=4, **ruler):
    return ruler_job(model, mode="fast", tasks=TASKS, samples=samples, **ruler)


def small_rounds(monkeypatch):
    monkeypatch.setattr("leadline.evaluations.ruler.fast.schedule._FIRST_ROUND", 10)


def test_questions_share_a_cached_haystack_and_the_result_is_labelled(service, model):
    job = run_job(service, fast_job(model, samples=6))
    assert (job.ruler.mode, job.ruler.standing, job.ruler.lengths[0].score.n) == ("fast", None, 12)
    assert job.ruler.labels[0].startswith("Fast mode")
    assert not [warning for warning in job.warnings if "caching" in warning]
    with service.db.read() as session:
        stored = session.get(Job, job.id)
        first, second = (session.get(Sample, (job.id, f"ruler:niah_multikey_2:2048:{n}")) for n in (2, 3))
    assert first.facts["haystack"] == second.facts["haystack"] == 1
    assert first.facts["usage"]["cached_tokens"] < 100 < 1700 < second.facts["usage"]["cached_tokens"]
    assert remake_sample(service, stored, second).digest == second.facts["digest"]
    sessions = [call.headers["x-session-id"] for call in model.calls if "x-session-id" in call.headers]
    assert (len(sessions), len(set(sessions))) == (12, 9)


def test_it_says_when_the_server_shows_no_caching(service, model):
    model.caches = False
    assert any("shows no caching" in warning for warning in run_job(service, fast_job(model, samples=5)).warnings)


def test_rounds_go_on_until_decided_and_a_retry_gives_the_clean_result(each_service, model, monkeypatch):
    small_rounds(monkeypatch)
    model.reply = lambda text: "no" if zlib.crc32(text.encode()) % 4 == 0 and len(text) > 2000 else None
    data = fast_job(model, samples=16) | {"gate": {"ruler_floor": 45, **ONLY_FLOOR}}
    clean = run_job(each_service, data)
    (floor,) = clean.checks
    assert floor.n > 15
    assert floor.decided == (floor.low > 45)
    assert (floor.low, floor.high) == (clean.ruler.lengths[0].score.low, clean.ruler.lengths[0].score.high)

    respond, unlucky = model.respond, model.requests[-floor.n]["messages"]
    model.respond = lambda call: (
        model._error(400, "No.") if call.body and call.body.get("messages") == unlucky else respond(call)
    )
    broken = run_job(each_service, data)
    assert broken.checks[0].outcome == "unmeasured"
    model.respond = respond
    with each_service.db.write() as session:
        retry_job(session, broken.id, foreground=False)
    assert finish(each_service, broken.id).ruler == clean.ruler


def test_only_a_strict_gate_lets_a_comparison_hold_the_run_open(service, model, monkeypatch):
    small_rounds(monkeypatch)
    data = ruler_job(model, mode="fast", tasks=["niah_single_2"], samples=14)
    usual, strict = (
        run_job(service, data | {"gate": {"ruler_floor": 40, "strict": on, **TRIAL}}) for on in (False, True)
    )
    assert (usual.checks[0].n, usual.verdict) == (10, "ship")
    assert (strict.checks[0].n, strict.verdict) == (14, "inconclusive")


def test_lengths_are_searched_and_those_left_out_are_named(service, model):
    model.blind = lambda length, depth: length > 1700
    data = ruler_job(model, mode="fast", tasks=["niah_single_2"], lengths=[768, "1K", 1536, "2K"])
    job = run_job(service, data)
    assert [row.length for row in job.ruler.lengths] == [1024, 1536, 2048]
    assert job.ruler.effective_length == 1536
    assert any(note.startswith("RULER at 768:") for note in job.not_tested)
    assert service.db.look(lambda session: session.exec(select(Sample).where(Sample.length == 768)).first()) is None


def test_a_run_asks_its_baselines_prompts_until_the_drop_is_decided(service, model, monkeypatch):
    small_rounds(monkeypatch)
    whole = ruler_job(model, tasks=["niah_multikey_2"], samples=40, seed=7, lengths=["1K"]) | {"context_length": "1K"}
    baseline = run_job(service, whole)
    fast = whole | {"baseline": baseline.id, "ruler": {"tasks": ["niah_multikey_2"], "lengths": ["1K"], "mode": "fast"}}

    def drop(limit):
        job = run_job(service, fast | {"gate": {"ruler_floor": "off", "ruler_drop": limit, **ONLY_FLOOR}})
        assert job.comparison.ruler[0].paired
        return job.checks[0], any("too small to decide" in warning for warning in job.warnings)

    (wide, is_small), (narrow, is_too_small) = drop(20), drop(1)
    assert (wide.name, wide.value, wide.decided, is_small) == ("ruler_drop", 0, True, False)
    assert 10 < wide.n < 30
    assert (narrow.n, narrow.decided, is_too_small) == (40, False, True)
