"""A monitor as a user writes it: the body of POST /v1/monitors."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from leadline.checks import Checks, as_metric, load_listed, move_thresholds, refuse_taken
from leadline.config.endpoints import ModelEndpoint, WithJudge
from leadline.core.cron import Cron
from leadline.core.reading import ReadingSettings
from leadline.core.shapes import Name
from leadline.labels.audit import AuditSpec
from leadline.monitors.rules import Rules, as_error, default_thresholds, watched_metrics
from leadline.monitors.tables import Monitor
from leadline.tracing.pull import PullSource, TraceSource
from leadline.webhooks.spec import WebhookSpec
from rag_eval.metrics import Metric


class MonitorSettings(ReadingSettings, WithJudge):
    pull: PullSource | None = None
    traces: TraceSource | None = Field(None, description="How the traces that it is sent are read.")
    audit: AuditSpec | None = None
    sample_rate: float = Field(0.05, ge=0, le=1, strict=True, description="The share of answers that are judged.")
    daily_budget: int = Field(500, ge=1, le=10**7, strict=True, description="The most judged in a day, by UTC.")
    schedule: Cron = Field(Cron(cron="* * * * *"), description="When it pulls, and judges its sample.")
    rules: Rules = Rules()
    checks: Checks = Field([])
    citation_style: Literal["markers", "quotes"] = "markers"
    retention_days: float | None = Field(None, gt=0, le=36_500, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _rules_may_name_checks(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and data.get("rules")):
            return data
        checks, rules = move_thresholds(data.get("checks", []), data["rules"], Rules.model_fields)
        return data | {"rules": rules} | ({"checks": checks} if checks else {})

    @model_validator(mode="after")
    def _checks_can_be_watched(self) -> Self:
        faults = ((metric.alerting and metric.alerting.fault) or "" for metric in watched_metrics().values())
        refuse_taken(self.checks, {*Rules.model_fields, *faults})
        for check in self.checks:
            if check.drop == 1:
                raise ValueError(f"checks: {check.name}: nothing can drop by more than 1; give less, or `off`")
            if check.rubric and not isinstance(self.judge, str | ModelEndpoint):
                raise ValueError(f"checks: {check.name}: a rubric is read by a language model; give one as `judge`")
        return self

    @field_validator("schedule", mode="before")
    @classmethod
    def _read_bare_cron(cls, value: Any) -> Any:
        return {"cron": value} if isinstance(value, str) else value

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """All that this monitor watches. Its rules, figures, trends and pages follow from these."""
        return watched_metrics() | {check.name: as_metric(check, load_listed) for check in self.checks}

    @cached_property
    def metric_of(self) -> dict[str, Metric]:
        """The metric of each rule on a rate."""
        return {rule: metric for metric in self.metrics.values() for rule in default_thresholds(metric)}

    @property
    def judged(self) -> dict[str, Metric]:
        """The metrics that are scored on the judge's sample."""
        return {name: metric for name, metric in self.metrics.items() if metric.judged}

    @property
    def trace_source(self) -> TraceSource:
        return self.traces or TraceSource()

    @property
    def faults(self) -> list[str]:
        return [fault for metric in self.metrics.values() if metric.alerting and (fault := metric.alerting.fault)]

    def flags(self, scores: Mapping[str, float]) -> list[Metric]:
        """Return the metrics on which an answer with these scores did badly."""
        errors = ((metric, as_error(metric, scores[name])) for name, metric in self.metrics.items() if name in scores)
        return [metric for metric, error in errors if error and error > self.rules.tolerated_error(metric)]

    def faults_in(self, scores: Mapping[str, float]) -> list[str]:
        """Name the faults that these scores show."""
        return [fault for metric in self.flags(scores) if metric.alerting and (fault := metric.alerting.fault)]

    def fault(self, scores: Mapping[str, float]) -> str | None:
        return next(iter(self.faults_in(scores)), None)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True, include=set(MonitorSettings.model_fields))

    def public(self) -> dict[str, Any]:
        shown = self.model_dump(mode="json", include=set(MonitorSettings.model_fields))
        if self.audit and isinstance(self.audit.judge, ModelEndpoint):
            shown["audit"]["judge"] = self.audit.judge.public()
        return shown | ({"judge": self.judge.public()} if isinstance(self.judge, ModelEndpoint) else {})


class MonitorSpec(MonitorSettings):
    name: Name
    webhooks: list[WebhookSpec] = Field(default_factory=list)


def settings_of(monitor: Monitor) -> MonitorSettings:
    return MonitorSettings.model_validate(monitor.settings)
