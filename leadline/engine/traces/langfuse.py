"""Sends Langfuse all but the traces: jobs' verdicts, their questions, answers to review, and deletions."""

from collections.abc import Sequence
from datetime import datetime

from sqlmodel import col, select, update

from leadline import outbox
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.inputs import load_questions
from leadline.evaluations.rag.trace import dataset_name, item_id
from leadline.outbox import Outcome
from leadline.results.shapes import Result
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.tables import Job, Outbox
from leadline.tracing.recording import recorded_sample
from leadline.tracing.sinks.faults import SendingTime, SinkError, outcome_of, put_off
from leadline.tracing.sinks.langfuse import LangfuseClient, connect
from leadline.tracing.trace import TraceScore

_ITEMS_A_TURN = 50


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
    try:
        with connect(service.settings.langfuse) as client:
            client.send_job_scores(job.id, job.created_at, verdict + ruler + rag, verdict + rag if result.rag else [])
    except SinkError as error:
        return [outcome_of(error)]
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
    try:
        with connect(service.settings.langfuse) as client:
            first = max(message.payload["from"], client.count_items(name))
            for index, question in enumerate(questions[first : first + _ITEMS_A_TURN], first):
                turn.check()
                client.put_item(name, item_id(questions_id, index), question)
    except SinkError as error:
        return [outcome_of(error)]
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
    try:
        with connect(service.settings.langfuse) as client:
            client.delete_traces([message.payload["trace"] for message in messages])
    except SinkError as error:
        return [outcome_of(error)] * len(messages)
    return [Outcome()] * len(messages)
