"""Reads monitors for showing. No secret leaves here."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlmodel import Session, col, func, select

from leadline.alerts import AlertView, Finding, is_alerting, live_mutes, open_alerts, view_alert
from leadline.core.stats import Figure
from leadline.monitors.audit import audit_of
from leadline.monitors.drift import by_stratum, figure_of
from leadline.monitors.evaluate import load_detector
from leadline.monitors.rules import from_errors
from leadline.monitors.shapes import MonitorBrief, MonitorProblem, MonitorView, Rate, Status, TaskView
from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import Monitor, MonitorAnswer, MonitorTask, get_monitor
from leadline.monitors.traces import count_waiting
from leadline.store.columns import now
from leadline.store.database import read_page
from leadline.webhooks.views import webhooks_of

_MOST_VALUES_SHOWN = 50
_OVERDUE = timedelta(minutes=10)


def list_monitors(
    session: Session, *, limit: int = 50, offset: int = 0, alerting_first: bool = False
) -> tuple[list[MonitorBrief], int]:
    """Return one page, newest first, and the total."""
    first = [is_alerting(Monitor.id).desc()] if alerting_first else []
    in_order = select(Monitor).order_by(*first, col(Monitor.created_at).desc(), col(Monitor.id))
    page, total = read_page(session, in_order, limit, offset)
    return [MonitorBrief(**_brief(session, monitor)) for monitor in page], total


def view_monitor(session: Session, monitor_id: str) -> MonitorView:
    """Return its present figures, strata, open alerts and problems."""
    monitor = get_monitor(session, monitor_id)
    settings = settings_of(monitor)
    waiting = session.exec(select(func.count()).where(*monitor.waiting_for_judge)).one()
    tasks = session.exec(select(MonitorTask).where(MonitorTask.monitor_id == monitor.id)).all()
    brief = _brief(session, monitor)
    return MonitorView(
        **brief,
        settings=settings.public(),
        judge=monitor.judge and monitor.judge["label"],
        audit=audit_of(session, monitor, settings),
        judged_today=monitor.budget_used if monitor.budget_day == now().date().isoformat() else 0,
        waiting_for_judge=waiting,
        waiting_for_evaluation=monitor.answers - monitor.answers_evaluated,
        waiting_traces=count_waiting(session, monitor.id),
        strata=_strata(session, monitor.id, settings, brief["rates"]),
        alerts=[view_alert(session, alert) for alert in open_alerts(session, monitor.id)],
        problems=[MonitorProblem(kind=kind, **problem) for kind, problem in monitor.problems.items()],
        duties={task.kind: _task(task, settings, is_idle=task.kind == "judge" and not waiting) for task in tasks},
    )


def watched_stratum(finding: Finding) -> str | None:
    """Name the stratum in which to follow an alert. It is never a release, as a bad one is fixed by leaving it."""
    return None if (finding.stratum or "").startswith("release:") else finding.stratum


def present_figure(session: Session, alert: AlertView) -> Figure | None:
    """Return what the rate of a firing alert is now, or None if the alert has ended or is not on a rate."""
    monitor, name = get_monitor(session, alert.monitor_id), alert.finding.metric
    settings = settings_of(monitor)
    if alert.resolved_at or name not in settings.metrics:
        return None
    rate = rates_of(session, monitor)[name]
    if rate.stale or not (stratum := watched_stratum(alert.finding)):
        return rate.figure
    window = load_detector(session, monitor.id).windows[name]
    return from_errors(settings.metrics[name], figure_of(by_stratum(window.observations).get(stratum, ())))


def _brief(session: Session, monitor: Monitor) -> dict[str, Any]:
    rates, severities = rates_of(session, monitor), [alert.severity for alert in open_alerts(session, monitor.id)]
    return monitor.model_dump(include={"id", "name", "created_at", "last_answer_at", "answers", "judged"}) | {
        "rates": rates,
        "status": _status(monitor, severities, rates),
        "open_alerts": len(severities),
        "mutes": live_mutes(session, monitor.id),
        "failing_webhooks": sum(webhook.is_failing for webhook in webhooks_of(session, monitor.id)),
    }


def rates_of(session: Session, monitor: Monitor) -> dict[str, Rate]:
    """Return the rates, with no figure for a stale one, as an old healthy figure would otherwise stand for ever."""
    metrics = settings_of(monitor).metrics
    rates = {name: Rate.model_validate(monitor.rates.get(name, {})) for name in metrics}
    for name, rate in rates.items():
        is_old = rate.stale_at is not None and monitor.answers_evaluated >= rate.stale_at
        if is_old and not (metrics[name].judged and _is_being_judged(session, monitor)):
            rate.figure, rate.stale = Figure(), True
    return rates


def _is_being_judged(session: Session, monitor: Monitor) -> bool:
    """Tell whether newer scores are on their way: a large batch leaves a gap only until the judge's next run."""
    task = session.get(MonitorTask, (monitor.id, "judge"))
    waiting = session.exec(select(MonitorAnswer.position).where(*monitor.waiting_for_judge).limit(1)).first()
    return bool(waiting and task and not task.failures and task.due_at > now() - _OVERDUE)


def _status(monitor: Monitor, severities: list[str], rates: Mapping[str, Rate]) -> Status:
    if severities:
        return "critical" if "critical" in severities else "warning"
    settings = settings_of(monitor)
    least, misses = settings.rules.least_of(settings.metrics["citation_miss_rate"]), rates["citation_miss_rate"]
    if misses.stale or (rates["faithfulness"].stale and settings.sample_rate):
        return "unmeasured"
    return "ok" if misses.answers >= least else "warming_up" if monitor.answers_evaluated < 3 * least else "unmeasured"


def _strata(
    session: Session, monitor_id: str, settings: MonitorSettings, rates: Mapping[str, Rate]
) -> dict[str, dict[str, dict[str, Figure]]]:
    windows = load_detector(session, monitor_id).windows
    windows = {name: window for name, window in windows.items() if name in rates and not rates[name].stale}
    groups = {name: by_stratum(windows[name].observations if name in windows else ()) for name in settings.metrics}
    sizes: Counter[str] = Counter()
    for strata in groups.values():
        sizes.update({stratum: len(members) for stratum, members in strata.items()})
    found: dict[str, dict[str, dict[str, Figure]]] = defaultdict(dict)
    for stratum, _ in sizes.most_common():
        dimension, _, value = stratum.partition(":")
        if len(found[dimension]) < _MOST_VALUES_SHOWN:
            found[dimension][value] = {
                name: from_errors(metric, figure_of(groups[name].get(stratum, ())))
                for name, metric in settings.metrics.items()
            }
    return found


def _task(task: MonitorTask, settings: MonitorSettings, *, is_idle: bool) -> TaskView:
    return TaskView(
        **task.model_dump(include={"ran_at", "failures", "error"}),
        running=task.held_until is not None and task.held_until > now(),
        due_at=settings.schedule.next_after(now()) if is_idle and task.due_at < now() else task.due_at,
    )
