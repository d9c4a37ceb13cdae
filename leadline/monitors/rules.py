"""The `rules` section of a monitor. Each watched metric gives two: a fixed threshold and a limit on change."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from leadline.core.shapes import Shape, read_switch
from leadline.core.stats import Figure
from leadline.monitors.drift import RateRule
from leadline.monitors.traffic import TRAFFIC_METRICS
from rag_eval.judges import local
from rag_eval.metrics import METRICS, Alerting, Metric

HEALTH_RULES = ("silence_minutes", "unchecked_answers", "judge_failures", "pull_failures")
# benchmarks/drift.py measures what these give.
_URGENT_BAR, _BAR, _BURSTY_WEIGHT = 110, 3000, 0.2
_JUDGED_WINDOW = 300
# Some kinds of question are rightly always refused, or need no source, so these defaults are for the whole traffic.
_CEILINGS = ("abstention_rate", "uncited_rate", "empty_context_rate")

_Switch = BeforeValidator(lambda value: read_switch(value, "a number"))
_Share = Annotated[Annotated[float, Field(gt=0, lt=1)] | None, _Switch]
_Amount = Annotated[Annotated[float, Field(gt=0, le=10**9)] | None, _Switch]
_Streak = Annotated[Annotated[int, Field(ge=1, le=10_000)] | None, _Switch]


def watched_metrics() -> dict[str, Metric]:
    """Return the metrics that every monitor watches. What a model scores by meaning is scored on the judged sample."""
    return {
        name: replace(metric, judged=True, headline=False) if metric.by_words else metric
        for name, metric in METRICS.items()
        if metric.alerting
    } | TRAFFIC_METRICS


def default_thresholds(metric: Metric) -> dict[str, float | None]:
    """Return the metric's two rules with their defaults."""
    alerting = metric.alerting or Alerting()
    return {metric.name: alerting.line, metric.change_name: alerting.change}


if TYPE_CHECKING:
    _MetricRules = Shape
else:
    _DEFAULTS = [pair for metric in watched_metrics().values() for pair in default_thresholds(metric).items()]
    _MetricRules = create_model("Rules", __base__=Shape, **{name: (_Share, value) for name, value in _DEFAULTS})


class Rules(_MetricRules):
    """Each rule's threshold. `off`, `false` or `null` turns one off."""

    latency_p95_ms: _Amount = 20_000
    latency_rise: _Amount = 0.5
    cost_p95: _Amount = None
    cost_rise: _Amount = 0.5
    tokens_p95: _Amount = None
    tokens_rise: _Amount = 0.5
    silence_minutes: Annotated[Annotated[float, Field(gt=0, le=10**6)] | None, _Switch] = None
    unchecked_answers: _Streak = 1000
    judge_failures: _Streak = 5
    pull_failures: _Streak = 5
    window: int = Field(1000, ge=10, le=10_000)
    min_answers: int = Field(300, ge=1)
    min_judged: int = Field(50, ge=1, le=_JUDGED_WINDOW)

    @model_validator(mode="after")
    def _minimums_fit_the_window(self) -> Self:
        for name in {"min_answers", "min_judged"} & self.model_fields_set:
            if getattr(self, name) > self.window:
                raise ValueError(f"{name} is more than the window of {self.window} holds, so nothing could warn")
        return self

    def for_system(self, *, cites: bool) -> Self:
        """Leave out the default ceiling on uncited answers for a system that has never been seen to cite."""
        is_held = cites or "uncited_rate" in self.model_fields_set
        return self if is_held else self.model_copy(update={"uncited_rate": None})

    def for_local_judge(self) -> Self:
        """Lower the default threshold on faithfulness by the judge's error, which more answers do not average away."""
        default = self.thresholds(METRICS["faithfulness"]).get("faithfulness")
        if default is None or "faithfulness" in self.model_fields_set:
            return self
        return self.model_copy(update={"faithfulness": local.lowest_score(default)})

    def window_of(self, metric: Metric) -> int:
        return min(self.window, _JUDGED_WINDOW) if metric.judged else self.window

    def least_of(self, metric: Metric) -> int:
        """Return how many answers a warning needs."""
        return min(self.min_judged if metric.judged else self.min_answers, self.window)

    def thresholds(self, metric: Metric) -> dict[str, float]:
        """Return those of the metric's two rules that are on. A monitor's own metric keeps its defaults."""
        given = {name: self.__dict__.get(name, value) for name, value in default_thresholds(metric).items()}
        return {name: value for name, value in given.items() if value is not None}

    def tests_of(self, metric: Metric) -> dict[str, RateRule]:
        """Return the same as the statistics want them, which is as rates of error."""
        is_urgent, is_traffic = metric.alerting and metric.alerting.urgent, metric.name in TRAFFIC_METRICS
        return {
            name: RateRule(
                line=as_error(metric, value) if name == metric.name else value,
                relative=name != metric.name,
                least=self.least_of(metric),
                bar=_URGENT_BAR if is_urgent and name == metric.name else _BAR,
                # Slowness comes in bursts, and some kinds of question are always slow, or always get one answer.
                weight=_BURSTY_WEIGHT if is_traffic else 1,
                by_stratum=not is_traffic and (name not in _CEILINGS or name in self.model_fields_set),
            )
            for name, value in self.thresholds(metric).items()
        }

    def tolerated_error(self, metric: Metric) -> float:
        """Return the error beyond which a single answer is listed as a bad one."""
        line = self.thresholds(metric).get(metric.name)
        return 0 if line is None or metric.pooled else as_error(metric, line)


def as_error(metric: Metric, value: float) -> float:
    """Turn a value of the metric into a rate of error, or back: a score is watched as its shortfall from 1."""
    return round(1 - value, 10) if metric.better == "higher" else value


def from_errors(metric: Metric, errors: Figure) -> Figure:
    """Turn a rate of error, with its interval, into a figure of the metric."""
    if metric.better == "lower" or errors.value is None or errors.low is None or errors.high is None:
        return errors
    value, low, high = (as_error(metric, number) for number in (errors.value, errors.high, errors.low))
    return Figure(value=value, low=low, high=high, n=errors.n)
