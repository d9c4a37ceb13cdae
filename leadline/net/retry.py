"""The one retry policy, and the reading of how long a server asks us to wait."""

import math
import random
import re
import time
from collections.abc import Callable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception

T = TypeVar("T")
FIRST_WAIT = 0.2
_LONGEST_ASKED_SECONDS = 86400.0
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")


def retry(
    call: Callable[[], T],
    passing: Callable[[BaseException], bool],
    *,
    tries: int | None = None,
    seconds: float = math.inf,
    longest: float = 8.0,
    pause: Callable[[float], None] = time.sleep,
) -> T:
    """Call until it succeeds, and raise the last error once `tries` or `seconds` are spent.

    Only an error that `passing` accepts is retried, and the seconds count from the first. Each wait is twice the
    last, up to `longest`, and at least the error's own `retry_after`. `pause` may raise to end the waiting.
    """
    first_failure: list[float] = []

    def wait(state: RetryCallState) -> float:
        asked: float = getattr(state.outcome and state.outcome.exception(), "retry_after", None) or 0
        return max(back_off(state.attempt_number, FIRST_WAIT, longest), asked)

    def is_spent(state: RetryCallState) -> bool:
        first_failure[:] = first_failure or [time.monotonic()]
        return state.attempt_number == tries or time.monotonic() + state.upcoming_sleep > first_failure[0] + seconds

    return Retrying(retry=retry_if_exception(passing), wait=wait, stop=is_spent, sleep=pause, reraise=True)(call)


def back_off(attempt: int, first: float, longest: float, growth: float = 2) -> float:
    """Return the wait after this try, counted from 1, with jitter so that workers do not return together."""
    return min(first * growth ** min(attempt - 1, 40), longest) * random.uniform(0.8, 1.2)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a reply asks us to wait, from 0 to a day, or None if it does not say.

    It reads `Retry-After`, as seconds or a date, and the `retry-after-ms` of OpenAI and Azure.
    """
    given = {name.lower(): value.strip() for name, value in headers.items()}
    value, milliseconds = given.get("retry-after", ""), given.get("retry-after-ms", "")
    if _NUMBER.fullmatch(milliseconds):
        seconds = float(milliseconds) / 1000
    elif _NUMBER.fullmatch(value):
        seconds = float(value)
    else:
        try:
            date = parsedate_to_datetime(value)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return min(max(seconds, 0.0), _LONGEST_ASKED_SECONDS)
