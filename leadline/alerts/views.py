"""Reads alerts for showing, and for sending."""

from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, or_, select

from leadline.alerts.shapes import AlertView, Finding, ScheduleAlertView, Severity, State, describe_stratum
from leadline.alerts.tables import Alert, muted_until
from leadline.errors import NotFoundError
from leadline.webhooks.events import AlertData, Stratum, Window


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
