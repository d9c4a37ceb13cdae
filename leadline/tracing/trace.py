"""A trace, before it is put in any sink's own terms."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from rag_eval.records import Usage

ENVIRONMENT = "leadline"
"""Keeps Leadline's own traces apart from the application's."""
FIELD_BYTES = 100_000


def make_id(*parts: str) -> str:
    """Return 32 hex digits, the same for the same parts."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def step_id(trace_id: str, name: str) -> str:
    return make_id(trace_id, name)[:16]


@dataclass
class Step:
    """One span. Its name is unique in its trace."""

    name: str
    kind: Literal["chain", "retriever", "generation", "evaluator"]
    start: datetime
    end: datetime
    input: Any = None
    output: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    level: Literal["WARNING", "ERROR"] | None = None
    message: str | None = None
    model: str | None = None
    usage: Usage | None = None


@dataclass(frozen=True)
class TraceScore:
    name: str
    value: float | bool | str
    comment: str | None = None


@dataclass(frozen=True)
class Experiment:
    """Which question of which set a trace answers, and in which job."""

    id: str
    name: str
    dataset: str
    item: str
    expected: str | None


@dataclass
class Trace:
    id: str
    name: str
    scored_at: datetime
    root: Step | None = None
    """This is None when the trace exists already, and is only being scored."""
    steps: list[Step] = field(default_factory=list)
    scores: list[TraceScore] = field(default_factory=list)
    scorer: str = ""
    """Keeps apart the scores of two monitors on one trace."""
    observation: str | None = None
    """The span that the scores are about, if not the whole trace."""
    session: str | None = None
    environment: str | None = ENVIRONMENT
    release: str | None = None
    tags: list[str] = field(default_factory=list)
    experiment: Experiment | None = None

    @property
    def root_id(self) -> str:
        return step_id(self.id, "root")


def finite_scores(values: Mapping[str, float]) -> list[TraceScore]:
    return [TraceScore(name, float(value)) for name, value in values.items() if math.isfinite(value)]


def shorten(text: str, most: int) -> str:
    """Shorten a text by cutting out its middle, and say how much was left out."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [… {len(text) - most // 2 * 2:,} characters left out …] {text[-(most // 2) :]}"


def fit(value: Any) -> Any:
    """Return the value with its longest texts, and then its lists, cut until its JSON is within `FIELD_BYTES`."""
    fitted, most = value, FIELD_BYTES
    while len(to_json(fitted).encode(errors="replace")) > FIELD_BYTES and most > 8:
        most = most * 2 // 3
        fitted = _cut(value, most)
    return fitted


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def to_text(value: Any) -> str | None:
    """Return an input or output as it is sent: text as it is, and all else as JSON."""
    fitted = fit(value)
    return fitted if fitted is None or isinstance(fitted, str) else to_json(fitted)


def _cut(value: Any, most: int) -> Any:
    if isinstance(value, str):
        return shorten(value, max(most, 100))
    if isinstance(value, dict):
        return {key: _cut(item, most) for key, item in value.items()}
    if isinstance(value, list):
        rest = [f"[… {len(value) - most:,} more left out …]"] if len(value) > most else []
        return [_cut(item, most) for item in value[:most]] + rest
    return value
