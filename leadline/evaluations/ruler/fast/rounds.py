"""The course of a fast run. It depends only on the scores, so a job replays it from its stored samples each time."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.samples import OVER_BUDGET
from leadline.evaluations.ruler.fast.schedule import Schedule
from leadline.evaluations.ruler.samples import RulerSample, clusters_of
from leadline.gate.checks import Criterion, check
from ruler.aggregates import FLOOR

# A few haystacks that happen to agree must not starve a task, so each also counts this many of the suite's average.
_BORROWED = 6
_LEAST_VARIANCE = 1e-3


class HaystackScores(NamedTuple):
    task: str
    length: int
    number: int
    indices: range


class Tally:
    """One length's rounds so far: what they show, and where the next is best spent."""

    def __init__(self, schedule: Schedule, length: int) -> None:
        self.length, self._schedule = length, schedule
        self._rounds: dict[str, list[list[RulerSample]]] = {task: [] for task in schedule.questions[length]}
        self._taken = dict.fromkeys(self._rounds, 0)
        self._clusters: dict[str, list[stats.Cluster]] = {}
        self.rounds = 0

    @property
    def facts(self) -> list[RulerSample]:
        return [fact for task in self._rounds for fact in self._cell(task)]

    @property
    def score(self) -> stats.Figure:
        z = self._schedule.z_at(self.length, self.facts)
        return stats.stratified(list(self._clusters.values()), z).scaled(100)

    @property
    def coverage(self) -> Coverage:
        facts = self.facts
        return Coverage(scored=sum(fact.official is not None for fact in facts), planned=len(facts))

    def next_round(self) -> list[HaystackScores]:
        schedule, length = self._schedule, self.length
        return [
            HaystackScores(task, length, number, schedule.indices(length, task, number))
            for task, count in self._shares().items()
            for number in range(self._taken[task], self._taken[task] + count)
        ]

    def add(self, haystacks: list[HaystackScores], facts: list[RulerSample]) -> None:
        """Take in a round, and set every sample's `round` and `weight`."""
        self.rounds += 1
        for haystack in haystacks:
            self._taken[haystack.task] += haystack.length == self.length
        for rounds in self._rounds.values():
            rounds.append([])
        for fact in facts:
            if fact.length == self.length:
                fact.round = self.rounds - 1
                self._rounds[fact.task][-1].append(fact)
        for task, rounds in self._rounds.items():
            self._weigh(rounds)
            self._clusters[task] = clusters_of(self._cell(task))

    def _cell(self, task: str) -> list[RulerSample]:
        return [fact for members in self._rounds[task] for fact in members]

    def _weigh(self, rounds: list[list[RulerSample]]) -> None:
        """Weigh a round's samples.

        A round's share of each task's score is fixed beforehand, however many samples the task got in it.

        Pooled plainly, a lucky start would stand while an unlucky one was diluted, and the score would be too high.
        After the last round no count depends on luck, so all weigh the same.
        """
        scored = [[fact for fact in members if fact.official is not None] for members in rounds]
        sizes = self._schedule.rounds[: self.rounds]
        shares: dict[int, int] = {}
        for number, members in enumerate(scored):
            # A task that has run out of samples leaves the later rounds' shares to its last.
            if members or shares:
                owner = number if members else max(shares)
                shares[owner] = shares.get(owner, 0) + sizes[number]
        count, is_over = sum(map(len, scored)), self.rounds == len(self._schedule.rounds)
        for number, share in shares.items():
            weight = 1.0 if is_over else share / sum(shares.values()) * count / len(scored[number])
            for fact in scored[number]:
                fact.weight = weight

    def _shares(self) -> dict[str, int]:
        """Share haystacks among the tasks: at least one each, and otherwise by spread and cost (Neyman's rule)."""
        schedule = self._schedule
        room = {task: schedule.haystacks(self.length, task) - taken for task, taken in self._taken.items()}
        if not self.rounds:
            return {task: min(left, schedule.opens_with(self.length)) for task, left in room.items()}
        if self.rounds >= len(schedule.rounds) - 1:
            return room
        shares = {task: min(left, 1) for task, left in room.items()}
        worth = {task: variance / schedule.costs[task] for task, variance in self._variances().items()}
        for _ in range(min(schedule.rounds[self.rounds], sum(room.values())) - sum(shares.values())):
            gains = {task: worth[task] / (n * (n + 1)) for task, n in shares.items() if n < room[task]}
            shares[max(gains, key=gains.__getitem__)] += 1
        return shares

    def _variances(self) -> dict[str, float]:
        """Estimate the variance of a haystack's mean score, for each task."""
        means = {task: [total / n for total, n in cell] or [0.0] for task, cell in self._clusters.items()}
        centres = {task: fmean(values) for task, values in means.items()}
        squares = {task: sum((value - centres[task]) ** 2 for value in values) for task, values in means.items()}
        usual = max(sum(squares.values()) / sum(map(len, means.values())), _LEAST_VARIANCE)
        return {task: (squares[task] + _BORROWED * usual) / (len(means[task]) + _BORROWED) for task in means}


Ask = Callable[[list[HaystackScores]], list[RulerSample]]
HoldsOpen = Callable[[list[RulerSample]], bool]
"""Whether something beside the floor wants another round, given the samples so far. In a paired run, the floor too."""


class Replay(NamedTuple):
    kept: list[RulerSample]
    """The samples that the figures rest on, weighted. Empty until the run is over."""
    wanted: list[HaystackScores]


class _UnansweredError(Exception):
    def __init__(self, haystacks: list[HaystackScores]) -> None:
        self.haystacks = haystacks


def replay(
    schedule: Schedule, floor: float | None, stored: Iterable[RulerSample], holds_open: HoldsOpen | None = None
) -> Replay:
    """Replay the rounds over the stored samples.

    Samples that lie off the course, as a retry can leave, are not used: the result is that of a clean run.
    """
    by_key = {(fact.task, fact.length, fact.index): fact for fact in stored}

    def look_up(haystacks: list[HaystackScores]) -> list[RulerSample]:
        if missing := [h for h in haystacks if any((h.task, h.length, index) not in by_key for index in h.indices)]:
            raise _UnansweredError(missing)
        return [by_key[h.task, h.length, index].model_copy() for h in haystacks for index in h.indices]

    try:
        return Replay(run_rounds(schedule, floor, look_up, holds_open), [])
    except _UnansweredError as unanswered:
        return Replay([], unanswered.haystacks)


def run_rounds(
    schedule: Schedule, floor: float | None, ask: Ask, holds_open: HoldsOpen | None = None
) -> list[RulerSample]:
    tallies = {length: Tally(schedule, length) for length in schedule.opening}
    affordable = _play(list(tallies.values()), ask)
    repeated = [tallies[length] for length in schedule.repeated]
    while affordable and repeated and _wants_more(schedule, floor, repeated, holds_open):
        affordable = _play(repeated, ask)
    while affordable and (length := _next_length(schedule, FLOOR if floor is None else floor, tallies)):
        tallies[length] = Tally(schedule, length)
        affordable = _play([tallies[length]], ask)
    return [fact for length in sorted(tallies) for fact in tallies[length].facts]


def _play(tallies: Sequence[Tally], ask: Ask) -> bool:
    """Ask one round. If the budget cuts short a later one, the figures stay as the round before left them."""
    haystacks = [haystack for tally in tallies for haystack in tally.next_round()]
    facts = ask(haystacks)
    affordable = not any(fact.problem and fact.problem.kind == OVER_BUDGET for fact in facts)
    for tally in tallies:
        if affordable or not tally.rounds:
            tally.add(haystacks, facts)
    return affordable


def _wants_more(schedule: Schedule, floor: float | None, tallies: list[Tally], holds_open: HoldsOpen | None) -> bool:
    production = tallies[0]
    if production.rounds == len(schedule.rounds) or not production.coverage.enough:
        return False
    if floor is not None and not schedule.paired:
        floored = Criterion(
            "ruler_floor", "ruler", "target", "above", floor, "RULER", production.score, production.coverage
        )
        if (outcome := check(floored, strict=True).outcome) != "pass":
            return outcome == "unclear"
    return bool(holds_open and holds_open([fact for tally in tallies for fact in tally.facts]))


def _next_length(schedule: Schedule, floor: float, tallies: dict[int, Tally]) -> int | None:
    """Bisect between the shortest length that fails and the longest one below it that passes."""
    scores = {length: tally.score.value if tally.coverage.enough else None for length, tally in tallies.items()}
    if None in scores.values():
        return None
    failing = min((length for length, score in scores.items() if (score or 0) <= floor), default=float("inf"))
    passing = max((length for length in scores if length < failing), default=0)
    between = sorted(length for length in schedule.questions if passing < length < failing)
    return between[len(between) // 2] if between else None
