"""Takes production answers in. Each id counts once, and each answer is scored at once by the metrics that are cheap."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel, ValidationError
from sqlalchemy import String, bindparam
from sqlmodel import Session, col, select

from leadline.core.shapes import explain
from leadline.errors import InputError
from leadline.judges import arrival_judge
from leadline.labels.kinds import FAITHFUL, REFUSED, digests_of, digests_without_gold, said
from leadline.labels.store import has_labels, history_of, standing
from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import AnswerText, ErasedAnswer, Monitor, MonitorAnswer, get_monitor
from leadline.monitors.tasks import wake_judge
from leadline.monitors.traffic import Recent
from leadline.monitors.trend import add_to_trend
from leadline.service import Service
from leadline.store.columns import JsonText, now
from leadline.store.database import insert
from leadline.tracing.answers import report_answer
from rag_eval.citations.plausibility import FROM_MARKERS, weigh_signs
from rag_eval.citations.report import CitationReport, Sign
from rag_eval.conversation import band
from rag_eval.errors import DataError
from rag_eval.judges.base import Failure
from rag_eval.judges.words import WORDS
from rag_eval.metrics import Case, Count
from rag_eval.metrics.steps import has_only_failures
from rag_eval.metrics.strata import query_length_band
from rag_eval.reading.answers import parse_answer
from rag_eval.records import Answer
from rag_eval.score import MODEL_NOT_LOADED, score

LONGEST_ID = 500
_MOST_TAGS = 10
_LONGEST_LABEL = 80
_REMEMBERED = 20
log = logging.getLogger(__name__)
MOST_ROWS = 10_000
TOO_MANY_ROWS = f"The batch holds over {MOST_ROWS:,} answers; send at most {MOST_ROWS:,} at a time"
_ROWS_A_TRANSACTION = 500
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_UNCHECKABLE = "An answer has a citation that cannot be checked. Send its `contexts`, each with its text."
_MONITOR, _AMONG = bindparam("monitor", type_=String), bindparam("among", type_=String, expanding=True)
_STORED = select(MonitorAnswer.id).where(MonitorAnswer.monitor_id == _MONITOR, col(MonitorAnswer.id).in_(_AMONG))
_ERASED = select(ErasedAnswer.digest).where(ErasedAnswer.monitor_id == _MONITOR, col(ErasedAnswer.digest).in_(_AMONG))


@dataclass(frozen=True)
class Checked:
    answer: Answer
    citations: CitationReport
    counts: dict[str, Count]
    """There is a count for each metric that applies to the answer."""
    failures: dict[str, Failure]
    is_sampled: bool
    text: dict[str, Any]
    """The columns of its `AnswerText`, as JSON already, so that the monitor's lock is not held for making that."""


def read_answer(row: Any, fields: Mapping[str, str] | None = None) -> Answer:
    try:
        return parse_answer(row, None, fields)
    except ValidationError as error:
        raise DataError(explain(error.errors()[:5])) from None


def check_answer(answer: Answer, settings: MonitorSettings) -> Checked:
    if len(answer.id) > LONGEST_ID:
        raise DataError(f"id: it is over {LONGEST_ID} characters long; send a shorter one, or a hash of it")
    answer = settings.style.apply(answer)
    case = Case.unlabelled(answer, settings.citation_style == "quotes")
    reader = arrival_judge() if settings.sample_rate else None
    [found] = score([case], [metric for metric in settings.metrics.values() if not metric.judged], reader or WORDS)
    if reader and reader.problem:
        message = f"Only clear refusals are seen, because their classifier could not be loaded: {reader.problem}"
        found.failures["abstention_rate"] = Failure(kind=MODEL_NOT_LOADED, message=message)
    counts: dict[str, Count] = {name: ratio for name, ratio in found.ratios.items() if ratio[1]}
    counts |= {name: (value, 1) for name, value in found.scores.items()}
    # A refusal makes no claim, so judging it would spend the budget on nothing.
    is_sampled = not found.abstained and not has_only_failures(answer) and _lot(answer.id) < settings.sample_rate
    text = {
        "answer": JsonText(answer.model_dump_json(exclude_unset=True)),
        "citations": JsonText(found.citations.model_dump_json(exclude_none=True)),
        "judgement": {"reasons": found.reasons} if found.reasons else None,
    }
    return Checked(answer, found.citations, counts, found.failures, is_sampled, text)


def digests_of_answer(answer: Answer) -> dict[str, str]:
    """Return the hashes under which a production answer's labels are kept."""
    return digests_without_gold(digests_of(Case.unlabelled(answer).question, answer)[FAITHFUL.name])


def scores_of(counts: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {metric: hits / total for metric, (hits, total) in counts.items()}


def _strata(answer: Answer) -> list[str]:
    values = {
        "query_length": [query_length_band(answer.question)] if answer.question else [],
        "corpus_size": [] if answer.corpus_size is None else [_size_band(answer.corpus_size)],
        "release": [answer.release] if answer.release else [],
        "turn": [band(answer.turn)] if answer.turn else [],
        "tag": answer.tags[:_MOST_TAGS],
    }
    return list(dict.fromkeys(f"{name}:{each[:_LONGEST_LABEL]}" for name, some in values.items() for each in some))


def _size_band(size: int) -> str:
    if size >= 10**9:
        return "1,000,000,000 or more"
    floor = 10 ** (len(str(size)) - 1)
    return "under 100" if size < 100 else f"{floor:,} to {10 * floor - 1:,}"


def _lot(answer_id: str) -> float:
    """Return a number from 0 to 1 that depends on the id alone, so that the sample can be drawn again."""
    return int.from_bytes(hashlib.sha256(answer_id.encode()).digest()[:6]) / 2**48


def withhold_misread(batch: Sequence[Checked], remembered: list[list[str]]) -> None:
    """Weigh the batch with the answers just before it, whose kinds of sign `remembered` holds and is given."""
    answered = [checked for checked in batch if not checked.citations.abstained]
    earlier = list(remembered)
    remembered += ([sign.kind for sign in each.citations.signs] for each in answered[-_REMEMBERED:])
    del remembered[:-_REMEMBERED]
    examples: dict[str, Sign] = {sign.kind: sign for each in answered for sign in each.citations.signs}
    if not any(sign.example for sign in examples.values()):
        return
    # An example is some of an answer's text, so none is kept: the batch's own stand in.
    before = [[examples.get(kind) or Sign.model_validate({"kind": kind}) for kind in kinds] for kinds in earlier]
    doubt = weigh_signs([*before, *(each.citations.signs for each in answered)])
    # Answers that lack their contexts are counted as `uncheckable` already.
    if not doubt or doubt.kind == "unrecorded":
        return
    for checked in answered:
        if any(sign.kind == doubt.kind for sign in checked.citations.signs):
            checked.failures["citation_miss_rate"] = Failure(kind="misread", message=f"{doubt.message}.")
            for name in FROM_MARKERS:
                checked.counts.pop(name, None)


class Rejected(BaseModel):
    index: int
    """This is the row's place in the batch, counted from 0."""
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
        raise InputError(TOO_MANY_ROWS)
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


def check_rows(
    service: Service, monitor_id: str, settings: MonitorSettings, rows: Sequence[Any], first: int = 0
) -> tuple[list[Checked], list[Rejected]]:
    """Read and measure the rows, outside any transaction. One whose id is known is passed over unread."""
    # Where a mapping says what the id is, the row's own `id` is something else.
    ids = [None if isinstance(row, dict) and "id" in (settings.fields or ()) else _id_of(row) for row in rows]
    with service.db.read() as session:
        known, is_labelled = known_ids(session, monitor_id, filter(None, ids)), has_labels(session)
    checked, rejected = [], []
    for index, (row, given) in enumerate(zip(rows, ids, strict=True), first):
        if given in known:
            continue
        try:
            answer = row if isinstance(row, Answer) else read_answer(row, settings.fields)
            checked.append(check_answer(answer, settings))
            known.add(answer.id)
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
        texts.append(key | checked.text | {"received_at": received})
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
        "strata": _strata(answer),
        "judging": "waiting" if checked.is_sampled else None,
    }


def _id_of(row: Any) -> str | None:
    given = row.get("id") if isinstance(row, dict) else getattr(row, "id", None)
    given = str(given) if type(given) is int else given
    return given if isinstance(given, str) and given.isprintable() else None
