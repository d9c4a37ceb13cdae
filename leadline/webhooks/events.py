"""What a webhook tells of. These shapes are the `data` of the JSON body."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from leadline.store.columns import now

Severity = Literal["info", "warning", "critical"]
EventType = Literal["alert.firing", "alert.resolved", "job.finished", "webhook.test"]
RANK: dict[str, int] = {"info": 0, "warning": 1, "critical": 2}


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Window(_Part):
    """The span of time that a figure covers."""

    start: datetime
    end: datetime


class Stratum(_Part):
    name: str
    """The name reads like "query length: long"."""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int | None = None


class EventData(_Part):
    """What every event has."""

    name: str
    """This names the monitor, schedule or job that the event is about."""
    severity: Severity
    message: str
    """The message is plain text, with no markup."""
    link: str | None = None
    """This leads to the event's page. A path such as /alerts/ID gets LEADLINE_URL in front when it is sent."""


class AlertData(EventData):
    """The events with one `alert_id` reach each receiver in order. To escalate, fire again with the same id."""

    alert_id: str
    monitor_id: str | None = None
    schedule_id: str | None = None
    metric: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int | None = None
    threshold: float | None = None
    window: Window | None = None
    since: datetime | None = None
    release: str | None = None
    worst_stratum: Stratum | None = None
    examples: list[str] = []
    """These link to answers or traces that show the fault. Their paths get LEADLINE_URL in front too."""


class JobData(EventData):
    job_id: str
    status: str
    verdict: str | None
    failed_checks: list[str]


class Event(_Part):
    type: EventType
    timestamp: datetime = Field(default_factory=now)
    data: AlertData | JobData | EventData
