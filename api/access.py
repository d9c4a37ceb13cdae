"""Hands a route what it needs: the service, a session, proof that the caller may do this, shared reads, and paging."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from sqlmodel import Session

from leadline.engine.driver import Driver
from leadline.service import Service
from leadline.store.keys import environment_key, find_key, key_digest
from leadline.store.tables import ApiKey

T = TypeVar("T")
# These reads are short and mostly Python. More threads would only fight over the interpreter's lock, out of turn.
_AT_ONCE = 2
_BEARER = HTTPBearer(auto_error=False)
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, lt=2**31)]


class SharedReads:
    """Lets requests that want the same thing at once share one read of the database.

    A request joins only a read that has not begun, so what it gets is never older than the request itself.
    """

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


async def _driver(request: Request) -> Driver:
    return request.app.state.driver  # type: ignore[no-any-return]


async def _service(request: Request) -> Service:
    return (await _driver(request)).service


async def _reading(request: Request) -> AbstractContextManager[Session]:
    return (await _service(request)).db.read()


async def _writing(request: Request) -> AbstractContextManager[Session]:
    return (await _service(request)).db.write()


TheDriver = Annotated[Driver, Depends(_driver)]
TheService = Annotated[Service, Depends(_service)]
Reading = Annotated[Session, Depends(_reading)]
Writing = Annotated[Session, Depends(_writing)]


class Router(APIRouter):
    """Opens a route's `session`, which is `Reading` or `Writing`, around the route's own call.

    A dependency that yields would hold its connection while it waits for a thread, and under load the two run out.
    """

    def api_route(self, *args: Any, **options: Any) -> Any:
        add = super().api_route(*args, **options)

        def decorate(route: Callable[..., Any]) -> Any:
            @wraps(route)
            def in_session(session: AbstractContextManager[Session], **arguments: Any) -> Any:
                with session as opened:
                    return route(session=opened, **arguments)

            return add(in_session if "session" in route.__annotations__ else route)

        return decorate


def allows(key: ApiKey, *scopes: str) -> bool:
    """Say whether it has any of these scopes. An admin key has them all."""
    return not {"admin", *scopes}.isdisjoint(key.scopes)


def require(key: ApiKey, *scopes: str) -> None:
    if not allows(key, *scopes):
        raise HTTPException(403, f"This key lacks the scope '{scopes[0]}'; make one with `leadline keys create`")


async def identify(request: Request) -> ApiKey:
    """Return the caller's key. It is looked up once for each request, so that revoking it takes effect at once."""
    key: ApiKey | None = getattr(request.state, "key", None)
    if key is None and (bearer := await _BEARER(request)):
        service, digest = await _service(request), key_digest(bearer.credentials)

        def stored_key() -> ApiKey | None:
            with service.db.read() as session:
                return find_key(session, service.settings, digest)

        key = environment_key(service.settings, digest) or await request.app.state.reads.get(digest, stored_key)
    if key is None:
        fix = "Send a valid API key as `Authorization: Bearer KEY` (LEADLINE_API_KEY for `leadline submit`)"
        raise HTTPException(401, fix, {"WWW-Authenticate": "Bearer"})
    request.state.key = key
    return key


def needs(*scopes: str) -> Any:
    """Return a dependency that admits a key with any of these scopes."""

    # The second parameter puts the scheme in the OpenAPI document.
    async def check(request: Request, _: Annotated[object, Depends(_BEARER)]) -> ApiKey:
        key = await identify(request)
        require(key, *scopes)
        return key

    return Depends(check)


READ, SUBMIT, ADMIN = [needs("read")], [needs("submit")], [needs("admin")]


class Page(BaseModel, Generic[T]):
    items: list[T]
    total: int
    next_offset: int | None
    """The `offset` of the next page, or null on the last."""


def page_of(items: list[T], total: int, offset: int) -> Page[T]:
    end = offset + len(items)
    return Page(items=items, total=total, next_offset=end if end < total else None)
