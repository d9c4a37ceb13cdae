"""Applies a JSONPath within a time limit. One with several `..`, unions or nested filters could run for hours."""

import math
import re
import time
from typing import Any

from rag_eval.reading.paths import find

_PATH_SECONDS = 0.2
# Any other path visits each value once at most.
_MAY_MULTIPLY = re.compile(r"\.\.|[?,|&]|\$.*\$", re.DOTALL)


def find_in_time(path: str, root: dict[str, Any]) -> list[Any]:
    """Return what a path of any kind leads to, or raise TimeoutError once it has had its share of the CPU."""
    if not _MAY_MULTIPLY.search(path):
        return find(path, root)
    clock = _Clock()
    try:
        return find(path, clock.watch(root))
    finally:
        clock.deadline = math.inf


class _Clock:
    """The library cannot be interrupted, so each object and list that it opens looks at the time."""

    def __init__(self) -> None:
        self.deadline = time.thread_time() + _PATH_SECONDS

    def watch(self, value: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        watched: _WatchedDict | _WatchedList
        if isinstance(value, dict):
            watched = _WatchedDict({key: self.watch(item) for key, item in value.items()})
        else:
            watched = _WatchedList(map(self.watch, value))
        watched.clock = self
        return watched


def _timed(method: Any) -> Any:
    def call(self: "_WatchedDict | _WatchedList", *arguments: Any) -> Any:
        if time.thread_time() > self.clock.deadline:
            raise TimeoutError(f"takes over {_PATH_SECONDS} s")
        return method(self, *arguments)

    return call


class _WatchedDict(dict[str, Any]):
    clock: _Clock
    items, __iter__, __getitem__ = map(_timed, (dict.items, dict.__iter__, dict.__getitem__))


class _WatchedList(list[Any]):
    clock: _Clock
    __iter__, __getitem__ = map(_timed, (list.__iter__, list.__getitem__))
