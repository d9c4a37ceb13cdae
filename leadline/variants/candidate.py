"""One configuration's scores, in the form in which it is held against others."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from leadline.core import stats
from leadline.core.results import Check
from leadline.core.stats import Figure
from leadline.evaluations.base.series import Entry
from leadline.variants.shapes import VariantView


class Quality(NamedTuple):
    """One measure of quality, with each sample's score from 0 to 1."""

    figure: Figure
    entries: Mapping[str, Entry]
    sign: int = 1
    """-1 where lower is better."""
    unit: str = "questions"


@dataclass(eq=False)
class Candidate:
    view: VariantView
    qualities: dict[str, Quality]
    """By name, the most telling first."""
    checks: list[Check] = field(default_factory=list)
    lengths: list[str] = field(default_factory=list)
    """What else was found about the context length that works, in words."""

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def surely_fails(self) -> list[str]:
        """The checks that it fails with their whole interval."""
        return [check.name for check in self.checks if check.outcome == "fail"]

    def level(self, metric: str) -> float | None:
        """Return its quality, signed so that higher is better."""
        quality = self.qualities.get(metric)
        return None if quality is None or quality.figure.value is None else quality.sign * quality.figure.value


def lead(first: Candidate, second: Candidate, metric: str, z: float) -> Figure:
    """Measure how much better the first is than the second, on the samples that both have a score for."""
    ours, theirs = first.qualities.get(metric), second.qualities.get(metric)
    if not ours or not theirs:
        return Figure()
    parts: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for key, entry in ours.entries.items():
        if entry.score is not None and (other := theirs.entries.get(key)) and other.score is not None:
            parts[entry.part].append((entry.cluster, ours.sign * (entry.score - other.score)))
    return stats.paired([stats.clustered(members) for members in parts.values()], z)


def by_key(entries: Iterable[Entry]) -> dict[str, Entry]:
    return {entry.key: entry for entry in entries}
