"""What is kept of a RULER sample."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from statistics import fmean
from typing import Literal, TypeVar

from pydantic import Field

import ruler
from leadline.core.samples import Columns, SampleFilter, SampleResult
from leadline.core.stats import Cluster, grouped, weighted
from rag_eval.judges.base import Failure

_Bin = TypeVar("_Bin", bound=Hashable)
_EMPTY = Failure(kind="empty_reply", message="The model replied with nothing, which RULER scores as 0.")


class RulerSample(SampleResult):
    task: str
    length: int
    index: int
    haystack: int | None = None
    """Samples of one task and length with the same number share a haystack. None for one that has its own."""
    digest: str | None = None
    token_scale: float | None = None
    """Where lengths are estimated, the server's tokens for each of the stand-in's that its prompt was made with."""
    official: float | None = None
    strict: float | None = None
    found: list[tuple[float, float]] = Field(default_factory=list)
    """The depth of each piece of evidence, and the share of it that the reply had."""
    chained: bool = False
    """Each piece of evidence can be found only through the one before it."""
    empty: bool = False
    unfinished: bool = False
    """Its reply reached a tight output limit before it had given an answer, right or wrong."""
    substitutes: list[str] = Field(default_factory=list)
    round: int = 0
    weight: float = 1.0
    """What it counts for in its task's score. Only a fast run of several rounds has any other than 1."""

    @property
    def cluster(self) -> tuple[str, int | None, int | None]:
        return self.task, self.haystack, self.index if self.haystack is None else None

    def columns(self) -> Columns:
        if self.official is None:
            return Columns(self.index, None, None, self.task, self.length)
        return Columns(self.index, 100 * self.official, self.official == 1, self.task, self.length)

    def faults(self) -> Iterator[Failure]:
        yield from super().faults()
        if self.empty:
            yield _EMPTY

    def matches(self, wanted: SampleFilter) -> bool:
        if wanted.zone is None and wanted.decile is None:
            return False
        return wanted.zone in (None, *self.zone_scores()) and wanted.decile in (None, *self.decile_scores())

    def zone_scores(self) -> dict[str, float]:
        return self._binned(ruler.zone)

    def decile_scores(self) -> dict[int, float]:
        return self._binned(lambda depth: min(int(depth * 10), 9))

    def _binned(self, bin_of: Callable[[float], _Bin]) -> dict[_Bin, float]:
        """Score it once in each bin that holds some of its evidence."""
        bins = grouped((bin_of(depth), found) for depth, found in self.found)
        return {key: sum(found) / len(found) for key, found in bins.items()}


def clusters_of(cell: Iterable[RulerSample], metric: Literal["official", "strict"] = "official") -> list[Cluster]:
    return weighted((fact.cluster, score, fact.weight) for fact in cell if (score := getattr(fact, metric)) is not None)


def points_cut_off(cells: Iterable[Iterable[RulerSample]]) -> float:
    """Return the most that unfinished replies can have taken off the mean of these tasks' scores."""
    losses = [[(1 - each.official) * each.unfinished for each in cell if each.official is not None] for cell in cells]
    return round(100 * fmean([fmean(lost) for lost in losses if lost] or [0]), 10)


def by_task(samples: Iterable[RulerSample], length: int | None) -> dict[str, list[RulerSample]]:
    return grouped((each.task, each) for each in samples if each.length == length)


def sample_key(task: str, length: int, index: int) -> str:
    return f"ruler:{task}:{length}:{index}"
