"""Errors as RFC 9457 problems."""

import json
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from leadline.core.shapes import explain
from leadline.errors import USER_FAULTS, ConflictError, LimitError, NotFoundError
from leadline.store.database import UNREACHABLE
from leadline.store.faults import DISK_FULL, is_disk_full

MEDIA_TYPE = "application/problem+json"
NO_DATABASE = "The database does not answer; try again shortly"
FAILED = "Leadline failed; its log has the details"
_STATUSES: dict[type[Exception], int] = {NotFoundError: 404, ConflictError: 409, LimitError: 429}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


RESPONSES: dict[int | str, dict[str, Any]] = {
    span: {"description": "A problem", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    for span in ("4XX", "5XX")
}


def install(app: FastAPI) -> None:
    for kind in (*USER_FAULTS, *UNREACHABLE, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, handle)


async def handle(request: Request, error: Exception) -> Response:
    if "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/v1/"):
        shown: Response = request.app.state.error_page(request, error)
        return shown
    fault = as_http(error)
    body = Problem(title=HTTPStatus(fault.status_code).phrase, status=fault.status_code, detail=fault.detail)
    return Response(json.dumps(body.model_dump()), fault.status_code, fault.headers, MEDIA_TYPE)


def as_http(error: Exception) -> HTTPException:
    """Return the status, the message and the headers with which to answer a request that met this error."""
    # FastAPI raises a bad request from any fault in reading a form.
    if is_disk_full(error) or is_disk_full(error.__cause__ or error):
        return HTTPException(503, DISK_FULL, {"Retry-After": "30"})
    if isinstance(error, RequestValidationError):
        return HTTPException(422, _invalid(error))
    if isinstance(error, USER_FAULTS):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
        return HTTPException(status, str(error), {"Retry-After": "30"} if status == 429 else None)
    if isinstance(error, UNREACHABLE):
        return HTTPException(503, NO_DATABASE, {"Retry-After": "5"})
    return error if isinstance(error, HTTPException) else HTTPException(500, FAILED)


def _invalid(error: RequestValidationError) -> str:
    faults = list(error.errors())
    if faults[0]["type"] == "json_invalid" or isinstance(error.body, bytes):
        return "The body is not JSON; send it as such, with Content-Type: application/json"
    return explain({**fault, "loc": fault["loc"][1:] or fault["loc"]} for fault in faults[:50])
