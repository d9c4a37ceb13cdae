"""What workers share through the database: small records, and requests that are made once for a whole job.

The first variant or unit to need such a request claims it, and the others wait.
"""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Self, TypeVar

from pydantic import BaseModel, TypeAdapter
from sqlmodel import Session, col, delete, select

from leadline.evaluations.base.context import Context
from leadline.store.blobs import Cache, digest
from leadline.store.database import Database, lock
from leadline.store.leases import Lease
from leadline.store.tables import Cached, Unit

T = TypeVar("T")
_CLAIMED, _ANSWERED = b"?", b"="
_POLL_SECONDS = 0.05


class SharedRecord(BaseModel):
    """A record that any worker may read or change. Each job or endpoint has its own, under its `name`."""

    prefix: ClassVar[str]

    @classmethod
    def read(cls, session: Session, name: str) -> Self:
        row = session.get(Cached, cls.prefix + name, populate_existing=True)
        return cls.model_validate_json(row.value) if row else cls()

    @classmethod
    def change(cls, db: Database, name: str, how: Callable[[Self], T]) -> T:
        """Change the record under its lock, and return what `how` does."""

        def write(session: Session) -> T:
            lock(session, cls.prefix + name)
            outcome = how(record := cls.read(session, name))
            session.merge(Cached(key=cls.prefix + name, value=record.model_dump_json().encode()))
            return outcome

        return db.persist(write)


def share(context: Context, request: Callable[[], object], kind: TypeAdapter[T], ask: Callable[[], T]) -> T:
    """Return what another variant got for this request, or else ask. `request` gives all that shapes the reply."""
    if not context.job.parent_id:
        return ask()
    made, asker = _first(context, request(), kind, ask)
    if asker == context.job.id:
        return ask()  # a job that repeats a request means to see it answered again
    context.took_shared |= asker is not None
    return made


def once_a_run(context: Context, name: object, kind: TypeAdapter[T], make: Callable[[], T]) -> T:
    """Make something once for all the units of a job and its variants. A retry of the job makes it again."""
    return _first(context, name, kind, make)[0]


def _first(context: Context, request: object, kind: TypeAdapter[T], ask: Callable[[], T]) -> tuple[T, str | None]:
    """Return the reply, and the id of the job that asked, unless this call did."""
    job, db = context.job, context.service.db
    key = f"{_prefix(job.root_id)}{digest(request)}"
    found = Cache(db).get_many([key]).get(key)
    while not (found and found.startswith(_ANSWERED)):
        if (found := db.persist(partial(_claim, key=key, lease=context.lease))) is None:
            return _answer(context, key, kind, ask), None
        if found.startswith(_CLAIMED):
            context.stop.wait(_POLL_SECONDS)
            context.check_may_go_on()
    asker, _, reply = found.removeprefix(_ANSWERED).partition(b" ")
    return kind.validate_json(reply), asker.decode()


def _answer(context: Context, key: str, kind: TypeAdapter[T], ask: Callable[[], T]) -> T:
    job, db = context.job, context.service.db
    try:
        made = ask()
    except Exception:
        db.persist(lambda session: session.exec(delete(Cached).where(col(Cached.key) == key)))
        raise
    value = b"%s%s %s" % (_ANSWERED, job.id.encode(), kind.dump_json(made, exclude_unset=True))
    db.persist(lambda session: session.merge(Cached(key=key, value=value)))
    return made


def forget_shared(session: Session, job_id: str) -> None:
    key, prefix = col(Cached.key), _prefix(job_id)
    # The range lets the database use its index.
    session.exec(delete(Cached).where(key.between(prefix, f"{prefix}z"), key.startswith(prefix, autoescape=True)))


def _prefix(job_id: str) -> str:
    return f"shared:{job_id}:"


def _claim(session: Session, key: str, lease: Lease) -> bytes | None:
    """Return what is stored, or None once the request is ours to make."""
    lock(session, key)
    row, ours = session.get(Cached, key), b"%s%d %d" % (_CLAIMED, lease.unit_id, lease.fence)
    if row and row.value != ours and (row.value.startswith(_ANSWERED) or _is_held(session, row.value)):
        return row.value
    session.merge(Cached(key=key, value=ours))
    return None


def _is_held(session: Session, claim: bytes) -> bool:
    """A claim lasts as long as the lease that it was made under."""
    unit_id, fence = map(int, claim.removeprefix(_CLAIMED).split())
    held = select(Unit.id).where(Unit.id == unit_id, Unit.fence == fence, Unit.state == "running")
    return session.exec(held).first() is not None
