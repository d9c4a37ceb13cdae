"""The alerts of monitors and schedules: opening, muting, showing and closing them, and telling their webhooks.

Whoever changes an alert holds the lock on its owner's row. A change to a table needs a migration.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal, Protocol

from pydantic import BaseModel
from sqlalchemy import JSON, ColumnElement, Index
from sqlmodel import Field, Session, SQLModel, col, delete, or_, select, update

from leadline.core.stats import Figure
from leadline.errors import NotFoundError
from leadline.store.columns import Moment, new_id, now
from leadline.store.database import read_page
from leadline.webhooks.control import remove_webhooks
from leadline.webhooks.events import AlertData, Event, Stratum, Window
from leadline.webhooks.queue import announce
from rag_eval import findings

EVERY_RULE = "all"
Severity = Literal["warning", "critical"]
State = Literal["firing", "resolved"]


class Alert(SQLModel, table=True):
    __table_args__ = (Index("ix_alert_open", "resolved_at", "owner_id"),)

    id: str = Field(default_factory=lambda: new_id("alert"), primary_key=True)
    owner_kind: str
    """The owner is a `monitor` or a `schedule`."""
    owner_id: str = Field(index=True)
    owner_name: str
    rule: str
    severity: str
    finding: dict[str, Any] = Field(sa_type=JSON)
    resolution: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    announced: bool = False
    """This stays False while a mute keeps the alert from the webhooks."""
    fired_at: datetime = Field(default_factory=now, sa_type=Moment)
    resolved_at: datetime | None = Field(default=None, sa_type=Moment)


class Mute(SQLModel, table=True):
    __tablename__ = "alert_mute"

    owner_id: str = Field(primary_key=True)
    rule: str = Field(primary_key=True)
    until: datetime | None = Field(sa_type=Moment)
    """None exempts this rule from the mute of every rule."""


def set_mute(session: Session, owner_id: str, rule: str, minutes: float) -> None:
    """Mute a rule, or every rule. With 0 minutes, unmute it. A rule's own setting stands over that of every rule."""
    until = now() + timedelta(minutes=minutes)
    if rule == EVERY_RULE:
        outlasted = col(Mute.until).is_(None) | (col(Mute.until) < until)
        session.exec(delete(Mute).where(col(Mute.owner_id) == owner_id, outlasted))
    session.merge(Mute(owner_id=owner_id, rule=rule, until=until if minutes else None))


def live_mutes(session: Session, owner_id: str) -> dict[str, datetime]:
    """Return when each mute that is in force ends, by rule."""
    mutes = session.exec(select(Mute).where(Mute.owner_id == owner_id, col(Mute.until) > now()))
    return {mute.rule: mute.until for mute in mutes if mute.until}


def exempt_rules(session: Session, owner_id: str) -> list[str]:
    """Return the rules that are heard again before the mute of every rule ends."""
    end = muted_until(session, owner_id, EVERY_RULE) or now()
    sooner = col(Mute.until).is_(None) | (col(Mute.until) < end)
    return list(session.exec(select(Mute.rule).where(Mute.owner_id == owner_id, Mute.rule != EVERY_RULE, sooner)))


def muted_until(session: Session, owner_id: str, rule: str) -> datetime | None:
    """Return when this rule will be heard again, or None if it is heard now."""
    mute = session.get(Mute, (owner_id, rule)) or session.get(Mute, (owner_id, EVERY_RULE))
    return mute.until if mute and mute.until and mute.until > now() else None


class Finding(BaseModel):
    """The figure that fired or resolved an alert, and where it came from."""

    metric: str
    message: str
    figure: Figure = Figure()
    threshold: float | None = None
    answers: int = 0
    start: datetime | None = None
    end: datetime | None = None
    since: datetime | None = None
    """This is when the trouble seems to have begun."""
    release: str | None = None
    """The one with the most bad answers since then."""
    stratum: str | None = None
    """This is set when the figure is of one stratum, such as `tag:billing`, and not of all answers."""
    worst_stratum: str | None = None
    worst_figure: Figure | None = None
    """This is the worst stratum's figure since the trouble began."""
    causes: list[findings.Finding] = []
    """Where the bad answers gather and what went wrong in them, as for a job. The message ends with the first."""
    confined_to: list[str] = []
    """The strata that each hold nearly all of the bad answers. Only their answers can show that the fault has gone."""
    examples: dict[str, str] = {}
    """A link for each of a few bad answers or jobs, by its id."""
    withdrawn: bool = False
    """A resolution has this set if the alert was closed with no figure to show that the fault has gone."""


class _Alert(BaseModel):
    id: str
    state: State
    fired_at: datetime
    resolved_at: datetime | None


class AlertView(_Alert):
    monitor_id: str
    monitor_name: str
    rule: str
    severity: Severity
    muted_until: datetime | None
    finding: Finding
    resolution: Finding | None


class ScheduleAlertView(AlertData, _Alert):
    """What the latest bad run showed, at the highest severity so far."""


def describe_stratum(stratum: str) -> str:
    """Turn `query_length:long` into `query length: long`."""
    dimension, _, value = stratum.partition(":")
    return f"{dimension.replace('_', ' ')}: {value}"


def get_alert(session: Session, alert_id: str) -> Alert:
    alert = session.get(Alert, alert_id) if alert_id.isprintable() else None
    if alert is None:
        raise NotFoundError(f"There is no alert with the id {alert_id[:80]!r}; GET /v1/alerts lists them")
    return alert


def is_alerting(owner_id: Any) -> ColumnElement[bool]:
    """Return the condition that the monitor or schedule in this column has an open alert."""
    return select(Alert.id).where(Alert.owner_id == owner_id, col(Alert.resolved_at).is_(None)).exists()


def list_alerts(
    session: Session,
    *,
    owner_id: str | None = None,
    state: State | None = None,
    severity: Severity | None = None,
    limit: int = 50,
    offset: int = 0,
) -> tuple[list[AlertView | ScheduleAlertView], int]:
    """Return one page and the total: firing alerts, schedules' before monitors', then the rest; newest first."""
    is_resolved = col(Alert.resolved_at).is_not(None)
    filters: list[ColumnElement[bool]] = []
    if owner_id:
        filters.append(col(Alert.owner_id) == owner_id)
    if state:
        filters.append(is_resolved if state == "resolved" else ~is_resolved)
    if severity:
        filters.append(col(Alert.severity) == severity)
    order = is_resolved, or_(is_resolved, Alert.owner_kind == "monitor"), col(Alert.fired_at).desc(), col(Alert.id)
    page, total = read_page(session, select(Alert).where(*filters).order_by(*order), limit, offset)
    return [view_alert(session, alert) for alert in page], total


def view_alert(session: Session, alert: Alert) -> AlertView | ScheduleAlertView:
    """Return the alert in the shape that its kind of owner has in the API."""
    common = alert.model_dump(include={"id", "fired_at", "resolved_at"})
    common["state"] = "resolved" if alert.resolved_at else "firing"
    if alert.owner_kind == "schedule":
        return ScheduleAlertView(**common, **dict(event_data(alert, alert.finding)))
    return AlertView(
        **common,
        **alert.model_dump(include={"rule", "severity", "finding", "resolution"}),
        monitor_id=alert.owner_id,
        monitor_name=alert.owner_name,
        muted_until=None if alert.resolved_at else muted_until(session, alert.owner_id, alert.rule),
    )


def event_data(alert: Alert, stored: dict[str, Any]) -> AlertData:
    """Return what webhooks are told of the alert's finding or its resolution."""
    finding, worst = Finding.model_validate(stored), None
    if finding.worst_stratum and finding.worst_figure:
        worst = Stratum(name=describe_stratum(finding.worst_stratum), **finding.worst_figure.model_dump())
    return AlertData(
        **{f"{alert.owner_kind}_id": alert.owner_id},
        **finding.model_dump(include={"message", "metric", "threshold", "release"}),
        **finding.figure.model_dump() | {"n": finding.figure.n or None},
        name=alert.owner_name,
        severity=alert.severity,
        link=f"/schedules/{alert.owner_id}" if alert.owner_kind == "schedule" else f"/alerts/{alert.id}",
        alert_id=alert.id,
        window=Window(start=finding.start, end=finding.end) if finding.start and finding.end else None,
        since=alert.finding["since"],
        worst_stratum=worst,
        examples=list(finding.examples.values()),
    )


class Owner(Protocol):
    """The monitor or schedule that an alert belongs to."""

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
    announce(session, alert.owner_id, Event(type="alert.resolved", data=event_data(alert, alert.resolution)))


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
        announce(session, alert.owner_id, Event(type="alert.firing", data=event_data(alert, alert.finding)))
