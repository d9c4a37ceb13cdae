"""Sends the outbox's traces, scores, dataset items and reviews, and says how each message fared."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlmodel import col, select

from leadline.outbound import http_client
from leadline.planning.inputs import load_questions
from leadline.service import Service
from leadline.store import outbox
from leadline.store.outbox import Outcome
from leadline.store.tables import Job, Outbox, Sample
from leadline.tracing.links import link_job, project_url
from leadline.tracing.production import answer_trace
from leadline.tracing.recording import sample_trace_id
from leadline.tracing.samples import JobTraces, dataset_name, item_id
from leadline.tracing.sinks import otlp
from leadline.tracing.sinks.faults import SinkError
from leadline.tracing.trace import Trace

log = logging.getLogger(__name__)
_REQUEST_BYTES = 1_000_000
_REST_SECONDS = 3
_INGESTION_SECONDS = 30
"""Langfuse queues what it accepts, so an earlier look would not find it."""
_TURN_SECONDS = 40
"""Well within the outbox's claim, after which another worker would send the same messages."""
_ITEMS_A_TURN = 25


@dataclass
class _Parcel:
    message: Outbox
    trace: Trace | None = None
    spans: list[Span] = field(default_factory=list)
    outcome: Outcome | None = None


def _failure(error: SinkError) -> Outcome:
    if error.refused:
        return Outcome(str(error), final=True)
    wait = max(error.retry_after or 0, _INGESTION_SECONDS if error.unsure else 0)
    return Outcome(str(error), retry_after=wait, rest=error.retry_after or _REST_SECONDS)


def to_langfuse(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    from leadline.tracing.sinks.langfuse import connect

    parcels, until = [_Parcel(message) for message in messages], time.monotonic() + _TURN_SECONDS
    try:
        with connect(service.settings.langfuse) as client:
            _link_jobs(service, messages)
            _pack(service, parcels, client.spans)
            # Langfuse keeps every copy of a span, so what an earlier try may have sent is looked for first.
            again = [parcel.trace for parcel in _open(parcels) if parcel.message.attempts > 1 and parcel.spans]
            stored = client.stored_spans([trace for trace in again if trace])
            for parcel in parcels:
                parcel.spans = [span for span in parcel.spans if span.span_id.hex() not in stored]
            # Scores go first. They are safe to repeat, so a fault between the two leaves nothing in doubt.
            _send(_open(parcels), lambda some: client.send_scores([p.trace for p in some if p.trace]), until)
            _send_spans(parcels, client.send_spans, until)
    except SinkError as error:
        return [parcel.outcome or _failure(error) for parcel in parcels]
    return [parcel.outcome or Outcome() for parcel in parcels]


def to_otlp(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    parcels, until = [_Parcel(message) for message in messages], time.monotonic() + _TURN_SECONDS
    try:
        if not service.settings.otlp_endpoint:
            raise SinkError("Set LEADLINE_OTLP_ENDPOINT for this process")
        _pack(service, parcels, otlp.spans)
        with http_client(None, timeout=10) as http:
            _send_spans(parcels, partial(otlp.send, http, service.settings), until)
    except SinkError as error:
        return [parcel.outcome or _failure(error) for parcel in parcels]
    return [parcel.outcome or Outcome() for parcel in parcels]


def to_dataset(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    """Items go in order, a few at a turn, so the number that Langfuse holds says where to go on."""
    from leadline.tracing.sinks.langfuse import connect

    [message] = messages
    with service.db.read() as session:
        job = session.get(Job, message.subject)
    if job is None:
        return [Outcome()]
    questions_id = job.plan["rag"]["questions_id"]
    questions, name = load_questions(service.db, questions_id), dataset_name(questions_id)
    try:
        with connect(service.settings.langfuse) as client:
            first = max(message.payload["from"], client.count_items(name))
            for index, question in enumerate(questions[first : first + _ITEMS_A_TURN], first):
                client.put_item(name, item_id(questions_id, index), question)
    except SinkError as error:
        return [_failure(error)]
    if first + _ITEMS_A_TURN < len(questions):
        with service.db.write() as session:
            outbox.add(session, message.kind, job.id, {"from": first + _ITEMS_A_TURN})
    return [Outcome()]


def to_review_queue(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    from leadline.tracing.sinks.langfuse import connect

    parcels, until = [_Parcel(message) for message in messages], time.monotonic() + _TURN_SECONDS
    for parcel in parcels:
        if not service.settings.reviews or _is_needless(service, parcel.message):
            parcel.outcome = Outcome()
    try:
        with connect(service.settings.langfuse) as client:
            queue = client.queue_id(service.settings.review_queue) if _open(parcels) else ""
            queued = client.queued_traces(queue) if any(p.message.attempts > 1 for p in _open(parcels)) else set()
            for parcel in _open(parcels):
                if (trace_id := parcel.message.payload["trace"]) not in queued:
                    _send([parcel], lambda some: client.queue_trace(queue, some[0].message.payload["trace"]), until)
                parcel.outcome = parcel.outcome or Outcome()
                queued.add(trace_id)
    except SinkError as error:
        return [parcel.outcome or _failure(error) for parcel in parcels]
    return [parcel.outcome or Outcome() for parcel in parcels]


def _is_needless(service: Service, review: Outbox) -> bool:
    """A job's sample that was redone since, or a production trace that an earlier message queues."""
    if "key" in review.payload:
        return _current_sample(service, review) is None
    earlier = select(Outbox.id).where(
        Outbox.subject == review.subject, Outbox.state != "failed", col(Outbox.id) < review.id
    )
    with service.db.read() as session:
        return session.exec(earlier.limit(1)).first() is not None


def _current_sample(service: Service, message: Outbox) -> Sample | None:
    with service.db.read() as session:
        sample = session.get(Sample, (message.subject, message.payload["key"]))
    return sample if sample and sample.done and sample_trace_id(sample) == message.payload.get("trace") else None


def _link_jobs(service: Service, messages: Sequence[Outbox]) -> None:
    project = project_url(service.settings.langfuse)
    for job_id in {message.subject for message in messages if "key" in message.payload}:
        with service.db.write() as session:
            link_job(session, job_id, project)


def _pack(service: Service, parcels: list[_Parcel], encode: Callable[[Trace], list[Span]]) -> None:
    """A message that cannot be made into a trace fails alone."""
    jobs: dict[str, JobTraces] = {}
    for parcel in parcels:
        message = parcel.message
        sample = _current_sample(service, message) if "key" in message.payload else None
        if sample and sample.job_id not in jobs:
            with service.db.read() as session:
                jobs[sample.job_id] = JobTraces(service, session.get_one(Job, sample.job_id))
        if "key" in message.payload and not sample:
            parcel.outcome = Outcome()
            continue
        try:
            parcel.trace = jobs[sample.job_id].make(sample) if sample else answer_trace(message)
            parcel.spans = encode(parcel.trace)
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            log.warning("Message %s could not be made into a trace: %s", message.id, type(error).__name__)
            parcel.outcome = Outcome(f"Its trace could not be made ({type(error).__name__})", final=True)


def _open(parcels: list[_Parcel]) -> list[_Parcel]:
    return [parcel for parcel in parcels if parcel.outcome is None]


def _send_spans(parcels: list[_Parcel], post: Callable[[list[Span]], None], until: float) -> None:
    def send(some: list[_Parcel]) -> None:
        post([span for parcel in some for span in parcel.spans])
        for parcel in some:
            parcel.outcome = Outcome()

    for load in _loads([parcel for parcel in _open(parcels) if parcel.spans]):
        _send(load, send, until)


def _send(parcels: list[_Parcel], send: Callable[[list[_Parcel]], None], until: float) -> None:
    """A request that is refused whole is halved, until only the messages at fault have failed."""
    if time.monotonic() > until:
        raise SinkError("Sending is slow, and goes on shortly")
    try:
        send(parcels)
    except SinkError as error:
        if not error.refused:
            raise
        if len(parcels) > 1 and not error.unsure:
            _send(parcels[: len(parcels) // 2], send, until)
            _send(parcels[len(parcels) // 2 :], send, until)
            return
        for parcel in parcels:
            parcel.outcome = _failure(error)


def _loads(parcels: list[_Parcel]) -> Iterator[list[_Parcel]]:
    load: list[_Parcel] = []
    total = 0
    for parcel in parcels:
        size = sum(span.ByteSize() for span in parcel.spans)
        if load and total + size > _REQUEST_BYTES:
            yield load
            load, total = [], 0
        load.append(parcel)
        total += size
    if load:
        yield load
