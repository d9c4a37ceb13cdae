"""RULER's plan and result. Scores run from 0 to 100."""

from typing import Any

from pydantic import BaseModel

import ruler
from leadline.core.results import Coverage, Method
from leadline.core.stats import Figure
from leadline.evaluations.ruler.fast.schedule import Schedule
from ruler import Task
from ruler.prompt import PrefixMode

ROOM_ENOUGH = 1024
"""A reply that has given no answer in this many tokens is not short of room."""
FEW_CUT_OFF = 5
"""The points that may be lost to unfinished replies before a shortfall is no longer put down to the model."""


class RulerPlan(BaseModel):
    suite: str
    tasks: list[Task]
    lengths: list[int]
    samples: int
    mode: str
    seed: int
    prefix: PrefixMode
    temperature: float
    top_p: float
    output_tokens: int | None
    fill_window: bool
    """The reply may run on to the end of the window."""
    reserve_tokens: int
    haystack_id: str | None
    schedule: Schedule | None = None
    """Only a job with `mode: fast` has a schedule."""
    labels: list[str] = []
    method: dict[str, Any] = {}

    def task(self, name: str) -> Task:
        return next(task for task in self.tasks if task.name == name)

    def reply_limit(self, sample: "ruler.Sample", window: int | None) -> int:
        rest = window - sample.prompt_tokens - self.reserve_tokens if window and self.fill_window else 0
        return max(sample.max_tokens, rest)


class Depth(BaseModel):
    zones: dict[str, Figure]
    deciles: list[Figure]


class RulerLength(BaseModel):
    length: int
    score: Figure
    strict: Figure
    coverage: Coverage
    tasks: dict[str, Figure]
    strict_tasks: dict[str, Figure]
    categories: dict[str, Figure]
    depth: dict[str, Figure]
    deciles: list[Figure]
    task_depth: dict[str, Depth]
    contrast: dict[str, Figure] = {}
    """RULERv2: retrieve-then-solve less one-step, for each family of tasks."""
    cut_off: float = 0
    """The most points that were lost to replies which reached the output limit before they had answered."""
    lacks_room: bool = False
    """The `cut_off` points may be all that keeps the score under the floor, so it says nothing of the model."""

    @property
    def is_measured(self) -> bool:
        return self.coverage.enough and self.score.value is not None and not self.lacks_room


class RulerResult(BaseModel):
    suite: str
    mode: str
    effective_length: int | None
    floor: float
    lengths: list[RulerLength]
    averages: dict[str, Figure]
    """Avg, wAvg (inc) and wAvg (dec), over the tested lengths."""
    standing: str | None
    """Where the model stands among the published rows, when the run is comparable with them."""
    labels: list[str]
    """How the run departs from the published protocol."""
    method: Method

    def at(self, length: int | None) -> RulerLength | None:
        return next((row for row in self.lengths if row.length == length), None)


class RulerChange(BaseModel):
    length: int
    paired: bool
    score: Figure
    coverage: Coverage
    tasks: dict[str, Figure]
    depth: dict[str, Figure]
    cut_off: float = 0
    """The most points that the later job lost to unfinished replies."""
