import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlmodel import func, select, update

from leadline import outbox
from leadline.alerts import EVERY_RULE
from leadline.config.settings import load_settings
from leadline.errors import InputError
from leadline.monitors import control, ingest
from leadline.monitors.answers import view_answer
from leadline.monitors.erasing import expire_text
from leadline.monitors.evaluate import DUE, mute
from leadline.monitors.tables import AnswerText, Monitor, MonitorAnswer, get_monitor
from leadline.monitors.trend import read_trend
from leadline.store.columns import now
from leadline.store.tables import Outbox
from tests.standins.traffic import SOURCE, Watching, answers

MISS = "citation_miss_rate"
SMALL = {"window": 100, "min_answers": 50}


def change(watching, action, *arguments):
    with watching.service.db.write() as session:
        action(session, watching.id, *arguments)


def test_alerts_do_not_depend_on_batch_sizes_or_on_how_often_rules_run(service):
    rows = answers(120, tags=["a"]) + answers(60, "miss", every=3, tags=["b"]) + answers(200, tags=["a"])
    rows = [row | {"timestamp": 1_700_000_000 + place} for place, row in enumerate(rows)]
    told = []
    for size in (len(rows), 7):
        watching = Watching(service, rules=SMALL)
        for first in range(0, len(rows), size):
            watching.take(rows[first : first + size])
        figures = ("severity", "message", "value", "low", "high", "n", "window", "since", "worst_stratum")
        told.append([[event["data"][key] for key in figures] for event in watching.events])
        assert [state for state, *_ in watching.story] == ["firing", "firing", "resolved", "resolved"]
    assert told[0] == told[1]


def test_an_alert_says_where_the_bad_answers_gather_and_names_no_answer(service):
    watching = Watching(service, rules=SMALL)
    watching.take(answers(100, tags=["a"]))
    for _ in range(10):
        watching.take(answers(1, "miss", tags=["b"]), answers(9, tags=["a"]))
    message = watching.events[-1]["data"]["message"]
    assert re.search(r"(\d+) of the \1 answers with the tag `b` are bad, against 0 of the other \d+\.$", message)


def test_figures_count_what_applies_and_cluster_an_answers_citations(service):
    watching = Watching(service)
    burst = answers(1, citations=[{"context": "9"}] * 10, corpus_size=5000)
    unrecorded = [{"id": "bare", "answer": "It is so [1]."}]
    watching.take(answers(90), burst, answers(4, "uncited"), answers(3, "abstains"), answers(2, "empty"), unrecorded)
    view = watching.view
    figures = {metric: (rate.figure.value, rate.figure.n) for metric, rate in view.rates.items() if rate.answers}
    assert figures == {
        MISS: (0.1, 100),
        "uncited_rate": (pytest.approx(6 / 98), 98),
        "abstention_rate": (pytest.approx(3 / 101), 101),
        "empty_context_rate": (0.02, 100),
        "repeat_rate": (0, 98),
    }
    assert view.rates[MISS].figure.low < 0.04, "ten independent misses would give 0.055"
    assert view.strata["corpus_size"]["1,000 to 9,999"][MISS].value == 1
    assert view.status == "warming_up"
    (point,) = service.db.look(lambda session: read_trend(session, get_monitor(session, watching.id), points=1))
    assert point.rates == {metric: rate.figure for metric, rate in view.rates.items()}


def test_a_system_that_never_cites_does_not_look_healthy(service):
    watching = Watching(service, rules=SMALL)
    watching.take(answers(150, "uncited"))
    assert watching.view.status == "unmeasured"


@pytest.mark.parametrize(
    ("kind", "metric"), [("uncited", "uncited_rate"), ("abstains", "abstention_rate"), ("empty", "empty_context_rate")]
)
def test_a_rate_that_rises_from_its_baseline_fires_until_it_is_learned_again(service, kind, metric):
    watching = Watching(service, rules=SMALL)
    watching.take(answers(200, kind, every=10))
    assert not watching.story
    watching.take(answers(100, kind, every=2) + answers(20, kind))
    assert ("firing", "critical", metric) in watching.story
    control.relearn_baselines(service, watching.id)
    watching.take(answers(200, kind, every=2))
    assert not watching.view.alerts


def test_two_rules_on_one_rate_raise_each_severity_once_between_them(service):
    watching = Watching(service, rules=SMALL | {"uncited_rate": 0.1})
    watching.take(answers(100), answers(100, "uncited"))
    assert sorted(watching.story) == [("firing", severity, "uncited_rate") for severity in ("critical", "warning")]
    control.change_monitor(service, watching.id, {"rules": {"uncited_rise": "off"}})
    watching.take(answers(20, "uncited"))
    assert [alert.rule for alert in watching.view.alerts] == ["uncited_rate"] * 2


def test_a_mute_holds_back_new_alerts_but_not_the_end_of_one_that_was_told(service):
    watching = Watching(service, rules={"window": 100})
    change(watching, mute, MISS, 60)
    watching.take(answers(10, "miss"))
    assert not watching.story
    assert watching.view.alerts[0].muted_until
    change(watching, mute, MISS, 0)
    change(watching, mute, EVERY_RULE, 60)
    watching.take(answers(250))
    assert watching.story == [("firing", "critical", MISS), ("resolved", "critical", MISS)]


def test_silence_fires_once_and_resolves_with_the_next_answer(each_service):
    watching = Watching(each_service, rules={"silence_minutes": 10})
    assert not each_service.db.look(lambda session: session.exec(DUE, params={"now": now()}).all())
    assert timedelta(minutes=9) < each_service.db.look(lambda s: get_monitor(s, watching.id)).check_at - now()
    with each_service.db.write() as session:
        session.exec(update(Monitor).values(created_at=now() - timedelta(minutes=11)))
    watching.take()
    watching.take()
    assert watching.events[0]["data"]["value"] == pytest.approx(11, abs=1)
    watching.take(answers(1))
    assert watching.story == [(state, "critical", "silence_minutes") for state in ("firing", "resolved")]


def test_changing_a_rule_closes_its_alerts_and_no_others(service):
    watching = Watching(service, rules={"quote_miss_rate": 0.02})
    watching.take(answers(20, "miss"))
    control.change_monitor(service, watching.id, {"rules": {MISS: "off"}})
    assert [alert.rule for alert in watching.view.alerts] == ["quote_miss_rate"]
    assert watching.story[-1] == ("resolved", "critical", MISS)
    assert watching.events[-1]["data"]["value"] is None


def test_pushes_and_evaluations_side_by_side_count_each_answer_and_alert_once(each_service):
    watching, rows = Watching(each_service), answers(400, "miss", every=4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(watching.take, [rows[first : first + 100] for first in range(0, 400, 50)]))
    assert (watching.view.answers, watching.view.rates[MISS].figure.value) == (400, 0.25)
    assert watching.story == [("firing", "critical", MISS), ("firing", "warning", MISS)]
    with each_service.db.write() as session:
        control.delete_monitor(session, watching.id)
    assert [state for state, *_ in watching.story[2:]] == ["resolved", "resolved"]
    assert (
        each_service.db.look(lambda session: session.exec(select(func.count()).select_from(MonitorAnswer)).one()) == 0
    )


def test_retention_removes_text_and_keeps_the_figures(each_service):
    brief, usual = Watching(each_service, retention_days=1), Watching(each_service)
    rows = answers(10, "miss")
    for watching in (brief, usual):
        watching.take(rows)
    with each_service.db.write() as session:
        outbox.add(session, "answer", brief.id, {"answer": rows[0]})
        for age in (AnswerText.received_at, Outbox.created_at):
            session.exec(update(age.class_).values({age: now() - timedelta(days=2)}))
    before = brief.view
    assert not expire_text(each_service, 30)
    brief.take(rows)
    assert brief.view == before
    with each_service.db.read() as session:
        gone, kept = (
            view_answer(session, each_service.settings, get_monitor(session, w.id), rows[0]["id"])
            for w in (brief, usual)
        )
        assert not session.exec(select(Outbox)).all()
    assert (gone.answer, gone.citations, gone.scores) == (None, None, kept.scores)
    assert kept.answer.question == "Can I send it back?"


def test_a_bad_retention_setting_is_named(monkeypatch):
    monkeypatch.setenv("LEADLINE_RETENTION_DAYS", "a month")
    with pytest.raises(InputError, match="LEADLINE_RETENTION_DAYS"):
        load_settings()


def test_a_system_that_stops_sending_its_contexts_does_not_look_healthy(service):
    watching = Watching(service, rules=SMALL)
    watching.take(answers(100))
    assert watching.view.status == "ok"
    watching.take(answers(150, contexts=None))
    assert (watching.view.status, watching.problems) == ("unmeasured", {"uncheckable": 150})
    watching.take(answers(1))
    assert watching.view.status == "ok"


def test_citations_that_can_no_longer_be_checked_raise_a_warning(service):
    watching = Watching(service, rules=SMALL | {"unchecked_answers": 20})
    watching.take(answers(30, contexts=None) + answers(1) + answers(19, contexts=None))
    assert watching.view.alerts == []
    watching.take(answers(1, contexts=None))
    assert [(alert.rule, alert.finding.figure.value) for alert in watching.view.alerts] == [("unchecked_answers", 20)]
    watching.take(answers(1))
    assert watching.view.alerts == []


def test_identical_slow_answers_are_critical_from_the_first_day(service):
    watching = Watching(service)
    watching.take([row | {"question": f"What is {row['id']}?"} for row in answers(300, latency_ms=30_000)])
    assert {metric for _, severity, metric in watching.story if severity == "critical"} == {"repeat_rate", "slow_rate"}
    assert any("latency is over 20,000 ms" in alert.finding.message for alert in watching.view.alerts)


@pytest.mark.parametrize(("usage", "metric"), [("cost", "costly_rate"), ("prompt_tokens", "long_rate")])
def test_spending_is_held_to_its_own_baseline(service, usage, metric):
    watching = Watching(service)
    watching.take(answers(300, usage={usage: 100}), answers(50, usage={usage: 140}))
    assert watching.story == []
    watching.take(answers(40, usage={usage: 200}))
    assert watching.story == [("firing", "critical", metric)]
    control.relearn_baselines(service, watching.id)
    watching.take(answers(400, usage={usage: 200}))
    assert watching.view.status == "ok"


@pytest.mark.parametrize("known", ["a", 7])
def test_an_id_that_is_known_costs_no_checking(service, monkeypatch, known):
    watching = Watching(service)
    watching.take(answers(1, id=known))
    monkeypatch.setattr(ingest, "check_answer", None)
    assert ingest.push_answers(service, watching.id, answers(1, id=known)).duplicates == 1


def test_a_rows_own_id_makes_it_no_duplicate_where_the_id_is_mapped(service):
    watching = Watching(service, fields={"id": "$.message"})
    rows = [answers(1, id=1, message=number)[0] for number in (1, 2, 3, 3)]
    receipt = ingest.push_answers(service, watching.id, rows)
    assert (receipt.accepted, receipt.duplicates) == (3, 1)


WRONG_SOURCE = {"answer": 'Yes [2: "accepted within 30 days"].', "contexts": [SOURCE, "Lockers are grey."]}


@pytest.mark.parametrize(
    ("bad", "metric"),
    [
        ({"answer": "I don't know."}, "abstention_rate"),
        ({"answer": "Returns are accepted within 30 days."}, "uncited_rate"),
        (WRONG_SOURCE, "wrong_source_rate"),
    ],
)
def test_traffic_that_is_bad_from_its_first_answer_does_not_become_the_baseline(service, bad, metric):
    watching = Watching(service, rules=SMALL)
    watching.take([row | (bad if place % 5 else {}) for place, row in enumerate(answers(100))])
    assert ("firing", "critical", metric) in watching.story


def test_no_ceiling_holds_a_system_that_need_not_cite_or_a_tag_that_is_rightly_refused(service):
    watching = Watching(service, rules=SMALL)
    passing = answers(1, answer="According to passage 1, it is 30 days (Passage 1).")[0]
    for turn in range(8):
        watching.take(answers(15, "uncited"), answers(5, "abstains", tags=["legal"]), [passing | {"id": f"p{turn}"}])
    assert not watching.story


@pytest.mark.parametrize("comes_back", [False, True])
def test_an_alert_on_a_tag_is_resolved_only_by_answers_with_that_tag(service, comes_back):
    watching = Watching(service, rules=SMALL)
    watching.take(answers(100, tags=["usual"]), answers(30, "miss", tags=["billing"]))
    watching.take(answers(300, tags=["billing" if comes_back else "usual"]))
    ends = [event["data"] for event in watching.events if event["type"] == "alert.resolved"]
    assert len(ends) == 2
    for end in ends:
        assert (end["value"] is None, "tag: billing have come" in end["message"]) == (not comes_back, not comes_back)
