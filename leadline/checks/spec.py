"""The `checks` of a job or a monitor, as a user writes them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from leadline.core.shapes import Name, Shape, read_switch
from rag_eval.checks.patterns import compile_pattern
from rag_eval.metrics import METRICS

MOST_CHECKS = 50
_KINDS = ("forbid", "require", "rubric", "function", "score")
_NAME = re.compile(r"[^\W\d_][\w-]{0,39}", re.ASCII)
# The columns of a table of samples, where each metric has one too.
_COLUMNS = ("key", "axis", "task", "length", "passed", "score", "problem", "cause", "id", "question", "expected")
_TAKEN = {*METRICS, *_COLUMNS, "reply", "contexts", "tags", "message", "traceback", "latency_ms", "budget", "any"}


def _compiles(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


_Patterns = Annotated[
    list[Annotated[str, AfterValidator(_compiles)]],
    Field(min_length=1, max_length=20),
    BeforeValidator(_as_list, json_schema_input_type=str | list[str]),
]
_Share = Annotated[
    Annotated[float, Field(ge=0, le=1)] | None, BeforeValidator(lambda value: read_switch(value, "a number"))
]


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
        """All that decides an answer's score."""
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
