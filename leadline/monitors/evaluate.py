"""Runs a monitor's rules. The caller holds the monitor's lock.

The rules on rates go through the answers that they have not yet seen. The rules on health then say whether the monitor
can still see: they watch for silence, for citations that cannot be checked, and for failing tasks.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
from leadline.monitors.rules import HEALTH_RULES, Rules, as_error, from_errors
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
DUE = select(Monitor.id).where(
    or_(
        col(Monitor.answers) > Monitor.answers_evaluated,
        col(Monitor.judged) > Monitor.judged_evaluated,
        col(Monitor.check_at) <= bindparam("now"),
    )
)
"""These monitors have rules to run at the parameter `now`."""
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
        with open_detector(session, service, monitor) as detector:
            for position, counts, strata in _take_unseen(session, monitor):
                for metric, rule, change in detector.observe(position, _as_errors(settings, counts), tuple(strata)):
                    finding = describe(session, service.settings, monitor, settings.metrics[metric], rule, change)
                    _fire_or_close(session, monitor, rule, change, finding)
    alerts.announce_open(session, monitor.id)
    monitor.check_at = min(live_mutes(session, monitor.id).values(), default=None)
    _check_silence(session, monitor, settings.rules.silence_minutes)
    _check_unchecked(session, monitor, settings.rules.unchecked_answers)
    for task in session.exec(select(MonitorTask).where(MonitorTask.monitor_id == monitor.id)).all():
        _check_task(session, monitor, task, getattr(settings.rules, f"{task.kind}_failures"))


def _as_errors(settings: MonitorSettings, counts: Mapping[str, Sequence[float]]) -> dict[str, tuple[float, float]]:
    return {
        name: (total - hits if settings.metrics[name].better == "higher" else hits, total)
        for name, (hits, total) in counts.items()
        if name in settings.metrics
    }


@contextmanager
def open_detector(session: Session, service: Service, monitor: Monitor) -> Iterator[Detector]:
    """Load the detector and bring it, and the alerts, into line with the settings. Then store it, and its figures."""
    settings, detector = settings_of(monitor), load_detector(session, monitor.id)
    rules = settings.rules.for_system(cites=Recent(**monitor.recent).cites)
    rules = rules if isinstance(settings.judge, str | ModelEndpoint) else rules.for_local_judge()
    for rule, changes in detector.follow(settings.metrics.values(), rules).items():
        _settle_alerts(session, service, monitor, settings, rule, changes)
    yield detector
    session.merge(DriftState(monitor_id=monitor.id, data=zlib.compress(_STORED.dump_json(detector), 1)))
    monitor.rates = {
        name: _rate(settings, metric, detector.windows[name], detector.watches[name]).model_dump(mode="json")
        for name, metric in settings.metrics.items()
    }


def start_afresh(
    session: Session, service: Service, monitor: Monitor, metrics: Iterable[str], reason: str, *, empty: bool = True
) -> None:
    """Begin these metrics' rules again, and close their alerts.

    With `empty`, their windows are emptied too, as values that were measured in two ways do not belong in one figure.
    """
    with open_detector(session, service, monitor) as detector:
        for name in metrics:
            if empty:
                detector.windows[name] = RateWindow(detector.windows[name].size)
            detector.watches[name] = {rule: Watch(watch.rule) for rule, watch in detector.watches[name].items()}
            withdraw(session, monitor, detector.watches[name], reason)


def withdraw(session: Session, monitor: Monitor, rules: Iterable[str], reason: str) -> None:
    for alert in (alert for rule in rules for alert in alerts.open_alerts(session, monitor.id, rule)):
        alerts.withdraw(session, alert, reason)


def mute(session: Session, monitor_id: str, rule: str, minutes: float) -> None:
    """Mute a rule, or with 0 minutes unmute it. An alert that outlasts its mute is sent then."""
    monitor = get_monitor(session, monitor_id, lock=True)
    check_choice("rule", rule, (*settings_of(monitor).metric_of, *HEALTH_RULES, EVERY_RULE))
    set_mute(session, monitor.id, rule, minutes)
    alerts.announce_open(session, monitor.id)
    monitor.check_at = now()


def _fire_or_close(session: Session, monitor: Monitor, rule: str, change: Change, finding: Finding) -> None:
    """Fire an alert or resolve it. It is closed as unknown if the answers that went wrong have only stopped coming."""
    if change.firing:
        alerts.fire(session, monitor, rule, change.severity, finding)
    elif alert := _open_alert(session, monitor, rule, change.severity):
        if stratum := unproven_stratum(Finding.model_validate(alert.finding), change):
            alerts.withdraw(session, alert, f"Too few answers with {describe_stratum(stratum)} have come to tell")
        else:
            alerts.resolve(session, alert, finding)


def _open_alert(session: Session, monitor: Monitor, rule: str, severity: Severity) -> alerts.Alert | None:
    return next((each for each in alerts.open_alerts(session, monitor.id, rule) if each.severity == severity), None)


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
    first = monitor.answers_evaluated + 1
    monitor.answers_evaluated = min(monitor.answers_evaluated + _ANSWERS_A_STEP, monitor.answers)
    checked = select(row.position, row.counts, row.strata).order_by(col(row.position))
    yield from session.exec(checked.where(its, col(row.position).between(first, monitor.answers_evaluated))).all()
    first = monitor.judged_evaluated + 1
    monitor.judged_evaluated = min(monitor.judged_evaluated + _ANSWERS_A_STEP, monitor.judged)
    judged = select(row.position, row.scores, row.strata).order_by(col(row.judged_position))
    scored = judged.where(its, col(row.judged_position).between(first, monitor.judged_evaluated))
    for position, scores, strata in session.exec(scored).all():
        yield position, {name: (score, 1) for name, score in (scores or {}).items()}, strata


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


def failing_message(kind: str, failures: float) -> str:
    return f"{_FAILING[kind]}: it has failed {plural(failures, 'time')} in a row."


def _check_silence(session: Session, monitor: Monitor, limit: float | None) -> None:
    if limit is None:
        return
    last = monitor.last_answer_at or monitor.created_at
    minutes, due = (now() - last) / timedelta(minutes=1), last + timedelta(minutes=limit)
    if minutes >= limit:
        message = f"No answer has arrived for {plural(round(minutes, 1), 'minute')}, so nothing is being watched."
    else:
        message, monitor.check_at = "Answers are arriving again.", min(monitor.check_at or due, due)
    figure = Figure(value=round(minutes, 4))
    finding = Finding(metric="silence_minutes", message=message, figure=figure, threshold=limit, since=last)
    _report_health(session, monitor, "critical", finding, is_bad=minutes >= limit)


def _check_unchecked(session: Session, monitor: Monitor, limit: int | None) -> None:
    """Warn when citations stop being checkable. A system that has never cited is left alone: nothing has changed."""
    latest = monitor.rates["citation_miss_rate"]["latest"]
    if limit is None or latest is None:
        return
    run, message = monitor.answers_evaluated - latest, "Citations can be checked again."
    if run >= limit:
        message = (
            f"The latest {run:,} answers hold no citation that can be checked, so none is being watched. "
            "See that they still cite, and are sent with their `contexts`."
        )
    finding = Finding(metric="unchecked_answers", message=message, figure=Figure(value=run), threshold=limit)
    _report_health(session, monitor, "warning", finding, is_bad=run >= limit)


def _check_task(session: Session, monitor: Monitor, task: MonitorTask, limit: int | None) -> None:
    is_bad, figure = bool(limit and task.failures >= limit), Figure(value=task.failures)
    message = f"{failing_message(task.kind, task.failures)} {task.error}" if is_bad else f"The {task.kind} works again."
    if is_bad or not task.failures:
        finding = Finding(metric=f"{task.kind}_failures", message=message, figure=figure, threshold=limit)
        _report_health(session, monitor, "warning", finding, is_bad=is_bad)


def _report_health(session: Session, monitor: Monitor, severity: Severity, finding: Finding, *, is_bad: bool) -> None:
    if is_bad:
        alerts.fire(session, monitor, finding.metric, severity, finding)
    elif alert := _open_alert(session, monitor, finding.metric, severity):
        alerts.resolve(session, alert, finding)
