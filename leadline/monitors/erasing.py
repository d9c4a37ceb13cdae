"""Removes production text, either on request or once it is old.

Counts, scores, trends and alerts stay, as they hold nothing of an answer's own.
"""

from datetime import datetime, timedelta

from sqlalchemy import String, cast
from sqlmodel import Session, col, delete, select, update

from leadline import outbox
from leadline.alerts import Alert
from leadline.monitors.answers import find_answers, get_answer
from leadline.monitors.evaluate import failing_message
from leadline.monitors.ingest import digest_of
from leadline.monitors.tables import (
    AnswerText,
    ErasedAnswer,
    Monitor,
    MonitorAnswer,
    MonitorTask,
    PromotedQuestion,
    WaitingSpans,
    get_monitor,
)
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.tables import Outbox
from leadline.tracing.trace import make_id
from leadline.webhooks.queue import lock_owned
from leadline.webhooks.tables import Attempt, Delivery

# A copy that is being sent just now must have arrived, or it would bring the trace back.
_LAST_COPY_ARRIVES = timedelta(minutes=2)
_REMOVED = "The message was removed, as it may have quoted an answer that has since been erased or has expired."
_NEVER_QUOTING = ("uncheckable", "rejected_span", "cut_span", "over_budget", "expired", "model_not_loaded")
_ROWS_A_STEP = 1000


def erase_answer(service: Service, monitor_id: str, answer_id: str) -> None:
    """Erase an answer, or a trace that waits to become one. Its id is never taken again. A repeat is no fault."""
    with service.db.write() as session:
        monitor = get_monitor(session, monitor_id, lock=True)
        if session.get(ErasedAnswer, (monitor.id, digest_of(answer_id))):
            return
        # A trace's further requests have the ids TRACE:SPAN.
        if not (answer_id.isprintable() and _drop_spans(session, monitor, answer_id.partition(":")[0])):
            get_answer(session, monitor, answer_id)
        session.add(ErasedAnswer(monitor_id=monitor.id, digest=digest_of(answer_id)))
        for row in find_answers(session, monitor, [answer_id]):
            _drop_answer(session, service, monitor, row)
        _forget_errors(session, monitor, before=now())
    service.db.empty_log()


def _forget_errors(session: Session, monitor: Monitor, before: datetime) -> None:
    """Remove the words of the errors from before this time, since a judge or a check may have quoted an answer."""
    old = {
        kind: problem | {"message": _REMOVED}
        for kind, problem in monitor.problems.items()
        if kind not in _NEVER_QUOTING and problem.get("at", "") <= before.isoformat()
    }
    monitor.problems = monitor.problems | old
    for task in session.exec(select(MonitorTask).where(MonitorTask.monitor_id == monitor.id)).all():
        if task.error and (task.ran_at or before) <= before:
            task.error = _REMOVED
        of_task = (Alert.owner_id == monitor.id, Alert.rule == f"{task.kind}_failures", Alert.fired_at <= before)
        for alert in session.exec(select(Alert).where(*of_task)).all():
            _reword(session, alert, failing_message(task.kind, alert.finding["figure"]["value"]))


def _reword(session: Session, alert: Alert, message: str) -> None:
    if alert.finding["message"] == message:
        return
    alert.finding = alert.finding | {"message": message}
    lock_owned(session, alert.owner_id)
    firing = select(Delivery).where(Delivery.alert_id == alert.id, Delivery.type == "alert.firing")
    for delivery in session.exec(firing).all():
        delivery.event = delivery.event | {"data": delivery.event["data"] | {"message": message}}
        # A receiver that refuses a request often repeats it.
        delivery.error = delivery.error and _REMOVED
        refused = (col(Attempt.delivery_id) == delivery.id, col(Attempt.error).is_not(None))
        session.exec(update(Attempt).where(*refused).values(error=_REMOVED))


def _drop_answer(session: Session, service: Service, monitor: Monitor, row: MonitorAnswer) -> None:
    for table in (AnswerText, PromotedQuestion):
        session.exec(delete(table).filter_by(monitor_id=monitor.id, position=row.position))
    _drop_unsent_copies(session, row)
    _drop_from_alerts(session, row)
    if row.trace_id:
        _drop_spans(session, monitor, row.trace_id)
    elif service.settings.langfuse.on:
        message = outbox.add(session, "erasure", "erasures", {"trace": make_id(monitor.id, row.id)})
        message.due_at = now() + _LAST_COPY_ARRIVES
    session.delete(row)


def _drop_spans(session: Session, monitor: Monitor, trace_id: str) -> int:
    return session.exec(delete(WaitingSpans).filter_by(monitor_id=monitor.id, trace_id=trace_id)).rowcount


def _drop_unsent_copies(session: Session, row: MonitorAnswer) -> None:
    about_it = col(Outbox.payload)["answer", "id"].as_string() == row.id
    session.exec(delete(Outbox).where(col(Outbox.subject) == row.monitor_id, about_it))
    review = f"trace_{make_id(row.trace_id or make_id(row.monitor_id, row.id))}"
    session.exec(delete(Outbox).where(col(Outbox.subject) == review))


def _drop_from_alerts(session: Session, row: MonitorAnswer) -> None:
    """Take it out of the examples of alerts, and of the events that were made from them."""
    links = set()
    for alert in session.exec(select(Alert).where(Alert.owner_id == row.monitor_id)):
        examples = dict(alert.finding.get("examples", {}))
        if link := examples.pop(row.id, None):
            alert.finding = alert.finding | {"examples": examples}
            links.add(link)
    webhooks = [webhook.id for webhook in lock_owned(session, row.monitor_id)]
    for link in links:
        has_link = cast(Delivery.event, String).contains(link, autoescape=True)
        for delivery in session.exec(select(Delivery).where(col(Delivery.webhook_id).in_(webhooks), has_link)):
            data = delivery.event["data"]
            others = [example for example in data["examples"] if example != link]
            delivery.event = delivery.event | {"data": data | {"examples": others}}


def expire_text(service: Service, default_days: float) -> bool:
    """Remove a bounded amount of each monitor's old text. True if more may be left."""
    with service.db.read() as session:
        monitors = session.exec(select(Monitor.id, Monitor.settings)).all()
    removed = 0
    for monitor_id, settings in monitors:
        with service.db.write() as session:
            age = timedelta(days=settings.get("retention_days") or default_days)
            removed = max(removed, _expire(session, monitor_id, now() - age))
    if removed:
        service.db.empty_log()
    return removed >= _ROWS_A_STEP


def _expire(session: Session, monitor_id: str, before: datetime) -> int:
    if monitor := session.get(Monitor, monitor_id, with_for_update={"key_share": True}):
        _forget_errors(session, monitor, before)
    its = col(AnswerText.monitor_id) == monitor_id
    old = select(AnswerText.position).where(its, AnswerText.received_at < before).limit(_ROWS_A_STEP)
    texts = session.exec(delete(AnswerText).where(its, col(AnswerText.position).in_(old)))
    oldest = select(Outbox.id).where(Outbox.subject == monitor_id).order_by(col(Outbox.id)).limit(_ROWS_A_STEP)
    copies = session.exec(delete(Outbox).where(col(Outbox.id).in_(oldest), col(Outbox.created_at) < before))
    return max(texts.rowcount, copies.rowcount)
