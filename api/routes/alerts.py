"""The alerts of monitors and of schedules."""

from api.access import READ, SUBMIT, Limit, Offset, Page, Reading, Router, Writing, page_of
from api.routes.monitors import MuteRequest
from leadline import alerts
from leadline.alerts import AlertView, ScheduleAlertView, Severity, State
from leadline.errors import ConflictError
from leadline.monitors import evaluate
from leadline.monitors.tables import get_monitor

router = Router(prefix="/v1/alerts", tags=["alerts"])


@router.get("", dependencies=READ)
def list_alerts(
    session: Reading,
    monitor_id: str | None = None,
    state: State | None = None,
    severity: Severity | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Page[AlertView | ScheduleAlertView]:
    """List alerts. Those that are firing come first, schedules' before monitors'. A schedule's has a `schedule_id`."""
    owner_id = monitor_id and get_monitor(session, monitor_id).id
    found = alerts.list_alerts(session, owner_id=owner_id, state=state, severity=severity, limit=limit, offset=offset)
    return page_of(*found, offset)


@router.get("/{alert_id}", dependencies=READ)
def read_alert(alert_id: str, session: Reading) -> AlertView | ScheduleAlertView:
    return alerts.view_alert(session, alerts.get_alert(session, alert_id))


@router.post("/{alert_id}/mute", dependencies=SUBMIT)
def mute_alert(alert_id: str, session: Writing, mute: MuteRequest | None = None) -> AlertView:
    """Send no new alert of this one's rule for a while, of either severity. 0 minutes unmutes the rule."""
    alert = alerts.get_alert(session, alert_id)
    if alert.owner_kind == "schedule":
        raise ConflictError("A schedule's alert cannot be muted; pause the schedule instead")
    evaluate.mute(session, alert.owner_id, alert.rule, (mute or MuteRequest()).minutes)
    return AlertView.model_validate(alerts.view_alert(session, alert))
