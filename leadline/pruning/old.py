"""Deletes all that is older than some number of days."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, tuple_
from sqlalchemy.orm import aliased
from sqlmodel import Session, SQLModel, col, delete, exists, func, or_, select

from leadline.alerts import Alert
from leadline.errors import ConflictError, NotFoundError
from leadline.monitors.tables import AnswerText, Monitor, MonitorAnswer, PromotedQuestion
from leadline.pruning.jobs import delete_job, delete_upload, old_jobs, old_uploads, release_drafts
from leadline.schedules.tables import UNDER_WAY, Run
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import Database
from leadline.store.tables import Cached
from leadline.tracing.links import STORED_PROJECT
from leadline.webhooks.tables import UNSENT, Attempt, Delivery

log = logging.getLogger(__name__)
Kind = Literal["jobs", "uploads", "replies", "deliveries", "answers", "alerts", "runs"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_DAYS = 36_500
_ROWS_A_STEP = 500
_LONGEST_PLANNING = timedelta(days=1)


@dataclass(frozen=True)
class _Things:
    """Those that are deleted one at a time, each as a user would."""

    old: Callable[[Session, datetime], Sequence[str]]
    delete: Callable[[Database, str], object]

    def count(self, session: Session, before: datetime) -> int:
        return len(self.old(session, before))

    def steps(self, db: Database, before: datetime) -> Iterator[int]:
        for thing in db.look(lambda session: self.old(session, before)):
            # It may have been pinned, started again or deleted meanwhile.
            with suppress(ConflictError, NotFoundError):
                self.delete(db, thing)
                yield 1


@dataclass(frozen=True)
class _Rows:
    table: type[SQLModel]
    keys: tuple[Any, ...]
    old: Callable[[datetime], Sequence[ColumnElement[bool]]]
    first: Callable[[Session, Any], object] = lambda _session, _keys: None
    """Deletes what refers to the rows with these keys."""

    def count(self, session: Session, before: datetime) -> int:
        return session.exec(select(func.count()).select_from(self.table).where(*self.old(before))).one()

    def steps(self, db: Database, before: datetime) -> Iterator[int]:
        # They are looked for outside the transaction, and from where the last step ended.
        key, old = tuple_(*self.keys), self.old(before)
        some = select(self.table).with_only_columns(*self.keys).where(*old).order_by(*self.keys).limit(_ROWS_A_STEP)
        later = some
        while True:
            with db.read() as session:
                found = [tuple(row) for row in session.connection().execute(later)]
            if not found:
                return
            still_old = (key >= found[0], key <= found[-1], *old)
            with db.write() as session:
                self.first(session, select(self.keys[0]).where(*still_old))
                deleted = session.connection().execute(delete(self.table).where(*still_old)).rowcount
            yield deleted
            db.give_way()
            later = some.where(key > found[-1])


def _old_replies(before: datetime) -> list[ColumnElement[bool]]:
    """Select replies of models and judges, and embeddings. A key that names a job goes with that job."""
    key = col(Cached.key)
    is_no_reply = (key == STORED_PROJECT) | key.startswith("rate:") | key.startswith("session:")
    return [col(Cached.created_at) < before, ~is_no_reply, ~key.contains("job_", autoescape=True)]


def _old_deliveries(before: datetime) -> list[ColumnElement[bool]]:
    """An alert's deliveries say what its receiver was told, so they stay until it has been told the end."""
    other = aliased(Delivery)
    is_open = exists().where(col(Alert.id) == Delivery.alert_id, col(Alert.resolved_at).is_(None))
    same = (col(other.webhook_id) == Delivery.webhook_id, col(other.alert_id) == Delivery.alert_id)
    is_untold = exists().where(*same, col(other.state).in_(UNSENT))
    return [col(Delivery.created_at) < before, col(Delivery.state).not_in(UNSENT), ~is_open, ~is_untold]


def _delete_attempts(session: Session, deliveries: Any) -> None:
    session.exec(delete(Attempt).where(col(Attempt.delivery_id).in_(deliveries)))


def _expired_answers(before: datetime) -> list[ColumnElement[bool]]:
    """Those whose text is gone, that the rules have seen, and whose question was not promoted."""
    row = MonitorAnswer
    is_seen = exists().where(
        col(Monitor.id) == row.monitor_id,
        col(Monitor.answers_evaluated) >= row.position,
        col(Monitor.judged_evaluated) >= func.coalesce(row.judged_position, 0),
    )
    is_kept = (
        exists().where(col(table.monitor_id) == row.monitor_id, col(table.position) == row.position)
        for table in (AnswerText, PromotedQuestion)
    )
    return [col(row.at) < before, ~or_(*is_kept), is_seen]


def _old_runs(before: datetime) -> list[ColumnElement[bool]]:
    return [col(Run.ended_at) < before, col(Run.state).not_in(UNDER_WAY), col(Run.job_id).is_(None)]


_KINDS: dict[Kind, _Things | _Rows] = {
    "jobs": _Things(old_jobs, delete_job),
    "uploads": _Things(old_uploads, delete_upload),
    "replies": _Rows(Cached, (Cached.key,), _old_replies),
    "deliveries": _Rows(Delivery, (Delivery.id,), _old_deliveries, _delete_attempts),
    "answers": _Rows(MonitorAnswer, (MonitorAnswer.monitor_id, MonitorAnswer.position), _expired_answers),
    "alerts": _Rows(Alert, (Alert.id,), lambda before: [col(Alert.resolved_at) < before]),
    "runs": _Rows(Run, (Run.id,), _old_runs),
}


def prune(
    db: Database,
    days: float,
    kinds: Collection[Kind] = KINDS,
    *,
    dry_run: bool = False,
    is_stopped: Callable[[], bool] = lambda: False,
) -> dict[Kind, int]:
    """Delete what is older than this, and return how many there were of each kind."""
    before, counts = now() - timedelta(days=days), {kind: 0 for kind in KINDS if kind in kinds}
    if dry_run:
        with db.read() as session:
            return {kind: _KINDS[kind].count(session, before) for kind in counts}
    release_drafts(db, now() - _LONGEST_PLANNING)
    for kind in counts:
        for deleted in _KINDS[kind].steps(db, before):
            counts[kind] += deleted
            if is_stopped():
                return counts
    if any(counts.values()):
        db.empty_log()
    return counts


def apply_retention(service: Service, is_stopped: Callable[[], bool]) -> None:
    """Keep to LEADLINE_KEEP_DAYS. While that is unset, only the inputs of jobs that were never made go."""
    days = service.settings.keep_days
    counts = prune(service.db, days or 0, KINDS if days else (), is_stopped=is_stopped)
    if any(counts.values()):
        log.info("Retention deleted %s", describe(counts))


def describe(counts: dict[Kind, int]) -> str:
    return ", ".join(f"{kind}: {count:,}" for kind, count in counts.items())
