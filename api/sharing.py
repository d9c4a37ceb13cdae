"""Lets requests that want the same thing at once share one read of the database."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from fastapi.concurrency import run_in_threadpool

T = TypeVar("T")
# These reads are short and mostly Python. More threads would only fight over the interpreter's lock, out of turn.
_AT_ONCE = 2


class SharedReads:
    """A request joins only a read that has not begun, so what it gets is never older than the request itself."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._running: dict[Hashable, asyncio.Task[Any]] = {}
        self._next: dict[Hashable, asyncio.Task[Any]] = {}

    async def get(self, subject: Hashable, read: Callable[[], T]) -> T:
        if subject not in self._next:
            self._next[subject] = asyncio.create_task(self._read(subject, read))
        # One caller that hangs up must not cancel it for the others.
        found: T = await asyncio.shield(self._next[subject])
        return found

    async def _read(self, subject: Hashable, read: Callable[[], T]) -> T:
        if subject in self._running:
            await asyncio.wait([self._running[subject]])
        async with self._turns:
            self._running[subject] = self._next.pop(subject)
            try:
                return await run_in_threadpool(read)
            finally:
                del self._running[subject]
