"""Tells when a rate in a stream of answers has crossed a threshold. It is pure statistics, with no clock or database.

A `RateWindow` holds the latest answers, a `Cusum` is one sequential test, and a `Watch` applies one rule to both.
Every decision is made answer by answer, so none depends on batch sizes or on how often anyone looks.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from leadline.alerts import Severity
from leadline.core import stats

_LEAST_BAD = 3
# The bets are best for odds this many times the line's: 5% and 1% against a line of 2%.
_WORSE, _BETTER = 2.58, 0.495
_RECOVERED = 20
MOST_STRATA = 200
_BASELINE_ANSWERS = 300
# An answer weighs by its citations, as it does in the rate, but no one answer may settle the matter.
_HEAVIEST = 1.5


class Observation(NamedTuple):
    """One answer, which is one cluster: `bad` out of `total` things in it went wrong."""

    position: int
    bad: float
    total: int
    strata: tuple[str, ...] = ()


@dataclass
class RateWindow:
    """The latest observations of one rate."""

    size: int
    observations: deque[Observation] = field(default_factory=deque)
    bad: float = 0
    count: int = 0

    def add(self, seen: Observation) -> None:
        self.observations.append(seen)
        self.bad += seen.bad
        self.count += seen.total
        while len(self.observations) > self.size:
            gone = self.observations.popleft()
            self.bad -= gone.bad
            self.count -= gone.total

    @property
    def rate(self) -> float:
        # Rounding keeps float dust from putting a rate that is on the line over it.
        return round(self.bad / self.count, 9)

    def stretch(self, start: int, stratum: str | None = None) -> list[Observation]:
        """Return the observations from a position on, of one stratum or of all."""
        return [
            seen for seen in self.observations if seen.position >= start and (stratum is None or stratum in seen.strata)
        ]


def figure_of(observations: Iterable[Observation], z: float = stats.Z95) -> stats.Figure:
    return stats.stratified([[(seen.bad, seen.total) for seen in observations]], z)


def excess(observations: Iterable[Observation], line: float) -> float:
    """Return how many more things went wrong than the line allows."""
    return round(sum(seen.bad - line * seen.total for seen in observations), 9)


def by_stratum(observations: Iterable[Observation]) -> dict[str, list[Observation]]:
    groups = defaultdict(list)
    for seen in observations:
        for stratum in seen.strata:
            groups[stratum].append(seen)
    return groups


def onset(observations: Sequence[Observation], line: float) -> int:
    """Return the likeliest position of a change: from there on, the excess over the line is greatest."""
    total, most, start = 0.0, float("-inf"), observations[0].position
    for seen in reversed(observations):
        total += seen.bad - line * seen.total
        if total > most:
            most, start = total, seen.position
    return start


def worst_stratum(observations: Sequence[Observation]) -> str | None:
    """Return the stratum that is most surely worse than the whole. One that holds every answer says nothing.

    Nor does a stray bad answer or two: an onset is placed at one, which may be the last of the release before.
    """
    whole = sum(seen.bad for seen in observations) / sum(seen.total for seen in observations)
    floors = {
        stratum: figure_of(members).low or 0
        for stratum, members in by_stratum(observations).items()
        if excess(members, whole) > 0 and sum(seen.bad > 0 for seen in members) >= _LEAST_BAD
    }
    return max(floors, key=floors.__getitem__, default=None)


@dataclass
class Cusum:
    """A sequential test of one rate against one threshold: Page's CUSUM, written as a bet.

    Each answer multiplies the evidence by `1 + stake * weight * (its share of bad things - line)`. While the true rate
    is at or under the threshold that factor averages at most 1, however the bad things bunch within answers, so chance
    alone takes the evidence to a bar of B no more than once in B attempts. For answers of one citation each, the factor
    is the likelihood ratio of the classic Bernoulli CUSUM.
    """

    line: float | None = None
    """This is the threshold, or None while the baseline is being learned."""
    baseline: stats.Figure | None = None
    learned: list[tuple[float, int]] = field(default_factory=list)
    alarmed: bool = False
    evidence: float = 1
    """This is the evidence that the rate is over the threshold or, once alarmed, that it is back under."""
    start: int = 0
    """The position from which the evidence has been building."""
    last: int = 0

    def learn(self, seen: Observation, needed: int, margin: float) -> None:
        """Add an answer to the baseline."""
        self.learned.append((seen.bad, seen.total))
        if len(self.learned) >= needed:
            self.baseline, self.learned = stats.stratified([self.learned]), []
            self.draw_line(margin)

    def draw_line(self, margin: float) -> None:
        """Put the line beyond the baseline's own interval, so that a lucky baseline raises no alarm later."""
        self.line = min(round((self.baseline.high or 0) + margin, 4), 1) if self.baseline else None

    def bet(self, position: int, share: float, weight: float, line: float) -> None:
        odds = _BETTER if self.alarmed else _WORSE
        stake = (odds - 1) / (1 + line * (odds - 1))
        if self.evidence == 1:
            self.start = position
        self.evidence = max(self.evidence * (1 + stake * weight * (share - line)), 1)

    @property
    def has_recovered(self) -> bool:
        return self.alarmed and self.evidence >= _RECOVERED

    def restart(self, *, alarmed: bool) -> None:
        self.alarmed, self.evidence = alarmed, 1


@dataclass(frozen=True)
class RateRule:
    line: float
    """The highest tolerable rate; or, when `relative`, how far it may rise over its own baseline."""
    relative: bool
    least: int
    """A warning needs at least this many answers."""
    bar: float
    """A critical alert needs this much evidence. A stratum needs this times the number of strata."""
    weight: float = 1
    """How much of one independent observation an answer is."""
    by_stratum: bool = True


@dataclass(frozen=True)
class Change:
    """A severity began or ended, on the strength of these observations."""

    severity: Severity
    firing: bool
    line: float
    observations: Sequence[Observation]
    start: int
    """The position at which it seems to have begun."""
    stratum: str | None = None


@dataclass
class Watch:
    """One rule at work: it raises and ends both severities, over the whole stream and over each stratum."""

    rule: RateRule
    whole: Cusum = field(default_factory=Cusum)
    strata: dict[str, Cusum] = field(default_factory=dict)
    """The stratum that was seen longest ago comes first."""
    alarmed: list[str] = field(default_factory=list)
    alarmed_at: int = 0
    warning: bool = False
    calm: int = 0
    """Answers in a row for which the window has not been over the line."""

    @classmethod
    def succeeding(cls, earlier: "Watch | None", rule: RateRule) -> "Watch":
        """Make the watch for a changed rule. It has no evidence, and keeps the baselines that were learned."""

        def redrawn(old: Cusum) -> Cusum:
            new = Cusum(baseline=old.baseline)
            new.draw_line(rule.line)
            return new

        if earlier is None:
            return cls(rule)
        return cls(rule, redrawn(earlier.whole), {name: redrawn(cusum) for name, cusum in earlier.strata.items()})

    def replay(self, window: RateWindow, peers: Collection["Watch"]) -> list[Change]:
        """Go through a window's answers, and return the severities that are raised at its end."""
        again = RateWindow(window.size)
        latest: dict[Severity, Change] = {}
        for seen in window.observations:
            again.add(seen)
            latest |= {change.severity: change for change in self.observe(seen, again, peers)}
        return [change for change in latest.values() if change.firing]

    @property
    def line(self) -> float | None:
        return self.whole.line if self.rule.relative else self.rule.line

    @property
    def critical(self) -> bool:
        return self.whole.alarmed or bool(self.alarmed)

    def observe(self, seen: Observation, window: RateWindow, peers: Collection["Watch"] = ()) -> list[Change]:
        """Take an observation, which `window` already holds, and return the changes that it makes.

        `peers` are the rules on this same rate. A severity that one of them has raised is not raised twice.
        """
        was_critical = self.critical
        weight = min(seen.total * len(window.observations) / window.count, _HEAVIEST) * self.rule.weight
        is_taken = not was_critical and any(peer.critical for peer in peers)
        changes: list[Change | None] = []
        for stratum in (None, *seen.strata) if self.rule.by_stratum else (None,):
            cusum = self.whole if stratum is None else self._cusum(stratum)
            self._feed(cusum, seen, weight, window)
            if is_taken:
                cusum.evidence = min(cusum.evidence, math.sqrt(self.rule.bar))
            elif cusum.has_recovered if cusum.alarmed else cusum.evidence >= self._bar(stratum):
                changes.append(self._confirm(cusum, stratum, window))
        if was_critical:
            changes += self._clear_by_window(window)
        found = [self._warn(window) if self.warning or not any(peer.warning for peer in peers) else None]
        if self.critical != was_critical:
            found.append(next(change for change in changes if change and change.firing == self.critical))
        return [change for change in found if change]

    def _cusum(self, stratum: str) -> Cusum:
        cusum = self.strata.pop(stratum, None) or Cusum()
        if len(self.strata) >= MOST_STRATA:
            quiet = next((name for name, other in self.strata.items() if not other.alarmed), None)
            self.strata.pop(quiet or "", None)
        self.strata[stratum] = cusum
        return cusum

    def _feed(self, cusum: Cusum, seen: Observation, weight: float, window: RateWindow) -> None:
        cusum.last = seen.position
        line = self._line_of(cusum)
        if line is None:
            cusum.learn(seen, min(_BASELINE_ANSWERS, window.size), self.rule.line)
        else:
            cusum.bet(seen.position, seen.bad / seen.total, weight, line)

    def _confirm(self, cusum: Cusum, stratum: str | None, window: RateWindow) -> Change | None:
        stretch = window.stretch(cusum.start, stratum)
        # The weights are capped, so in a rare mix of answers the plain rate disagrees. It has the last word.
        if (excess(stretch, self._line_of(cusum) or 0) > 0) == cusum.alarmed:
            cusum.evidence /= 2
            return None
        return self._switch(cusum, stratum, stretch)

    def _line_of(self, cusum: Cusum) -> float | None:
        return cusum.line if self.rule.relative else self.rule.line

    def _bar(self, stratum: str | None) -> float:
        return self.rule.bar * (1 if stratum is None else len(self.strata))

    def _switch(self, cusum: Cusum, stratum: str | None, stretch: Sequence[Observation]) -> Change:
        cusum.restart(alarmed=not cusum.alarmed)
        if stratum is not None:
            (self.alarmed.append if cusum.alarmed else self.alarmed.remove)(stratum)
        elif cusum.alarmed:
            self.alarmed_at = cusum.last
        else:
            self._release_strata(stretch)
        return Change("critical", cusum.alarmed, self._line_of(cusum) or 0, stretch, cusum.start, stratum)

    def _release_strata(self, recovery: Sequence[Observation]) -> None:
        """Let strata that went bad with the whole recover with it: a rare one would take long to prove it alone."""
        for stratum, cusum in self.strata.items():
            since = figure_of(seen for seen in recovery if stratum in seen.strata)
            if (since.low or 0) <= (self._line_of(cusum) or 0):
                cusum.restart(alarmed=False)
        self.alarmed = [stratum for stratum in self.alarmed if self.strata[stratum].alarmed]

    def _clear_by_window(self, window: RateWindow) -> list[Change | None]:
        """End an alarm after a whole window that is clearly under the line, or that lacks its stratum."""
        oldest = window.observations[0].position
        changes: list[Change | None] = []
        if self.whole.alarmed and oldest > self.alarmed_at and self._is_clear(window):
            changes.append(self._switch(self.whole, None, list(window.observations)))
        gone = [stratum for stratum in self.alarmed if self.strata[stratum].last < oldest]
        return changes + [self._switch(self.strata[stratum], stratum, []) for stratum in gone]

    def _is_clear(self, window: RateWindow) -> bool:
        """Tell whether the rate is under the line by a standard error, or has been under it for a whole window."""
        line = self.line or 0
        gap = min(line / 4, math.sqrt(line * (1 - line) / window.size))
        return window.rate <= line - gap or self.calm >= window.size

    def _warn(self, window: RateWindow) -> Change | None:
        line = self.line
        if line is None or len(window.observations) < self.rule.least:
            return None
        self.calm = 0 if window.rate > line else self.calm + 1
        if not (self._is_clear(window) if self.warning else self.calm == 0):
            return None
        self.warning = not self.warning
        observations = list(window.observations)
        return Change("warning", self.warning, line, observations, onset(observations, line))
