"""A sweep's figures, and the advice that follows from them. All the trials of one question are one cluster.

Each line of advice cites its figure, and is left out when that figure is undecided.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import permutations, takewhile
from statistics import fmean

from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.series import Entry, Series
from leadline.evaluations.sweep.shapes import RETAINED, RIGHT, SweepLength, SweepPlan, SweepResult, SweepSample
from ruler import ZONES, zone

_Scores = dict[int, float]
"""Maps a question's position to its score."""
_Grid = Mapping[int, _Scores]
"""A grid holds each question's score at each depth."""
_NEGLIGIBLE = 0.05
# The instructions and the question; and the heading of each passage.
_FRAME_TOKENS, _HEADING_TOKENS = 100, 6


def summarise_sweep(part: Part[SweepPlan, SweepSample]) -> SweepResult:
    plan, facts = part.plan, part.samples
    from_memory = _by_question(fact for fact in facts if fact.trial.kind == "no_context")
    known = {question for question, score in from_memory.items() if score >= RIGHT}
    unknown = [fact for fact in facts if fact.question not in known]
    alone = _by_question(fact for fact in unknown if fact.trial.kind == "gold_alone" and fact.question in from_memory)
    cells = {length: [fact for fact in unknown if fact.trial.length == length] for length in plan.lengths}
    rows = [_row(plan, length, cell, alone) for length, cell in cells.items()]
    # With nothing read even from the gold passage alone, there is no score to keep.
    measured = list(takewhile(is_measured, rows)) if any(alone.values()) else []
    result = SweepResult(
        questions=len({fact.question for fact in facts}),
        known=len(known),
        no_context=stats.mean(from_memory.values()),
        gold_alone=stats.mean(alone.values()),
        effective_length=_longest(measured, lambda margin: margin.value),
        effective_length_range=(_longest(measured, lambda m: m.low), _longest(measured, lambda m: m.high)),
        lengths=rows,
        advice=[],
        method=plan.method,
    )
    grids = {row.length: _grid(plan, cells[row.length], alone) for row in measured}
    result.advice = advise(plan, result, {length: _by_depth(grid) for length, grid in grids.items()})
    return result


def sweep_series(part: Part[SweepPlan, SweepSample]) -> Iterator[Series]:
    """Give each length's trials. The drop is checked at the longest length that production reaches."""
    lengths, production = part.plan.lengths, part.job.context_length
    gated = max((length for length in lengths if length <= (production or length)), default=lengths[0])
    for length in lengths:
        entries = [
            Entry(f"{sample.fingerprint}:{sample.columns().task}", sample.score, sample.fingerprint)
            for sample in part.samples
            if sample.trial.length == length and sample.fingerprint
        ]
        title, check = f"the sweep at {show_length(length)}", "sweep_drop" if length == gated else None
        yield Series(title=title, check=check, method=part.plan.method, entries=entries)


def is_measured(row: SweepLength) -> bool:
    return row.score.value is not None and Coverage(scored=row.scored, planned=row.planned).enough


def _grid(plan: SweepPlan, cell: Iterable[SweepSample], alone: _Scores) -> list[SweepSample]:
    """Pick the grid's trials of the questions whose two controls were both scored."""
    return [fact for fact in cell if fact.trial.distractors == plan.distractors[0] and fact.question in alone]


def _row(plan: SweepPlan, length: int, cell: Sequence[SweepSample], alone: _Scores) -> SweepLength:
    grid = _grid(plan, cell, alone)
    score = _figure(grid)
    margins = [(score - RETAINED * alone[question], 1) for question, score in _by_question(grid).items()]
    return SweepLength(
        length=length,
        score=score,
        depth={name: _figure(fact for fact in grid if zone((fact.trial.depth or 0) / 100) == name) for name in ZONES},
        grid={depth: _figure(fact for fact in grid if fact.trial.depth == depth) for depth in plan.depths},
        margin=stats.paired([margins]),
        distractor_loss={count: _loss(grid, cell, count) for count in plan.distractors[1:]},
        wording={
            "echo": _figure(fact for fact in grid if fact.echo),
            "other_words": _figure(fact for fact in grid if not fact.echo),
        },
        scored=score.n,
        planned=sum(fact.trial.distractors == plan.distractors[0] for fact in cell),
    )


def _figure(facts: Iterable[SweepSample]) -> Figure:
    return stats.stratified([stats.clustered((f.question, f.score) for f in facts if f.score is not None)])


def _by_question(facts: Iterable[SweepSample]) -> _Scores:
    scores = stats.grouped((fact.question, fact.score) for fact in facts if fact.score is not None)
    return {question: fmean(values) for question, values in scores.items()}


def _by_depth(grid: Sequence[SweepSample]) -> dict[int, _Scores]:
    depths = sorted({fact.trial.depth or 0 for fact in grid})
    return {depth: _by_question(fact for fact in grid if fact.trial.depth == depth) for depth in depths}


def _loss(grid: Sequence[SweepSample], cell: Iterable[SweepSample], count: int) -> Figure:
    usual = {(fact.question, fact.trial.depth): fact.score for fact in grid}
    pairs = ((usual.get((f.question, f.trial.depth)), f.score) for f in cell if f.trial.distractors == count)
    return stats.paired([[(before - after, 1) for before, after in pairs if before is not None and after is not None]])


def _longest(rows: Sequence[SweepLength], reading: Callable[[Figure], float | None]) -> int | None:
    kept = list(takewhile(lambda row: (reading(row.margin) or 0) >= 0, rows))
    return kept[-1].length if kept else None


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
    scores = stats.grouped(pair for at_depth in grid.values() for pair in at_depth.items())
    return {question: fmean(values) for question, values in scores.items()}


def _lead(first: _Scores, second: _Scores, z: float) -> Figure:
    return stats.paired([[(score - second[key], 1) for key, score in first.items() if key in second]], z)


def _cite(figure: Figure) -> str:
    return f"{figure.value:.2f} ({figure.low:.2f} to {figure.high:.2f})"
