"""Delivers the outbox and, before a process ends, its webhooks. Any number of processes may do it side by side.

Each kind of message has a handler and a thread of its own, so that none holds up another.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from importlib import import_module
from weakref import WeakKeyDictionary

from sqlmodel import col, select

from leadline import outbox
from leadline.engine.traces.langfuse import from_langfuse, to_dataset, to_job_scores, to_review_queue
from leadline.outbox import Handler, Outcome
from leadline.service import Service
from leadline.store.database import Database
from leadline.store.tables import Outbox
from leadline.tracing.links import find_project
from leadline.tracing.recording import ANY_UNTOLD, RECORD_KEPT, record_verdicts
from leadline.webhooks.delivering import send_due
from leadline.webhooks.views import delivery_errors

# Production makes far more rows than jobs do.
_ANSWERS_KEPT = timedelta(hours=1)
log = logging.getLogger(__name__)
_FLUSH_SECONDS = 30
_KEPT = "They are kept, and the next run or `leadline serve` sends them."


def _lazily(name: str) -> Callable[[Service, Sequence[Outbox]], Sequence[Outcome]]:
    """Import the sender of traces at its first call, so that a process with none to send never loads OpenTelemetry."""
    return lambda service, messages: getattr(import_module("leadline.engine.traces.traces"), name)(service, messages)


HANDLERS: dict[str, Handler] = {
    "trace": Handler(_lazily("to_langfuse"), 50, RECORD_KEPT, prepare=find_project),
    "verdict": Handler(to_job_scores, 1, RECORD_KEPT, prepare=record_verdicts, to_prepare=ANY_UNTOLD),
    "dataset": Handler(to_dataset, 1, RECORD_KEPT),
    "review": Handler(to_review_queue, 25, RECORD_KEPT),
    "answer": Handler(_lazily("to_langfuse"), 200, _ANSWERS_KEPT),
    "erasure": Handler(from_langfuse, 25, RECORD_KEPT),
    "otlp_trace": Handler(_lazily("to_otlp"), 50, RECORD_KEPT),
    "otlp_answer": Handler(_lazily("to_otlp"), 200, _ANSWERS_KEPT),
}


@dataclass(frozen=True)
class _Rest:
    until: float
    cause: str | None


_rests: WeakKeyDictionary[Database, dict[str, _Rest]] = WeakKeyDictionary()


def deliver(service: Service, kind: str) -> bool:
    """Try one batch of the messages that are due. True if any was delivered, as more may be waiting."""
    handler, rests = HANDLERS[kind], _rests.setdefault(service.db, {})
    if kind in rests and time.monotonic() < rests[kind].until:
        return False
    if handler.prepare:
        handler.prepare(service)
    with service.db.write() as session:
        outbox.prune(session, kind, handler.keep)
        messages = outbox.claim(session, kind, handler.batch)
    if not messages:
        return False
    outcomes = _try(service, handler, messages)
    with service.db.write() as session:
        outbox.settle_all(session, messages, outcomes)
    _rest(rests, kind, max(outcomes, key=lambda outcome: outcome.rest))
    return any(outcome.error is None for outcome in outcomes)


def flush(service: Service, subject: str) -> str | None:
    """Deliver what is due, for a short while, before the process ends. Say what of this subject's was not, and why."""
    steps = [partial(send_due, service), *(partial(deliver, service, kind) for kind in HANDLERS)]
    with ThreadPoolExecutor(len(steps)) as pool:
        drained = all(list(pool.map(partial(_drain, time.monotonic() + _FLUSH_SECONDS), steps)))
    pending, failed = (
        select(Outbox.kind, Outbox.error).where(Outbox.subject == subject, col(Outbox.state) == state)
        for state in ("pending", "failed")
    )
    with service.db.read() as session:
        left = [*session.exec(pending), *(("webhook", error) for error in delivery_errors(session, subject, "pending"))]
        lost = [*(error for _, error in session.exec(failed)), *delivery_errors(session, subject, "failed")]
    rests = _rests.get(service.db, {})
    causes = (error or (rests[kind].cause if kind in rests else None) for kind, error in left)
    cause = next(filter(None, causes), None if drained else "there was not time for them all")
    said = [f"{len(lost):,} messages were given up: {(lost[0] or 'they were refused').rstrip('.')}."] if lost else []
    if left and cause:
        said.append(f"{len(left):,} messages were not delivered: {cause.rstrip('.')}. {_KEPT}")
    return " ".join(said) or None


def _drain(until: float, step: Callable[[], bool]) -> bool:
    while step():
        if time.monotonic() > until:
            return False
    return True


def _try(service: Service, handler: Handler, messages: Sequence[Outbox]) -> Sequence[Outcome]:
    try:
        outcomes = handler.deliver(service, messages)
    except Exception as error:
        log.exception("Delivering %s messages failed", messages[0].kind)
        return [Outcome(f"Leadline failed with {type(error).__name__}; see its log")] * len(messages)
    if lost := [outcome.error for outcome in outcomes if outcome.final]:
        log.warning("%d %s messages were given up: %s", len(lost), messages[0].kind, lost[0])
    return outcomes


def _rest(rests: dict[str, _Rest], kind: str, outcome: Outcome) -> None:
    if not outcome.rest:
        rests.pop(kind, None)
        return
    if kind not in rests:
        log.info("The %s messages wait in the outbox: %s", kind, outcome.error)
    rests[kind] = _Rest(time.monotonic() + outcome.rest, outcome.error)
