"""Turns a job's `variants` into a whole job for each."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import product
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from leadline.core.shapes import Name, Shape

MOST_VARIANTS = 32
OF_THE_WHOLE = ("name", "baseline", "force_baseline", "budget", "reuse", "webhooks", "variants", "recommend", "mode")
"""The keys that belong to the job as a whole, and to no one variant."""
_SHARED = (
    *("judge", "screen", "gate", "suites", "rag.dataset", "rag.metrics", "rag.checks", "rag.audit"),
    *("ruler.suite", "ruler.tasks", "ruler.samples", "ruler.seed", "ruler.haystack", "ruler.mode"),
)
# Setting one key of a group takes the others out.
_ALTERNATIVES = {"rag": ("answers", "endpoint", "pipeline"), "ruler": ("suite", "tasks")}
_ENDPOINTS = ("model", "judge", "rag.endpoint", "rag.audit.judge")
_KINDS_OF_ENDPOINT = {"url", "local", "function"}
_MOST_DEPTH = 12

Cheapest = Literal["cost", "tokens", "context", "latency"]


class Recommend(Shape):
    """How to choose between variants."""

    metric: Name | None = None
    """What quality means: a metric of the RAG checks, `ruler` or a suite."""
    margin: float = Field(0.03, ge=0, lt=1)
    """The most quality that may be given up, on a scale of 0 to 1."""
    cheapest: Cheapest | None = None
    """By default, the first of these measures that is known for every variant is used."""


def expand_variants(job: Mapping[str, Any]) -> dict[str, Any]:
    """Merge each variant over the job, which keeps only its own keys. Doing it twice changes nothing."""
    base = {key: value for key, value in job.items() if key not in OF_THE_WHOLE}
    variants = {name: _merge(base, override) for name, override in _overrides(job["variants"]).items()}
    return {key: value for key, value in job.items() if key not in base} | {"variants": variants}


def check_comparable(variants: Mapping[str, Mapping[str, Any]]) -> None:
    """Refuse variants that would be asked other questions, or marked in another way."""
    (first, ours), *others = variants.items()
    for (name, theirs), key in product(others, _SHARED):
        if _at(ours, key) != _at(theirs, key):
            raise ValueError(
                f"variants: '{first}' and '{name}' differ in {key}, so their scores could not be compared; "
                "set it once, outside `variants`"
            )


def differences(variants: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Give, for each variant, the settings in which not all agree, by dotted path."""
    flat = {name: dict(_leaves(job)) for name, job in variants.items()}
    return {
        name: {key: value for key, value in own.items() if any(other.get(key) != value for other in flat.values())}
        for name, own in flat.items()
    }


def _overrides(written: object) -> dict[str, Mapping[str, Any]]:
    if not isinstance(written, Mapping):
        raise ValueError("variants: give each a name and what it changes, such as `k4: {rag: {pipeline: {top_k: 4}}}`")
    overrides = {str(name): _as_data(override) for name, override in written.items() if name != "grid"}
    if "grid" in written:
        overrides |= _grid(written["grid"])
    if not 0 < len(overrides) <= MOST_VARIANTS:
        raise ValueError(f"variants: give from 1 to {MOST_VARIANTS}, not {len(overrides):,}")
    for name, override in overrides.items():
        if override is not None and not isinstance(override, Mapping):
            raise ValueError(f"variants.{name[:80]}: give the keys that it changes, or {{}} for the job as it is")
        if key := next((key for key in override or () if key in OF_THE_WHOLE), None):
            raise ValueError(f"variants.{name[:80]}.{key}: this key is for the whole job; set it outside `variants`")
    return {name: _nested(override or {}) for name, override in overrides.items()}


def _grid(grid: object) -> dict[str, dict[str, Any]]:
    """Make a variant of every combination of the values."""
    axes = dict(_leaves(grid)) if isinstance(grid, Mapping) else {}
    if not axes or not all(isinstance(values, list | tuple | range) and values for values in axes.values()):
        raise ValueError("variants.grid: give each key a list of values, such as `rag.pipeline.top_k: [2, 4, 8]`")
    if (count := math.prod(map(len, axes.values()))) > MOST_VARIANTS:
        raise ValueError(f"variants.grid: it makes {count:,} variants, and a job holds {MOST_VARIANTS}; drop values")
    labels = [_labels(key, values, axes) for key, values in axes.items()]
    points = zip(product(*labels), product(*axes.values()), strict=True)
    return {",".join(names): dict(zip(axes, values, strict=True)) for names, values in points}


def _labels(key: str, values: list[Any], axes: Mapping[str, Any]) -> list[str]:
    last = key.rpartition(".")[2]
    word = last if sum(other.rpartition(".")[2] == last for other in axes) == 1 else key
    plain = [value.get("name") or value.get("local") if isinstance(value, Mapping) else value for value in values]
    # An address may hold a secret, and a name is shown everywhere.
    shown = [
        str(v).rpartition("/")[2] if isinstance(v, str | int | float) and "://" not in str(v) else "" for v in plain
    ]
    is_telling = all(shown) and len(set(shown)) == len(shown)
    return [f"{word}={text[:40] if is_telling else f'#{place}'}" for place, text in enumerate(shown, 1)]


def _leaves(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping) and value and prefix.count(".") < _MOST_DEPTH:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _nested(override: Mapping[str, Any]) -> dict[str, Any]:
    """Read `a.b: 1` as `a: {b: 1}`."""
    nested: dict[str, Any] = {}
    for key, value in override.items():
        steps = str(key).split(".", _MOST_DEPTH)
        nested = _merge(nested, reduce(lambda inner, step: {step: inner}, reversed(steps), value), None)
    return nested


def _merge(base: Any, override: Any, path: str | None = "") -> Any:
    """Merge mappings key by key. Anything else, a list too, replaces what was there. With no `path`, plainly."""
    base, override = _as_data(base), _as_data(override)
    if not isinstance(base, Mapping) or not isinstance(override, Mapping):
        return override
    merged = _inherited(base, override, path)
    for key, value in override.items():
        merged[key] = _merge(merged.get(key), value, None if path is None else f"{path}.{key}".lstrip("."))
    return merged


def _inherited(base: Mapping[str, Any], override: Mapping[str, Any], path: str | None) -> dict[str, Any]:
    dropped = _ALTERNATIVES.get(path or "", ())
    if not any(override.get(key) is not None for key in dropped):
        dropped = ()
    if path in _ENDPOINTS and (kind := _KINDS_OF_ENDPOINT & override.keys()):
        if not kind & base.keys():
            return {}
        # One host's key is never sent to another.
        dropped = ("api_key", "headers") if _host(base) != _host(override) else ()
        return {key: value for key, value in base.items() if key not in dropped}
    return {key: value for key, value in base.items() if key not in dropped or key in override}


def _host(endpoint: Mapping[str, Any]) -> str | None:
    return urlsplit(str(endpoint.get("url"))).hostname


def _as_data(value: Any) -> Any:
    return value.model_dump(exclude_unset=True) if isinstance(value, BaseModel) else value


def _at(job: Mapping[str, Any], key: str) -> Any:
    section, _, name = key.partition(".")
    part = job.get(section)
    return part and part.get(name) if name else part
