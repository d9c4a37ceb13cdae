"""A user's own checks: by regular expression, by a Python function, or by a score that came with the answer.

Each gives a `Metric` its `measure`. The judge applies a rubric, and its verdicts are held against a person's here.
"""

import inspect
import math
import unicodedata
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import regex

from rag_eval.errors import DataError
from rag_eval.judges.base import Failure
from rag_eval.judges.calibration import agreement
from rag_eval.metrics import Case, Count
from rag_eval.reading.answers import parse_answer
from rag_eval.reading.decoding import storable
from rag_eval.reading.fields import by_plain_name, plain_name, show
from rag_eval.reading.matching import row_id, wording
from rag_eval.reading.rows import Row, convert_rows, read_rows
from rag_eval.score import ScoredAnswer
from rag_eval.text.markup import hide_markup

_SECONDS = 0.2
_LONGEST, _MOST_STEPS = 5000, 200_000
_SHOWN = 80
_COUNTED = regex.compile(r"(\)?)\{(\d+)|(\))\+")
_VERBOSE = regex.compile(r"\(\?[\w-]*x")
_UNSEEN = regex.compile(r"\p{Cf}")
_TYPOGRAPHY = str.maketrans("‘’“”‐‑", "''\"\"--")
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
_VERDICTS = dict.fromkeys(("pass", "passed", "true", "yes", "y", "ok", "1", "1.0"), True)
_VERDICTS |= dict.fromkeys(("fail", "failed", "false", "no", "n", "0", "0.0"), False)


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Compile a pattern whose size in memory is bounded, or raise a ValueError that says how to fix it."""
    if not 0 < len(pattern) <= _LONGEST:
        raise ValueError(f"a pattern has from 1 to {_LONGEST:,} characters; give a list of shorter ones")
    if "\b" in pattern:
        raise ValueError(r"in double quotes, \b is a backspace; use single quotes in YAML, or \\b in JSON")
    if _steps(pattern) > _MOST_STEPS:
        raise ValueError("its repeats multiply to more than can be compiled; lower the counts, or use * for them")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise ValueError(f"this is not a regular expression ({error}); put \\ before a sign meant as itself") from None


def _steps(pattern: str) -> int:
    """Bound the compiled size, in which the least count of each repeat is written out."""
    if _VERBOSE.search(pattern):
        # A comment may stand between a group and its count, or inside the count, so assume the worst of both.
        pattern = regex.sub(r"\{\d*#", "{999999999", "".join(pattern.replace("\n", ")").split()))
    counts = [(bool(closed or plus), int(least[:9] or 1) + 1) for closed, least, plus in _COUNTED.findall(pattern)]
    of_groups = math.prod(count for is_group, count in counts if is_group)
    return of_groups * (len(pattern) + sum(count for is_group, count in counts if not is_group))


def forbid(name: str, patterns: Sequence[str], case: Case) -> Count | Failure:
    """Pass an answer that matches none of the patterns."""
    found = _search(name, patterns, case.answer.answer)
    if isinstance(found, Failure):
        return found
    if matches := [match for match in found if match]:
        case.judgement.reasons[name] = f"It holds “{matches[0][0][:_SHOWN]}”."
    return not matches, 1


def require(name: str, patterns: Sequence[str], case: Case) -> Count | Failure:
    """Pass an answer that matches all of the patterns."""
    found = _search(name, patterns, case.answer.answer)
    if isinstance(found, Failure):
        return found
    if missing := [pattern for pattern, match in zip(patterns, found, strict=True) if not match]:
        case.judgement.reasons[name] = f"Nothing in it matches {missing[0][:_SHOWN]}"
    return not missing, 1


def _search(name: str, patterns: Sequence[str], text: str) -> list[regex.Match[str] | None] | Failure:
    """Look in the text as it was written, and as it is seen: `**5** mg` with a narrow space is `5 mg`."""
    seen = _UNSEEN.sub("", unicodedata.normalize("NFKC", hide_markup(text))).translate(_TYPOGRAPHY)
    forms = dict.fromkeys((text, seen))
    try:
        return [
            next(filter(None, (pattern.search(form, timeout=_SECONDS, concurrent=False) for form in forms)), None)
            for pattern in map(compile_pattern, patterns)
        ]
    except (TimeoutError, MemoryError):
        message = f"The pattern of {name} ran for over {_SECONDS} s. Take out repeats within repeats, such as (a+)+."
        return Failure(kind="check_timeout", message=message)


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


def given_score(key: str, scale: tuple[float, float], case: Case) -> Count | Failure | None:
    """Map a score such as a user's thumbs from its scale, worst to best, onto 0 to 1. Without one, nothing counts."""
    given, (worst, best) = case.answer.scores.get(key), scale
    if given is None:
        return None
    if not min(scale) <= given <= max(scale):
        message = f"The score {key} is outside {worst:g} to {best:g}. Give its check a `scale`, such as [1, 5]."
        return Failure(kind="score_off_scale", message=message)
    return abs((given - worst) / (best - worst)), 1


def read_verdicts(path: Path, field: str) -> list[tuple[Case, bool]]:
    """Return each answer that has a verdict, with whether it passes."""

    def read(row: Row, number: int) -> tuple[Case, bool] | None:
        given = by_plain_name(row.fields).get(plain_name(field))
        if not (word := "" if given is None else wording(str(given)).strip(".*")):
            return None
        if word not in _VERDICTS:
            raise DataError(f"{field}: {show(given)} is not a verdict; write pass or fail")
        return Case.unlabelled(parse_answer(row.fields, row_id(number))), _VERDICTS[word]

    labelled = [each for each in convert_rows(read_rows(path), [], read) if each]
    _require_both([passes for _, passes in labelled], f"have a verdict in `{field}` (--label names the field)")
    return labelled


def compare_verdicts(name: str, labelled: Sequence[tuple[ScoredAnswer, bool]]) -> dict[str, Any]:
    """Return the agreement over the answers that the judge scored, and those on which it differs."""
    scored = [(case, passes) for case, passes in labelled if name in case.scores]
    _require_both([passes for _, passes in scored], "were scored")
    scores = np.array([case.scores[name] for case, _ in scored])
    clusters = [case.answer.conversation_id or case.answer.question or id(case) for case, _ in scored]
    figures = agreement(np.array([not passes for _, passes in scored]), scores < 1, scores, clusters).model_dump()
    figures["passing_mean"] = figures.pop("faithful_mean")
    figures["disagreements"] = [
        {"id": case.answer.id, "label": "pass" if passes else "fail", "reason": case.reasons[name]}
        for case, passes in scored
        if case.scores[name] != passes
    ]
    return figures


def _require_both(verdicts: Sequence[bool], state: str) -> None:
    passing, failing = verdicts.count(True), verdicts.count(False)
    if min(passing, failing) < 2:
        raise DataError(
            f"{passing} passing and {failing} failing answers {state}; it takes 2 of each, and 30 for figures to act on"
        )
