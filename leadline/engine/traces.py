"""Makes traces of jobs' samples and of production answers, and sends them with their scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from opentelemetry.sdk.trace import ReadableSpan

from leadline.core.shapes import show_length
from leadline.engine.jobs.samples import result_of
from leadline.evaluations import planned
from leadline.evaluations.base.evaluation import Tracer
from leadline.evaluations.base.plan import Plan
from leadline.net.transport import http_client
from leadline.outbox import Outcome
from leadline.service import Service
from leadline.store.tables import Job, Outbox, Sample
from leadline.tracing.answers import answer_trace
from leadline.tracing.links import link_job, project_url
from leadline.tracing.recording import recorded_sample, sample_trace_id
from leadline.tracing.sinks import otlp
from leadline.tracing.sinks.faults import SendingTime, SinkError, outcome_of, put_off
from leadline.tracing.sinks.langfuse import connect, stored_spans
from leadline.tracing.trace import ENVIRONMENT, Step, Trace, TraceScore

_REQUEST_BYTES = 1_000_000


class JobTraces:
    """Makes the traces of one batch of one job's samples."""

    def __init__(self, service: Service, job: Job) -> None:
        plan = Plan.model_validate(job.plan)
        model = plan.bindings.get("model")
        self._job, self._tracer = job, Tracer(service, job, model.info if model else None)
        self._planned = {evaluation.name: (evaluation, own) for evaluation, own in planned(plan)}

    def make(self, sample: Sample) -> Trace:
        job, done = self._job, sample.created_at
        about = {"job": job.id, "job_name": job.name, "sample": sample.key, "length": sample.length}
        root = Step(sample.axis, "chain", done, done, metadata=about)
        trace = Trace(sample_trace_id(sample), sample.axis, done, root, session=job.id)
        trace.tags = [ENVIRONMENT, job.name, sample.axis, *([show_length(sample.length)] if sample.length else [])]
        evaluation, plan = self._planned[sample.axis]
        evaluation.trace(plan, self._tracer.service.db.look(partial(result_of, sample=sample)), trace, self._tracer)
        if sample.passed is not None:
            trace.scores.append(TraceScore("passed", sample.passed))
        if problem := sample.facts.get("problem"):
            root.level, root.message = "ERROR", f"{problem['kind']}: {problem['message']}"
        elif sample.passed is False and not root.level:
            root.level, root.message = "WARNING", "wrong answer"
        root.name = trace.name
        return trace


@dataclass
class _PackedTrace:
    message: Outbox
    trace: Trace
    spans: list[ReadableSpan]


@dataclass
class _Batch:
    messages: Sequence[Outbox]
    turn: SendingTime = field(default_factory=SendingTime)
    settled: dict[int | None, Outcome] = field(default_factory=dict)

    def outcomes(self, otherwise: Outcome) -> list[Outcome]:
        return [self.settled.get(message.id, otherwise) for message in self.messages]

    def pack(self, service: Service, encode: Callable[[Trace], list[ReadableSpan]]) -> list[_PackedTrace]:
        """Make traces of the messages. One that cannot be made into a trace fails alone."""
        jobs: dict[str, JobTraces] = {}
        parcels = []
        for message in self.messages:
            try:
                if trace := _trace_of(service, message, jobs):
                    parcels.append(_PackedTrace(message, trace, encode(trace)))
                else:
                    self.settled[message.id] = Outcome()
            except (ValueError, LookupError, TypeError, OverflowError) as error:
                self.settled[message.id] = Outcome(f"Its trace could not be made ({type(error).__name__})", final=True)
        return parcels

    def send_spans(
        self, parcels: list[_PackedTrace], post: Callable[[list[ReadableSpan]], None]
    ) -> Iterator[_PackedTrace]:
        """Send the spans, a megabyte to a request, and yield each trace once all of its spans are delivered."""
        yield from (parcel for parcel in parcels if not parcel.spans)
        for load in _loads([parcel for parcel in parcels if parcel.spans]):
            for parcel, refusal in self.send(load, lambda some: post([span for each in some for span in each.spans])):
                if refusal:
                    self.settled[parcel.message.id] = refusal
                else:
                    yield parcel

    def send(
        self, parcels: list[_PackedTrace], post: Callable[[list[_PackedTrace]], None]
    ) -> Iterator[tuple[_PackedTrace, Outcome | None]]:
        """Post the traces, and yield each with its refusal, or with None if it was taken.

        A refused request is halved until only the traces at fault are left.
        """
        self.turn.check()
        refusal = None
        try:
            post(parcels)
        except SinkError as error:
            if not error.refused:
                raise
            if len(parcels) > 1 and not error.unsure:
                yield from self.send(parcels[: len(parcels) // 2], post)
                yield from self.send(parcels[len(parcels) // 2 :], post)
                return
            refusal = outcome_of(error)
        yield from ((parcel, refusal) for parcel in parcels)


def to_langfuse(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    from leadline.tracing.sinks import langfuse_spans

    batch = _Batch(messages)
    try:
        with connect(service.settings.langfuse) as client:
            _link_jobs(service, messages)
            parcels = batch.pack(service, partial(langfuse_spans.spans, client))
            # Langfuse keeps every copy of a span, so what an earlier try may have sent is looked for first.
            stored = stored_spans(client, [p.trace for p in parcels if p.spans and p.message.attempts > 1])
            for parcel in parcels:
                parcel.spans = [span for span in parcel.spans if f"{span.context.span_id:016x}" not in stored]
            # Scores go first. They are safe to repeat, so a fault between the two leaves nothing in doubt.
            scored = batch.send(parcels, lambda some: client.send_scores([parcel.trace for parcel in some]))
            refusals = {parcel.message.id: refusal for parcel, refusal in scored}
            for parcel in batch.send_spans(parcels, partial(langfuse_spans.send, client)):
                batch.settled[parcel.message.id] = refusals[parcel.message.id] or Outcome()
    except SinkError as error:
        return batch.outcomes(put_off(error))
    return batch.outcomes(Outcome())


def to_otlp(service: Service, messages: Sequence[Outbox]) -> list[Outcome]:
    batch = _Batch(messages)
    try:
        if not service.settings.otlp_endpoint:
            raise SinkError("Set LEADLINE_OTLP_ENDPOINT for this process")
        with http_client(None, timeout=10) as http:
            for parcel in batch.send_spans(batch.pack(service, otlp.spans), partial(otlp.send, http, service.settings)):
                batch.settled[parcel.message.id] = Outcome()
    except SinkError as error:
        return batch.outcomes(put_off(error))
    return batch.outcomes(Outcome())


def _trace_of(service: Service, message: Outbox, jobs: dict[str, JobTraces]) -> Trace | None:
    if "key" not in message.payload:
        return answer_trace(message)
    with service.db.read() as session:
        sample = recorded_sample(session, message)
        if sample and sample.job_id not in jobs:
            jobs[sample.job_id] = JobTraces(service, session.get_one(Job, sample.job_id))
    return jobs[sample.job_id].make(sample) if sample else None


def _link_jobs(service: Service, messages: Sequence[Outbox]) -> None:
    project = project_url(service.settings.langfuse)
    for job_id in {message.subject for message in messages if "key" in message.payload}:
        with service.db.write() as session:
            link_job(session, job_id, project)


def _loads(parcels: list[_PackedTrace]) -> Iterator[list[_PackedTrace]]:
    """Group the traces into requests of about `_REQUEST_BYTES`."""
    load: list[_PackedTrace] = []
    total = 0
    for parcel in parcels:
        size = sum(len(str(span.attributes).encode()) for span in parcel.spans)
        if load and total + size > _REQUEST_BYTES:
            yield load
            load, total = [], 0
        load.append(parcel)
        total += size
    if load:
        yield load
