"""From an event to a receiver on loopback."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlmodel import select, update

from leadline.errors import ConflictError, InputError
from leadline.service import open_service
from leadline.store.columns import now
from leadline.webhooks import control, delivering
from leadline.webhooks.control import check_webhooks, remove_webhooks
from leadline.webhooks.queue import announce
from leadline.webhooks.spec import WebhookSpec, new_secret
from leadline.webhooks.tables import Delivery, Webhook
from leadline.webhooks.views import webhooks_of
from tests.driving import RECORDED, run_job
from tests.servers import wait_for
from tests.standins.receiver import OWNER, Receiver, alert, deliveries, send_again, send_due, subscribe, tell, verified
from tests.standins.serving import Response


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


def states(service, webhook):
    return [delivery.state for delivery in deliveries(service, webhook)]


def test_the_body_is_signed_and_has_the_fixed_keys(each_service, receiver):
    hook = subscribe(each_service, receiver.url)
    tell(each_service, alert(name="büro", value=0.05, threshold=0.02, link="/alerts/1", examples=["/answers/7"]))
    send_due(each_service)
    body = verified(hook.secret, receiver.calls[0])
    assert list(body) == ["type", "timestamp", "data"]
    data = body["data"]
    assert [data[key] for key in ("name", "value", "threshold", "severity")] == ["büro", 0.05, 0.02, "critical"]
    assert (data["link"], data["examples"]) == ("http://127.0.0.1:8080/alerts/1", ["http://127.0.0.1:8080/answers/7"])


def test_nothing_is_sent_for_a_transaction_that_failed(service, receiver):
    hook = subscribe(service, receiver.url)
    with service.db.read() as session:
        announce(session, OWNER, alert())
        session.rollback()
    send_due(service)
    assert (receiver.calls, deliveries(service, hook)) == ([], [])


def test_a_retried_firing_lands_before_its_resolve_and_holds_up_no_other_alert(each_service, receiver):
    receiver.replies = [500, Response(b"", 429, {"Retry-After": "900"})]
    hook = subscribe(each_service, receiver.url)
    tell(each_service, alert(), alert("resolved"))
    send_due(each_service)
    send_again(each_service)
    tell(each_service, alert(alert_id="alert_2"))
    send_due(each_service)
    assert states(each_service, hook) == ["pending", "held", "delivered"]
    first = deliveries(each_service, hook)[0]
    assert first.next_attempt_at - first.attempts[-1].at >= timedelta(seconds=900)

    restarted = open_service()
    send_again(restarted)
    restarted.db.engine.dispose()
    assert receiver.types[1:] == ["alert.firing", "alert.resolved"]
    assert [attempt.status for attempt in deliveries(each_service, hook)[0].attempts] == [500, 429, 200]
    assert [call.headers["webhook-id"] for call in receiver.calls].count(first.id) == 3


def test_workers_side_by_side_send_each_event_once_and_in_order(each_service, receiver):
    hook = subscribe(each_service, receiver.url)

    def work(name):
        for event in (alert(alert_id=name, severity="warning"), alert(alert_id=name), alert("resolved", alert_id=name)):
            tell(each_service, event)
            delivering.send_due(each_service)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "abcd"))
    wait_for(lambda: send_due(each_service) or set(states(each_service, hook)) == {"delivered"})
    for name in "abcd":
        seen = [
            (body["type"], body["data"]["severity"]) for body in receiver.bodies if body["data"]["alert_id"] == name
        ]
        assert seen == [("alert.firing", "warning"), ("alert.firing", "critical"), ("alert.resolved", "critical")]


def test_a_receiver_that_hangs_holds_up_no_other(service, receiver):
    with Receiver() as slow:
        slow.open.clear()
        stuck = subscribe(service, slow.url)
        subscribe(service, receiver.url)
        tell(service, alert(), alert("resolved"))
        wait_for(lambda: delivering.send_due(service) is None or len(receiver.bodies) == 2)
        assert [delivery.attempts for delivery in deliveries(service, stuck)] == [[], []]
        send_again(service)
        assert len(slow.calls) == 1
        slow.open.set()
        wait_for(lambda: send_due(service) or states(service, stuck) == ["delivered"] * 2)
    assert slow.types == receiver.types == ["alert.firing", "alert.resolved"]


def test_a_send_whose_worker_died_is_made_again(service, receiver):
    subscribe(service, receiver.url)
    tell(service, alert())
    with service.db.write() as session:
        session.exec(update(Delivery).values(sending_until=now() + timedelta(minutes=1)))
    send_again(service)
    assert receiver.calls == []
    with service.db.write() as session:
        session.exec(update(Delivery).values(sending_until=now()))
    send_due(service)
    assert receiver.types == ["alert.firing"]


def test_the_resolve_goes_to_exactly_those_who_got_the_firing(service, receiver):
    subscribe(service, receiver.url, min_severity="critical")
    tell(service, alert(alert_id="mild", severity="warning"), alert("resolved", alert_id="mild"))
    tell(service, alert(severity="warning"), alert(), alert("resolved", severity="warning"))
    send_due(service)
    assert [(body["type"], body["data"]["alert_id"]) for body in receiver.bodies] == [
        ("alert.firing", "alert_1"),
        ("alert.resolved", "alert_1"),
    ]


def test_it_gives_up_after_three_days_and_will_not_redeliver_out_of_order(service, receiver):
    receiver.replies = [503]
    hook = subscribe(service, receiver.url)
    tell(service, alert(), alert("resolved"))
    with service.db.write() as session:
        session.exec(update(Delivery).values(queued_at=now() - timedelta(days=3, minutes=1)))
    send_due(service)
    firing, resolved = deliveries(service, hook)
    assert (firing.state, resolved.state) == ("failed", "delivered")
    with pytest.raises(ConflictError, match=f"redeliver {resolved.id}"), service.db.write() as session:
        control.redeliver(session, hook.id, firing.id)


def test_410_disables_it_until_it_is_enabled(each_service, receiver):
    receiver.replies = [410]
    hook = subscribe(each_service, receiver.url)
    tell(each_service, alert(), alert("resolved"))
    send_due(each_service)
    tell(each_service, alert(alert_id="alert_2"))
    send_again(each_service)
    assert (len(receiver.calls), states(each_service, hook)) == (1, ["failed", "failed"])
    resolved = deliveries(each_service, hook)[1]
    with each_service.db.write() as session:
        assert webhooks_of(session, OWNER)[0].disabled_at
        session.get(Webhook, hook.id).disabled_at = None
        control.redeliver(session, hook.id, resolved.id)
    send_due(each_service)
    assert (receiver.types, receiver.calls[-1].headers["webhook-id"]) == (["alert.resolved"], resolved.id)


def test_the_guard_is_asked_when_it_is_made_and_at_each_send(service, receiver):
    hook = subscribe(service, receiver.url)
    service.settings.outbound_hosts = ""
    with pytest.raises(InputError, match=r"webhooks\[0\].url: .*LEADLINE_OUTBOUND_HOSTS"):
        check_webhooks(service, [WebhookSpec(url=receiver.url)])
    tell(service, alert())
    send_due(service)
    assert "LEADLINE_OUTBOUND_HOSTS" in deliveries(service, hook)[0].error
    assert control.send_test(service, hook.id).state == "failed"
    assert receiver.calls == []


def test_a_redirect_is_not_followed(service, receiver):
    with Receiver(Response(b"", 307, {"Location": receiver.url})) as moved:
        tried = control.send_test(service, subscribe(service, moved.url).id)
    assert (tried.state, receiver.calls) == ("failed", [])
    assert "give the final URL" in tried.error


@pytest.mark.parametrize(
    ("path", "spec"),
    [
        ("/services/T01/B01/s3cr3t", {"format": "slack"}),
        ("/v2/enqueue", {"format": "pagerduty", "routing_key": "s3cr3t"}),
        ("/hook?token=s3cr3t", {}),
    ],
)
def test_secrets_stay_out_of_replies_and_logs_even_when_the_receiver_repeats_them(
    service, receiver, caplog, path, spec
):
    receiver.replies = [Response(b"no such thing:\0 s3cr3t \xff", 404)]
    hook = subscribe(service, receiver.origin + path, **spec)
    tell(service, alert())
    send_due(service)
    with service.db.read() as session:
        shown = (
            f"{hook} {webhooks_of(session, OWNER)} {deliveries(service, hook)} {session.exec(select(Delivery)).all()}"
        )
    assert "404: no such thing: ***" in caplog.text
    assert "s3cr3t" not in shown + caplog.text
    assert hook.secret not in shown + caplog.text


def test_removing_resolves_what_is_firing_and_then_forgets_the_secrets(each_service, receiver):
    subscribe(each_service, receiver.url)
    tell(each_service, alert())
    with each_service.db.write() as session:
        remove_webhooks(session, OWNER)
    tell(each_service, alert(alert_id="late"))
    send_due(each_service)
    assert receiver.types == ["alert.firing", "alert.resolved"]
    with each_service.db.read() as session:
        assert session.exec(select(Webhook)).all() == []


def test_a_job_tells_of_its_end_and_does_not_show_its_webhooks(service, receiver):
    secret = new_secret()
    service.settings.outbound_hosts = ""
    job = run_job(service, {"rag": RECORDED, "webhooks": [{"url": receiver.url, "secret": secret}]})
    wait_for(lambda: send_due(service) or receiver.bodies)
    body = verified(secret, receiver.calls[0])
    assert (body["type"], body["data"]["job_id"], body["data"]["verdict"]) == ("job.finished", job.id, job.verdict)
    assert secret not in job.model_dump_json()
    assert receiver.url not in job.model_dump_json()
