"""The pieces of a result that every kind of evaluation shares."""

from collections.abc import Iterable
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel

Axis = Literal["ruler", "rag", "suite"]
Verdict = Literal["ship", "fix", "inconclusive"]
Outcome = Literal["fail", "unclear", "unmeasured", "pass"]
WORDS: dict[Outcome, str] = {
    "fail": "fails",
    "unclear": "not enough evidence",
    "unmeasured": "not measured",
    "pass": "passes",
}
"""Each outcome as people are shown it, the worst first. All but the last block a release."""
Method = dict[str, Any]
"""How figures were made. Those made in different ways are not compared without a warning."""

ENOUGH_COVERAGE = 0.95


class Coverage(BaseModel):
    scored: int
    planned: int

    @property
    def enough(self) -> bool:
        return self.scored >= ENOUGH_COVERAGE * self.planned - 1e-9

    @classmethod
    def total(cls, parts: Iterable[tuple[int, int]]) -> Self:
        """Add up pairs of scored and planned samples."""
        counts = list(parts)
        return cls(scored=sum(scored for scored, _ in counts), planned=sum(planned for _, planned in counts))


class Check(BaseModel):
    name: str
    axis: Axis
    outcome: Outcome
    decided: bool
    value: float | None
    low: float | None
    high: float | None
    n: int
    threshold: float
    side: Literal["above", "at_least", "at_most"]
    """This says on which side of the threshold the value should be."""
    message: str
    """The message is the finding followed by the remedy."""
    finding: str | None = None
    """The figure against its threshold, or why there is none. Results of earlier versions have only a message."""
    remedy: str | None = None
    """The shortest way to decide it, or to measure it."""
    clearance: float | None = None
    """By how many standard errors it passes. None if luck can have played no part."""

    @property
    def word(self) -> str:
        return WORDS[self.outcome]

    @property
    def is_about_the_job(self) -> bool:
        """Whether it says that the job is too small, unfinished or without a check, and nothing of the system."""
        return self.name in ("budget", "left_early", "no_check", *(f"{axis}_samples" for axis in get_args(Axis)))


def worst_first(checks: Iterable[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: list(WORDS).index(check.outcome))


class Problem(BaseModel):
    kind: str
    count: int
    message: str


def method_warnings(subject: str, before: Method | None, after: Method | None) -> list[str]:
    """Say how the two were made differently."""
    if not before or not after:
        return []
    # What was scored by meaning in one job alone is compared by words.
    keys = sorted((before.keys() | after.keys()) - ({"by_meaning"} - (before.keys() & after.keys())))
    changes = {key: _what_differs(before.get(key), after.get(key)) for key in keys}
    return [
        f"{subject} was run with another {key.replace('_', ' ')}: {_in_words(old)} before, {_in_words(new)} now."
        for key, (old, new) in changes.items()
        if old != new
    ]


def _in_words(setting: object) -> str:
    if isinstance(setting, dict):
        return ", ".join(f"{key} {_in_words(value)}" for key, value in setting.items()) or "none"
    if isinstance(setting, list | tuple):
        return " and ".join(map(_in_words, setting)) or "none"
    return "none" if setting is None else str(setting)


def _what_differs(old: object, new: object) -> tuple[object, object]:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return old, new
    same = {key for key in old.keys() & new.keys() if old[key] == new[key]}
    return {k: v for k, v in old.items() if k not in same}, {k: v for k, v in new.items() if k not in same}
