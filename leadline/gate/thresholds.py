"""The `gate` section of a job."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model, field_validator
from pydantic.json_schema import SkipJsonSchema

from leadline.core.shapes import Length, Shape, or_off, read_switch, suggest
from leadline.errors import InputError
from rag_eval.metrics import JOB_METRICS, metric_named
from rag_eval.metrics.strata import STRATA
from ruler.aggregates import FLOOR

Points = Annotated[float, Field(ge=0, le=100)] | None
Share = Annotated[float, Field(ge=0, le=1)] | None
Amount = Annotated[float, Field(ge=0)] | None
Count = Annotated[int, Field(ge=0, le=10**9)] | None
_StratumLine = Annotated[Amount, or_off("a threshold as a number")]

AMOUNTS = {
    "latency_p50_ms": "Median latency in ms",
    "latency_p95_ms": "Latency at p95 in ms",
    "prompt_tokens": "The mean of an answer's prompt tokens",
    "completion_tokens": "The mean of an answer's output tokens",
    "tokens": "The mean of an answer's tokens",
    "cost": "The mean cost of an answer",
    "steps": "The mean of an answer's tool calls",
}
"""The ceilings on what an answer takes, with their titles."""


class _EvaluationKeys(Shape):
    ruler_floor: Points = FLOOR
    ruler_headroom: Points = 5
    depth_gap: Points = 10
    strict_gap: Points = 40
    ruler_drop: Points = 5
    domain_effective_length: Length | Literal["production"] | None = "production"
    sweep_drop: Share = 0.05
    suite_drop: Share = 0.05
    failure_rate: Share = 0.5
    regressions: Count | Literal["test"] = "test"


if TYPE_CHECKING:
    _Keys = _EvaluationKeys
else:
    _Keys = create_model(
        "_Keys",
        __base__=_EvaluationKeys,
        **{metric.name: (Share, metric.target) for metric in JOB_METRICS},
        **{metric.change_name: (Share, metric.drop) for metric in JOB_METRICS},
        **dict.fromkeys(AMOUNTS, (Amount, None)),
    )


class Gate(_Keys):
    """Each check's threshold. `off`, `false` or `null` turns one off."""

    strict: bool = False
    min_samples: Count = 20
    """With fewer questions, RULER samples at the production length or samples of a suite, a job does not ship."""
    own: SkipJsonSchema[dict[str, Share]] = Field({})
    """The thresholds of the job's own checks. Planning copies them here."""
    by: dict[str, dict[str, _StratumLine]] = Field({})
    """Further thresholds for a stratum, such as `tag:billing`."""

    def threshold(self, key: str) -> float | None:
        """Return the threshold of a metric, or of its change from the baseline."""
        value: float | str | None = self.own[key] if key in self.own else getattr(self, key)
        return None if isinstance(value, str) else value

    def written(self) -> list[str]:
        """Name the thresholds that the user set. A copy that was stored no longer knows."""
        return [key for key in _Keys.model_fields if key in self.model_fields_set and getattr(self, key) is not None]

    def lines(self, keys: Iterable[str], production: int | None) -> Iterator[tuple[str, float]]:
        """Yield the thresholds of these keys and of every stratum, each by the name of its check."""
        for key in keys:
            line = self.domain_length(production) if key == "domain_effective_length" else self.threshold(key)
            yield key, line or 0
        for stratum, lines in self.by.items():
            yield from ((in_stratum(key, stratum), line) for key, line in lines.items() if line is not None)

    def refuse_unknown(self) -> None:
        """Refuse a key of a stratum that is no metric. It waits for planning, which adds the job's own checks."""
        known = [*(key for key in _Keys.model_fields if key not in _EvaluationKeys.model_fields), *self.own]
        for stratum, lines in self.by.items():
            if unknown := [key for key in lines if key not in known]:
                raise InputError(f"gate.by: {stratum}: unknown key {unknown[0][:80]!r}: {suggest(unknown[0], known)}")

    def turned_off(self) -> list[str]:
        """Name the checks that are on by default, and off here."""
        return [
            key for key, field in Gate.model_fields.items() if field.default is not None and getattr(self, key) is None
        ]

    def domain_length(self, production: int | None) -> int | None:
        """Return the effective length that a sweep must show."""
        return production if self.domain_effective_length == "production" else self.domain_effective_length

    @field_validator(*_Keys.model_fields, "min_samples", mode="before")
    @classmethod
    def _read_switch(cls, value: Any) -> Any:
        return read_switch(value, "a threshold as a number")

    @field_validator("by")
    @classmethod
    def _known_strata(cls, by: dict[str, dict[str, float | None]]) -> dict[str, dict[str, float | None]]:
        for stratum, lines in by.items():
            dimension, _, value = stratum.partition(":")
            if dimension not in STRATA or not value or value != value.strip():
                raise ValueError(f"write a stratum like tag:billing, not {stratum[:80]!r}, from {', '.join(STRATA)}")
            if (known := STRATA[dimension]) and value not in known:
                raise ValueError(f"unknown {dimension} {value[:80]!r}: {suggest(value, known)}")
            if over := [key for key, line in lines.items() if key not in AMOUNTS and (line or 0) > 1]:
                raise ValueError(f"{stratum}: {over[0]} runs from 0 to 1; amounts are {', '.join(AMOUNTS)}")
        return by


def in_stratum(key: str, stratum: str) -> str:
    """Name the check of a key for one stratum."""
    return f"{key}[{stratum}]"


def is_change(check: str) -> bool:
    """Tell whether a check is on a change from the baseline."""
    return check.partition("[")[0].endswith(("_drop", "_rise")) or check == "regressions"


def metric_of(check: str) -> str:
    """Name the metric that a check rests on, be it on its change or in one stratum."""
    key = check.partition("[")[0]
    return next((metric.name for metric in JOB_METRICS if metric.change_name == key), key.removesuffix("_drop"))


def is_ceiling(check: str) -> bool:
    key = check.partition("[")[0]
    losses = ("ruler_headroom", "depth_gap", "strict_gap", "failure_rate", *AMOUNTS)
    return is_change(key) or key in losses or metric_named(key).better == "lower"
