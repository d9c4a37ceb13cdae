"""Makes, changes and removes monitors."""

from collections.abc import Container, Mapping
from typing import Any

from sqlmodel import Session, col, delete, update

from leadline import alerts
from leadline.checks import load_listed
from leadline.core.shapes import parse
from leadline.errors import InputError, field_named
from leadline.monitors.drift import Watch
from leadline.monitors.evaluate import catch_up, evaluate, open_detector, start_afresh, withdraw
from leadline.monitors.judges import check_judge
from leadline.monitors.rules import HEALTH_RULES
from leadline.monitors.spec import MonitorSpec, settings_of
from leadline.monitors.tables import Monitor, MonitorAnswer, MonitorTask, get_monitor
from leadline.monitors.traffic import AMOUNTS
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.tables import Outbox
from leadline.webhooks.control import check_webhooks, create_webhooks
from leadline.webhooks.views import MadeWebhook


def create_monitor(service: Service, spec: MonitorSpec) -> tuple[Monitor, list[MadeWebhook]]:
    _check(service, spec, MonitorSpec.model_fields)
    with service.db.write() as session:
        monitor = Monitor(name=spec.name, settings=spec.stored())
        session.add(monitor)
        session.flush()
        _apply_settings(session, service, monitor)
        return monitor, create_webhooks(session, monitor.id, spec.webhooks)


def change_monitor(service: Service, monitor_id: str, changes: Mapping[str, Any]) -> list[MadeWebhook] | None:
    """Replace each key given, but for `rules`, where each rule is replaced. Return the webhooks, if they were given."""
    with service.db.read() as session:
        spec = _changed(get_monitor(session, monitor_id), changes)
    _check(service, spec, changes)
    # What arrived under the old rules is held to them.
    catch_up(service, monitor_id)
    with service.db.write() as session:
        monitor = get_monitor(session, monitor_id, lock=True)
        before, spec = settings_of(monitor), _changed(monitor, changes)
        monitor.name, monitor.settings = spec.name, spec.stored()
        alerts.rename_owner(session, monitor)
        made = create_webhooks(session, monitor.id, spec.webhooks) if "webhooks" in changes else None
        changed = {rule for rule, value in spec.rules if value != getattr(before.rules, rule)}
        withdraw(session, monitor, changed.intersection(HEALTH_RULES), "The rule was changed")
        limited = [name for name, amount in AMOUNTS.items() if changed & {amount.limit_rule, amount.rise_rule}]
        start_afresh(session, service, monitor, limited, "The limit was changed")
        defined = {check.name: check.definition for check in before.checks}
        redefined = [each.name for each in spec.checks if defined.get(each.name, each.definition) != each.definition]
        start_afresh(session, service, monitor, redefined, "The check was changed")
        if before.pull != spec.pull:
            # The watermark belongs to the old source. Ids keep what is pulled again from counting twice.
            _drop_task(session, monitor, "pull", "The source was changed")
        _apply_settings(session, service, monitor)
        alerts.announce_open(session, monitor.id, again=made is not None)
        return made


def delete_monitor(session: Session, monitor_id: str) -> None:
    monitor = get_monitor(session, monitor_id, lock=True)
    alerts.remove_owner(session, monitor)
    session.exec(delete(Outbox).where(col(Outbox.subject) == monitor.id))
    session.delete(monitor)


def relearn_baselines(service: Service, monitor_id: str) -> None:
    """Take the next answers as the baselines, after a change that was meant."""
    catch_up(service, monitor_id)
    with service.db.write() as session:
        monitor, reason = get_monitor(session, monitor_id, lock=True), "The baseline is being learned again"
        monitor.recent = monitor.recent | {"learning": {}, "baselines": {}, "answered": 0, "cited": 0}
        start_afresh(session, service, monitor, AMOUNTS, reason)
        with open_detector(session, service, monitor) as detector:
            for watches in detector.watches.values():
                relative = {rule: Watch(watch.rule) for rule, watch in watches.items() if watch.rule.relative}
                watches |= relative
                withdraw(session, monitor, relative, reason)


def hasten_tasks(session: Session, monitor_id: str) -> None:
    session.exec(update(MonitorTask).where(col(MonitorTask.monitor_id) == monitor_id).values(due_at=now()))


def _check(service: Service, spec: MonitorSpec, keys: Container[str]) -> None:
    if "pull" in keys and spec.pull and not service.settings.langfuse.on:
        raise InputError(
            "pull: set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY on the service first"
        )
    if "judge" in keys:
        check_judge(service, spec.judge)
    if "audit" in keys and spec.audit:
        with field_named("audit"):
            if "correctness" in (spec.audit.metrics or ()):
                raise InputError("metrics: production has no gold answers, so a monitor audits only faithfulness")
            check_judge(service, spec.audit.judge)
    for check in spec.checks if "checks" in keys else ():
        if check.function:
            load_listed(check)
    check_webhooks(service, spec.webhooks)


def _changed(monitor: Monitor, changes: Mapping[str, Any]) -> MonitorSpec:
    data = {"name": monitor.name, **monitor.settings, **changes}
    if isinstance(changes.get("rules"), dict):
        data["rules"] = monitor.settings.get("rules", {}) | changes["rules"]
    return parse(MonitorSpec, data)


def _apply_settings(session: Session, service: Service, monitor: Monitor) -> None:
    settings = settings_of(monitor)
    for kind, is_wanted in (("pull", settings.pull), ("judge", settings.sample_rate)):
        if is_wanted:
            task = session.get(MonitorTask, (monitor.id, kind), with_for_update=True)
            session.add(task := task or MonitorTask(monitor_id=monitor.id, kind=kind))
            task.due_at = settings.schedule.next_after(now())
        else:
            _drop_task(session, monitor, kind, f"The {kind} was turned off")
    if not settings.sample_rate:
        session.exec(update(MonitorAnswer).where(*monitor.waiting_for_judge).values(judging=None))
    # Even with no metric to start afresh, this makes the detector follow the settings.
    unjudged = [] if settings.sample_rate else settings.judged
    start_afresh(session, service, monitor, unjudged, "Judging was turned off", empty=False)
    evaluate(session, service, monitor)


def _drop_task(session: Session, monitor: Monitor, kind: str, reason: str) -> None:
    session.exec(delete(MonitorTask).where(col(MonitorTask.monitor_id) == monitor.id, col(MonitorTask.kind) == kind))
    withdraw(session, monitor, [f"{kind}_failures"], reason)
