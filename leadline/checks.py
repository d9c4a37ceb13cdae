"""A user's own `checks`, of a job or a monitor: how they are written, and the `Metric` that each becomes."""

import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from leadline.config.settings import Settings, listed, load_settings
from leadline.core.shapes import Name, Shape, checked_by, or_off, suggest
from leadline.errors import USER_FAULTS, InputError, field_named
from leadline.models.function_system import Function, FunctionSystem, find_function
from rag_eval.checks import FunctionCheck, compile_pattern, forbid, given_score, require
from rag_eval.judges.base import Failure, Judge, Rubric
from rag_eval.metrics import METRICS, Alerting, Case, Count, Metric, own_metric
from rag_eval.metrics.metric import from_judgement

MOST_CHECKS = 50
_KINDS = ("forbid", "require", "rubric", "function", "score")
_NAME = re.compile(r"[^\W\d_][\w-]{0,39}", re.ASCII)
# The columns of a table of samples, where each metric has one too.
COLUMNS = ("key", "axis", "task", "length", "passed", "score", "problem", "cause", "id", "question", "expected")
_TAKEN = {*METRICS, *COLUMNS, "reply", "contexts", "tags", "message", "traceback", "latency_ms", "budget", "any"}


_Patterns = Annotated[
    list[Annotated[str, checked_by(compile_pattern)]],
    Field(min_length=1, max_length=20),
    BeforeValidator(lambda one: one if isinstance(one, list) else [one], json_schema_input_type=str | list[str]),
]
_Share = Annotated[Annotated[float, Field(ge=0, le=1)] | None, or_off("a number")]
Measure = Callable[[Case], Count | Failure | None]
# A monitor tests a rate, which needs some room. One failure in its largest window is still over this.
_ALMOST_ALL = 0.99995
_TIMEOUT_SECONDS = 120


def name_fault(name: str) -> str | None:
    """Say why a check cannot have this name, if it cannot."""
    if not _NAME.fullmatch(name):
        return "a check's name is a letter and up to 39 more letters, digits, - or _, such as no_dose"
    if name in _TAKEN or name.endswith(("_drop", "_rise")):
        return f"'{name}' is one of Leadline's own names; choose another, such as my_{name}_check"
    return None


class CheckSpec(Shape):
    """A metric from 0 to 1, on which higher is better."""

    name: str
    forbid: _Patterns | None = Field(None, description="Regular expressions, none of which an answer may match.")
    require: _Patterns | None = Field(None, description="Regular expressions, all of which an answer must match.")
    rubric: str | None = Field(None, pattern=r"^[^\x00]*[^\s\x00][^\x00]*$", max_length=10_000)
    with_contexts: bool = Field(False, description="Whether the judge of a rubric sees what was retrieved.")
    function: str | None = Field(
        None,
        pattern=r"^[\w.:<>-]+$",
        max_length=500,
        description="`module:name`. Over the API, a name in LEADLINE_CHECKS.",
    )
    folder: SkipJsonSchema[str | None] = None
    """Where the function's module is looked for first: the job file's folder."""
    score: Name | None = Field(None, description="The name of one of the `scores` that answers come with.")
    scale: tuple[float, float] = Field((0, 1), description="The worst and the best value of that score.")
    min: _Share = Field(0.95, description="The threshold of its mean. For `forbid` it is 1, which allows no match.")
    drop: _Share = Field(0.05, description="The most that it may fall from a baseline.")

    @field_validator("name")
    @classmethod
    def _is_free(cls, name: str) -> str:
        if fault := name_fault(name):
            raise ValueError(fault)
        return name

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(_KINDS)}")
        if self.with_contexts and not self.rubric:
            raise ValueError("`with_contexts` goes with `rubric`")
        if self.scale != (0, 1) and (not self.score or self.scale[0] == self.scale[1]):
            raise ValueError("`scale` goes with `score`, and holds its worst and its best value, such as [1, 5]")
        if self.forbid and "min" not in self.model_fields_set:
            self.min = 1
        return self

    def anchor(self, folder: Path) -> None:
        """Have its function's module looked for beside the job's file."""
        if self.function and ":" in self.function:
            self.folder = self.folder or str(folder)

    @property
    def definition(self) -> dict[str, Any]:
        """Return the settings that decide an answer's score."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"name", "min", "drop", "folder"})

    @property
    def thresholds(self) -> dict[str, float | None]:
        return {self.name: self.min, f"{self.name}_drop": self.drop}


def _are_distinct(checks: list[CheckSpec]) -> list[CheckSpec]:
    if twice := [name for name, count in Counter(check.name for check in checks).items() if count > 1]:
        raise ValueError(f"two checks are named '{twice[0]}'; give each its own name")
    return checks


Checks = Annotated[list[CheckSpec], Field(max_length=MOST_CHECKS), AfterValidator(_are_distinct)]


def refuse_taken(checks: Sequence[CheckSpec], taken: Collection[str]) -> None:
    for check in checks:
        if check.name in taken:
            raise ValueError(f"checks: '{check.name}' is one of Leadline's own names; choose another")


def move_thresholds(checks: Any, section: Any, own_keys: Collection[str]) -> tuple[Any, Any]:
    """Move into each check what a gate, or a monitor's rules, say under its name. Both are still unchecked data."""
    if not isinstance(checks, list) or not isinstance(section, dict):
        return checks, section
    rows = [check.model_dump(exclude_unset=True) if isinstance(check, CheckSpec) else check for check in checks]
    names = [row.get("name") if isinstance(row, dict) else None for row in rows]
    if "thumbs" in section and "thumbs" not in names:
        rows, names = [*rows, {"name": "thumbs", "score": "thumbs"}], [*names, "thumbs"]
    section = dict(section)
    for place, name in enumerate(names):
        for key, field in ((name, "min"), (f"{name}_drop", "drop")) if isinstance(name, str) else ():
            if key in section and key not in own_keys:
                rows[place] = rows[place] | {field: section.pop(key)}
    return rows, section


def as_metric(check: CheckSpec, load: Callable[[CheckSpec], Measure]) -> Metric:
    """Make the metric. A function is loaded when it is first needed, so that showing figures runs no user's code."""
    alerting = Alerting(line=min(check.min or 0, _ALMOST_ALL) or None, change=check.drop or None, fault=check.name)
    if check.rubric:
        return rubric_metric(check.name, Rubric(check.rubric, check.with_contexts), alerting)
    return own_metric(check.name, measure=_measure(check, load), alerting=alerting)


def rubric_metric(name: str, rubric: Rubric, alerting: Alerting | None = None) -> Metric:
    def ask(judge: Judge, case: Case) -> bool:
        is_kept, case.judgement.reasons[name] = judge.rubric(case.exchange, rubric)
        return is_kept

    return own_metric(name, measure=from_judgement(name), judged=True, ask=ask, alerting=alerting)


def _measure(check: CheckSpec, load: Callable[[CheckSpec], Measure]) -> Measure:
    if check.forbid:
        return partial(forbid, check.name, check.forbid)
    if check.require:
        return partial(require, check.name, check.require)
    if check.score:
        return partial(given_score, check.score, check.scale)

    @cache
    def loaded() -> Measure:
        try:
            return load(check)
        except USER_FAULTS as error:
            failure = Failure(kind="check_setup", message=str(error))
            return lambda _: failure

    return lambda case: loaded()(case)


def allowed(check: CheckSpec, settings: Settings, *, trusted: bool) -> CheckSpec:
    """Return the check with its function as `module:name`, or refuse it. Nothing is imported."""
    if not check.function:
        return check
    entries = (entry.rpartition("=") for entry in listed(settings.checks))
    named = {(name or path).strip(): path.strip() for name, _, path in entries}
    if check.function in named or (check.function in named.values() and not trusted):
        return check.model_copy(update={"function": named.get(check.function, check.function), "folder": None})
    if not trusted:
        raise InputError(
            f"checks: {check.name}: over the API, `function` is one that the operator has listed in LEADLINE_CHECKS, "
            f"as in priced=mychecks:has_price; {suggest(check.function, named)}"
        )
    if ":" not in check.function:
        raise InputError(f"checks: {check.name}: write `function` as module:name, such as mychecks:has_price")
    return check


def load_function(
    given: Mapping[str, Function], check: CheckSpec, stop: threading.Event | None = None
) -> FunctionCheck:
    """Load the function of a check that is allowed."""
    assert check.function
    if check.folder and check.folder not in sys.path and check.function not in given:
        sys.path.insert(0, check.folder)
    with field_named(f"checks: {check.name}"):
        function = find_function(given, check.function.replace(".py:", ":"))
        runner = FunctionSystem(function, _TIMEOUT_SECONDS, stop)
        return FunctionCheck(check.name, function.target, lambda call: runner.call(call)[0])


def load_listed(check: CheckSpec) -> FunctionCheck:
    """Load the function of a monitor's check, if the operator's list still holds it."""
    return load_function({}, allowed(check, load_settings(), trusted=False))
