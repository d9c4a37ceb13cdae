"""Checks that are the user's Python functions."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from rag_eval.errors import DataError
from rag_eval.judges.base import Failure
from rag_eval.metrics import Case, Count
from rag_eval.reading.decoding import storable

_LONGEST_REASON = 500
_OFFERED: dict[str, Callable[[Case], object]] = {
    "answer": lambda case: case.answer.answer,
    "question": lambda case: case.question.question,
    "contexts": lambda case: [context.text for context in case.answer.contexts if context.text is not None],
    "reference": lambda case: case.question.answer,
    "history": lambda case: [message.model_dump() for message in case.answer.history or case.question.history],
    "vars": lambda case: deepcopy(case.question.vars | case.answer.vars),
    "tags": lambda case: list(dict.fromkeys(case.question.tags + case.answer.tags)),
    "id": lambda case: case.question.id,
    "record": lambda case: case.answer.model_copy(deep=True),
}


@dataclass
class FunctionCheck:
    """Calls a function with what its parameters name. A first parameter of any other name gets the answer's text."""

    name: str
    function: Callable[..., object]
    run: Callable[[Callable[[], object]], object]
    """Makes a call, plain or async, and gives its result or its exception."""

    def __post_init__(self) -> None:
        self._positional, self._named = _arguments(self.function)

    def __call__(self, case: Case) -> Count | Failure | None:
        positional = [_OFFERED[source](case) for source in self._positional]
        named = {name: _OFFERED[source](case) for name, source in self._named.items()}
        result = self.run(partial(self.function, *positional, **named))
        if isinstance(result, BaseException):
            message = f"The check {self.name} raised {type(result).__name__}: {result}".removesuffix(": ")
            return Failure(kind="check_raised", message=storable(message[:_LONGEST_REASON]))
        return self._read(result, case)

    def _read(self, result: Any, case: Case) -> Count | Failure | None:
        score, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if score is None:
            return None
        is_number = isinstance(score, Real | np.bool_)
        if not (is_number and 0 <= score <= 1):
            found = "a number outside 0 to 1" if is_number else f"a {type(score).__name__}"
            fix = "Return True or False, a number from 0 to 1, or None where it does not apply."
            return Failure(kind="check_unusable", message=f"The check {self.name} returned {found}. {fix}")
        if reason:
            case.judgement.reasons[self.name] = storable(str(reason)[:_LONGEST_REASON])
        return float(score), 1


def _arguments(function: Callable[..., object]) -> tuple[list[str], dict[str, str]]:
    """Return what to pass by position, and what by name."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions have none
        return ["answer"], {}
    positional: list[str] = []
    named: dict[str, str] = {}
    names = {parameter.name for parameter in parameters}
    for place, parameter in enumerate(parameters):
        is_answer = place == 0 and "answer" not in names and parameter.name not in _OFFERED
        source = "answer" if is_answer else parameter.name
        if parameter.kind is parameter.VAR_KEYWORD:
            named |= {name: name for name in _OFFERED if name not in names}
        elif source in _OFFERED and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            positional.append(source)
        elif source in _OFFERED:
            named[parameter.name] = source
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise DataError(f"nothing fills its parameter `{parameter.name}`; a check may take {', '.join(_OFFERED)}")
    if not positional and not named:
        raise DataError("it takes nothing; give it a parameter for the answer's text")
    return positional, named
