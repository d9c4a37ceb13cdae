"""The rules that say whether a monitor can still see: silence, citations that cannot be checked, and failing tasks."""

from datetime import timedelta

from sqlmodel import Session, select

from leadline.alerts import control as alerts
from leadline.alerts.shapes import Finding, Severity
from leadline.core.sections import plural
from leadline.core.stats import Figure
from leadline.monitors.rules import Rules
from leadline.monitors.tables import Monitor, MonitorTask
from leadline.store.columns import now

_FAILING = {"judge": "Answers are not being judged", "pull": "Answers are not being pulled from Langfuse"}


def check_health(session: Session, monitor: Monitor, rules: Rules) -> None:
    _check_silence(session, monitor, rules.silence_minutes)
    _check_unchecked(session, monitor, rules.unchecked_answers)
    for task in session.exec(select(MonitorTask).where(MonitorTask.monitor_id == monitor.id)).all():
        _check_task(session, monitor, task, getattr(rules, f"{task.kind}_failures"))


def resolve_open(session: Session, monitor: Monitor, rule: str, severity: Severity, finding: Finding) -> None:
    """Resolve the alert of this rule and severity, if one is open."""
    for alert in alerts.open_alerts(session, monitor.id, rule):
        if alert.severity == severity:
            alerts.resolve(session, alert, finding)


def failing_message(kind: str, failures: float) -> str:
    return f"{_FAILING[kind]}: it has failed {plural(failures, 'time')} in a row."


def _check_silence(session: Session, monitor: Monitor, limit: float | None) -> None:
    if limit is None:
        return
    rule, last = "silence_minutes", monitor.last_answer_at or monitor.created_at
    minutes = (now() - last) / timedelta(minutes=1)
    figure = Figure(value=round(minutes, 4))
    finding = Finding(metric=rule, message="Answers are arriving again.", figure=figure, threshold=limit, since=last)
    if minutes >= limit:
        finding.message = (
            f"No answer has arrived for {plural(round(minutes, 1), 'minute')}, so nothing is being watched."
        )
        alerts.fire(session, monitor, rule, "critical", finding)
    else:
        resolve_open(session, monitor, rule, "critical", finding)
        due = last + timedelta(minutes=limit)
        monitor.check_at = min(monitor.check_at or due, due)


def _check_unchecked(session: Session, monitor: Monitor, limit: int | None) -> None:
    """Warn when citations stop being checkable. A system that has never cited is left alone: nothing has changed."""
    latest = monitor.rates["citation_miss_rate"]["latest"]
    if limit is None or latest is None:
        return
    rule, run = "unchecked_answers", monitor.answers_evaluated - latest
    finding = Finding(metric=rule, message="Citations can be checked again.", figure=Figure(value=run), threshold=limit)
    if run >= limit:
        finding.message = (
            f"The latest {run:,} answers hold no citation that can be checked, so none is being watched. "
            "See that they still cite, and are sent with their `contexts`."
        )
    (alerts.fire if run >= limit else resolve_open)(session, monitor, rule, "warning", finding)


def _check_task(session: Session, monitor: Monitor, task: MonitorTask, limit: int | None) -> None:
    rule, message = f"{task.kind}_failures", f"The {task.kind} works again."
    finding = Finding(metric=rule, message=message, figure=Figure(value=task.failures), threshold=limit)
    if limit and task.failures >= limit:
        finding.message = f"{failing_message(task.kind, task.failures)} {task.error}"
        alerts.fire(session, monitor, rule, "warning", finding)
    elif not task.failures:
        resolve_open(session, monitor, rule, "warning", finding)
