"""Sends fewer requests at once to a server that is overloaded, and more again as it recovers.

The user's `concurrency` is held elsewhere, over all workers. This only ever goes below it, in one process.
"""

import math
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from leadline.models.base import ModelError

# A reply that takes this many times the best for its size spent most of that time behind other requests.
_QUEUED = 4
_NOTICEABLE_SECONDS = 1.0
# One being served and one ready behind it, so that the server is never idle on our account.
_LEAST_WHEN_QUEUED = 2


class Pace:
    def __init__(self) -> None:
        self.limit = math.inf
        self._in_flight = self._cuts = 0
        self._best: dict[Hashable, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, stop: threading.Event) -> Iterator[int]:
        """Wait for room. Gives the ticket for `refused`."""
        with self._changed:
            while self._in_flight + 1 > self.limit:
                if stop.is_set():
                    raise ModelError("stopped", "the request was stopped")
                self._changed.wait(0.1)
            self._in_flight += 1
            ticket = self._cuts
        try:
            yield ticket
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def refused(self, ticket: int) -> None:
        """Halve the limit, once for all the requests that were in flight together."""
        with self._changed:
            if ticket == self._cuts:
                self._cuts += 1
                self.limit = max(min(self.limit, self._in_flight) / 2, 1)

    def served(self) -> None:
        with self._changed:
            self.limit += 1 / self.limit

    def timed(self, computed_tokens: int, written_tokens: int, seconds: float) -> None:
        """Give up one place if this reply had to queue."""
        size = (computed_tokens.bit_length(), written_tokens.bit_length())
        with self._changed:
            best = self._best[size] = min(seconds, self._best.get(size, seconds))
            if seconds > max(_QUEUED * best, _NOTICEABLE_SECONDS):
                self.limit = min(self.limit, max(min(self.limit - 1, self._in_flight), _LEAST_WHEN_QUEUED))
                # The server may just have become slower, so the best is slowly forgotten.
                self._best[size] *= 1.02
