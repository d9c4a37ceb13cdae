"""Delivers the outbox and, before a process ends, its webhooks. Any number of processes may do it side by side.

Each kind of message has a handler and a thread of its own, so that none holds up another. The handlers of verdicts,
questions, reviews and deletions are here, and those of traces are in `traces.py`.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from importlib import import_module
from weakref import WeakKeyDictionary

from sqlmodel import col, select, update

from leadline import outbox
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.inputs import load_questions
from leadline.evaluations.rag.report import dataset_name, item_id
from leadline.outbox import Handler, Outcome
from leadline.results.shapes import Result
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.database import Database
from leadline.store.tables import Job, Outbox
from leadline.tracing.links import find_project
from leadline.tracing.recording import ANY_UNTOLD, RECORD_KEPT, record_verdicts, recorded_sample
from leadline.tracing.sinks.faults import SendingTime, SinkError, outcome_of, put_off
from leadline.tracing.sinks.langfuse import LangfuseClient, connect
from leadline.tracing.trace import TraceScore
from leadline.webhooks.delivering import send_due
from leadline.webhooks.views import delivery_errors

_ITEMS_A_TURN = 50
# Production makes far more rows than jobs do.
_ANSWERS_KEPT = timedelta(hours=1)
log = logging.getLogger(__name__)
_FLUSH_SECONDS = 30
_KEPT = "They are kept, and the next run or `leadline serve` sends them."


def to_job_scores(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    """Put a finished job's verdict on its session, and its figures on its experiment.

    Langfuse averages the traces' scores by itself, which pools nothing and gives no interval.
    """
    [message] = messages
    with service.db.read() as session:
        job = session.get(Job, message.subject)
    if not (job and job.result):
        return [Outcome()]
    result = Result.model_validate(job.result)
    verdict = [TraceScore("verdict", result.verdict, result.summary)] if result.verdict else []
    rag = _scores(result.rag.metrics) if result.rag else []
    lengths = result.ruler.lengths if result.ruler else []
    ruler = _scores({f"ruler_{show_length(row.length)}": row.score for row in lengths})
    with connect(service.settings.langfuse) as client:
        client.send_job_scores(job.id, job.created_at, verdict + ruler + rag, verdict + rag if result.rag else [])
    return [Outcome()]


def _scores(figures: dict[str, Figure]) -> list[TraceScore]:
    """Return a job's figures as scores, named apart from the traces' own so that no chart averages the two."""
    return [
        TraceScore(f"job_{name}", figure.value, _interval(figure))
        for name, figure in figures.items()
        if figure.value is not None
    ]


def _interval(figure: Figure) -> str:
    known = figure.low is not None and figure.high is not None
    return (f"95% interval {figure.low:.3g} to {figure.high:.3g}, " if known else "") + f"n = {figure.n}"


def to_dataset(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    """Send a job's questions to a Langfuse dataset.

    Items go in order, a few at a turn, so the number that Langfuse holds says where to go on.
    """
    [message], turn = messages, SendingTime()
    questions_id = message.payload["questions"]
    questions, name = load_questions(service.db, questions_id), dataset_name(questions_id)
    with connect(service.settings.langfuse) as client:
        first = max(message.payload["from"], client.count_items(name))
        for index, question in enumerate(questions[first : first + _ITEMS_A_TURN], first):
            turn.check()
            client.put_item(name, item_id(questions_id, index), question)
    if first + _ITEMS_A_TURN < len(questions):
        with service.db.write() as session:
            outbox.add(session, message.kind, message.subject, message.payload | {"from": first + _ITEMS_A_TURN})
    return [Outcome()]


def to_review_queue(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    """Add failing answers to an annotation queue. Langfuse would take a second copy, so each is added only once."""
    wanted = [message for message in messages if service.settings.reviews and _is_needed(service, message)]
    left: dict[int | None, Outcome] = {}
    turn = SendingTime()
    try:
        with connect(service.settings.langfuse) as client:
            queue = client.queue_id(service.settings.review_queue) if wanted else ""
            doubts = [datetime.fromisoformat(at) for message in wanted if (at := message.payload.get("sent_at"))]
            queued = client.queued_traces(queue, min(doubts)) if doubts else set()
            while wanted:
                turn.check()
                if wanted[0].payload["trace"] not in queued:
                    left[wanted[0].id] = _add(service, client, queue, wanted[0])
                wanted.pop(0)
    except SinkError as error:
        left |= {message.id: put_off(error) for message in wanted}
    return [left.get(message.id, Outcome()) for message in messages]


def _add(service: Service, client: LangfuseClient, queue: str, message: Outbox) -> Outcome:
    # Noted first, so that even after a crash only the messages in doubt cost a reading of the queue.
    _note_sent(service, message, now().isoformat())
    try:
        client.queue_trace(queue, message.payload["trace"])
    except SinkError as error:
        if not error.unsure:
            _note_sent(service, message, None)
        if not error.refused:
            raise
        return outcome_of(error)
    return Outcome()


def _note_sent(service: Service, message: Outbox, at: str | None) -> None:
    with service.db.write() as session:
        noted = update(Outbox).where(col(Outbox.id) == message.id)
        session.exec(noted.values(payload=message.payload | {"sent_at": at}))


def _is_needed(service: Service, message: Outbox) -> bool:
    """Return False for a sample that was redone since, and for a trace that an earlier message already queues."""
    with service.db.read() as session:
        if "key" in message.payload:
            return recorded_sample(session, message) is not None
        same = select(Outbox.id).where(Outbox.subject == message.subject, Outbox.state != "failed")
        return session.exec(same.where(col(Outbox.id) < message.id).limit(1)).first() is None


def from_langfuse(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    """Delete the traces that Leadline made of answers which have since been erased."""
    with connect(service.settings.langfuse) as client:
        client.delete_traces([message.payload["trace"] for message in messages])
    return [Outcome()] * len(messages)


def _lazily(name: str) -> Callable[[Service, Sequence[Outbox]], Sequence[Outcome]]:
    """Import the sender of traces at its first call, so that a process with none to send never loads OpenTelemetry."""
    return lambda service, messages: getattr(import_module("leadline.engine.traces"), name)(service, messages)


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
        outbox.settle(session, messages, outcomes)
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
    except SinkError as error:
        outcomes = [outcome_of(error)] * len(messages)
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
