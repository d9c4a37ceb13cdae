"""Draws streams of production answers, and feeds them to a monitor's own rules."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator
from statistics import median

from leadline.monitors.drift import Change
from leadline.monitors.evaluate import Detector
from leadline.monitors.rules import Rules, watched_metrics

METRICS = watched_metrics()
HEALTHY = 0.01
PER = 200_000
WARM_UP = 1000
GIVE_UP = 20_000
Cite = Callable[[random.Random, float], tuple[int, int]]
"""One answer's misses and citations, at a true miss rate."""


def _some(rng: random.Random) -> int:
    """From 1 to 30, about 4 on average."""
    return min(1 + int(rng.expovariate(0.3)), 30)


def _apart(count: Callable[[random.Random], int]) -> Cite:
    def cite(rng: random.Random, rate: float) -> tuple[int, int]:
        n = count(rng)
        return sum(rng.random() < rate for _ in range(n)), n

    return cite


def _together(count: Callable[[random.Random], int]) -> Cite:
    return lambda rng, rate: ((n := count(rng)) * (rng.random() < rate), n)


TRAFFIC: dict[str, Cite] = {
    "1 citation": _apart(lambda _: 1),
    "5, missing one by one": _apart(lambda _: 5),
    "5, missing all at once": _together(lambda _: 5),
    "1 to 30, missing one by one": _apart(_some),
    "1 to 30, missing all at once": _together(_some),
}
_LENGTHS = ["query_length:short"] * 3 + ["query_length:medium"] * 5 + ["query_length:long"] * 2
_SIZES = [f"corpus_size:{band}" for band in range(3)]
_TAGS = [f"tag:{number}" for number in range(20)]


class Stream:
    """Each answer is in 3 of 26 strata."""

    def __init__(self, seed: str, cite: Cite) -> None:
        self.rng, self.cite, self.detector, self.position = random.Random(seed), cite, Detector(), 0
        self.detector.follow(METRICS.values(), Rules())

    def run(self, answers: int, rate: float, tag_rate: float | None = None, others: bool = False) -> Iterator[Change]:
        rng = self.rng
        for _ in range(answers):
            self.position += 1
            strata = (rng.choice(_LENGTHS), rng.choice(_SIZES), rng.choice(_TAGS))
            own = tag_rate if tag_rate and strata[2] == _TAGS[0] else rate
            counts = {"citation_miss_rate": self.cite(rng, own)} | (self._other_rates() if others else {})
            yield from (change for *_, change in self.detector.observe(self.position, counts, strata))

    def _other_rates(self) -> dict[str, tuple[float, int]]:
        rates = {"uncited_rate": 0.05, "abstention_rate": 0.2, "empty_context_rate": 0.01}
        counts: dict[str, tuple[float, int]] = {name: (self.rng.random() < rate, 1) for name, rate in rates.items()}
        if self.rng.random() < 0.05:
            counts["faithfulness"] = (sum(self.rng.random() < 0.04 for _ in range(4)) / 4, 1)
        return counts

    def until_critical(self, firing: bool, rate: float, tag_rate: float | None = None) -> float:
        start = self.position
        changes = self.run(GIVE_UP, rate, tag_rate)
        found = any(change.severity == "critical" and change.firing == firing for change in changes)
        return self.position - start if found else math.inf


def false_alarms(name: str, answers: int, rate: float = HEALTHY, others: bool = False) -> Counter[str]:
    """Fresh monitors, each for up to 200,000 answers, so that their first days count too."""
    streams = (Stream(f"{name} {rate} {first}", TRAFFIC[name]) for first in range(0, answers, PER))
    changes = itertools.chain.from_iterable(stream.run(min(answers, PER), rate, others=others) for stream in streams)
    return Counter(change.severity for change in changes if change.firing)


def delays(name: str, runs: int, rate: float, tag_rate: float | None = None) -> tuple[float, float]:
    """The median answers from a jump to `critical`, and from the fix to its resolving."""
    found, cleared = [], []
    for run in range(runs):
        stream = Stream(f"{name} {rate} {tag_rate} {run}", TRAFFIC[name])
        list(stream.run(WARM_UP, HEALTHY))
        found.append(stream.until_critical(True, rate, tag_rate))
        list(stream.run(200, rate, tag_rate))
        cleared.append(stream.until_critical(False, HEALTHY))
    return median(found), median(cleared)
