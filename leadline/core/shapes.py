"""The base of everything that a user writes by hand, and plain messages for its faults."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from leadline.core.suggestions import nearest
from leadline.errors import InputError

MAX_LENGTH = 16 * 1024**2
_LENGTH = re.compile(r"(\d{1,9}(?:\.\d{1,6})?) ?([km]?)", re.IGNORECASE)
# Controls, line breaks, halves of surrogate pairs, what XML cannot hold, and marks that reorder the text after them.
_NOT_IN_A_NAME = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_CONTROLS = {"\t": "a tab", "\n": "a line break", "\r": "a line break"}
_UNITS = {"": 1, "k": 1024, "m": 1024**2}


def parse_length(value: object) -> int:
    """Read a number of tokens from 4096, "4K" or "1M"."""
    match = _LENGTH.fullmatch(str(value).strip())
    if not match or ("." in match[1] and not match[2]):
        raise ValueError(f"{value!r} is not a length; write a number of tokens, such as 8192 or 32K (K is 1,024)")
    return round(float(match[1]) * _UNITS[match[2].lower()])


def show_length(tokens: int) -> str:
    for unit in ("m", "k"):
        if tokens % _UNITS[unit] == 0:
            return f"{tokens // _UNITS[unit]}{unit.upper()}"
    return f"{tokens:,}"


Length = Annotated[int, BeforeValidator(parse_length, json_schema_input_type=int | str), Field(gt=0, le=MAX_LENGTH)]


def is_one_line(text: str) -> bool:
    """Tell whether it can be stored and shown as a name."""
    return not _NOT_IN_A_NAME.search(text)


def _one_line(name: str) -> str:
    if found := _NOT_IN_A_NAME.search(name):
        what = _CONTROLS.get(found[0]) or unicodedata.name(found[0], "").lower() or "not a printable character"
        raise ValueError(
            f"a name is one line of printable text, but character {found.start() + 1} is U+{ord(found[0]):04X} "
            f"({what}); remove it"
        )
    return name


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]


def written_as(value: Any) -> str:
    """Tell a name from a thing written out, for a key that takes either."""
    return "<name>" if isinstance(value, str) else "<inline>"


Named = Annotated[Name, Tag("<name>")]


def read_switch(value: Any, wanted: str) -> Any:
    """Turn `off` and false into None. Left alone, false and true would be read as 0 and 1."""
    if value is True:
        raise ValueError(f"give {wanted}, or `off`")
    return None if value is False or value == "off" else value


def or_off(wanted: str) -> BeforeValidator:
    """Make a validator for a number that may be `off`."""
    return BeforeValidator(lambda value: read_switch(value, wanted))


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the nearest known word as a question, or else the list of them."""
    choices = sorted(known)
    if meant := nearest(word, choices):
        return f"did you mean '{meant}'?"
    return f"choose from {', '.join(choices)}" if choices else "none is defined"


def check_choice(key: str, given: str, known: Collection[str]) -> None:
    if given not in known:
        raise InputError(f"{key}: unknown {key} {given[:40]!r}: {suggest(given[:40], known)}")


def checked_by(check: Callable[[Any], object]) -> AfterValidator:
    """Make a validator that keeps a value as it is, unless `check` raises a ValueError on it."""

    def validate(value: Any) -> Any:
        check(value)
        return value

    return AfterValidator(validate)


class Shape(BaseModel):
    """Refuses unknown keys, and suggests the right one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        return cls.refuse_unknown_keys(data, cls.model_fields)

    @staticmethod
    def refuse_unknown_keys(data: Any, known: Collection[str]) -> Any:
        unknown = [str(key) for key in data if key not in known] if isinstance(data, Mapping) else []
        if unknown:
            raise ValueError("; ".join(f"unknown key {key[:80]!r}: {suggest(key[:80], known)}" for key in unknown[:10]))
        return data


ShapeT = TypeVar("ShapeT", bound=BaseModel)


def parse(shape: type[ShapeT], data: object, source: str = "") -> ShapeT:
    """Validate, or raise an InputError with a line for each fault. Values are not echoed: some are secrets."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise InputError(explain(error.errors(), source)) from None


def explain(faults: Iterable[Mapping[str, Any]], source: str = "") -> str:
    return "\n".join(": ".join(filter(None, (source, _place(fault["loc"]), _cause(fault)))) for fault in faults)


def _place(location: Iterable[int | str]) -> str:
    # Tags of union members are written in angle brackets, and mean nothing to a user.
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location if not str(step).startswith("<"))
    return "".join(steps).lstrip(".")


def _cause(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "missing":
        return "this key is required"
    if fault["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return "expected keys with values"
    if fault["type"] == "string_type" and isinstance(fault.get("input"), int | float):
        return "should be text; put quotes around it"
    if fault["type"] == "list_type":
        return "should be a list; put [ ] around it"
    return str(fault["msg"]).removeprefix("Value error, ").replace("Input should", "should")
