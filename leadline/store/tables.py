"""The tables of jobs and of the service itself. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index, LargeBinary
from sqlmodel import Field, SQLModel, col, select
from sqlmodel.sql.expression import SelectOfScalar

from leadline.store.columns import Moment, Serial, new_id, now

OPEN = ("queued", "running")
DELETING = "It is being deleted. If that was interrupted, delete it again."
"""The `error` of a job whose samples may be gone."""
BACKGROUND = "chores"
"""The queue of the units that plan a job or sum it up. No message is sent for them."""
QUICK = "quick"
"""The lane of the units that call no endpoint and no judge."""


class Job(SQLModel, table=True):
    id: str = Field(default_factory=lambda: new_id("job"), primary_key=True)
    name: str
    parent_id: str | None = Field(default=None, index=True)
    """The job of which this is one variant. That job has no units or samples of its own."""
    status: str = Field(default="queued", index=True)
    verdict: str | None = None
    spec: dict[str, Any] = Field(sa_type=JSON)
    """As it was asked for, less the secrets."""
    inline: dict[str, Any] = Field(sa_type=JSON, repr=False)
    """The endpoints written in the job, by role; or its variants', by name. They may hold secrets."""
    plan: dict[str, Any] = Field(sa_type=JSON)
    outages: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    """The endpoints that the job has stopped waiting for, by role."""
    result: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    scores_id: str | None = None
    """The blob with each sample's scores, for pairing with another job."""
    error: str | None = None
    foreground: bool = False
    """A `leadline run` does its work, so the service leaves it alone."""
    idempotency_key: str | None = Field(default=None, unique=True)
    request_digest: str | None = None
    langfuse_url: str | None = None
    created_at: datetime = Field(default_factory=now, sa_type=Moment, index=True)
    started_at: datetime | None = Field(default=None, sa_type=Moment)
    finished_at: datetime | None = Field(default=None, sa_type=Moment)

    @property
    def has_variants(self) -> bool:
        return "variants" in self.plan

    @property
    def root_id(self) -> str:
        """The id of the job that the user asked for, whose budget this one spends."""
        return self.parent_id or self.id


def with_variants(job_id: Any) -> SelectOfScalar[str]:
    """Select the ids of a job and of its variants."""
    return select(Job.id).where((col(Job.id) == job_id) | (col(Job.parent_id) == job_id))


class Unit(SQLModel, table=True):
    """A few samples' work. Its state goes blocked, waiting, sent, running, and then done or cancelled."""

    __table_args__ = (Index("ix_unit_dispatch", "state", "job_id", "lane", "queue", "cap", "id"),)

    id: int | None = Field(default=None, primary_key=True, sa_type=Serial)
    job_id: str = Field(foreign_key="job.id", index=True)
    kind: str
    queue: str
    lane: str
    """The endpoint that it calls. At most `cap` units of a lane are in flight, over all jobs and workers."""
    cap: int | None = None
    samples: list[str] = Field(sa_type=JSON)
    size: int
    payload: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    state: str = "waiting"
    after_id: int | None = Field(default=None, sa_type=Serial, index=True)
    fence: int = 0
    """New at each claim. Only the holder of the present number may write."""
    crashes: int = Field(default=0, sa_column_kwargs={"name": "strikes"})
    """Tries in a row that ended in a crash and stored nothing."""
    deadline: datetime | None = Field(default=None, sa_type=Moment)


class Sample(SQLModel, table=True):
    __table_args__ = (Index("ix_sample_cell", "job_id", "axis", "done", "task", "length"),)

    job_id: str = Field(foreign_key="job.id", primary_key=True)
    key: str = Field(primary_key=True)
    axis: str
    task: str | None = None
    length: int | None = None
    position: int = 0
    done: bool = True
    """False for an answer that waits to be scored."""
    score: float | None = None
    passed: bool | None = None
    problem: str | None = None
    """The kind of fault that kept it, or one of its metrics, from being scored."""
    facts: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    """What figures are made from. Kept small, as a summary reads them all."""
    detail: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    created_at: datetime = Field(default_factory=now, sa_type=Moment)


class Blob(SQLModel, table=True):
    """An upload, or a job's input in its clean form. Kept here since workers share no disk."""

    id: str = Field(primary_key=True)
    name: str | None = None
    data: bytes = Field(sa_type=LargeBinary)
    created_at: datetime = Field(default_factory=now, sa_type=Moment)


class BlobUse(SQLModel, table=True):
    """That a job has a blob or a cached value. A blob is noted while the job is planned, before the job has a row."""

    __tablename__ = "blob_use"

    job_id: str = Field(primary_key=True)
    blob_id: str = Field(primary_key=True, index=True)
    created_at: datetime = Field(default_factory=now, sa_type=Moment)


class Cached(SQLModel, table=True):
    key: str = Field(primary_key=True)
    value: bytes = Field(sa_type=LargeBinary)
    created_at: datetime = Field(default_factory=now, sa_type=Moment)


class Outbox(SQLModel, table=True):
    """Something to tell another system, written in the same transaction as what it tells of."""

    __table_args__ = (Index("ix_outbox_due", "state", "kind", "due_at"),)

    id: int | None = Field(default=None, primary_key=True, sa_type=Serial)
    kind: str
    subject: str = Field(index=True)
    """The id of the job, monitor or webhook that it belongs to."""
    payload: dict[str, Any] = Field(sa_type=JSON)
    state: str = "pending"
    attempts: int = 0
    error: str | None = None
    due_at: datetime = Field(default_factory=now, sa_type=Moment)
    created_at: datetime = Field(default_factory=now, sa_type=Moment)


class ApiKey(SQLModel, table=True):
    __tablename__ = "api_key"

    id: str = Field(default_factory=lambda: new_id("key"), primary_key=True)
    name: str
    digest: str = Field(unique=True, repr=False)
    scopes: list[str] = Field(sa_type=JSON)
    created_at: datetime = Field(default_factory=now, sa_type=Moment)
    revoked_at: datetime | None = Field(default=None, sa_type=Moment)


class Baseline(SQLModel, table=True):
    name: str = Field(primary_key=True)
    job_id: str = Field(foreign_key="job.id")
    pinned_at: datetime = Field(default_factory=now, sa_type=Moment)
