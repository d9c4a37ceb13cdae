"""What is fixed before the first reply: the size of each round, and how wide an interval the looks call for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import NormalDist

from pydantic import BaseModel

from leadline.core.stats import Z95
from leadline.evaluations.ruler.samples import RulerSample
from ruler import Task, computed_share, group_size

_FIRST_ROUND, _FIRST_OF_A_TASK = 52, 4
# A length that gets no second round needs a larger first one.
_ONLY_ROUND, _ONLY_OF_A_TASK = 91, 5
_GROWTH = (1.5, 1.5, 1.33, 1.33, 1.31, 1.33, 1.36, 1.34)
# Most of the allowed error goes to the middle rounds, where a score 5 points from the floor is decided.
# Stopping on a lucky start biases the score, and few runs reach the last rounds.
_STRICTNESS = (1.2, 1.15, 1.07, 1, 1, 1, 1.03, 1.12, 1.25, 1.45)
# A drop's usual limit is a smaller step than a floor's usual distance, but pairs vary less, so it is decided earlier.
_PAIRED_STRICTNESS = (1.05, 1, 1, 1, 1.05, 1.15, 1.25, 1.35, 1.45, 1.5)
# The promise is 5%. Scores near the ceiling are skewed and come in clumps, so a boundary drawn for a normal random walk
# is crossed more often than it should be, and this one is drawn for less.
_CROSSED = 0.03


class Schedule(BaseModel):
    samples: int
    """One task gets at most this many samples at one length."""
    questions: dict[int, dict[str, int]]
    """How many share a haystack, by length and then task."""
    first: int
    """Haystacks for each task in the first round."""
    only: int | None = None
    """The same, at a length that is not `repeated`."""
    rounds: list[int]
    """Haystacks in each round, over all tasks. The last takes all that is left."""
    repeated: list[int]
    """The lengths that may get more than the first round: the production length, then any other."""
    opening: list[int]
    """The lengths that are sure to be run. The rest are searched."""
    costs: dict[str, float]
    """The share of each task's haystack that a prefix cache leaves to be computed."""
    z: list[float]
    """After each round, the width in standard errors. All rounds' intervals are right together 95% of the time."""
    paired: bool = False
    """A paired run asks a baseline's own prompts, until the drop from that baseline is decided."""
    follows_depth: bool = False
    """A depth gap past its limit asks for more rounds. A run that an earlier version planned is replayed without."""

    def opens_with(self, length: int) -> int:
        return self.first if length in self.repeated else self.only or self.first

    def haystacks(self, length: int, task: str) -> int:
        return math.ceil(self.samples / self.questions[length][task])

    def indices(self, length: int, task: str, haystack: int) -> range:
        each = self.questions[length][task]
        return range(haystack * each, min((haystack + 1) * each, self.samples))

    def z_at(self, length: int | None, facts: Iterable[RulerSample]) -> float:
        if length not in self.repeated:
            return Z95
        return self.z[max((fact.round for fact in facts if fact.length == length), default=0)]


def make_schedule(
    tasks: Sequence[Task],
    lengths: Sequence[int],
    samples: int,
    *,
    opening: list[int],
    repeated: list[int],
    has_cache: bool = True,
    groups: Mapping[tuple[int, str], int] | None = None,
) -> Schedule:
    """Fix the rounds. `groups` gives, by length and task, how many questions share a baseline's haystacks."""
    # Questions of one haystack are nearly free but tend to fail together, so `samples` must buy many haystacks too.
    most = math.ceil(0.6 * samples ** (1 / 3)) if has_cache else 1
    questions = {
        length: {
            task.name: min(group_size(task, length), (groups or {}).get((length, task.name), most)) for task in tasks
        }
        for length in lengths
    }
    caps = [math.ceil(samples / each) for each in questions[opening[0]].values()]
    first = max(_FIRST_OF_A_TASK, math.ceil(_FIRST_ROUND / len(tasks)))
    totals = [sum(min(first, cap) for cap in caps)]
    for growth in (*_GROWTH, math.inf):
        if repeated and totals[-1] < sum(caps):
            totals.append(round(totals[-1] * growth) if totals[-1] * growth * 1.2 < sum(caps) else sum(caps))
    rounds = [later - earlier for earlier, later in pairwise([0, *totals])]
    return Schedule(
        samples=samples,
        questions=questions,
        first=first,
        only=max(_ONLY_OF_A_TASK, math.ceil(_ONLY_ROUND / len(tasks))),
        rounds=rounds,
        repeated=repeated,
        opening=opening,
        costs={task.name: computed_share(task) if has_cache else 1 for task in tasks},
        z=_widths(rounds, _PAIRED_STRICTNESS if groups else _STRICTNESS),
        paired=bool(groups),
        follows_depth=True,
    )


def _widths(rounds: Sequence[int], strictness: Sequence[float]) -> list[float]:
    """Return a group-sequential boundary of a fixed shape, scaled until a normal random walk seldom crosses it."""
    if len(rounds) == 1:
        return [Z95]
    shape = strictness[: len(rounds)]
    low, high = Z95 / max(shape), NormalDist().inv_cdf(1 - _CROSSED / 2 / len(rounds))
    while high - low > 0.002:
        middle = (low + high) / 2
        holds = _chance_of_staying(rounds, [middle * factor for factor in shape]) >= 1 - _CROSSED
        low, high = (low, middle) if holds else (middle, high)
    return [round(high * factor, 3) for factor in shape]


def _chance_of_staying(rounds: Sequence[int], widths: Sequence[float], points: int = 100) -> float:
    """Return the chance that a random walk with steps of these variances stays within its width of zero."""
    import numpy as np

    places, chances = np.zeros(1), np.ones(1)
    for step, total, z in zip(rounds, accumulate(rounds), widths, strict=True):
        width = 2 * z * math.sqrt(total) / points
        reached = (np.arange(points) - (points - 1) / 2) * width
        density = np.exp(-((reached[:, None] - places) ** 2) / (2 * step)) / math.sqrt(2 * math.pi * step)
        places, chances = reached, (density * chances).sum(axis=1) * width
    return float(chances.sum())
