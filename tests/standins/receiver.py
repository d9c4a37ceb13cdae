"""A webhook receiver, which keeps what it accepted, and ways to drive deliveries to it with no waiting."""

import json
import threading

from sqlmodel import update
from standardwebhooks import Webhook as Verifier

from leadline.store.columns import now
from leadline.webhooks import delivering
from leadline.webhooks.control import create_webhooks, specs_of
from leadline.webhooks.events import AlertData, Event
from leadline.webhooks.queue import announce
from leadline.webhooks.spec import WebhookSpec
from leadline.webhooks.tables import Delivery
from leadline.webhooks.views import list_deliveries
from tests.standins.serving import LoopbackServer, Response

OWNER = "mon_1"


class Receiver(LoopbackServer):
    """Answers with each of `replies` (a status or a Response) in turn, then with 200. It waits while `open` is clear.

    `calls` has every try, and `bodies` those that were accepted.
    """

    def __init__(self, *replies, **options):
        super().__init__(**options)
        self.replies, self.bodies = list(replies), []
        self.open = threading.Event()
        self.open.set()

    @property
    def url(self):
        return f"{self.origin}/hook"

    @property
    def types(self):
        return [body["type"] for body in self.bodies]

    def respond(self, call):
        while not self.open.is_set():
            call.wait(0.02)
        reply = self.replies.pop(0) if self.replies else 200
        response = reply if isinstance(reply, Response) else Response(b"", reply)
        if response.status < 300:
            self.bodies.append(call.body)
        return response


def verified(secret, call):
    return Verifier(secret).verify(json.dumps(call.body, separators=(",", ":")), call.headers)


def subscribe(service, url, **spec):
    with service.db.write() as session:
        return create_webhooks(session, OWNER, [*specs_of(session, OWNER), WebhookSpec(url=url, **spec)])[-1]


def alert(state="firing", **fields):
    data = {"alert_id": "alert_1", "name": "support-bot", "metric": "citation_miss_rate", "severity": "critical"}
    return Event(type=f"alert.{state}", data=AlertData(**data | {"message": "Citations are missing."} | fields))


def tell(service, *events):
    with service.db.write() as session:
        for event in events:
            announce(session, OWNER, event)


def send_due(service):
    """Deliver until nothing is due, and see each send through."""
    is_busy = True
    while is_busy:
        before = set(threading.enumerate())
        is_busy = delivering.send_due(service)
        for thread in set(threading.enumerate()) - before:
            if thread.name == "webhook" and thread.is_alive():
                thread.join()


def send_again(service):
    """As if every wait were over."""
    with service.db.write() as session:
        session.exec(update(Delivery).where(Delivery.due_at.is_not(None)).values(due_at=now()))
    send_due(service)


def deliveries(service, webhook):
    """Oldest first."""
    with service.db.read() as session:
        return list_deliveries(session, webhook.id)[0][::-1]
