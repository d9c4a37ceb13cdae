"""Checks by regular expression, bounded in time and in memory."""

import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex

from rag_eval.judges.base import Failure
from rag_eval.metrics import Case, Count
from rag_eval.text.markup import hide_markup

_SECONDS = 0.2
_LONGEST, _MOST_STEPS = 5000, 200_000
_SHOWN = 80
_COUNTED = regex.compile(r"(\)?)\{(\d+)|(\))\+")
_VERBOSE = regex.compile(r"\(\?[\w-]*x")
_UNSEEN = regex.compile(r"\p{Cf}")
_TYPOGRAPHY = str.maketrans("‘’“”‐‑", "''\"\"--")


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Compile it, or raise a ValueError that says how to fix it."""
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
