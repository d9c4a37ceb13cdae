"""The tasks and suites, and variants of them."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ruler.errors import RulerError
from ruler.generators.chains import Chains
from ruler.generators.documents import DocumentQa, LabelledDocuments
from ruler.generators.exam import Exam
from ruler.generators.needles import Needles
from ruler.generators.words import CommonWords, FrequentWords

_Generator = Needles | Chains | CommonWords | FrequentWords | DocumentQa | LabelledDocuments | Exam
_Scorer = Literal["all", "part", "soft_all", "soft_last", "soft_part", "choice"]
_LABEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    base: str
    """This names the built-in task that this one is, or was made from."""
    category: str
    version: Literal["v1", "v2"]
    variant: bool
    """A variant is not one of the published tasks, so its scores compare with no published ones."""
    scorer: _Scorer
    generator: _Generator = Field(discriminator="kind")

    @property
    def has_depth(self) -> bool:
        return self.generator.has_depth

    @property
    def output_tokens(self) -> int:
        return self.generator.output_tokens


def _v1(name: str, category: str, generator: _Generator, variant: bool = False) -> Task:
    scorer: _Scorer = "part" if category == "qa" else "all"
    return Task(
        name=name, base=name, category=category, version="v1", variant=variant, scorer=scorer, generator=generator
    )


def _v2(name: str, category: str, generator: _Generator, scorer: _Scorer) -> Task:
    return Task(
        name=name, base=name, category=category, version="v2", variant=False, scorer=scorer, generator=generator
    )


TASKS: Mapping[str, Task] = {
    task.name: task
    for task in (
        _v1("niah_single_1", "retrieval", Needles(haystack="noise")),
        _v1("niah_single_2", "retrieval", Needles()),
        _v1("niah_single_3", "retrieval", Needles(value_type="uuids")),
        _v1("niah_multikey_1", "retrieval", Needles(keys=4)),
        _v1("niah_multikey_2", "retrieval", Needles(haystack="decoys")),
        _v1("niah_multikey_3", "retrieval", Needles(haystack="decoys", key_type="uuids", value_type="uuids")),
        _v1("niah_multivalue", "retrieval", Needles(values=4)),
        _v1("niah_multiquery", "retrieval", Needles(keys=4, queries=4)),
        _v1("vt", "multi_hop", Chains()),
        _v1("cwe", "aggregation", CommonWords()),
        _v1("fwe", "aggregation", FrequentWords()),
        _v1("qa_1", "qa", DocumentQa(dataset="squad")),
        _v1("qa_2", "qa", DocumentQa(dataset="hotpotqa")),
        _v1("niah_smoke", "retrieval", Needles(), variant=True),
        _v1("niah_three", "retrieval", Needles(keys=3, queries=3), variant=True),
        _v1("qa_1_placed", "qa", DocumentQa(dataset="squad", placed=True), variant=True),
        _v1("qa_2_placed", "qa", DocumentQa(dataset="hotpotqa", placed=True), variant=True),
        _v2("mk_niah_basic", "multi_key", Needles(haystack="decoys", v2=True), "soft_all"),
        _v2("mk_niah_easy", "multi_key", Exam(asks="copy"), "soft_all"),
        _v2("mk_niah_medium", "multi_key", Exam(asks="solve"), "choice"),
        _v2("mk_niah_hard", "multi_key", Exam(asks="solve"), "choice"),
        _v2("mv_niah_basic", "multi_value", Needles(haystack="decoys", values=4, v2=True), "soft_all"),
        _v2("mv_niah_easy", "multi_value", Exam(asks="copy_all", per_id=4), "soft_all"),
        _v2("mv_niah_medium", "multi_value", Exam(asks="copy", per_id=4), "soft_last"),
        _v2("mv_niah_hard", "multi_value", Exam(asks="copy", per_id=4), "soft_all"),
        _v2("qa_basic", "qa", LabelledDocuments(asks="quoted_id"), "soft_part"),
        _v2("qa_easy", "qa", LabelledDocuments(asks="relevant_id"), "soft_part"),
        _v2("qa_medium", "qa", LabelledDocuments(asks="answer"), "soft_part"),
        _v2("qa_hard", "qa", LabelledDocuments(asks="answer"), "soft_part"),
    )
}

SUITES: dict[str, tuple[str, ...]] = {
    "quick": ("niah_multiquery", "niah_multikey_2", "vt", "fwe"),
    "v1": tuple(name for name, task in TASKS.items() if task.version == "v1" and not task.variant),
    "v2": tuple(name for name, task in TASKS.items() if task.version == "v2"),
}


def resolve_task(entry: str | Mapping[str, Any]) -> Task:
    """Return a task from its name, or from `{task: NAME, name: LABEL, KNOB: VALUE, ...}`."""
    knobs = dict(entry) if isinstance(entry, Mapping) else {"task": entry}
    name, label = knobs.pop("task", None), knobs.pop("name", None)
    if not isinstance(name, str):
        raise RulerError("A task is a name, or a mapping with one under `task`, such as {task: vt, hops: 8}.")
    if name not in TASKS:
        raise RulerError(f"There is no task {name[:80]!r}. {_suggestion(name, TASKS, 'tasks')}")
    task = TASKS[name]
    generator = _turned(task, knobs)
    changed = {knob: value for knob, value in generator if value != getattr(task.generator, knob)}
    if label is None:
        label = name + "".join(f".{knob}-{str(value).lower()}" for knob, value in changed.items())
    elif not isinstance(label, str) or not _LABEL.fullmatch(label):
        raise RulerError(f"The name given to {name} must be 1 to 64 letters, digits, dots, hyphens or underscores.")
    elif label in TASKS and (changed or label != name):
        raise RulerError(f"{label} is the name of a built-in task. Give this variant of {name} another.")
    return task.model_copy(update={"name": label, "generator": generator, "variant": task.variant or bool(changed)})


def _turned(task: Task, knobs: Mapping[str, Any]) -> _Generator:
    allowed = task.generator.knobs if task.version == "v1" else ()
    for knob in knobs:
        if knob not in allowed:
            fix = _suggestion(str(knob), allowed, "knobs") if allowed else "It has none."
            raise RulerError(f"The task {task.name} has no knob {str(knob)[:80]!r}. {fix}")
    try:
        return task.generator.model_validate({**task.generator.model_dump(), **knobs})
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f", {part}" for part in first["loc"])
        raise RulerError(f"Task {task.name}{place}: {first['msg'].removeprefix('Value error, ')}.") from error


def _suggestion(word: str, choices: Iterable[str], plural: str) -> str:
    close = get_close_matches(word[:80].lower(), list(choices), n=1)
    return f"Did you mean {close[0]}?" if close else f"The {plural} are {', '.join(choices)}."
