"""What all pages share: the check of the visitor, the headers, and errors as pages."""

import hmac
import logging
import re
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from api.access import Router, TheService, allows
from api.problems import FAILED, NO_DATABASE, as_http
from api.web.sessions import form_token, key_of_session, new_token
from leadline.core.shapes import parse
from leadline.reports.html.links import with_query
from leadline.reports.html.rendering import add_templates, render
from leadline.store.keys import find_key, key_digest

log = logging.getLogger(__name__)
OWN_PATH = re.compile(r"/(?!/)[\w\-.~%/:?=&+]*", re.ASCII)
_TITLES = {
    401: "You are not signed in",
    403: "That was not done",
    404: "There is nothing here",
    405: "There is no page here",
    409: "That cannot be done now",
    413: "That is too long",
    429: "Leadline is busy",
    500: "Something went wrong",
    503: "Leadline cannot do that at the moment",
}
# In place of the API's words, and of the router's, which only name the status.
_REWORDED = {
    "Not Found": "No page has this address. It may be mistyped, or cut short.",
    "Method Not Allowed": "This address belongs to a button on another page. Nothing was changed.",
    NO_DATABASE: "The database does not answer. Reload this page in a moment.",
    FAILED: "Leadline failed to make this page. Its log has the details.",
}
COOKIE = "leadline_session"
VISIT = "leadline_visit"
"""The cookie that ties a form to this browser, whoever is signed in there."""
PAGE_SIZE = 50
_Query = TypeVar("_Query", bound=BaseModel)
Once = Annotated[str, Form(pattern=r"^[\w-]{0,64}$")]
"""The same each time that one showing of a form is sent. What the form makes is made once for each."""
_STALE = "That page was opened before you last signed in, or cookies are off. Go back to it and try again."
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _came_from(request: Request) -> str | None:
    """Return the path of the page of ours that led here, if one did."""
    try:
        source = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return None
    path = source.path + (f"?{source.query}" if source.query else "")
    is_ours = source.netloc == request.url.netloc or request.headers.get("sec-fetch-site") == "same-origin"
    return path if is_ours and OWN_PATH.fullmatch(path) and source.path != request.url.path else None


add_templates(Path(__file__).parent / "templates")


class Paged(BaseModel):
    offset: int = Field(0, ge=0, lt=2**31)


def page_router() -> APIRouter:
    return Router(route_class=_PageRoute, include_in_schema=False)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    key = getattr(request.state, "key", None)
    tokens = (form_token(request.cookies.get(cookie, "")) for cookie in (COOKIE, VISIT))
    html = render(
        template,
        served=True,
        path=request.url.path,
        query=_filled(request),
        once=new_token(),
        visitor=key,
        may_submit=bool(key and allows(key, "submit")),
        **{"form_token": ".".join(tokens), "page_size": PAGE_SIZE} | values,
    )
    return HTMLResponse(html, status, _HEADERS)


def error_page(request: Request, error: Exception) -> Response:
    fault = as_http(error)
    status, message = fault.status_code, _REWORDED.get(fault.detail, fault.detail)
    if isinstance(error, RequestValidationError):
        is_astray = any(each["loc"][0] == "path" for each in error.errors())
        fields = " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
        message = _REWORDED["Not Found"] if is_astray else fields
    if status == 500:
        log.error("A page failed", exc_info=error)
    title = _TITLES.get(status, "Leadline cannot use that")
    response = page(request, "error.html", status, title=title, message=message, back=_came_from(request))
    response.headers.update(fault.headers or {})
    return response


def go_to(path: str) -> Response:
    return RedirectResponse(path, 303)


def read_query(request: Request, shape: type[_Query]) -> _Query:
    return parse(shape, _filled(request), "This address")


def signed_in(scope: str = "read", *, bearer: bool = False) -> Any:
    """Return a dependency that admits a visitor whose key has this scope.

    With `bearer`, a script may send the key itself.
    """

    def check(request: Request, service: TheService) -> None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        with service.db.read() as session:
            key = key_of_session(session, service.settings, request.cookies.get(COOKIE, ""))
            if key is None and bearer and scheme.lower() == "bearer":
                key = find_key(session, service.settings, key_digest(secret))
                if key is None:
                    raise HTTPException(401, "That key is not known here, or it has been revoked.")
        request.state.key = key
        if key is None:
            raise HTTPException(303, "Sign in to go on.", {"Location": _sign_in_address(request)})
        if not allows(key, scope):
            raise HTTPException(403, f"Your key lacks the scope '{scope}'. Sign in with one that has it.")

    return Depends(check)


def own_form(cookie: str = COOKIE) -> Any:
    """Return a dependency that admits only a form that one of these pages made for this visitor."""

    def check(request: Request, token: Annotated[str, Form()] = "") -> None:
        check_form(request, token, cookie)

    return Depends(check)


def check_form(request: Request, token: str, *cookies: str) -> None:
    """Refuse a form unless a part of its token was made for one of these cookies."""
    ours = [form_token(secret).encode() for cookie in cookies if (secret := request.cookies.get(cookie))]
    given = token.encode(errors="replace").split(b".", 1)
    if not any(hmac.compare_digest(part, own) for part in given for own in ours):
        raise HTTPException(403, _STALE)


READ = [signed_in()]
SUBMIT = [signed_in("submit"), own_form()]


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                response = await handle(request)
            except Exception as error:
                response = error_page(request, error)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return handle_as_page


def _sign_in_address(request: Request) -> str:
    if request.method != "GET":
        return with_query("/sign-in", {"next": _came_from(request), "ended": "form"})
    # A name may come more than once, as `job` does in a comparison.
    query = urlencode([(name, value) for name, value in request.query_params.multi_items() if value])
    here = quote(request.scope["path"]) + (f"?{query}" if query else "")
    return f"/sign-in?{urlencode({'next': here} | ({'ended': 'page'} if COOKIE in request.cookies else {}))}"


def _filled(request: Request) -> dict[str, str]:
    """Drop the empty fields, which a form sends too."""
    return {name: value for name, value in request.query_params.items() if value}
