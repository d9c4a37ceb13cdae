"""Alerts as they are shown and as they are sent."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, or_, select

from leadline.alerts.tables import Alert, muted_until
from leadline.core.stats import Figure
from leadline.errors import NotFoundError
from leadline.webhooks.events import AlertData, Stratum, Window
from rag_eval import findings

Severity = Literal["warning", "critical"]
State = Literal["firing", "resolved"]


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
    """When the trouble seems to have begun."""
    release: str | None = None
    """The one with the most bad answers since then."""
    stratum: str | None = None
    """Set when the figure is of one stratum, such as `tag:billing`, and not of all answers."""
    worst_stratum: str | None = None
    worst_figure: Figure | None = None
    """Since the trouble began."""
    causes: list[findings.Finding] = []
    """Where the bad answers gather and what went wrong in them, as for a job. The message ends with the first."""
    confined_to: list[str] = []
    """The strata that each hold nearly all of the bad answers. Only their answers can show that the fault has gone."""
    examples: dict[str, str] = {}
    """A link for each of a few bad answers or jobs, by its id."""
    withdrawn: bool = False
    """Of a resolution: the alert was closed with no figure to show that the fault has gone."""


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
    page = session.exec(select(Alert).where(*filters).order_by(*order).limit(limit).offset(offset)).all()
    total = session.exec(select(func.count()).select_from(Alert).where(*filters)).one()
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
