"""Runs a user's function on the main thread, when that is the thread which called `evaluate`."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

# It is ignored by default, and SIGALRM is left to the application and to pytest-timeout.
_INTERRUPT = getattr(signal, "SIGURG", None)
_SECONDS_TO_CLEAN_UP = 1


class _Overdue(BaseException):
    """Ends a call that is out of time. The function's own `except Exception` does not catch it."""


class MainThread:
    """There the function may use what is bound to that thread, such as a SQLite connection or a debugger."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._running: Future[Any] | None = None
        self._overdue: Future[Any] | None = None

    @classmethod
    def if_current(cls) -> "MainThread | None":
        """Return None where a call that hangs could not be interrupted, which takes a signal to the main thread."""
        return cls() if _INTERRUPT and threading.current_thread() is threading.main_thread() else None

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._waiting.put((future, call))
        return future

    def interrupt(self, future: Future[Any]) -> None:
        """End this call. The signal is repeated, since the function may catch everything and try again."""
        self._overdue = future
        while self._running is future:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
            with suppress(TimeoutError):
                future.result(_SECONDS_TO_CLEAN_UP)

    def work(self, seconds: float) -> None:
        """Run what is submitted, for about this long. What a call raises, such as Ctrl-C, is the caller's."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            try:
                future, call = self._waiting.get(timeout=left)
            except Empty:
                return
            if future.set_running_or_notify_cancel():
                result = None
                with suppress(_Overdue), self._interruptible(future):
                    result = call()
                future.set_result(result)

    @contextmanager
    def _interruptible(self, future: Future[Any]) -> Iterator[None]:
        def end_if_overdue(*_: object) -> None:
            if self._overdue is self._running is future:
                raise _Overdue

        earlier = signal.signal(signal.SIGURG, end_if_overdue)
        try:
            self._running = future
            yield
        finally:
            self._running = None
            signal.signal(signal.SIGURG, earlier or signal.SIG_DFL)
