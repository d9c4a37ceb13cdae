"""A RAG system that is a Python function, plain or async."""

import asyncio
import inspect
import os
import pkgutil
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent import futures
from contextvars import Context, copy_context
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from pydantic import ValidationError

from leadline.config.endpoints import RagEndpoint
from leadline.core.shapes import explain
from leadline.errors import InputError
from leadline.models.base import ModelError
from leadline.models.main_thread import MainThread
from leadline.models.rag_system import RagSystem, StreamEndings
from leadline.net.guard import Guard
from rag_eval.errors import DataError
from rag_eval.reading.answers import parse_answer
from rag_eval.reading.decoding import storable
from rag_eval.reading.returned import as_passages, as_reply, drained, drained_async, is_async_stream
from rag_eval.records import Answer, Question

_OFFERED = ("history", "id", "vars", "conversation_id")
_LONGEST_MESSAGE, _LONGEST_TRACEBACK = 500, 10_000
_STOP_SECONDS = 0.1
_starting = threading.Lock()


class FunctionError(ModelError):
    """The user's function raised an exception."""

    def __init__(self, error: BaseException) -> None:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
        message = "".join(report.format_exception_only()).strip()
        super().__init__("exception", storable(message[:_LONGEST_MESSAGE]))
        self.traceback = storable("".join(report.format())[-_LONGEST_TRACEBACK:])


@dataclass(frozen=True)
class Function:
    """A user's function, and where its calls run."""

    target: Callable[..., object]
    main_thread: MainThread | None = None
    """For plain calls. With None, each runs on a thread of its own."""
    loop: asyncio.AbstractEventLoop | None = None
    """For what must be awaited. With None, one that this process keeps for the purpose."""
    timeout: float | None = None
    """The seconds that a call may take, if the user gave them with the function."""
    context: Context = field(default_factory=copy_context)

    def bind(self, question: Question) -> Callable[[], object]:
        """Return the call for this question, with whichever of its other fields the function names."""
        try:
            signature = inspect.signature(self.target)
        except ValueError:  # some built-in functions have none
            return partial(self.target, question.question)
        first = next(iter(signature.parameters.values()), None)
        offered = deepcopy(question.model_dump(include=set(_OFFERED)))
        named = {name: offered[name] for name in list(signature.parameters)[1:] if name in offered}
        try:
            if first and first.kind is first.KEYWORD_ONLY:
                bound = signature.bind(**named, **{first.name: question.question})
            else:
                bound = signature.bind(question.question, **named)
        except TypeError as error:
            raise InputError(
                f"the function must take the question's text, and may take {', '.join(_OFFERED)} ({error})"
            ) from None
        return partial(self.target, *bound.args, **bound.kwargs)


def find_function(given: Mapping[str, Function], name: str) -> Function:
    """Return one that was handed in, or import `module:name`, from the current folder first, as `python -m` does."""
    if name in given:
        return given[name]
    if (folder := os.getcwd()) not in sys.path:  # noqa: PTH109
        sys.path.insert(0, folder)
    try:
        target = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"'{name}' cannot be imported from {folder} or the Python path ({cause})") from None
    if not callable(target):
        raise InputError(f"'{name}' is a {type(target).__name__}; name a function")
    return Function(target)


class FunctionSystem:
    """Asks a function as `RagSystem` asks a server. A call that takes too long costs its own sample."""

    def __init__(
        self, function: Function, timeout: float, stop: threading.Event | None = None, may_only_retrieve: bool = False
    ) -> None:
        self._may_only_retrieve = may_only_retrieve
        self._function, self._timeout, self._stop = function, function.timeout or timeout, stop or threading.Event()

    def ask(self, question: Question, answer_id: str) -> Answer:
        """Call it once. The latency runs to the end of a streamed reply."""
        reply, seconds = self.call(self._function.bind(question))
        if isinstance(reply, BaseException):
            raise FunctionError(reply)
        try:
            passages = as_passages(reply) if self._may_only_retrieve else None
            row = as_reply(reply if passages is None else ("", passages))
            answer = parse_answer(row | {"id": answer_id, "question": question.question}, answer_id)
        except ValidationError as error:
            raise ModelError("bad_reply", explain(error.errors()[:3])) from None
        except (DataError, RecursionError) as error:
            raise ModelError(
                "bad_reply", f"The function's reply ({type(reply).__name__}) cannot be read: {error}"
            ) from None
        only = {} if passages is None else {"passages_only": True}
        return answer.model_copy(update={"latency_ms": round(seconds * 1000, 3)} | only)

    def call(self, call: Callable[[], object]) -> tuple[object, float]:
        """Return the reply, or the exception, and the seconds that it took."""
        in_context = self._function.context.copy().run
        if self._function.main_thread:
            future = self._function.main_thread.submit(partial(_timed, call, (Exception, SystemExit)))
        else:
            future = _on_own_thread(partial(in_context, _timed, call, (BaseException,)))
        reply, seconds = self._wait(future)
        if not (inspect.isawaitable(reply) or is_async_stream(reply)):
            return reply, seconds
        loop = self._function.loop or _shared_loop()
        reply, more = self._wait(in_context(asyncio.run_coroutine_threadsafe, _awaited(reply, self._timeout), loop))
        return reply, seconds + more

    def _wait(self, future: futures.Future[tuple[object, float]]) -> tuple[object, float]:
        """Wait until the call ends, the job stops or time is up. The wait for its turn does not count."""
        began = time.monotonic()
        while not (futures.wait([future], _STOP_SECONDS).done or self._stop.is_set() or future.cancelled()):
            # A call that is awaited never shows as running, and keeps to its own time limit.
            if not future.running():
                began = time.monotonic()
            elif time.monotonic() - began > self._timeout:
                if self._function.main_thread:
                    self._function.main_thread.interrupt(future)
                return TimeoutError(f"no reply in {self._timeout:g} s"), self._timeout
        if future.cancel() or not future.done():
            raise ModelError("stopped", "The job was stopped.")
        return future.result()


def open_system(
    endpoint: RagEndpoint,
    given: Mapping[str, Function],
    guard: Guard | None = None,
    stop: threading.Event | None = None,
    endings: StreamEndings | None = None,
    may_only_retrieve: bool = False,
) -> RagSystem | FunctionSystem:
    """Return what asks this endpoint, whether it is a server or a function."""
    if endpoint.function:
        return FunctionSystem(find_function(given, endpoint.function), endpoint.timeout, stop, may_only_retrieve)
    return RagSystem(endpoint, guard=guard, stop=stop, endings=endings)


def _on_own_thread(call: Callable[[], Any]) -> futures.Future[Any]:
    """Start the call. One that hangs is left behind, and does not keep the process from ending."""
    future: futures.Future[Any] = futures.Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=lambda: future.set_result(call()), name="leadline-call", daemon=True).start()
    return future


def _timed(call: Callable[[], object], caught: tuple[type[BaseException], ...]) -> tuple[object, float]:
    began = time.perf_counter()
    try:
        reply = drained(call())
    except caught as error:
        reply = error
    return reply, time.perf_counter() - began


async def _awaited(reply: Any, timeout: float) -> tuple[object, float]:
    began, limit = time.perf_counter(), asyncio.timeout(timeout)
    try:
        async with limit:
            reply = await drained_async(await reply if inspect.isawaitable(reply) else reply)
    except BaseException as error:  # even SystemExit, which would end the loop for every other call
        reply = TimeoutError(f"no reply in {timeout:g} s") if limit.expired() else error
    return reply, time.perf_counter() - began


def _shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Start a loop that outlives the job, since the user's async clients stay bound to the first loop they meet."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"leadline-loop-{process}", daemon=True).start()
    return loop
