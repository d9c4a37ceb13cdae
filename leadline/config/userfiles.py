"""The YAML and JSON files that a user writes by hand, and `${VAR}` in them.

A variable's value is used where it is needed, and its name is what is stored and shown.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from leadline.core.shapes import Shape
from leadline.errors import InputError

_MAX_VALUES = 1_000_000
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


class _JsonValues(SafeConstructor):
    """Builds only what JSON can store: a date stays as written, and an escaped surrogate pair is one character."""

    def construct_text(self, node: Any) -> str:
        return str(self.construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


for _tag in ("str", "timestamp", "value"):
    _JsonValues.add_constructor(f"tag:yaml.org,2002:{_tag}", _JsonValues.construct_text)


def read_yaml(path: Path) -> object:
    """Return the data in a YAML 1.2 or JSON file; None if it is empty. A fault names its line but never shows it."""
    try:
        data = parse_yaml(path.read_bytes())
        _check_size(data)
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({(error.strerror or 'no reason given').lower()})") from None
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return data


def parse_yaml(written: bytes) -> object:
    parser = YAML(typ="safe", pure=True)
    parser.Constructor = _JsonValues
    try:
        return parser.load(written)
    except MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        near = b"\n".join(written.split(b"\n")[max(number - 1, 0) : number + 1]).decode(errors="replace")
        raise InputError(f"line {number + 1}: {_yaml_cause(error, near)}") from None
    except ReaderError as error:
        number = written.count(b"\n", 0, error.position)
        cause = "there is a control character" if error.encoding == "unicode" else "this is not UTF-8 text"
        raise InputError(f"line {number + 1}: {cause}; save the file as UTF-8") from None
    except (ValueError, KeyError, AttributeError, TypeError, AssertionError):
        raise InputError("a value does not fit its !! tag or its place, or is too long a number") from None


def _yaml_cause(error: MarkedYAMLError, near: str) -> str:
    problem = error.problem or "this is not valid YAML"
    if isinstance(error, DuplicateKeyError):  # the parser's words would repeat both values
        key = re.search('key "(.*?)"', problem)
        return f"the key '{key[1] if key else ''}' is given twice; keep one"
    if "\\t" in problem:
        return "YAML does not allow a tab here; use spaces"
    if "\xa0" in near:
        return "this line or the one before holds a no-break space, as pasted from a web page; type a plain one"
    if "```" in near:
        return "remove the ``` lines of the Markdown code fence"
    if "alias" in problem or "tag" in problem:  # the parser's words would repeat the value, which may be a secret
        return "put quotes around a value that starts with * or !"
    if "unhashable" in problem or re.search(r"\$\{|\{question\}|\[\*\]", near):
        return f"{problem}; put quotes around a value that holds {{ }} or [ ]"
    return problem


def _check_size(data: object) -> None:
    waiting = [(data, 0)]
    for _ in range(_MAX_VALUES):
        if not waiting:
            return
        value, depth = waiting.pop()
        if depth > 64:
            raise InputError("it is nested too deeply, or an alias refers to itself")
        if isinstance(value, dict | list):
            waiting.extend((item, depth + 1) for item in (value.values() if isinstance(value, dict) else value))
    raise InputError(f"it holds over {_MAX_VALUES:,} values")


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
