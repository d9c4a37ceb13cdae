"""The alerts of monitors."""

from typing import Literal

from fastapi import APIRouter

from api.access import TheService, needs
from api.routes.monitors import Mute
from api.routes.paging import Limit, Offset, Page, page_of
from leadline.drift.watch import Severity
from leadline.monitors import alerts, views
from leadline.monitors.shapes import AlertView
from leadline.monitors.tables import get_monitor

router = APIRouter(prefix="/v1/alerts", tags=["alerts"])


@router.get("", dependencies=[needs("read")])
def list_alerts(
    service: TheService,
    monitor_id: str | None = None,
    state: Literal["firing", "resolved"] | None = None,
    severity: Severity | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Page[AlertView]:
    with service.db.read() as session:
        found = views.list_alerts(
            session, monitor_id=monitor_id, state=state, severity=severity, limit=limit, offset=offset
        )
    return page_of(*found, offset)


@router.get("/{alert_id}", dependencies=[needs("read")])
def read_alert(alert_id: str, service: TheService) -> AlertView:
    with service.db.read() as session:
        return views.view_alert(session, alert_id)


@router.post("/{alert_id}/mute", dependencies=[needs("submit")])
def mute_alert(alert_id: str, service: TheService, mute: Mute | None = None) -> AlertView:
    """Send no new alert of this one's rule for a while, of either severity."""
    with service.db.write() as session:
        alert = views.view_alert(session, alert_id)
        alerts.mute(session, get_monitor(session, alert.monitor_id, lock=True), alert.rule, (mute or Mute()).minutes)
        return views.view_alert(session, alert_id)
