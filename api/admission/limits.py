"""Limits the size and the rate of requests, and has costly ones take turns.

Requests that wait on another server (a new job, schedule or monitor, a webhook's test) take turns, so a slow endpoint
cannot hold up status reads, cancelling or production answers.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from leadline.errors import InputError

MB = 1024**2
_MOST_CALLERS = 10_000
LONGEST_SILENCE = 30
_SLOWEST_BYTES_A_SECOND = 32 * 1024


class Limits(BaseSettings):
    """Rates are counted by each API process for itself."""

    model_config = SettingsConfigDict(env_prefix="LEADLINE_", env_ignore_empty=True)

    max_upload_mb: int = Field(1024, ge=1)
    max_answers_mb: int = Field(64, ge=1)
    large_bodies: int = Field(2, ge=1, le=64)
    requests_per_minute: int = Field(30_000, ge=1)
    preflights: int = Field(16, ge=1, le=256)


def load_limits() -> Limits:
    try:
        return Limits()
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"LEADLINE_{str(fault['loc'][0]).upper()}: {fault['msg']}") from None


class RateLimiter:
    """Lets each caller save up a minute's requests. It is used on the event loop alone, so it needs no lock."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._saved: dict[str, tuple[float, float]] = {}

    def take(self, caller: str) -> float:
        """Take a token, and return 0 if the request may go ahead, or else the seconds until one may."""
        moment, per_second = time.monotonic(), self.per_minute / 60
        saved, then = self._saved.pop(caller, (self.per_minute, moment))
        saved = min(self.per_minute, saved + (moment - then) * per_second)
        self._saved[caller] = (saved - 1 if saved >= 1 else saved, moment)
        if len(self._saved) > _MOST_CALLERS:
            del self._saved[next(iter(self._saved))]
        return max(0, (1 - saved) / per_second)


class Turns:
    """Lets a few requests in at once. It is used on the event loop alone, so it needs no lock."""

    def __init__(self, at_once: int, most: int, crowd: str) -> None:
        self._turns, self._room, self._crowd = asyncio.Semaphore(at_once), most, crowd

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        if not self._room:
            raise HTTPException(429, f"Too many {self._crowd}; try again", {"Retry-After": "30"})
        self._room -= 1
        try:
            async with self._turns:
                yield
        finally:
            self._room += 1


def in_turn(receive: Receive, turns: Turns, held: AsyncExitStack) -> Receive:
    """Read a body past its first megabyte only in a turn, which `held` keeps. One that stalls loses it."""
    clock = asyncio.get_running_loop().time
    size, deadline = 0, None

    async def receiving() -> Message:
        nonlocal size, deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, "The body came too slowly; send it again, or in smaller parts") from None
        before, size = size, size + len(message.get("body", b""))
        if before <= MB < size:
            await held.enter_async_context(turns.take())
            deadline = clock() + LONGEST_SILENCE
        if deadline is not None:
            earned = deadline + (size - before) / _SLOWEST_BYTES_A_SECOND
            deadline = min(earned, clock() + LONGEST_SILENCE) if message.get("more_body") else None
        return message

    return receiving
