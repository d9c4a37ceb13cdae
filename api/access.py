"""What routes are handed: the service, and proof that the caller may do this."""

from functools import partial
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from api.sharing import SharedReads
from leadline.engine.driver import Driver
from leadline.service import Service
from leadline.store.keys import environment_key, find_key, key_digest
from leadline.store.tables import ApiKey

_BEARER = HTTPBearer(auto_error=False)


async def _driver(request: Request) -> Driver:
    return request.app.state.driver  # type: ignore[no-any-return]


async def _service(request: Request) -> Service:
    return (await _driver(request)).service


TheDriver = Annotated[Driver, Depends(_driver)]
TheService = Annotated[Service, Depends(_service)]


def shared_reads(request: Request) -> SharedReads:
    return request.app.state.reads  # type: ignore[no-any-return]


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
        key = environment_key(service.settings, digest)
        key = key or await shared_reads(request).get(digest, partial(_stored_key, service, digest))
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


def _stored_key(service: Service, digest: str) -> ApiKey | None:
    with service.db.read() as session:
        return find_key(session, service.settings, digest)
