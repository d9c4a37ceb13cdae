"""What routes are handed: the service, and proof that the caller may do this."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from leadline.service import Service
from leadline.store.keys import find_key, key_digest
from leadline.store.tables import ApiKey
from workers.driver import Driver


async def _driver(request: Request) -> Driver:
    return request.app.state.driver  # type: ignore[no-any-return]


async def _service(request: Request) -> Service:
    return (await _driver(request)).service


TheDriver = Annotated[Driver, Depends(_driver)]
TheService = Annotated[Service, Depends(_service)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def allows(key: ApiKey, *scopes: str) -> bool:
    """Whether it has any of these scopes. An admin key has them all."""
    return not {"admin", *scopes}.isdisjoint(key.scopes)


def needs(*scopes: str) -> Any:
    """A dependency that admits a key with any of these scopes."""

    def check(service: TheService, bearer: _Bearer) -> ApiKey:
        with service.db.read() as session:
            key = find_key(session, service.settings, key_digest(bearer.credentials)) if bearer else None
        if key is None:
            mend = "Send a valid API key as `Authorization: Bearer KEY` (LEADLINE_API_KEY for `leadline submit`)"
            raise HTTPException(401, mend, {"WWW-Authenticate": "Bearer"})
        if not allows(key, *scopes):
            raise HTTPException(403, f"This key lacks the scope '{scopes[0]}'; make one with `leadline keys create`")
        return key

    return Depends(check)
