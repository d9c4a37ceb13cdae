"""Which variants of a fast job are clearly out, and how large its rounds are."""

from collections.abc import Iterator, Sequence

from leadline.variants.choosing import Candidate, Rule, lead
from leadline.variants.shapes import Exit

_FIRST_ROUND = 32
_GROWTH = 1.35
# In standard errors. They were set by simulation, which `benchmarks/variants.py` repeats on other draws.
_Z_WORSE = 1.5
_Z_NO_BETTER = 1.85
RESERVE = 0.8
"""What a fast job keeps in hand inside the margin, since a variant that left might have raised the bar."""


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
