"""The routes of the pages, a file for each subject, and of the static files that they share."""

from fastapi import Response

from api.web.pages import compare, jobs, monitors, review, samples, schedules, sign_in
from api.web.serving import page_router
from leadline.errors import NotFoundError
from leadline.reports.html.rendering import ICON, SCRIPT, STYLE

_assets = page_router()
ROUTERS = (_assets, *(part.router for part in (sign_in, jobs, compare, samples, monitors, review, schedules)))
_FILES = {"style.css": (STYLE, "text/css"), "live.js": (SCRIPT, "text/javascript"), "icon.svg": (ICON, "image/svg+xml")}


@_assets.get("/static/{name}")
async def asset(name: str) -> Response:
    """Serve the style sheet, the script or the icon. Their addresses carry a hash, so a browser may keep them."""
    if name not in _FILES:
        raise NotFoundError("There is no such file.")
    text, media_type = _FILES[name]
    return Response(text, headers={"Cache-Control": "public, max-age=31536000"}, media_type=media_type)
