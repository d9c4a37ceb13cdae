"""Runs a monitor's rules. The caller holds the monitor's lock.

The rules on rates go through the answers that they have not yet seen. The rules on health then say whether the monitor
can still see: they watch for silence, for citations that cannot be checked, and for failing tasks.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from pydantic import TypeAdapter
from sqlalchemy import bindparam
from sqlmodel import Session, col, or_, select

from leadline import alerts
from leadline.alerts import EVERY_RULE, Finding, Severity, describe_stratum, live_mutes, set_mute
from leadline.config.endpoints import ModelEndpoint
from leadline.core.sections import plural
from leadline.core.shapes import check_choice
from leadline.core.stats import Figure
from leadline.monitors.drift import Change, Observation, RateWindow, Watch, figure_of
from leadline.monitors.findings import describe, unproven_stratum
from leadline.monitors.rules import HEALTH_RULES, Rules, as_error, default_thresholds, from_errors
from leadline.monitors.shapes import Rate, Threshold
from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import DriftState, Monitor, MonitorAnswer, MonitorTask, get_monitor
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
_FAILING = {"judge": "Answers are not being judged", "pull": "Answers are not being pulled from Langfuse"}


@dataclass
class Detector:
    """The state of a monitor's rules on rates, which is stored between evaluations."""

    windows: dict[str, RateWindow] = field(default_factory=dict)
    """Each metric has one window."""
    watches: dict[str, dict[str, Watch]] = field(default_factory=dict)
    """Each metric has a watch for each of its rules."""

    def follow(self, metrics: Collection[Metric], rules: Rules) -> dict[str, list[Change]]:
        """Take on these metrics and rules. Return each rule that is new, changed or gone, with what it raises now."""
        before = {name: watch for watches in self.watches.values() for name, watch in watches.items()}
        self.windows = {metric.name: self._window(metric.name, rules.window_of(metric)) for metric in metrics}
        self.watches, raised = {}, {}
        for metric in metrics:
            tests = rules.tests_of(metric)
            same = [name for name, test in tests.items() if name in before and before[name].rule == test]
            watches = self.watches[metric.name] = {name: before.pop(name) for name in same}
            for name in (name for name in tests if name not in same):
                watches[name] = Watch.succeeding(before.pop(name, None), tests[name])
                raised[name] = watches[name].replay(self.windows[metric.name], watches.values())
        return {name: [] for name in before} | raised

    def restart(self, metric: str, rule: str) -> None:
        """Forget a rule's evidence and baselines."""
        if rule in (watches := self.watches[metric]):
            watches[rule] = Watch(watches[rule].rule)

    def empty(self, metric: str) -> None:
        """Forget the metric's window."""
        self.windows[metric] = RateWindow(self.windows[metric].size)

    def observe(
        self, position: int, errors: Mapping[str, Sequence[float]], strata: tuple[str, ...]
    ) -> Iterator[tuple[str, str, Change]]:
        """Take one answer's errors and total for each metric, and yield each change with its metric and rule."""
        for metric, (bad, count) in errors.items():
            seen = Observation(position, bad, int(count), strata)
            window, watches = self.windows[metric], self.watches[metric]
            window.add(seen)
            for rule, watch in watches.items():
                for change in watch.observe(seen, window, watches.values()):
                    yield metric, rule, change

    def _window(self, metric: str, size: int) -> RateWindow:
        old, new = self.windows.get(metric), RateWindow(size)
        if old and old.size == size:
            return old
        for seen in old.observations if old else ():
            new.add(seen)
        return new


_STORED = TypeAdapter(Detector)


def load_detector(session: Session, monitor_id: str) -> Detector:
    stored = session.get(DriftState, monitor_id)
    return _STORED.validate_json(zlib.decompress(stored.data)) if stored else Detector()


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
    rules = rules if isinstance(settings.judge, str | ModelEndpoint) else rules.for_local_judge()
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
    check_choice("rule", rule, (*settings_of(monitor).metric_of, *HEALTH_RULES, EVERY_RULE))
    set_mute(session, monitor.id, rule, minutes)
    alerts.announce_open(session, monitor.id)
    monitor.check_at = now()


def keep(session: Session, monitor: Monitor, detector: Detector) -> None:
    """Store the detector, and the present figures."""
    session.merge(DriftState(monitor_id=monitor.id, data=zlib.compress(_STORED.dump_json(detector), 1)))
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
