"""What the pages of monitors, alerts and schedules say when someone on call comes to them."""

from datetime import timedelta

import pytest

from leadline import alerts
from leadline.alerts import Finding, get_alert
from leadline.monitors.control import change_monitor
from leadline.monitors.tables import get_monitor
from leadline.schedules.control import claim_runs, start_run
from leadline.store.columns import now
from tests.api.web.test_pages import signed_in
from tests.driving import AUTH, ruler_job, run_job
from tests.servers import free_port
from tests.standins.receiver import Receiver, send_due
from tests.standins.traffic import Watching, answers

SMALL = {"window": 100, "min_answers": 50}


@pytest.fixture
def visitor(service):
    return signed_in(service)


def page_of(watching, severity="critical", rule=None):
    found = (alert for alert in watching.view.alerts if alert.severity == severity and rule in (None, alert.rule))
    return f"/alerts/{next(found).id}"


def test_a_firing_alert_and_its_deliveries_outlast_newer_ones_and_a_patch(service, visitor):
    with Receiver() as receiver:
        hooks = [{"url": receiver.url}]
        watching = Watching(service, webhooks=hooks)
        watching.take(answers(20, "miss"))
        send_due(service)
    with service.db.write() as session:
        monitor, finding = get_monitor(session, watching.id, lock=True), Finding(metric="other", message="Other.")
        for _ in range(51):
            alerts.fire(session, monitor, "other", "warning", finding)
            alerts.resolve(session, alerts.open_alerts(session, monitor.id, "other")[0], finding)
    change_monitor(service, watching.id, {"webhooks": hooks})
    Watching(service, name="newer and healthy")
    assert visitor.read("/alerts").select_one("#alerts tr a")["href"] == page_of(watching)
    assert visitor.read("/monitors").select_one("#monitors tr a").text == "support-bot"
    (sent,) = visitor.read(page_of(watching)).select(".sent tr")
    assert "Delivered" in sent.text


def test_a_line_that_is_moved_and_still_crossed_keeps_its_alerts_open(service, visitor):
    watching = Watching(service)
    watching.take(answers(400, "miss", every=8))
    before = page_of(watching)
    change_monitor(service, watching.id, {"rules": {"citation_miss_rate": 0.03}})
    assert (watching.view.status, page_of(watching)) == ("critical", before)
    assert "over the threshold of 3.00%" in visitor.read(before).text
    assert [state for state, *_ in watching.story] == ["firing"] * 2
    change_monitor(service, watching.id, {"rules": {"citation_miss_rate": 0.3}})
    assert watching.view.status == "ok"
    conclusion = visitor.read(before).select_one(".conclusion")
    assert (conclusion.h2.text.strip(), "The rule was changed" in conclusion.text) == ("Closed", True)
    assert "Closed" in visitor.read("/alerts").select_one("#alerts td").text


def test_a_failing_webhook_is_marked_wherever_its_monitor_is(service, visitor):
    watching = Watching(service, webhooks=[{"url": f"http://127.0.0.1:{free_port()}/"}])
    watching.take(answers(20, "miss"))
    send_due(service)
    assert "Webhook failing" in visitor.read("/monitors").text
    assert "1 webhook failing" in visitor.read(f"/monitors/{watching.id}").select_one(".notice.fail").text
    assert visitor.read(page_of(watching)).select_one(".sent .fail").text.strip() == "Retrying"


def test_each_button_ends_the_mute_that_it_stands_beside(service, visitor):
    watching = Watching(service)
    here = f"/monitors/{watching.id}"
    visitor.submit(here, f"{here}/mute", minutes="60")
    visitor.submit(here, f"{here}/mute", minutes="480", rule="faithfulness")
    watching.take(answers(20, "miss"))
    alert = page_of(watching)
    assert (watching.story, visitor.read("/monitors").select_one("#monitors .tag").text) == ([], "muted")
    assert visitor.read("/alerts").select_one("#alerts .tag").text == "muted"
    assert "Muted until" not in visitor.submit(alert, f"{alert}/mute", minutes="0").text
    assert watching.story == [("firing", "critical", "citation_miss_rate")]
    assert "all but citation miss rate" in visitor.read(here).text
    visitor.submit(here, f"{here}/mute", minutes="0", rule="all")
    assert list(watching.view.mutes) == ["faithfulness"]
    assert visitor.read("/monitors").select_one("#monitors .tag").text == "muted in part"


@pytest.mark.parametrize(
    ("kind", "fields", "mark"),
    [("uncited", {}, "Uncited"), ("abstains", {}, "Refusal"), ("good", {"latency_ms": 30_000}, "Slow")],
)
def test_an_alert_leads_to_the_answers_that_raised_it(service, visitor, kind, fields, mark):
    watching = Watching(service, rules=SMALL)
    watching.take(answers(100, latency_ms=900), answers(40, kind, tags=["returns"], **fields))
    *examples, rest = visitor.read(page_of(watching)).select(".columns a")
    facts = visitor.read(examples[0]["href"]).select_one(".facts").text
    assert mark in facts and "returns" in facts
    assert visitor.read(rest["href"]).h1.text.startswith("40 answers")


def test_a_stratums_alert_charts_the_stratum_though_its_clock_runs_ahead(service, visitor):
    watching, ahead = Watching(service), (now() + timedelta(hours=5)).isoformat()
    for _ in range(12):
        watching.take(answers(99, timestamp=ahead), answers(1, "miss", tags=["rare"], timestamp=ahead))
    alert = page_of(watching)
    change_monitor(service, watching.id, {"rules": {"citation_miss_rate": "off"}})
    card = visitor.read(alert).select_one(".chart").find_parent("section")
    assert "tag:rare" in card.h3.text
    assert "100.00%" in str(card)


def test_a_schedules_alert_has_a_page_and_running_it_twice_makes_one_run(service, visitor, model):

    spec = {"name": "nightly", "cron": "0 3 * * *", "job": ruler_job(model)}
    here = visitor.post("/v1/schedules", json=spec, headers=AUTH).headers["location"].removeprefix("/v1")
    assert [visitor.submit(here, f"{here}/run").text.count("by hand") for _ in range(2)] == [1, 1]
    model.api_key = "another"
    start_run(service, claim_runs(service, [], 1, now())[0])
    alert_id = visitor.get(f"/v1{here}", headers=AUTH).json()["alert"]["alert_id"]
    assert "could not start" in visitor.read(f"/alerts/{alert_id}").text
    assert visitor.get(f"/v1/alerts/{alert_id}", headers=AUTH).json()["metric"] == "run_not_started"
    with service.db.write() as session:
        alerts.resolve(
            session, get_alert(session, alert_id), Finding(metric="run", message="The latest run is healthy.")
        )
    assert visitor.read(f"/alerts/{alert_id}").select_one(".conclusion .large").text == "The latest run is healthy."


def test_a_bad_answer_becomes_a_test_question_with_its_conversation(each_service):
    visitor, watching = signed_in(each_service), Watching(each_service)
    history = [{"role": "user", "content": "I bought a lamp."}, {"role": "assistant", "content": "Good choice."}]
    asked = "And if " + "it is very, " * 40 + "old?"
    watching.take(answers(1, "miss", id="a/1", question=asked, history=history), answers(1))
    monitor, here = f"/monitors/{watching.id}", f"/monitors/{watching.id}/answers/a%2F1"
    shown = visitor.read(here)
    assert "I bought a lamp." in shown.select_one("#history").text and shown.select_one("#question p").text == asked
    assert "one of your test questions" in visitor.press(here, "Add it", answer="30\r\ndays").text
    (listed,) = visitor.read(f"{monitor}/answers?promoted=true").select(".list tr")
    assert listed.select_one(".tag").text == "test question"
    written = visitor.get(visitor.read(monitor).select_one("a[href$=jsonl]")["href"]).json()
    assert (written["question"], written["answer"], written["history"]) == (asked, "30\ndays", history)
    assert "Make it a test question" in visitor.press(here, "Remove it").text
    assert visitor.get(f"{monitor}/questions.jsonl").text == ""


def test_an_answer_with_two_faults_is_under_both_tabs(each_service):
    visitor, watching = signed_in(each_service), Watching(each_service)
    watching.take(answers(1, "miss", id="both"), answers(1, "miss"), answers(1, id="one"))
    here = f"/monitors/{watching.id}/answers"
    for key in ("both", "one"):
        visitor.press(f"{here}/{key}", "Not faithful")
    listed = visitor.read(f"{here}?fault=unfaithful").select(".list td:first-child")
    assert [cell.text.split() for cell in listed] == [["Unfaithful"], ["Citation", "miss", "Unfaithful"]]
    assert visitor.read(f"{here}?fault=citation_miss").h1.text == "2 answers"


def test_a_rule_that_is_muted_for_an_hour_is_heard_after_it_whatever_the_rest(service, visitor, monkeypatch):
    watching = Watching(service)
    here = f"/monitors/{watching.id}"
    visitor.submit(here, f"{here}/mute", minutes="10080")
    watching.take(answers(20, "miss"))
    alert = page_of(watching)
    assert "because its rule was muted" in visitor.read(alert).select_one("#deliveries").text
    for minutes in ("0", "60"):
        visitor.submit(alert, f"{alert}/mute", minutes=minutes)
    assert watching.view.alerts[0].muted_until < now() + timedelta(minutes=61)
    monkeypatch.setattr("leadline.alerts.now", lambda: now() + timedelta(hours=2))
    assert (watching.view.alerts[0].muted_until, list(watching.view.mutes)) == (None, ["all"])


def test_a_jobs_own_webhook_is_on_its_page_and_a_disabled_one_says_why(service, visitor, model):
    with Receiver(410) as receiver:
        job = run_job(service, ruler_job(model, samples=1) | {"webhooks": [{"url": receiver.url}]})
        send_due(service)
    shown = visitor.read(f"/jobs/{job.id}")
    assert "webhook of this job is failing" in shown.select_one(".notice.fail").text
    assert "/enable turns it on again" in shown.select_one("#deliveries").text
    assert "Webhook failing" in visitor.read("/jobs").text


def chart_of(page):
    """Each dot's value, and the place among them of each mark."""
    chart = page.select_one(".chart")
    dots = {dot.circle["cx"]: float(dot.title.text.split()[1].rstrip("%")) for dot in chart.select(".dot")}
    return list(dots.values()), [list(dots).index(mark["x1"]) for mark in chart.select(".upright")]


def test_an_alert_shows_todays_rate_and_its_chart_falls_after_a_rollback(service, visitor):
    watching = Watching(service)
    watching.take(answers(300, release="v1") + answers(100, "miss", every=2, release="v2"))
    alert = page_of(watching)
    with service.db.write() as session:
        row = get_alert(session, alert.rpartition("/")[2])
        row.finding = row.finding | {"stratum": "release:v2"}
    watching.take(answers(101, release="v1"))
    now_is = f"It is now {watching.view.rates['citation_miss_rate'].figure.value:.2%}"
    assert all(now_is in visitor.read(path).text for path in (alert, "/alerts", f"/monitors/{watching.id}"))
    # The last answer, alone in its hundred, makes no step of its own.
    assert (
        chart_of(visitor.read(alert)) == chart_of(visitor.read(f"/monitors/{watching.id}")) == ([0, 0, 0, 50, 0], [3])
    )


def test_a_long_incident_keeps_its_rise(service, visitor, monkeypatch):
    monkeypatch.setattr("leadline.monitors.trend._STRETCH", 300)
    watching = Watching(service)
    watching.take(answers(100), answers(800, "miss", every=2))
    assert chart_of(visitor.read(page_of(watching))) == ([0, *[50] * 5], [1])
