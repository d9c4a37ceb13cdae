import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlmodel import select, update

from leadline import judges
from leadline.engine.embedded import EmbeddedDriver
from leadline.monitors import control
from leadline.monitors.answers import AnswerFilter, list_answers
from leadline.monitors.tables import AnswerText, Monitor, MonitorTask
from leadline.monitors.tasks import TaskResult, claim
from leadline.service import open_service
from leadline.store.columns import now
from leadline.store.leases import LeaseLostError
from leadline.store.tables import Cached, Outbox
from rag_eval.errors import DataError
from rag_eval.judges.base import Failure, Judgement
from rag_eval.judges.local import lowest_score
from rag_eval.judges.words import WordJudge
from tests.servers import wait_for
from tests.standins.langfuse_server import LangfuseServer
from tests.standins.receiver import Receiver
from tests.standins.traffic import SOURCE, Watching, answers
from workers.ops import run_due


class PlantedJudge(WordJudge):
    """Knows the one planted falsehood. It waits while `open` is clear, and fails while `down` is set."""

    identity = None

    def __init__(self):
        self.identity = {"kind": "local", "model": "planted", "version": "1"}
        self.label = "local (planted)"
        self.seen, self.down, self.open = [], False, threading.Event()
        self.open.set()

    def support(self, exchange, roles, metrics):
        self.seen.append(exchange.answer.id)
        self.open.wait(60)
        if self.down:
            return Judgement(failures={"faithfulness": Failure(kind="judge_refused", message="It answered 500.")})
        return Judgement(scores={"faithfulness": float("bicycle" not in exchange.answer.answer)})


@pytest.fixture
def judge(monkeypatch):
    planted = PlantedJudge()
    monkeypatch.setattr(judges, "make_judge", lambda *_: planted)
    # The judge's daily test has tests of its own.
    monkeypatch.setattr("leadline.monitors.judging._daily_test", lambda *_: None)
    return planted


@pytest.fixture
def langfuse(service, monkeypatch):
    """The stand-in has the service that is set up for it in `.service`."""
    with LangfuseServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        server.service = open_service()
        yield server
        server.service.db.engine.dispose()


def set_all(service, table, **values):
    with service.db.write() as session:
        session.exec(update(table).values(**values))


def work(watching, kind="judge"):
    """One firing of its schedule, seen through."""
    set_all(watching.service, MonitorTask, due_at=now())
    while run_due(EmbeddedDriver(watching.service), kind):
        pass
    watching.take()


def test_ragas_judges_the_sample_and_keeps_no_text_in_the_shared_cache(service, model):
    watching = Watching(service, judge={"url": model.url}, sample_rate=1)
    watching.take(answers(4, "unfaithful", every=2), answers(1, "abstains"), answers(1, contexts=[{"id": "1"}]))
    work(watching)
    view = watching.view
    assert (view.rates["faithfulness"].figure.value, view.judged, view.waiting_for_judge) == (0.5, 4, 0)
    assert view.judge.startswith("RAGAS")
    assert watching.problems["no_context_text"] == 1
    assert not view.duties["judge"].failures
    with service.db.read() as session:
        bad, total = list_answers(
            session, service.settings, session.get(Monitor, watching.id), AnswerFilter(fault="unfaithful")
        )
        assert (total, bad[0].judgement.claims[0].supported) == (2, False)
        assert not session.exec(select(Cached)).all()


def test_a_judge_that_cannot_be_reached_alerts_and_loses_nothing(service, model):
    model.api_key = "another"
    watching = Watching(service, judge={"url": model.url, "api_key": "sk-very-secret"}, sample_rate=1)
    watching.take(answers(3))
    for _ in range(5):
        work(watching)
    assert watching.story == [("firing", "warning", "judge_failures")]
    assert (watching.view.waiting_for_judge, watching.view.judged_today) == (3, 0)
    assert "very-secret" not in str(watching.events)
    model.api_key = None
    work(watching)
    assert (watching.story[1][0], watching.view.judged) == ("resolved", 3)


def test_a_monitors_rubric_and_function_score_its_answers(service, model, monkeypatch):
    def reply(text):
        verdict = {"reason": "So.", "verdict": "fail" if "your fault" in text else "pass"}
        return json.dumps(verdict) if "The rule:" in text else None

    model.reply = reply
    monkeypatch.setenv("LEADLINE_CHECKS", "says_something=builtins:bool")
    checks = [{"name": "kind", "rubric": "Does not blame the customer"}, {"name": "said", "function": "says_something"}]
    watching = Watching(service, checks=checks, judge={"url": model.url}, sample_rate=1)
    watching.take(answers(3), answers(1, answer="Returns are accepted within 30 days, and it is your fault [1]."))
    work(watching)
    rates = watching.view.rates
    assert (rates["kind"].figure.value, rates["said"].figure.value) == (0.75, 1)


def test_a_failed_judgement_is_counted_and_is_never_a_score(service, judge):
    watching, judge.down = Watching(service, sample_rate=1, rules={"judge_failures": 2}), True
    watching.take(answers(2))
    work(watching)
    work(watching)
    assert watching.problems == {"judge_refused": 2}
    assert watching.view.rates["faithfulness"].figure.value is None
    assert watching.story == [("firing", "warning", "judge_failures")]


def test_a_score_within_the_local_judges_error_raises_no_alert_by_default(service, judge):
    watching = Watching(service, sample_rate=1, rules={"min_judged": 20})
    watching.take(answers(17), answers(3, "unfaithful"))
    work(watching)
    assert (watching.view.rates["faithfulness"].figure.value, watching.story) == (0.85, [])
    watching.take(answers(6, "unfaithful"))
    work(watching)
    assert watching.story == [("firing", "warning", "faithfulness")]
    assert watching.events[0]["data"]["threshold"] == lowest_score(0.9)


def test_slipping_faithfulness_fires_and_another_judge_starts_afresh(service, judge):
    watching = Watching(service, sample_rate=1, rules={"min_judged": 20, "faithfulness": 0.9})
    watching.take(answers(20), answers(15, "unfaithful"))
    work(watching)
    assert watching.story == [("firing", severity, "faithfulness") for severity in ("warning", "critical")]
    warning = watching.events[0]["data"]
    assert (warning["value"], warning["threshold"]) == (pytest.approx(20 / 23), 0.9)
    assert warning["low"] < warning["value"] < warning["high"]
    judge.identity["version"] = "2"
    watching.take(answers(2))
    work(watching)
    assert (watching.view.rates["faithfulness"].figure.n, watching.view.alerts) == (2, [])


def test_answers_beside_the_point_fire_though_they_are_faithful(service, judge):
    watching = Watching(service, sample_rate=1, rules={"answer_relevance": 0.7})
    watching.take(answers(5, question="Are returns accepted?"), answers(20, question="Which plans have support?"))
    work(watching)
    assert watching.story == [("firing", "critical", "answer_relevance")]
    assert [watching.view.rates[name].figure.value for name in ("answer_relevance", "faithfulness")] == [0.2, 1]


def test_a_relevance_model_that_cannot_load_holds_up_no_judging(service, judge, monkeypatch):
    tries = []

    def fail(exchange):
        tries.append(exchange)
        raise DataError("cannot load it")

    monkeypatch.setattr(judge, "relevant", fail)
    watching = Watching(service, sample_rate=1, rules={"answer_relevance": 0.7, "judge_failures": 1})
    watching.take(answers(3))
    work(watching)
    assert (watching.problems, watching.view.judged, watching.story, len(tries)) == ({"model_not_loaded": 3}, 3, [], 1)
    assert watching.view.rates["answer_relevance"].figure.value is None


def test_the_sample_depends_on_ids_alone(service, judge):
    rows, samples = answers(100, id=None), []
    rows = [row | {"id": f"fixed-{place}"} for place, row in enumerate(rows)]
    for order in (rows, rows[::-1]):
        watching, judge.seen = Watching(service, sample_rate=0.2), []
        watching.take(order)
        work(watching)
        samples.append(set(judge.seen))
    assert samples[0] == samples[1]
    assert 10 < len(samples[0]) < 30


def test_the_budget_holds_across_workers_and_returns_the_next_day(each_service, judge):
    watching = Watching(each_service, sample_rate=1, daily_budget=5)
    watching.take(answers(12))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [watching] * 4))
    assert len(judge.seen) == len(set(judge.seen)) == watching.view.judged_today == 5
    assert watching.problems == {"over_budget": 7}
    set_all(each_service, Monitor, budget_day="2020-01-01")
    watching.take(answers(2))
    work(watching)
    assert watching.view.judged == 7


def test_the_budget_is_spread_over_the_day_and_an_old_figure_is_not_shown(service, judge, monkeypatch):
    def at(hour):
        monkeypatch.setattr("leadline.monitors.judging.now", lambda: now().replace(hour=hour, minute=0))
        work(watching)
        return watching.view

    watching = Watching(service, sample_rate=1, daily_budget=50, rules={"window": 20})
    watching.take(answers(20))
    assert (at(0).judged, watching.view.status) == (11, "ok")
    watching.take(answers(40, "unfaithful"))
    stale = at(0)
    assert (stale.status, stale.rates["faithfulness"].figure.value) == ("unmeasured", None)
    watching.take(answers(40, "unfaithful"))
    assert (at(12).judged, watching.view.status) == (31, "critical")


def test_text_that_is_gone_and_judging_that_is_turned_off_call_no_judge(service, judge):
    watching = Watching(service, sample_rate=1)
    watching.take(answers(1))
    with service.db.write() as session:
        session.delete(session.exec(select(AnswerText)).one())
    work(watching)
    watching.take(answers(2))
    control.change_monitor(service, watching.id, {"sample_rate": 0})
    work(watching)
    assert (judge.seen, watching.problems, watching.view.waiting_for_judge) == ([], {"expired": 1}, 0)


def test_a_firing_is_claimed_once_never_overlaps_and_outlives_its_worker(each_service):
    watching = Watching(each_service, sample_rate=1, schedule={"cron": "0 3 1 1 *", "timezone": "Asia/Tokyo"})
    set_all(each_service, MonitorTask, due_at=now())
    assert claim(each_service, "judge") is None, "there is nothing to judge"
    watching.take(answers(1))
    assert claim(each_service, "judge") is None
    set_all(each_service, MonitorTask, due_at=now() - timedelta(days=3))
    with ThreadPoolExecutor(4) as pool:
        (first,) = filter(None, pool.map(claim, [each_service] * 4, ["judge"] * 4))
    set_all(each_service, MonitorTask, due_at=now())
    assert claim(each_service, "judge") is None
    set_all(each_service, MonitorTask, held_until=now() - timedelta(seconds=1))
    second = claim(each_service, "judge")
    with pytest.raises(LeaseLostError):
        first.end(TaskResult())
    second.end(TaskResult())
    assert claim(each_service, "judge") is None
    assert watching.view.duties["judge"].due_at.hour == 18


def test_a_citation_alert_is_delivered_while_the_judge_hangs(judge, http):
    judge.open.clear()
    with Receiver() as receiver:
        spec = {"name": "bot", "sample_rate": 1, "daily_budget": 1, "webhooks": [{"url": receiver.url}]}
        path = f"/v1/monitors/{http.post('/v1/monitors', json=spec).json()['id']}"
        http.post(f"{path}/answers", json=answers(5))
        http.post(f"{path}/evaluate")
        wait_for(lambda: judge.seen)
        http.post(f"{path}/answers", json=answers(10, "miss"))
        assert wait_for(lambda: receiver.types) == ["alert.firing"]
        assert http.get(path).json()["duties"]["judge"]["running"]
    judge.open.set()


def observe(langfuse, numbers, answer="It is 30 days [2]."):
    for number in numbers:
        start = now() - timedelta(minutes=5)
        langfuse.observe(f"trace-{number}", f"root-{number}", start, input="Can I send it back?", output=answer)
        langfuse.observe(
            f"trace-{number}", f"find-{number}", start, parent=f"root-{number}", kind="RETRIEVER", output=[SOURCE]
        )


def test_pulled_answers_count_once_through_an_outage_and_alerts_link_to_their_traces(langfuse):
    watching = Watching(langfuse.service, pull={}, rules={"pull_failures": 1})
    observe(langfuse, range(8))
    work(watching, "pull")
    assert watching.story == [("firing", "critical", "citation_miss_rate")]
    assert all(link.startswith(langfuse.origin) for link in watching.events[0]["data"]["examples"])
    observe(langfuse, range(8, 11))
    langfuse.fail("observations", 429, retry_after=600)
    work(watching, "pull")
    assert watching.story[-1] == ("firing", "warning", "pull_failures")
    assert watching.view.duties["pull"].due_at > now() + timedelta(minutes=5)
    work(watching, "pull")
    assert (watching.story[-1], watching.view.answers) == (("resolved", "warning", "pull_failures"), 11)
    control.change_monitor(langfuse.service, watching.id, {"pull": {"lag_seconds": 30}})
    work(watching, "pull")
    assert watching.view.answers == 11
    kinds = langfuse.service.db.look(lambda session: session.exec(select(Outbox.kind)).all())
    assert kinds.count("answer") == 11


def test_a_mapping_that_reads_nothing_does_not_look_healthy(langfuse):
    watching = Watching(langfuse.service, pull={"mapping": {"answer": "$.output.reply"}}, rules={"pull_failures": 1})
    observe(langfuse, range(2))
    work(watching, "pull")
    work(watching, "pull")
    assert watching.problems == {"unmapped": 2}
    assert watching.story == [("firing", "warning", "pull_failures")]


def test_neither_a_harsher_judge_nor_a_language_that_it_cannot_read_raises_an_alert(service, judge, monkeypatch):
    watching = Watching(
        service, sample_rate=1, daily_budget=1000, rules={"min_judged": 20, "faithfulness": "off", "judge_failures": 2}
    )
    unread = Judgement(failures={"faithfulness": Failure(kind="language_unread", message="Not Finnish.")})
    figures = []
    for version, judgement in enumerate([*(Judgement(scores={"faithfulness": each}) for each in (1, 0.6)), unread]):
        judge.identity["version"] = str(version)
        monkeypatch.setattr(judge, "support", lambda *_, given=judgement: given.model_copy(deep=True))
        watching.take(answers(45))
        work(watching)
        figures.append(watching.view.rates["faithfulness"].figure.value)
    assert figures == [1, pytest.approx(0.6), None]
    assert (watching.problems, watching.story) == ({"language_unread": 45}, [])
