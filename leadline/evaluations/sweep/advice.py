"""From a sweep to an architecture. Each line cites its figure, and is left out when that figure is undecided."""

from collections.abc import Iterator, Mapping
from itertools import permutations
from statistics import fmean

from leadline.core import stats
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.sweep.shapes import RETAINED, SweepPlan, SweepResult

_Scores = Mapping[int, float]
_Grid = Mapping[int, _Scores]
"""A grid holds each question's score at each depth."""
_NEGLIGIBLE = 0.05
# The instructions and the question; and the heading of each passage.
_FRAME_TOKENS, _HEADING_TOKENS = 100, 6


def advise(plan: SweepPlan, result: SweepResult, grids: Mapping[int, _Grid]) -> list[str]:
    """Say what to try, given a sweep's figures. `grids` holds the lengths that were measured."""
    if not grids:
        return []
    return [*_usable_length(plan, result), *_best_place(max(grids), grids[max(grids)]), *_fewer_or_more(grids)]


def _usable_length(plan: SweepPlan, result: SweepResult) -> Iterator[str]:
    usable, at_best = result.effective_length_range
    if usable is None:
        return
    row, length = next(row for row in result.lengths if row.length == usable), show_length(usable)
    longer = next((row for row in result.lengths if row.length > usable), None)
    falls = ""
    if longer and at_best == usable and longer.margin.high is not None and longer.margin.high < 0:
        falls = f" At {show_length(longer.length)} it falls to {_cite(longer.score)}."
    yield (
        f"The usable length is {'' if falls else 'at least '}{length}: the score there is {_cite(row.score)}, over "
        f"{RETAINED:.0%} of the {_cite(result.gold_alone)} with the gold passage alone.{falls}"
    )
    chunks = (usable - plan.max_tokens - _FRAME_TOKENS) // (plan.chunk_tokens + _HEADING_TOKENS)
    yield (
        f"About {chunks:,} chunks of {plan.chunk_size:,} characters ({plan.chunk_tokens:,} tokens each in this corpus) "
        f"fit in the usable {length}, beside the question and the reply."
    )
    memory = ""
    if plan.cache_bytes_a_token:
        memory = (
            f"; one sequence of that length takes {plan.cache_bytes_a_token * usable / 2**30:.3g} GiB of 16-bit KV "
            f"cache ({plan.cache_bytes_a_token:,} bytes a token, by the model's config)"
        )
    yield f"For the usable {length}, serve with --max-model-len {usable}{memory}."


def _best_place(length: int, grid: _Grid) -> Iterator[str]:
    z = stats.z_for(len(grid) * (len(grid) - 1) // 2)
    gaps = {(best, worst): _lead(grid[best], grid[worst], z) for best, worst in permutations(grid, 2)}
    decided = [pair for pair, gap in gaps.items() if (gap.low or 0) > 0]
    if decided:
        best, worst = max(decided, key=lambda pair: gaps[pair].value or 0)
        place = {0: "first", 100: "last"}.get(best, f"{best}% of the way in")
        yield (
            f"Put the best passage {place}: at {show_length(length)} it scored {_cite(gaps[best, worst])} higher "
            f"there than at a depth of {worst}%."
        )


def _fewer_or_more(grids: Mapping[int, _Grid]) -> Iterator[str]:
    short, long = min(grids), max(grids)
    lead = _lead(_over_depths(grids[short]), _over_depths(grids[long]), stats.Z95)
    if short == long or lead.low is None or lead.high is None:
        return
    facts = f"with the gold passage in both, {show_length(short)} scored {_cite(lead)} higher than {show_length(long)}"
    if lead.low > 0:
        yield f"Retrieving fewer passages beat filling the window: {facts}. Fill it only for a larger gain in recall."
    elif lead.high <= _NEGLIGIBLE:
        yield f"Filling the window cost no more than {_NEGLIGIBLE}: {facts}."


def _over_depths(grid: _Grid) -> _Scores:
    questions = sorted({question for scores in grid.values() for question in scores})
    return {question: fmean(s[question] for s in grid.values() if question in s) for question in questions}


def _lead(first: _Scores, second: _Scores, z: float) -> Figure:
    return stats.paired([[(score - second[key], 1) for key, score in first.items() if key in second]], z)


def _cite(figure: Figure) -> str:
    return f"{figure.value:.2f} ({figure.low:.2f} to {figure.high:.2f})"
