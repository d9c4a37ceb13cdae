"""Runs a monitor's rules over the answers that they have not yet seen. The caller holds the monitor's lock."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sqlalchemy import bindparam
from sqlmodel import Session, col, or_, select

from leadline.alerts import control as alerts
from leadline.alerts.shapes import Finding, describe_stratum
from leadline.alerts.tables import EVERY_RULE, live_mutes, set_mute
from leadline.core.shapes import suggest
from leadline.errors import InputError
from leadline.monitors.detector import Detector, load_detector, save_detector
from leadline.monitors.drift.watch import Change, Watch
from leadline.monitors.drift.window import RateWindow, figure_of
from leadline.monitors.findings import describe, unproven_stratum
from leadline.monitors.health import check_health
from leadline.monitors.rules import HEALTH_RULES, as_error, default_thresholds, from_errors
from leadline.monitors.shapes import Rate, Threshold
from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import Monitor, MonitorAnswer, get_monitor
from leadline.monitors.traffic import Recent
from leadline.service import Service
from leadline.store.columns import now
from rag_eval.metrics import Metric

_ANSWERS_A_STEP = 5000
# Chance alone practically never leaves a gap of so many times the usual one.
_LONG_GAP = 20
_Unseen = tuple[int, Mapping[str, Sequence[float]], Sequence[str]]
_DUE = select(Monitor.id).where(
    or_(
        col(Monitor.answers) > Monitor.answers_evaluated,
        col(Monitor.judged) > Monitor.judged_evaluated,
        col(Monitor.check_at) <= bindparam("now"),
    )
)
ANY_DUE = _DUE.exists()


def due_monitors(session: Session) -> Sequence[str]:
    return session.exec(_DUE, params={"now": now()}).all()


def catch_up(service: Service, monitor_id: str) -> None:
    """Evaluate all that has arrived so far, in steps short enough to let other writers in."""
    goal = None
    while True:
        with service.db.write() as session:
            monitor = get_monitor(session, monitor_id, lock=True)
            evaluate(session, service, monitor)
        goal = goal or (monitor.answers, monitor.judged)
        if monitor.answers_evaluated >= goal[0] and monitor.judged_evaluated >= goal[1]:
            return


def evaluate(session: Session, service: Service, monitor: Monitor) -> None:
    """Take one step through the new answers, then check the monitor's own health."""
    settings = settings_of(monitor)
    if monitor.answers > monitor.answers_evaluated or monitor.judged > monitor.judged_evaluated:
        detector, metrics = follow_settings(session, service, monitor), settings.metrics
        for position, counts, strata in _take_unseen(session, monitor):
            errors = {
                name: (total - hits if metrics[name].better == "higher" else hits, total)
                for name, (hits, total) in counts.items()
                if name in metrics
            }
            for metric, rule, change in detector.observe(position, errors, tuple(strata)):
                finding = describe(session, service.settings, monitor, metrics[metric], rule, change)
                if change.firing:
                    alerts.fire(session, monitor, rule, change.severity, finding)
                else:
                    _close(session, monitor, rule, change, finding)
        keep(session, monitor, detector)
    alerts.announce_open(session, monitor.id)
    monitor.check_at = min(live_mutes(session, monitor.id).values(), default=None)
    check_health(session, monitor, settings.rules)


def follow_settings(session: Session, service: Service, monitor: Monitor) -> Detector:
    """Load the detector and bring it, and the alerts, into line with the settings. The caller must `keep` it."""
    settings, detector = settings_of(monitor), load_detector(session, monitor.id)
    rules = settings.rules.for_system(cites=Recent(**monitor.recent).cites)
    for rule, changes in detector.follow(settings.metrics.values(), rules).items():
        _settle_alerts(session, service, monitor, settings, rule, changes)
    return detector


def restart_rules(session: Session, monitor: Monitor, detector: Detector, metric: Metric, reason: str) -> None:
    """Begin the metric's rules afresh, and close their alerts."""
    for rule in default_thresholds(metric):
        detector.restart(metric.name, rule)
        withdraw(session, monitor, [rule], reason)


def withdraw(session: Session, monitor: Monitor, rules: Iterable[str], reason: str) -> None:
    for alert in (alert for rule in rules for alert in alerts.open_alerts(session, monitor.id, rule)):
        alerts.withdraw(session, alert, reason)


def mute(session: Session, monitor: Monitor, rule: str, minutes: float) -> None:
    """Mute a rule, or with 0 minutes unmute it. An alert that outlasts its mute is sent then."""
    if rule not in (known := (*settings_of(monitor).metric_of, *HEALTH_RULES, EVERY_RULE)):
        raise InputError(f"rule: unknown rule {rule[:40]!r}: {suggest(rule[:40], known)}")
    set_mute(session, monitor.id, rule, minutes)
    alerts.announce_open(session, monitor.id)
    monitor.check_at = now()


def keep(session: Session, monitor: Monitor, detector: Detector) -> None:
    """Store the detector, and the present figures."""
    save_detector(session, monitor.id, detector)
    settings = settings_of(monitor)
    monitor.rates = {
        name: _rate(settings, metric, detector.windows[name], detector.watches[name]).model_dump(mode="json")
        for name, metric in settings.metrics.items()
    }


def _close(session: Session, monitor: Monitor, rule: str, change: Change, finding: Finding) -> None:
    """Resolve an alert, or close it as unknown if the answers that went wrong have merely stopped coming."""
    for alert in alerts.open_alerts(session, monitor.id, rule):
        if alert.severity != change.severity:
            continue
        if stratum := unproven_stratum(Finding.model_validate(alert.finding), change):
            alerts.withdraw(session, alert, f"Too few answers with {describe_stratum(stratum)} have come to tell")
        else:
            alerts.resolve(session, alert, finding)


def _settle_alerts(
    session: Session, service: Service, monitor: Monitor, settings: MonitorSettings, rule: str, changes: list[Change]
) -> None:
    """After a rule has changed: an alert that it still raises stays open, and no other does."""
    were_open = {alert.severity: alert for alert in alerts.open_alerts(session, monitor.id, rule)}
    for change in changes:
        finding = describe(session, service.settings, monitor, settings.metric_of[rule], rule, change)
        if alert := were_open.pop(change.severity, None):
            alerts.revise(session, alert, change.severity, finding)
        else:
            alerts.fire(session, monitor, rule, change.severity, finding)
    for alert in were_open.values():
        alerts.withdraw(session, alert, "The rule was changed")


def _take_unseen(session: Session, monitor: Monitor) -> Iterator[_Unseen]:
    row, its = MonitorAnswer, MonitorAnswer.monitor_id == monitor.id
    first, monitor.answers_evaluated = _step(monitor.answers_evaluated, monitor.answers)
    checked = select(row.position, row.counts, row.strata).order_by(col(row.position))
    yield from session.exec(checked.where(its, col(row.position).between(first, monitor.answers_evaluated))).all()
    first, monitor.judged_evaluated = _step(monitor.judged_evaluated, monitor.judged)
    judged = select(row.position, row.scores, row.strata).order_by(col(row.judged_position))
    scored = judged.where(its, col(row.judged_position).between(first, monitor.judged_evaluated))
    for position, scores, strata in session.exec(scored).all():
        yield position, {name: (score, 1) for name, score in (scores or {}).items()}, strata


def _step(done: int, total: int) -> tuple[int, int]:
    return done + 1, min(done + _ANSWERS_A_STEP, total)


def _rate(settings: MonitorSettings, metric: Metric, window: RateWindow, watches: Mapping[str, Watch]) -> Rate:
    lines = {
        rule: Threshold(
            threshold=None if watch.line is None else as_error(metric, watch.line),
            baseline=watch.whole.baseline and from_errors(metric, watch.whole.baseline),
        )
        for rule, watch in watches.items()
    }
    if not (seen := window.observations):
        return Rate(lines=lines)
    first, latest, least = seen[0].position, seen[-1].position, settings.rules.least_of(metric)
    usual_gap = max((latest - first + 1) / len(seen), 1 / (settings.sample_rate or 1) if metric.judged else 1)
    stale_at = latest + max(round(_LONG_GAP * usual_gap), least if metric.judged else 3 * least)
    figure = from_errors(metric, figure_of(seen))
    return Rate(figure=figure, answers=len(seen), latest=latest, stale_at=stale_at, lines=lines)
