"""Routes for whoever runs the service: its health, its metrics, undelivered traces, pruning and API keys."""

from datetime import datetime

from fastapi import HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field
from sqlmodel import col, func, select

from api.access import ADMIN, READ, Limit, Offset, Page, Reading, Router, TheDriver, TheService, Writing, page_of
from api.metrics import StoreCollector
from leadline.core.shapes import Name, Shape
from leadline.engine.delivery import HANDLERS
from leadline.errors import InputError
from leadline.pruning.old import KINDS, MOST_DAYS, Kind, prune
from leadline.store import keys
from leadline.store.faults import DISK_FULL
from leadline.store.tables import Job, Outbox

router = Router()


@router.get("/healthz", tags=["health"])
async def healthz() -> dict[str, str]:
    """Say that the process answers."""
    return {"status": "ok"}


@router.get("/readyz", tags=["health"])
def readyz(driver: TheDriver) -> dict[str, str]:
    """Say whether the database answers and has space, and whether Redis answers if there is one."""
    with driver.service.db.read() as session:
        session.exec(select(Job.id).limit(1)).first()
    if driver.service.db.lacks_space():
        raise HTTPException(503, DISK_FULL, {"Retry-After": "30"})
    try:
        driver.check()
    except InputError:
        # Its message names the host, and this route takes no key.
        raise HTTPException(503, "Redis does not answer; jobs are kept until it does", {"Retry-After": "5"}) from None
    return {"status": "ok"}


@router.get("/metrics", tags=["health"], dependencies=READ, response_class=PlainTextResponse)
def metrics(session: Reading) -> Response:
    """Return the service's metrics in Prometheus's text format."""
    return Response(generate_latest(StoreCollector(session)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class Undelivered(BaseModel):
    kind: str
    state: str
    """`pending` is tried again, and `failed` is not."""
    error: str | None
    count: int
    oldest: datetime


class Tracing(BaseModel):
    langfuse: bool
    otlp: bool
    undelivered: list[Undelivered]


@router.get("/v1/tracing", tags=["tracing"], dependencies=ADMIN)
def show_tracing(service: TheService, session: Reading) -> Tracing:
    """Show which sinks are on, and the messages that have not reached them, by cause."""
    groups = col(Outbox.kind), col(Outbox.state), col(Outbox.error)
    left = select(*groups, func.count(), func.min(Outbox.created_at))  # type: ignore[call-overload]
    left = left.where(col(Outbox.state).in_(("pending", "failed")), col(Outbox.kind).in_(HANDLERS))
    rows = session.exec(left.group_by(*groups).order_by(*groups)).all()
    return Tracing(
        langfuse=service.settings.langfuse.on,
        otlp=bool(service.settings.otlp_endpoint),
        undelivered=[Undelivered(**dict(zip(Undelivered.model_fields, row, strict=True))) for row in rows],
    )


class Pruning(Shape):
    older_than_days: float = Field(ge=0, le=MOST_DAYS, strict=True)
    only: list[Kind] = Field(list(KINDS), min_length=1)
    dry_run: bool = False


@router.post("/v1/prune", tags=["pruning"], dependencies=ADMIN)
def post_pruning(asked: Pruning, service: TheService) -> dict[Kind, int]:
    """Delete what is old, and count it by kind. Baselines, and all that is still in use, stay."""
    return prune(service.db, asked.older_than_days, asked.only, dry_run=asked.dry_run)


class NewKey(Shape):
    name: Name
    scopes: list[Name] = Field(min_length=1, max_length=len(keys.SCOPES))


class KeyView(BaseModel, from_attributes=True):
    id: str
    name: str
    scopes: list[str]
    created_at: datetime
    revoked_at: datetime | None


class MadeKey(KeyView):
    key: str
    """The secret itself, which is never shown again."""


@router.post("/v1/keys", tags=["keys"], dependencies=ADMIN, status_code=201)
def create_key(wanted: NewKey, session: Writing) -> MadeKey:
    row, secret = keys.create_key(session, wanted.name, wanted.scopes)
    return MadeKey(**dict(KeyView.model_validate(row)), key=secret)


@router.get("/v1/keys", tags=["keys"], dependencies=ADMIN)
def list_keys(session: Reading, limit: Limit = 100, offset: Offset = 0) -> Page[KeyView]:
    rows = keys.list_keys(session)
    return page_of([KeyView.model_validate(row) for row in rows[offset : offset + limit]], len(rows), offset)


@router.delete("/v1/keys/{key_id}", tags=["keys"], dependencies=ADMIN)
def revoke_key(key_id: Name, session: Writing) -> KeyView:
    return KeyView.model_validate(keys.revoke_key(session, key_id))
