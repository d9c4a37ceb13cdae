"""A monitor in a service of real processes: an API, Redis, and a Celery worker on the `ops` queue."""

import httpx
import pytest

from tests.driving import AUTH, KEY
from tests.servers import wait_for
from tests.standins.receiver import Receiver, verified
from tests.standins.traffic import answers

pytestmark = pytest.mark.slow


def test_an_ops_worker_fires_and_resolves_an_alert_on_pushed_answers(redis, processes):
    with Receiver() as receiver:
        environment = {
            "LEADLINE_HOME": "home",
            "LEADLINE_BROKER_URL": redis.url,
            "LEADLINE_API_KEY": KEY,
            "LEADLINE_OUTBOUND_HOSTS": "127.0.0.1",
        }
        api = processes.serve(**environment)

        def post(path, body):
            return httpx.post(f"{api.url}/v1/monitors{path}", json=body, headers=AUTH).raise_for_status().json()

        def told(count):
            wait_for(lambda: len(receiver.bodies) >= count or worker.poll() is not None, what="the webhook")
            assert worker.poll() is None, worker.log.read_text()
            return [(body["type"], body["data"]["severity"], body["data"]["metric"]) for body in receiver.bodies]

        hook = {"url": receiver.url, "min_severity": "critical"}
        monitor = post("", {"name": "support-bot", "sample_rate": 0, "webhooks": [hook]})
        assert post(f"/{monitor['id']}/answers", answers(100, "miss", every=5))["accepted"] == 100
        # With a broker, the API runs no rules and sends no webhooks.
        assert httpx.get(f"{api.url}/v1/alerts", headers=AUTH).json()["items"] == []
        worker = processes.start("worker", "--queue", "ops", **environment)
        assert told(1) == [("alert.firing", "critical", "citation_miss_rate")]
        assert "Taking units from ops" in worker.log.read_text()
        assert verified(monitor["webhooks"][0]["secret"], receiver.calls[0])["data"]["value"] > 0.02

        post(f"/{monitor['id']}/answers", answers(600))
        assert told(2)[1:] == [("alert.resolved", "critical", "citation_miss_rate")]
