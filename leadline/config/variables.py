"""`${VAR}` in a user's own files. A value is used where it is needed, and its name is what is stored and shown."""

import os
import re
from collections.abc import Callable
from typing import Any, Self

from pydantic import PrivateAttr, model_validator

from leadline.core.shapes import Shape
from leadline.errors import InputError

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


class _Filled(str):
    """Text that holds a variable's value, and remembers how the user wrote it."""

    written: str


def expand(data: object, source: str = "") -> Any:
    """Fill in `${VAR}` and `${VAR:-default}` in every string value. `$${VAR}` stands for the text `${VAR}`."""
    unset: list[str] = []

    def value_of(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        # An empty variable is how CI shows a missing secret; a last newline comes from reading a file.
        value = os.environ.get(name, "").rstrip("\r\n") or default
        if value is None:
            unset.append(f"the environment variable {name} is not set, or is empty; set it")
        return value or ""

    def fill(text: str) -> str:
        filled = _Filled(_VARIABLE.sub(value_of, text))
        filled.written = text
        return filled if any(not escaped for escaped, *_ in _VARIABLE.findall(text)) else str(filled)

    expanded = _map_texts(fill, data)
    if unset:
        raise InputError("\n".join(f"{source}: {fault}" if source else fault for fault in dict.fromkeys(unset)))
    return expanded


def escape(data: object) -> Any:
    """Return what `expand` turns back into this data, whatever the environment holds."""
    return _map_texts(lambda text: _VARIABLE.sub(r"$\g<0>", text), data)


class WithVariables(Shape):
    """A part of a user's file that knows which of its texts came from variables."""

    _written: dict[str, str] = PrivateAttr({})
    """How the user wrote each such text, by the text."""

    @model_validator(mode="wrap")
    @classmethod
    def _remember_variables(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        made = validate(data)

        def note(text: str) -> str:
            if isinstance(text, _Filled) and text.strip():
                made._written |= dict.fromkeys((str(text), text.strip()), text.written)
            return text

        _map_texts(note, data)
        return made

    def to_show(self, data: object) -> Any:
        """Put variables' names in place of their values, also where a path has since been made absolute."""

        def show(text: str) -> str:
            ending = next((filled for filled in self._written if text.endswith(f"/{filled}")), text)
            return self._written.get(text) or self._written.get(ending, text)

        return _map_texts(show, data)

    def to_store(self, data: object) -> Any:
        """Put variables' names in place of their values, so that `expand` gives the data back."""
        return _map_texts(lambda text: self._written.get(text) or escape(text), data)


def _map_texts(change: Callable[[str], str], value: object) -> Any:
    if isinstance(value, dict):
        return {key: _map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value
