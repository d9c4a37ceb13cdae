"""Signing in with an API key, and out again."""

from typing import Annotated

from fastapi import Form, Query, Request, Response

from api.access import TheService, allows
from api.web import sessions
from api.web.serving import COOKIE, OWN_PATH, VISIT, check_form, go_to, own_form, page, page_router
from leadline.store.keys import find_key, key_digest

router = page_router()
_ENDED = {
    "page": "Your session has ended. Sign in to go on where you were.",
    "form": "Your session has ended, so nothing was changed. Sign in, and try it again.",
}


@router.get("/sign-in")
def sign_in_page(request: Request, target: Annotated[str, Query(alias="next")] = "", ended: str = "") -> Response:
    return _form(request, target, fault=_ENDED.get(ended))


# Another site must not sign a visitor in with a key of its own.
@router.post("/sign-in", dependencies=[own_form(VISIT)])
def sign_in(
    request: Request, service: TheService, key: Annotated[str, Form()] = "", target: Annotated[str, Form()] = ""
) -> Response:
    # The first start prints the key as a setting, and people paste the whole line.
    secret = key.strip().removeprefix("LEADLINE_API_KEY=")
    with service.db.read() as session:
        found = find_key(session, service.settings, key_digest(secret))
    if found is None:
        return _form(request, target, 401, "That key is not known here, or it has been revoked.")
    if not allows(found, "read"):
        return _form(request, target, 403, "That key lacks the scope 'read'. Make one with `leadline keys create`.")
    with service.db.write() as session:
        sessions.end_session(session, request.cookies.get(COOKIE, ""))
        token = sessions.begin_session(session, found)
    return _with_cookie(request, go_to(target if OWN_PATH.fullmatch(target) else "/jobs"), COOKIE, token)


@router.post("/sign-out")
def sign_out(request: Request, service: TheService, token: Annotated[str, Form()] = "") -> Response:
    if COOKIE not in request.cookies:
        return go_to("/sign-in")
    # The page may be from before the visitor last signed in, in another tab.
    check_form(request, token, COOKIE, VISIT)
    with service.db.write() as session:
        sessions.end_session(session, request.cookies[COOKIE])
    response = go_to("/sign-in")
    response.delete_cookie(COOKIE)
    return response


def _form(request: Request, target: str, status: int = 200, fault: str | None = None) -> Response:
    visit = request.cookies.get(VISIT) or sessions.new_token()
    response = page(request, "sign_in.html", status, target=target, fault=fault, form_token=sessions.form_token(visit))
    return _with_cookie(request, response, VISIT, visit)


def _with_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    # Lax, so that a link in an alert opens its page.
    lifetime = int(sessions.LIFETIME.total_seconds())
    response.set_cookie(name, value, max_age=lifetime, secure=secure, httponly=True, samesite="lax")
    return response
