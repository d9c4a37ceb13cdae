"""Keeps labels by the content of their answers, and finds those that stand. A change to a table needs a migration.

A label in an answer's own row counts only for the job that read that row. It is noted here all the same, once, which
tells whether a person overruled it or it was written after their word.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, Session, SQLModel, col, delete, select

from leadline.labels.kinds import Given, Labels
from leadline.store.blobs import in_runs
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


History = Mapping[str, Sequence[Label]]
"""All labels under each digest that has any, the latest last."""
_ROW = "row"


def has_labels(session: Session, since: datetime | None = None) -> bool:
    """Tell whether anyone has given a label that other jobs may use, ever or since this time."""
    given = select(Label.id).where(Label.source != _ROW, *([Label.created_at >= since] if since else []))
    return session.exec(given.limit(1)).first() is not None


def has_labels_on(session: Session, owner_id: str, since: datetime | None) -> bool:
    """Tell whether a label was given on this job or monitor since this time."""
    given = select(Label.id).where(col(Label.source).endswith(given_on("", owner_id)), col(Label.created_at) >= since)
    return session.exec(given.limit(1)).first() is not None


def history_of(session: Session, digests: Iterable[str]) -> dict[str, list[Label]]:
    found: dict[str, list[Label]] = {}
    for some in in_runs(set(digests)):
        for label in session.exec(select(Label).where(col(Label.digest).in_(some)).order_by(col(Label.id))):
            found.setdefault(label.digest, []).append(label)
    return found


def given_on(source: str, owner_id: str | None) -> str:
    """Return what is stored as the source of a label that is given on this job or monitor."""
    return f"{source}@{owner_id}" if owner_id else source


def keep_labels(session: Session, labels: Sequence[tuple[str, Given]], owner_id: str | None = None) -> list[Label]:
    """Store each under its digest, and return its row. Saying the same again in the same place adds nothing."""
    history, moment, kept = history_of(session, (digest for digest, _ in labels)), now(), []
    for digest, given in labels:
        label = Label(digest=digest, created_at=moment, **given.model_dump())
        label.source, rows = given_on(given.source, owner_id), history.setdefault(digest, [])
        if not (same := _repeated(rows, label)):
            rows.append(label)
            session.add(label)
        kept.append(same or label)
    session.flush()
    return kept


def _repeated(rows: Sequence[Label], label: Label) -> Label | None:
    given = _as_given(label)
    # Rows and Langfuse's annotations are read again and again, and only a change in them is news.
    if given.source == _ROW:
        return next((row for row in rows if _as_given(row) == given), None)
    if given.source == "langfuse":
        return next((row for row in _from(rows, "langfuse")[-1:] if _as_given(row) == given), None)
    return next((row for row in rows[-1:] if (row.source, _as_given(row)) == (label.source, given)), None)


def remove_labels(session: Session, ids: Sequence[int], digests: Iterable[str]) -> set[str]:
    """Take back these labels, if they are under one of the digests, so that what stood before stands again."""
    named = (col(Label.id).in_(ids), col(Label.source) != _ROW)
    ours = set(session.exec(select(Label.digest).where(*named))).intersection(digests)
    session.exec(delete(Label).where(*named, col(Label.digest).in_(ours)))
    return ours


def standing(history: History, digests: Mapping[str, str], own: Mapping[str, bool]) -> Labels:
    """Return an answer's labels. The latest that a person gave stands, unless the answer's own row is newer."""
    labels = {name: Given(value=value, source="row") for name, value in own.items()}
    for name, digest in digests.items():
        rows = history.get(digest, ())
        noted = next((row.id or 0 for row in _from(rows, _ROW) if row.value == own.get(name)), 0)
        if later := [row for row in rows if row.source != _ROW and (row.id or 0) > noted]:
            labels[name] = _as_given(later[-1])
    return labels


def _from(rows: Sequence[Label], source: str) -> list[Label]:
    return [row for row in rows if row.source.partition("@")[0] == source]


def _as_given(label: Label) -> Given:
    return Given.model_validate(label.model_dump() | {"source": label.source.partition("@")[0]})
