"""Takes production answers in. Each id counts once."""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel
from sqlmodel import Session, col, select

from leadline.errors import InputError
from leadline.monitors.checking import LONGEST_ID, Checked, check_answer, read_answer, scores_of
from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import Monitor, Text, Watched, get_monitor
from leadline.monitors.trend import add_to_trend
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import insert
from leadline.tracing.production import report_answer
from rag_eval.errors import DataError
from rag_eval.records import Answer

log = logging.getLogger(__name__)
MOST_ROWS = 10_000
_ROWS_A_TRANSACTION = 500
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_UNCHECKABLE = "An answer has a citation that cannot be checked. Send its `contexts`, each with its text."


class Rejected(BaseModel):
    index: int
    """Its place in the batch, from 0."""
    id: str | None
    error: str


class Receipt(BaseModel):
    accepted: int
    duplicates: int
    rejected: list[Rejected]


def push_answers(service: Service, monitor_id: str, rows: Sequence[Any]) -> Receipt:
    with service.db.read() as session:
        settings = settings_of(get_monitor(session, monitor_id))
    if len(rows) > MOST_ROWS:
        raise InputError(f"The batch holds {len(rows):,} answers; send at most {MOST_ROWS:,} at a time")
    accepted, rejected = 0, []
    for first in range(0, len(rows), _ROWS_A_TRANSACTION):
        checked, faults = check_rows(rows[first : first + _ROWS_A_TRANSACTION], settings, first)
        with service.db.write() as session:
            monitor = get_monitor(session, monitor_id, lock=True)
            accepted += store_answers(session, service, monitor, checked)
            if faults:
                monitor.note_problem("rejected", faults[-1].error, len(faults))
        rejected += faults
    return Receipt(accepted=accepted, duplicates=len(rows) - accepted - len(rejected), rejected=rejected)


def check_rows(rows: Iterable[Any], settings: MonitorSettings, first: int = 0) -> tuple[list[Checked], list[Rejected]]:
    checked, rejected = [], []
    for index, row in enumerate(rows, first):
        try:
            checked.append(check_answer(row if isinstance(row, Answer) else read_answer(row), settings))
        except DataError as error:
            rejected.append(Rejected(index=index, id=_id_of(row), error=str(error)))
        except Exception as error:
            # Else one answer would fail its batch for ever, and stop a pull in its tracks.
            log.exception("Checking an answer failed")
            cause = f"Leadline failed on it with {type(error).__name__}; its log has the details"
            rejected.append(Rejected(index=index, id=_id_of(row), error=cause))
    return checked, rejected


def store_answers(session: Session, service: Service, monitor: Monitor, batch: Sequence[Checked]) -> int:
    """Under the monitor's lock, which keeps positions free of gaps. Gives how many were new."""
    fresh, received = _unseen(session, monitor.id, batch), now()
    if not fresh:
        return 0
    keys: list[dict[str, Any]] = [
        {"monitor_id": monitor.id, "position": monitor.answers + 1 + place} for place in range(len(fresh))
    ]
    rows = [key | _findings(checked, received) for key, checked in zip(keys, fresh, strict=True)]
    texts = [key | _words(checked, received) for key, checked in zip(keys, fresh, strict=True)]
    session.connection().execute(insert(session, Watched), rows)
    session.connection().execute(insert(session, Text), texts)
    add_to_trend(session, monitor.id, ((row["position"], row["at"], row["counts"]) for row in rows), new=True)
    for each in fresh:
        found = (each.answer, scores_of(each.counts), each.citations, each.citations.misses > 0)
        report_answer(session, service.settings, monitor.id, monitor.name, *found, stage="checked")
    if unchecked := sum(len(each.citations.citations) > each.citations.checkable for each in fresh):
        monitor.note_problem("uncheckable", _UNCHECKABLE, unchecked)
    monitor.answers += len(fresh)
    monitor.last_answer_at = received
    return len(fresh)


def _unseen(session: Session, monitor_id: str, batch: Sequence[Checked]) -> list[Checked]:
    firsts: dict[str, Checked] = {}
    for checked in batch:
        firsts.setdefault(checked.answer.id, checked)
    seen = set(session.exec(select(Watched.id).where(Watched.monitor_id == monitor_id, col(Watched.id).in_(firsts))))
    return [checked for answer_id, checked in firsts.items() if answer_id not in seen]


def _findings(checked: Checked, received: datetime) -> dict[str, Any]:
    answer = checked.answer
    stamp = answer.timestamp
    return {
        "id": answer.id,
        # A sender's broken clock must not stretch every chart.
        "at": stamp if stamp and _EARLIEST <= stamp <= received + timedelta(days=1) else received,
        "release": answer.release and answer.release[:200],
        "trace_id": answer.trace_id,
        "strata": checked.strata,
        "counts": checked.counts,
        "fault": "citation_miss" if checked.citations.misses else None,
        "judging": "waiting" if checked.is_sampled else None,
    }


def _words(checked: Checked, received: datetime) -> dict[str, Any]:
    return {
        "received_at": received,
        "answer": checked.answer.model_dump(mode="json", exclude_unset=True),
        "citations": checked.citations.model_dump(mode="json", exclude_defaults=True),
    }


def _id_of(row: Any) -> str | None:
    given = row.get("id") if isinstance(row, dict) else None
    return given[:LONGEST_ID] if isinstance(given, str) and given.isprintable() else None
