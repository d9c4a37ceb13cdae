"""Takes production answers in. Each id counts once."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel
from sqlalchemy import String, bindparam
from sqlmodel import Session, col, select

from leadline.errors import InputError
from leadline.labels.kinds import REFUSED, said
from leadline.labels.store import has_labels, history_of, standing
from leadline.monitors.checking import (
    LONGEST_ID,
    Checked,
    check_answer,
    digests_of_answer,
    read_answer,
    scores_of,
    withhold_misread,
)
from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import AnswerText, ErasedAnswer, Monitor, MonitorAnswer, get_monitor
from leadline.monitors.tasks import wake_judge
from leadline.monitors.traffic import Recent
from leadline.monitors.trend import add_to_trend
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import insert
from leadline.tracing.answers import report_answer
from rag_eval.errors import DataError
from rag_eval.records import Answer

log = logging.getLogger(__name__)
MOST_ROWS = 10_000
_ROWS_A_TRANSACTION = 500
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_UNCHECKABLE = "An answer has a citation that cannot be checked. Send its `contexts`, each with its text."
_MONITOR, _AMONG = bindparam("monitor", type_=String), bindparam("among", type_=String, expanding=True)
_STORED = select(MonitorAnswer.id).where(MonitorAnswer.monitor_id == _MONITOR, col(MonitorAnswer.id).in_(_AMONG))
_ERASED = select(ErasedAnswer.digest).where(ErasedAnswer.monitor_id == _MONITOR, col(ErasedAnswer.digest).in_(_AMONG))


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
    refuse_too_many(len(rows))
    accepted, rejected = 0, []
    for first in range(0, len(rows), _ROWS_A_TRANSACTION):
        checked, faults = check_rows(service, monitor_id, settings, rows[first : first + _ROWS_A_TRANSACTION], first)
        if checked or faults:
            with service.db.write() as session:
                monitor = get_monitor(session, monitor_id, lock=True)
                accepted += store_answers(session, service, monitor, checked)
                if faults:
                    monitor.note_problem("rejected", faults[-1].error, len(faults))
        rejected += faults
    return Receipt(accepted=accepted, duplicates=len(rows) - accepted - len(rejected), rejected=rejected)


def refuse_too_many(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"The batch holds over {MOST_ROWS:,} answers; send at most {MOST_ROWS:,} at a time")


def check_rows(
    service: Service, monitor_id: str, settings: MonitorSettings, rows: Sequence[Any], first: int = 0
) -> tuple[list[Checked], list[Rejected]]:
    """Read and measure the rows, outside any transaction. One whose id is known is passed over unread."""
    ids = [_id_of(row) for row in rows]
    with service.db.read() as session:
        known, is_labelled = known_ids(session, monitor_id, filter(None, ids)), has_labels(session)
    checked, rejected = [], []
    for index, (row, given) in enumerate(zip(rows, ids, strict=True), first):
        if given in known:
            continue
        try:
            checked.append(
                check_answer(row if isinstance(row, Answer) else read_answer(row, settings.fields), settings)
            )
            known.add(checked[-1].answer.id)
        except DataError as error:
            rejected.append(Rejected(index=index, id=given and given[:LONGEST_ID], error=str(error)))
        except Exception as error:
            # Else one answer would fail its batch for ever, and stop a pull in its tracks.
            log.exception("Checking an answer failed")
            cause = f"Leadline failed on it with {type(error).__name__}; its log has the details"
            rejected.append(Rejected(index=index, id=given and given[:LONGEST_ID], error=cause))
    return _with_labelled_refusals(service, settings, checked) if is_labelled else checked, rejected


def _with_labelled_refusals(service: Service, settings: MonitorSettings, batch: list[Checked]) -> list[Checked]:
    """Check again each answer of which a person has already said that it is a refusal, or is none."""
    digests = [{REFUSED: digests_of_answer(each.answer)[REFUSED]} for each in batch]
    with service.db.read() as session:
        history = history_of(session, (each[REFUSED] for each in digests))
    labels = (said(standing(history, each, {}), REFUSED) for each in digests)
    return [
        each if refused is None else check_answer(each.answer.model_copy(update={REFUSED: refused}), settings)
        for each, refused in zip(batch, labels, strict=True)
    ]


def store_answers(session: Session, service: Service, monitor: Monitor, batch: Sequence[Checked]) -> int:
    """Store those that are new, and return how many. The caller holds the monitor's lock, which orders positions."""
    firsts = {checked.answer.id: checked for checked in reversed(batch)}
    known = known_ids(session, monitor.id, firsts)
    fresh = [checked for checked in batch if firsts[checked.answer.id] is checked and checked.answer.id not in known]
    if not fresh:
        return 0
    settings, received, recent = settings_of(monitor), now(), Recent(**deepcopy(monitor.recent))
    if any(checked.is_sampled for checked in fresh):
        wake_judge(session, monitor, settings)
    rows: list[dict[str, Any]] = []
    texts, rules = [], dict(settings.rules)
    withhold_misread(fresh, recent.signs)
    for position, checked in enumerate(fresh, monitor.answers + 1):
        key, scores = {"monitor_id": monitor.id, "position": position}, scores_of(checked.counts)
        counts = checked.counts | recent.measure(checked.answer, checked.citations, rules)
        rows.append(key | _findings(checked, received) | {"counts": counts, "fault": (fault := settings.fault(scores))})
        texts.append(key | _words(checked, received))
        found = (checked.answer, scores, checked.citations, fault is not None)
        report_answer(session, service.settings, monitor.id, monitor.name, *found, stage="checked")
        for failure in checked.failures.values():
            monitor.note_problem(failure.kind, failure.message)
    session.connection().execute(insert(session, MonitorAnswer), rows)
    session.connection().execute(insert(session, AnswerText), texts)
    add_to_trend(session, monitor.id, ((row["position"], row["at"], row["counts"]) for row in rows), new=True)
    if unchecked := sum(len(each.citations.citations) > each.citations.checkable for each in fresh):
        monitor.note_problem("uncheckable", _UNCHECKABLE, unchecked)
    monitor.answers, monitor.last_answer_at, monitor.recent = monitor.answers + len(fresh), received, vars(recent)
    return len(fresh)


def digest_of(answer_id: str) -> str:
    return hashlib.sha256(answer_id.encode()).hexdigest()[:32]


def known_ids(session: Session, monitor_id: str, ids: Iterable[str]) -> set[str]:
    """Return those of the ids that are stored, or were erased."""
    by_digest = {digest_of(answer_id): answer_id for answer_id in ids}
    stored = session.exec(_STORED, params={"monitor": monitor_id, "among": list(by_digest.values())})
    erased = session.exec(_ERASED, params={"monitor": monitor_id, "among": list(by_digest)})
    return {*stored, *(by_digest[digest] for digest in erased)}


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
        "judging": "waiting" if checked.is_sampled else None,
    }


def _words(checked: Checked, received: datetime) -> dict[str, Any]:
    return {
        "received_at": received,
        "answer": checked.answer_json,
        "citations": checked.citations_json,
        "judgement": {"reasons": checked.reasons} if checked.reasons else None,
    }


def _id_of(row: Any) -> str | None:
    given = row.get("id") if isinstance(row, dict) else getattr(row, "id", None)
    given = str(given) if type(given) is int else given
    return given if isinstance(given, str) and given.isprintable() else None
