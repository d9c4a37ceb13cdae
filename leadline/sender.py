"""Sends production answers to a monitor in the background."""

import atexit
import faulthandler
import json
import logging
import multiprocessing.util
import os
import signal
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, Self

import httpx

from leadline.net.retry import back_off, retry_after
from rag_eval.reading.fields import ID, plain_name
from rag_eval.reading.in_memory import as_data
from rag_eval.reading.returned import as_reply

log = logging.getLogger(__name__)
_BATCH_ANSWERS, _BATCH_BYTES = 200, 4 * 1024**2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_EXIT_SECONDS = 5.0
_SECONDS_BETWEEN_WARNINGS = 60
_senders: "weakref.WeakSet[Sender]" = weakref.WeakSet()


@dataclass
class Counts:
    """What became of the answers that were given to a sender."""

    sent: int = 0
    """The monitor has them."""
    waiting: int = 0
    rejected: int = 0
    """They could not be read, here or by the monitor."""
    dropped: int = 0
    """The buffer was full, the sender was closed, or the service refused the key or the monitor's id."""
    last_error: str | None = None


class Sender:
    """Queues answers, and posts them in batches from a thread of its own. Get one from `Client.sender`.

    It may be shared between threads, and made before a server forks its workers.
    """

    def __init__(self, connect: Callable[[], httpx.Client], path: str, *, every: float, buffer_mb: float) -> None:
        self._connect, self._path, self._every, self._room = connect, path, every, buffer_mb * 1024**2
        self._closed = False
        self._reset()
        _senders.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._lines: deque[bytes] = deque()
        self._bytes = self._flushing = 0
        self._counts = Counts()
        self._thread: threading.Thread | None = None
        self._warned: dict[str, float] = {}

    @property
    def counts(self) -> Counts:
        with self._changed:
            return replace(self._counts)

    def send(self, reply: object = None, /, **fields: Any) -> bool:
        """Queue one answer, and return whether it was queued. It never waits for the network, and never raises.

        `reply` is whatever `evaluate` takes from a system, but for a stream. `fields`, such as `question`, are added.
        """
        try:
            row = ({} if reply is None else as_reply(reply)) | as_data(fields)
            # Written out now, as the caller may go on to change its objects.
            return self._queue(json.dumps(_stamped(row)).encode())
        except Exception as error:
            self._lose("rejected", 1, f"{type(error).__name__}: {error}")
            return False

    def flush(self, timeout: float = 30) -> bool:
        """Send what waits now, and return whether nothing waits any more. `counts` says what became of it."""
        with self._changed:
            self._flushing += 1
            self._changed.notify_all()
            try:
                return self._changed.wait_for(lambda: not self._counts.waiting, timeout)
            finally:
                self._flushing -= 1

    def close(self, timeout: float = 30) -> None:
        """Flush, and then drop what is left. This is also done, for a few seconds, when the process exits."""
        self.flush(timeout)
        with self._changed:
            left, self._counts.waiting, self._closed = self._counts.waiting, 0, True
            self._lines.clear()
            self._changed.notify_all()
        if left:
            self._lose("dropped", left, f"the sender was closed first ({self._counts.last_error or 'no reply yet'})")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _queue(self, line: bytes) -> bool:
        with self._changed:
            if not self._closed and self._bytes + len(line) <= self._room:
                if self._thread is None:
                    thread = threading.Thread(target=self._run, name="leadline-sender", daemon=True)
                    thread.start()
                    self._thread = thread
                    if multiprocessing.parent_process():
                        _close_all_when_child_ends(os.getpid())
                self._lines.append(line)
                self._bytes += len(line)
                self._counts.waiting += 1
                if len(self._lines) == 1 or self._is_due():
                    self._changed.notify_all()
                return True
        self._lose("dropped", 1, "the sender is closed" if self._closed else "the buffer is full")
        return False

    def _run(self) -> None:
        http = None
        while batch := self._next_batch():
            try:
                http = http or self._connect()
                self._deliver(http, batch)
            except Exception as error:
                self._settle(batch, dropped=len(batch), cause=f"{type(error).__name__}: {error}")
        if http:
            http.close()

    def _next_batch(self) -> list[bytes]:
        """Wait for answers, and a little longer for more. Return none once the sender is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._lines or self._closed)
            self._changed.wait_for(self._is_due, self._every)
            batch: list[bytes] = []
            size = 0
            while self._lines and len(batch) < _BATCH_ANSWERS and size < _BATCH_BYTES:
                batch.append(self._lines.popleft())
                size += len(batch[-1])
            return batch

    def _is_due(self) -> bool:
        return bool(self._flushing or self._closed or len(self._lines) >= _BATCH_ANSWERS or self._bytes >= _BATCH_BYTES)

    def _deliver(self, http: httpx.Client, batch: list[bytes]) -> None:
        response = self._post(http, batch)
        if response is None:
            return
        if response.status_code == 202:
            faults = response.json()["rejected"]
            self._settle(batch, rejected=len(faults), cause=faults[0]["error"] if faults else None)
        elif response.status_code not in (400, 413, 422):
            self._settle(batch, dropped=len(batch), cause=_cause(response))
        elif len(batch) == 1:
            self._settle(batch, rejected=1, cause=_cause(response))
        else:
            # The batch is too large for a proxy, or one answer spoils it.
            self._deliver(http, batch[: len(batch) // 2])
            self._deliver(http, batch[len(batch) // 2 :])

    def _post(self, http: httpx.Client, batch: list[bytes]) -> httpx.Response | None:
        """Try until the service answers, which is safe as an id counts once. Return None if closed first."""
        body, tries = b"[" + b",".join(batch) + b"]", 0
        while not self._closed:
            pause = back_off(tries := tries + 1, _FIRST_PAUSE, _LONGEST_PAUSE)
            try:
                response = http.post(self._path, content=body, headers={"Content-Type": "application/json"})
                if response.status_code not in (408, 429) and not response.is_server_error:
                    return response
                cause, wait = _cause(response), max(pause, retry_after(response.headers) or 0)
            except httpx.TransportError as error:
                cause, wait = f"{type(error).__name__}: {error}", pause
            self._warn("delayed", cause)
            self._pause(wait)
        return None

    def _pause(self, seconds: float) -> None:
        """Wait between tries. A new flush, as when the process exits, earns one more at once."""
        with self._changed:
            before = self._flushing
            self._changed.wait_for(lambda: self._closed or self._flushing > before, seconds)

    def _settle(self, batch: list[bytes], *, rejected: int = 0, dropped: int = 0, cause: str | None = None) -> None:
        with self._changed:
            if self._closed:  # it has counted them as dropped
                return
            self._bytes -= sum(map(len, batch))
            self._counts.waiting -= len(batch)
            self._counts.sent += len(batch) - rejected - dropped
            self._counts.rejected += rejected
            self._counts.dropped += dropped
            self._counts.last_error = cause or self._counts.last_error
            self._changed.notify_all()
        if cause:
            self._warn("rejected" if rejected else "dropped", cause)

    def _lose(self, how: str, count: int, cause: str) -> None:
        with self._changed:
            setattr(self._counts, how, getattr(self._counts, how) + count)
        self._warn(how, cause)

    def _warn(self, how: str, cause: str) -> None:
        """Log each kind of trouble once a minute, so that an outage does not flood the application's log."""
        self._counts.last_error, now = cause, time.monotonic()
        if how not in self._warned or now - self._warned[how] > _SECONDS_BETWEEN_WARNINGS:
            self._warned[how] = now
            log.warning("Answers for Leadline are being %s: %s", how, cause)


def _stamped(row: dict[str, Any]) -> dict[str, Any]:
    """Give the row an id, which makes a second try safe, and the time, since it may arrive much later."""
    given = {plain_name(name) for name, value in row.items() if value not in (None, "")}
    if given.isdisjoint((*ID, "trace_id")):
        row["id"] = uuid.uuid4().hex
    if given.isdisjoint(("timestamp", "start_time")):
        row["timestamp"] = datetime.now(UTC).isoformat()
    return row


def _cause(response: httpx.Response) -> str:
    is_ours = response.headers.get("content-type") == "application/problem+json"
    return f"the service answered {response.status_code}" + (f": {response.json().get('detail')}" if is_ours else "")


@atexit.register
def _close_all() -> None:
    give_up = time.monotonic() + _EXIT_SECONDS
    for sender in list(_senders):
        sender.close(max(give_up - time.monotonic(), 0))


@cache
def _close_all_when_child_ends(process: int) -> None:
    """Flush at the end of a `multiprocessing` child, which skips `atexit`, and which a pool ends with SIGTERM."""
    multiprocessing.util.Finalize(None, _close_all, exitpriority=0)
    if os.name != "posix" or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return
    # A handler in Python runs only once the main thread wakes, which a pool's idle worker may never do. This one
    # writes to the pipe at once, whatever that thread is doing.
    heard, told = os.pipe()
    os.set_blocking(told, False)
    faulthandler.register(signal.SIGTERM, told)

    def unregister() -> None:
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            faulthandler.unregister(signal.SIGTERM)

    def close_and_end() -> None:
        os.read(heard, 1)
        unregister()
        _close_all()
        os.kill(process, signal.SIGTERM)

    os.register_at_fork(after_in_child=unregister)
    threading.Thread(target=close_and_end, name="leadline-sender-end", daemon=True).start()


def _forget_the_parents_answers() -> None:
    """Reset each sender in a forked child.

    After a fork the parent sends what it had queued, and its thread and locks are of no use here.
    """
    for sender in _senders:
        sender._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_answers)
