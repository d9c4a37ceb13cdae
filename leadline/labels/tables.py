"""The tables of labels, and of the results that they replaced. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from leadline.store.columns import Moment, Serial, now


class Label(SQLModel, table=True):
    """What a person said of an answer. The latest for a digest stands, and the earlier ones are kept for an undo."""

    id: int | None = Field(default=None, primary_key=True, sa_type=Serial)
    digest: str = Field(index=True)
    """A hash of the label's name and of all that it depends on. No text is kept."""
    value: bool | None
    """None where the person could not tell."""
    source: str
    """How it was given and, after an `@`, on which job or monitor. Earlier releases did not record the second."""
    author: str | None = None
    created_at: datetime = Field(default_factory=now, sa_type=Moment)


class EarlierResult(SQLModel, table=True):
    """A job's result as it stood before the job was summed up again."""

    __tablename__ = "earlier_result"

    job_id: str = Field(foreign_key="job.id", primary_key=True, ondelete="CASCADE")
    number: int = Field(primary_key=True)
    """From 1."""
    result: dict[str, Any] = Field(sa_type=JSON)
    replaced_at: datetime = Field(default_factory=now, sa_type=Moment)
