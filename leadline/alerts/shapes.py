"""Alerts, as they are shown."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from leadline.core.stats import Figure
from leadline.webhooks.events import AlertData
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
