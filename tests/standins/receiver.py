"""A webhook receiver, which keeps what it accepted."""

import threading

from tests.standins.serving import LoopbackServer, Response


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
