"""Holds variants' scores against each other, and chooses the cheapest that passes the gate and is near the best.

In a fast job it also says which variants are clearly out, and how large the rounds are.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple, get_args

from leadline.core import stats
from leadline.core.results import Check
from leadline.core.stats import Figure
from leadline.evaluations.base.series import Entry
from leadline.gate.checks import MOST_QUESTIONS_ADVISED
from leadline.variants.shapes import Exit, Recommendation, VariantView
from leadline.variants.spec import Cheapest, Recommend

# Prices this close are noise, and then the better variant is the one to take.
_SAME_PRICE = 0.02
_MOST_NAMED = 3
# How often, at most, luck may carry one of many variants that are all exactly on a threshold over it.
_LUCKY = 0.25
_FIRST_ROUND = 32
_GROWTH = 1.35
# In standard errors. They were set by simulation, which `benchmarks/variants.py` repeats on other draws.
_Z_WORSE = 1.5
_Z_NO_BETTER = 1.85
RESERVE = 0.8
"""A fast job's `Rule.reserve`. A variant that left early might have turned out to be the best."""


class Quality(NamedTuple):
    """One measure of quality, with each sample's score from 0 to 1."""

    figure: Figure
    entries: Mapping[str, Entry]
    sign: int = 1
    """The sign is -1 for a measure on which lower is better."""
    unit: str = "questions"


@dataclass(eq=False)
class Candidate:
    view: VariantView
    qualities: dict[str, Quality]
    """The measures of quality are listed by name, with the most telling first."""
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


@dataclass(frozen=True)
class Rule:
    """A job's `recommend`, with its defaults filled in from what was measured."""

    metric: str
    margin: float
    cheapest: Cheapest | None
    z: float
    reserve: float = 0
    """A variant must be inside the margin by this many standard errors, or by half the margin if that is less."""

    def price(self, candidate: Candidate) -> float:
        """Return what a query costs. One that is not known is never the cheapest."""
        value = candidate.view.price(self.cheapest).value if self.cheapest else 0
        return math.inf if value is None else value

    def is_cheaper(self, first: Candidate, second: Candidate) -> bool:
        return self.price(first) < (1 - _SAME_PRICE) * self.price(second)

    def lead(self, first: Candidate, second: Candidate) -> Figure:
        return lead(first, second, self.metric, self.z)

    def best_of(self, candidates: Sequence[Candidate]) -> Candidate | None:
        scored = [each for each in candidates if each.level(self.metric) is not None]
        return max(scored, key=lambda each: (each.level(self.metric), -self.price(each)), default=None)

    def is_within(self, candidate: Candidate, best: Candidate) -> bool:
        gap = lead(candidate, best, self.metric, self.reserve)
        if candidate is best or gap.value is None or gap.low is None:
            return candidate is best
        kept = min(gap.value - gap.low, self.margin / 2) if self.reserve else 0
        return gap.value - kept >= -self.margin


def make_rule(wanted: Recommend, candidates: Sequence[Candidate]) -> Rule:
    measured = [each for each in candidates if each.qualities]
    names = [name for each in measured for name in each.qualities]
    shared = [name for name in names if all(name in each.qualities for each in measured)]
    # The best is picked from the data, so any pair may be the one that is shown.
    z = stats.z_for(math.comb(len(candidates), 2))
    return Rule(wanted.metric or next(iter([*shared, *names]), ""), wanted.margin, _price_measure(wanted, measured), z)


def _price_measure(wanted: Recommend, measured: Sequence[Candidate]) -> Cheapest | None:
    """Choose what cheap means. Context and latency only stand in for a price, so one that most have comes first."""
    measures: Sequence[Cheapest] = [wanted.cheapest] if wanted.cheapest else get_args(Cheapest)
    known = {name: sum(each.view.price(name).value is not None for each in measured) for name in measures}
    prices = [name for name in measures if name in (wanted.cheapest, "cost", "tokens")]
    if 2 * known[commonest := max(prices, key=known.__getitem__)] > len(measured):
        return commonest
    return next((name for name in measures if known[name] == len(measured)), None)


def allow_for_tries(candidates: Sequence[Candidate]) -> None:
    """Hold back a variant that passes a check by no more than the luckiest of so many tries would.

    A check that no variant narrowly misses did not pick the winner, so it is left as it is.
    """
    every = [check for each in candidates for check in each.checks]
    missed = {check.name for check in every if check.outcome == "unclear"}
    tries = Counter(check.name for check in every if check.name in missed and check.outcome in ("pass", "unclear"))
    for each in candidates:
        each.checks = [_unless_lucky(check, tries[check.name]) for check in each.checks]
        if lucky := [c.name for c in each.checks if c.outcome != "pass" and c.name not in each.view.held_by]:
            each.view.held_by += lucky
            each.view.verdict = "inconclusive" if each.view.verdict == "ship" else each.view.verdict


def _unless_lucky(check: Check, tries: int) -> Check:
    if not tries or check.clearance is None or check.clearance >= NormalDist().inv_cdf(1 - _LUCKY / tries):
        return check
    finding = f"{check.finding} The best of {tries} variants that are this near the threshold may pass by luck."
    remedy = "Run this variant alone, on other questions or samples than those that chose it."
    held = {"outcome": "unclear", "decided": False, "clearance": None, "finding": finding, "remedy": remedy}
    return check.model_copy(update=held | {"message": f"{finding} {remedy}"})


def choose(candidates: Sequence[Candidate], rule: Rule) -> Recommendation:
    """Fill in each variant's quality against the best, and recommend one."""
    passing = [each for each in candidates if each.view.verdict == "ship"]
    stayed = [each for each in candidates if not each.view.left_early]
    best = rule.best_of(passing) or rule.best_of(stayed) or rule.best_of(candidates)
    _fill_in(candidates, best, rule)
    made = Recommendation(variant=None, decided=False, reason="", best=best and best.name)
    made.metric, made.margin, made.cheapest = rule.metric or None, rule.margin, rule.cheapest
    if not passing:
        made.decided = all(each.surely_fails for each in candidates)
        made.reason = _none_passes(candidates)
    elif not best or best.view.verdict != "ship":
        made.reason = f"{rule.metric or 'Quality'} is not measured for any variant that passes the gate."
    else:
        chosen = _cheapest([each for each in passing if rule.is_within(each, best)], rule)
        rivals = sorted(candidates, key=lambda each: (each not in stayed, -(each.level(rule.metric) or 0)))
        doubts = list(_doubts(chosen, best, rivals, rule))
        made.variant, made.decided = chosen.name, not doubts
        made.more_samples = _more_samples(doubts, chosen.view.quality.n, rule)
        made.reason = " ".join(
            [*_why(chosen, best, passing, rule), *_how_sure(chosen, doubts, made.more_samples, rule)]
        )
    return made


def _fill_in(candidates: Sequence[Candidate], best: Candidate | None, rule: Rule) -> None:
    for each in candidates:
        if quality := each.qualities.get(rule.metric):
            each.view.quality = quality.figure
            if best and each is not best:
                each.view.against_best = rule.lead(each, best).scaled(quality.sign)


def _cheapest(candidates: Sequence[Candidate], rule: Rule) -> Candidate:
    lowest = min(candidates, key=rule.price)
    return rule.best_of([each for each in candidates if not rule.is_cheaper(lowest, each)]) or lowest


@dataclass(frozen=True)
class _Doubt:
    other: Candidate
    words: str
    gap: Figure | None = None
    """The difference whose interval holds the margin, if more samples are the fix."""


def _doubts(chosen: Candidate, best: Candidate, others: Sequence[Candidate], rule: Rule) -> Iterator[_Doubt]:
    """Yield each way in which the data leaves room for another choice. Leaving a fast job takes less than this."""
    for other in (each for each in others if each is not chosen and each.view.verdict != "fix"):
        ahead, behind = rule.lead(chosen, other), rule.lead(other, best)
        may_be_better = ahead.low is None or ahead.low < -rule.margin
        may_do = rule.is_cheaper(other, chosen) and (behind.high is None or behind.high >= -rule.margin)
        if other.view.verdict != "ship" and not other.view.left_early and (may_be_better or may_do):
            yield _Doubt(other, f"is {other.view.verdict or other.view.status}")
        elif may_be_better:
            yield _Doubt(other, f"may be better by more than {rule.margin:g}", ahead)
        elif may_do:
            yield _Doubt(other, f"is cheaper, and may be within {rule.margin:g} of the best", behind)


def _more_samples(doubts: Sequence[_Doubt], asked: int, rule: Rule) -> int | None:
    """Count how many more samples would settle every doubt. It is 0 if those that a variant skipped would."""
    counts = []
    for doubt in doubts:
        if not doubt.gap or not (more := stats.samples_to_decide(doubt.gap, -rule.margin, is_difference=True)):
            return None
        counts.append(max(more - (asked - doubt.gap.n if doubt.other.view.left_early else 0), 0))
    if not counts or (most := max(counts)) > MOST_QUESTIONS_ADVISED:
        return None
    step: int = 10 ** max(len(str(most)) - 2, 0)
    return math.ceil(most / step) * step


def _why(chosen: Candidate, best: Candidate, passing: Sequence[Candidate], rule: Rule) -> Iterator[str]:
    metric = rule.metric.replace("_", " ")
    if len(passing) == 1:
        yield f"{chosen.name} is the only variant that passes the gate."
    elif not rule.cheapest:
        yield f"{chosen.name} has the best {metric} of those that pass the gate."
        yield "What a query costs is not known for every variant, so that played no part."
    elif chosen is best and not any(rule.is_cheaper(each, chosen) for each in passing):
        yield f"{chosen.name} has the best {metric} of those that pass, and none of them is cheaper."
    elif chosen is best:
        yield f"{chosen.name} has the best {metric} of those that pass, and no cheaper one is near enough."
    else:
        share = rule.price(chosen) / rule.price(best)
        price = f", at {share:.0%} of the {rule.cheapest}" if math.isfinite(rule.price(best)) else ""
        near = f"within {rule.margin:g} of the best, {best.name}"
        yield f"{chosen.name} passes the gate, and its {metric} is {near}{price}."
    if len(passing) > 1 and (unpriced := [each.name for each in passing if math.isinf(rule.price(each))]):
        yield f"The price in {rule.cheapest} is not known for {', '.join(unpriced)}, which may be cheaper still."


def _how_sure(chosen: Candidate, doubts: Sequence[_Doubt], more: int | None, rule: Rule) -> Iterator[str]:
    if not doubts:
        return
    yield f"The data does not yet show it: {doubts[0].other.name} {doubts[0].words}."
    if rest := [doubt.other.name for doubt in doubts[1:]]:
        named = " or ".join(rest) if len(rest) <= _MOST_NAMED else f"{len(rest)} other variants"
        yield f"Nor does it rule out {named}."
    full = " without `mode: fast`" if any(doubt.other.view.left_early for doubt in doubts) else ""
    if more is not None:
        size = f" with about {more:,} more {chosen.qualities[rule.metric].unit}" if more else ""
        yield f"A run{size}{full} would decide it."
    elif all(doubt.gap for doubt in doubts):
        yield "A difference lies so near the margin that no set of a usable size would decide it."


def _none_passes(candidates: Sequence[Candidate]) -> str:
    held = [set(each.view.held_by) for each in candidates if each.view.held_by]
    common = sorted(set.intersection(*held)) if len(held) == len(candidates) else []
    return "No variant passes the gate." + (f" All are blocked by {', '.join(common)}." if common else "")


def round_ends(samples: int) -> list[int]:
    """Say how many samples each round but the last ends at. A look at nearly all of them would save nothing."""
    ends: list[int] = []
    while (end := round(_FIRST_ROUND * _GROWTH ** len(ends))) < 0.85 * samples:
        ends.append(end)
    return ends


def exits(candidates: Sequence[Candidate], rule: Rule) -> Iterator[tuple[str, Exit]]:
    """Yield the variants that need not go on, each beaten by one that does. One always goes on."""
    left = sorted(candidates, key=lambda each: (not each.surely_fails, each.level(rule.metric) or 0, -rule.price(each)))
    for candidate in list(left):
        others = [each for each in left if each is not candidate]
        if others and (way_out := _exit(candidate, others, rule)):
            left = others
            yield candidate.name, way_out


def _exit(candidate: Candidate, others: Sequence[Candidate], rule: Rule) -> Exit | None:
    if candidate.surely_fails:
        return Exit(reason=f"it clearly fails {', '.join(candidate.surely_fails)}")
    for other in (each for each in reversed(others) if each.view.verdict != "fix"):
        gap = lead(candidate, other, rule.metric, z=1)
        if gap.value is None or gap.low is None or gap.high is None:
            continue
        middle, error = (gap.low + gap.high) / 2, (gap.high - gap.low) / 2
        if gap.value < -rule.margin and middle + _Z_WORSE * error < 0:
            return Exit(reason=f"it is clearly worse than {other.name}", beaten_by=other.name)
        if rule.is_cheaper(other, candidate) and middle + _Z_NO_BETTER * error < rule.margin:
            reason = f"it costs more than {other.name}, and is not better by the margin"
            return Exit(reason=reason, beaten_by=other.name)
    return None
