"""Admits a request by its key, its rate and the size of its body, and has costly requests take turns.

FastAPI reads a whole body before it checks anything, so these checks come ahead of it. A chunked body is cut off at the
limit, and a compressed one counts by what it unpacks to.

Requests that wait on another server (a new job, schedule or monitor, a webhook's test) take turns, so a slow endpoint
cannot hold up status reads, cancelling or production answers.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from cachetools import LRUCache
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api import problems
from api.access import identify, require
from api.bodies import Chunks, fault_in_batch, fault_in_values, unpacked
from leadline.config.settings import Settings
from leadline.store.database import UNREACHABLE

MB = 1024**2
_MOST_CALLERS = 10_000
LONGEST_SILENCE = 30
_SLOWEST_BYTES_A_SECOND = 32 * 1024
log = logging.getLogger(__name__)
_SIGN_INS_PER_MINUTE = 30
_MOST_WAITING, _MOST_LARGE_WAITING = 1000, 100
_ANSWERS = re.compile(r"POST /v1/monitors/[^/]+/(answers|(v1/)?traces)")
# These wait on a server of someone else's, or build prompts. They take turns, so that threads are left for the rest.
_SLOW = re.compile(
    r"(POST|PATCH) /v1/(jobs|schedules(/[^/]+/run)?|monitors(/[^/]+)?|webhooks/[^/]+/test)"
    r"|POST /jobs/[^/]+/rerun|GET (/v1)?/jobs/[^/]+/samples/[^/]+/prompt"
)


class RateLimiter:
    """Lets each caller save up a minute's requests. It is used on the event loop alone, so it needs no lock."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._saved: LRUCache[str, tuple[float, float]] = LRUCache(_MOST_CALLERS)

    def take(self, caller: str) -> float:
        """Take a token, and return 0 if the request may go ahead, or else the seconds until one may."""
        moment, per_second = time.monotonic(), self.per_minute / 60
        saved, then = self._saved.get(caller, (self.per_minute, moment))
        saved = min(self.per_minute, saved + (moment - then) * per_second)
        self._saved[caller] = (saved - 1 if saved >= 1 else saved, moment)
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


async def in_turn(chunks: Chunks, turns: Turns, held: AsyncExitStack) -> Chunks:
    """Read a body past its first megabyte only in a turn, which `held` keeps. One that stalls loses it."""
    clock = asyncio.get_running_loop().time
    size, deadline = 0, None
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(chunks)
        except StopAsyncIteration:
            return
        except TimeoutError:
            raise HTTPException(408, "The body came too slowly; send it again, or in smaller parts") from None
        size += len(chunk)
        if deadline is not None:
            deadline = min(deadline + len(chunk) / _SLOWEST_BYTES_A_SECOND, clock() + LONGEST_SILENCE)
        elif size > MB:
            await held.enter_async_context(turns.take())
            deadline = clock() + LONGEST_SILENCE
        yield chunk


@dataclass(frozen=True)
class _Body:
    """What a route may be sent. Only a key with `scope` may send a large one."""

    most: int
    fix: str
    find_fault: Callable[[bytes], str | None] | None = None
    """It raises nothing, since an error raised across threads would keep the body alive until a full collection."""
    scope: str | None = None


class Admission:
    def __init__(self, app: ASGIApp, limits: Settings) -> None:
        self._app, self._limits = app, limits
        self._rate, self._sign_ins = RateLimiter(limits.requests_per_minute), RateLimiter(_SIGN_INS_PER_MINUTE)
        self._checks = Turns(limits.preflights, _MOST_WAITING, "jobs are waiting for their checks")
        # Apart, so that a slow upload holds up no production answers.
        self._large = {
            scope: Turns(limits.large_bodies, _MOST_LARGE_WAITING, "large bodies are waiting to be read")
            for scope in ("submit", "ingest")
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/healthz":
            await self._app(scope, receive, send)
            return
        request, line = Request(scope, receive), f"{scope['method']} {scope['path']}"
        try:
            async with AsyncExitStack() as held:
                admitted = _as_messages(await self._admit(request, line, held), receive)
                if _SLOW.fullmatch(line):
                    await held.enter_async_context(self._checks.take())
                await self._app(scope, admitted.__anext__, _logged(request, line, send))
        except (HTTPException, *UNREACHABLE) as error:
            await (await problems.handle(request, error))(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _admit(self, request: Request, line: str, held: AsyncExitStack) -> Chunks | bytes:
        """Refuse the request, or return its body, which has been read only if its JSON had to be checked."""
        body, address = self._body(line), request.client.host if request.client else ""
        if request.scope["path"].startswith("/v1/"):
            key = await identify(request)
            _count(self._rate, key.id, "this key")
            if body.scope:
                require(key, body.scope)
        else:
            _count(self._sign_ins if line == "POST /sign-in" else self._rate, address, "this address")
        _check_address(request)
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > body.most:
            raise _too_large(body)
        chunks = _counted(request.stream(), body)
        packing = request.headers.get("content-encoding", "identity").lower()
        if packing == "gzip" and body.scope:
            chunks = _counted(unpacked(chunks), body, "unpacks to")
        elif packing != "identity":
            raise HTTPException(415, f"Send the body with {'gzip, or with ' * bool(body.scope)}no compression")
        if body.scope:
            chunks = in_turn(chunks, self._large[body.scope], held)
        if not body.find_fault or not _is_json(request):
            return chunks
        data = b"".join([chunk async for chunk in chunks])
        if data and (fault := await run_in_threadpool(body.find_fault, data)):
            raise HTTPException(422, fault)
        return data

    def _body(self, line: str) -> _Body:
        if line == "POST /v1/uploads":
            fix = "compress it, as `leadline submit` does, or raise LEADLINE_MAX_UPLOAD_MB"
            return _Body(self._limits.max_upload_mb * MB, fix, scope="submit")
        if _ANSWERS.fullmatch(line):
            # Production text may hold anything, and the route refuses a bad row by itself.
            fix = "send smaller batches, or raise LEADLINE_MAX_ANSWERS_MB"
            find_fault = fault_in_batch if line.endswith("answers") else None
            return _Body(self._limits.max_answers_mb * MB, fix, find_fault, "ingest")
        if " /v1/" in line:
            return _Body(MB, "send data to POST /v1/uploads, and name its id here", fault_in_values)
        return _Body(MB // 16, "shorten what was entered")


def _count(rate: RateLimiter, caller: str, who: str) -> None:
    if wait := math.ceil(rate.take(caller)):
        detail = f"Over {rate.per_minute:,} requests a minute came from {who}; try again in {wait} s"
        raise HTTPException(429, detail, {"Retry-After": str(wait)})


def _check_address(request: Request) -> None:
    """Refuse a NUL in the address, since PostgreSQL cannot even look for one."""
    if "\0" in request.scope["path"]:
        raise HTTPException(404, "No id or name holds a NUL; check the address")
    if b"%00" in request.scope["query_string"]:
        raise HTTPException(422, "The query holds a NUL; remove it")


def _is_json(request: Request) -> bool:
    return "json" in request.headers.get("content-type", "json").partition(";")[0].lower()


def _too_large(body: _Body, verb: str = "is") -> HTTPException:
    size = f"{body.most // MB} MB" if body.most >= MB else f"{body.most // 1024} KB"
    return HTTPException(413, f"The body {verb} over {size}; {body.fix}")


async def _counted(chunks: Chunks, body: _Body, verb: str = "is") -> Chunks:
    """Count a body's bytes against the limit, since a chunked one tells its size only as it comes."""
    room = body.most
    async for chunk in chunks:
        if (room := room - len(chunk)) < 0:
            raise _too_large(body, verb)
        yield chunk


async def _as_messages(body: Chunks | bytes, receive: Receive) -> AsyncIterator[Message]:
    """Yield the body as the server would hand it to a route, and then whatever else the server has to say."""
    if not isinstance(body, bytes):
        async for chunk in body:
            yield {"type": "http.request", "body": chunk, "more_body": True}
    yield {"type": "http.request", "body": body if isinstance(body, bytes) else b""}
    while True:
        yield await receive()


def _logged(request: Request, line: str, send: Send) -> Send:
    """Log each change that a key asks for, but for production answers, which never stop."""
    if request.method in ("GET", "HEAD") or " /v1/" not in line or _ANSWERS.fullmatch(line):
        return send

    async def logging_(message: Message) -> None:
        if message["type"] == "http.response.start":
            job = re.search(r"job_\w{1,40}", f"{line} {dict(message['headers']).get(b'location')}")
            fields = {"key": request.state.key.id, "job": job and job[0]}
            log.info("%s answered %s", ascii(line[:300])[1:-1], message["status"], extra=fields)
        await send(message)

    return logging_
