"""Opens and closes alerts, and tells the webhooks. The caller holds the lock on the owner's row."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from sqlmodel import Session, col, delete, select, update

from leadline.alerts.tables import Alert, Mute, muted_until
from leadline.alerts.views import Finding, Severity, event_data
from leadline.store.columns import now
from leadline.webhooks.control import remove_webhooks
from leadline.webhooks.events import Event
from leadline.webhooks.queue import announce


class Owner(Protocol):
    """A monitor or a schedule."""

    kind: ClassVar[str]
    id: str
    name: str


def open_alerts(session: Session, owner_id: str, rule: str | None = None) -> Sequence[Alert]:
    """Return the owner's open alerts, or those of one rule, oldest first."""
    found = select(Alert).where(Alert.owner_id == owner_id, col(Alert.resolved_at).is_(None))
    return session.exec((found.where(Alert.rule == rule) if rule else found).order_by(col(Alert.fired_at))).all()


def fire(session: Session, owner: Owner, rule: str, severity: Severity, finding: Finding) -> None:
    """Open an alert, unless one of this rule and severity is open."""
    if all(alert.severity != severity for alert in open_alerts(session, owner.id, rule)):
        owned: dict[str, Any] = {"owner_kind": owner.kind, "owner_id": owner.id, "owner_name": owner.name}
        session.add(alert := Alert(**owned, rule=rule, severity=severity, finding=finding.model_dump(mode="json")))
        _announce_unless_muted(session, alert)


def revise(session: Session, alert: Alert, severity: Severity, finding: Finding) -> None:
    """Bring an open alert up to date. The webhooks hear of it again only if it becomes critical."""
    alert.finding = finding.model_dump(mode="json") | {"since": alert.finding["since"]}
    if severity == "critical" != alert.severity:
        alert.severity, alert.announced = severity, False
        _announce_unless_muted(session, alert)


def resolve(session: Session, alert: Alert, finding: Finding) -> None:
    """Close an alert. Even under a mute this is sent: a pager that was told must not be left ringing."""
    alert.resolved_at, alert.resolution = now(), finding.model_dump(mode="json")
    announce(session, alert.owner_id, Event("alert.resolved", event_data(alert, alert.resolution)))


def withdraw(session: Session, alert: Alert, reason: str) -> None:
    """Close an alert with no figure to show that the fault has gone."""
    message = f"{reason}, so this alert is closed. The fault may remain."
    metric, threshold = alert.finding["metric"], alert.finding["threshold"]
    resolve(session, alert, Finding(metric=metric, threshold=threshold, message=message, withdrawn=True))


def announce_open(session: Session, owner_id: str, *, again: bool = False) -> None:
    """Send the open alerts that a mute no longer holds back. With `again`, new webhooks get the others too."""
    for alert in open_alerts(session, owner_id):
        alert.announced &= not again
        _announce_unless_muted(session, alert)


def rename_owner(session: Session, owner: Owner) -> None:
    session.exec(update(Alert).where(col(Alert.owner_id) == owner.id).values(owner_name=owner.name))


def remove_owner(session: Session, owner: Owner) -> None:
    """Delete its alerts, mutes and webhooks, after resolving at the receivers what is open."""
    for alert in open_alerts(session, owner.id):
        withdraw(session, alert, f"The {owner.kind} was deleted")
    remove_webhooks(session, owner.id)
    session.exec(delete(Alert).where(col(Alert.owner_id) == owner.id))
    session.exec(delete(Mute).where(col(Mute.owner_id) == owner.id))


def _announce_unless_muted(session: Session, alert: Alert) -> None:
    if not alert.announced and not muted_until(session, alert.owner_id, alert.rule):
        alert.announced = True
        announce(session, alert.owner_id, Event("alert.firing", event_data(alert, alert.finding)))
