"""Simulates the choice between 8 variants on 400 questions, with every question asked and in fast mode.

    python -m benchmarks.variants [--trials 400]

Each trial draws new true scores and prices. An answer is right or wrong, and two variants of the same quality agree
on about nine questions in ten. Every variant passes the gate. A last part tries 12 variants on 50 questions
against a threshold of 0.7, and counts how often one ships.
"""

import argparse
import math
import random
import sys
from statistics import NormalDist, fmean

from leadline.core.stats import Figure
from leadline.evaluations.base.series import Entry
from leadline.results.candidates import recommend
from leadline.variants.choosing import Candidate, Quality, by_key, exits, make_rule, round_ends
from leadline.variants.shapes import VariantView
from leadline.variants.spec import Recommend
from tests.simulations.variants import gated_candidate

VARIANTS, QUESTIONS, UNIT, SHARED = 8, 400, 4, 0.9
WANTED = Recommend()
MOST_TOKENS, MOST_OUTSIDE = 0.5, 0.05


def top_k(draw, top):
    """More passages help less and less, and cost in proportion."""
    loss, reach, harm = draw.uniform(0.2, 0.5), draw.uniform(1, 4), draw.uniform(0, 0.003)
    return [(top - loss * math.exp(-k / reach) - harm * k, 150 + 200 * k) for k in (1, 2, 3, 4, 6, 8, 12, 16)]


def models(draw, top):
    """The better ones tend to cost more."""
    scores = [top - draw.uniform(0, 0.3) for _ in range(VARIANTS)]
    return [(score, math.exp(3 * score + draw.gauss(0, 0.4))) for score in scores]


def near_ties(draw, top):
    """All lie within twice the margin."""
    return [(top - draw.uniform(0, 0.06), math.exp(draw.gauss(0, 0.5))) for _ in range(VARIANTS)]


def answers(draw, truth):
    ease = [draw.gauss(0, SHARED**0.5) for _ in range(QUESTIONS)]
    bars = [NormalDist().inv_cdf(1 - score) for score, _ in truth]
    return [
        [Entry(str(n), float(each + draw.gauss(0, (1 - SHARED) ** 0.5) > bar), str(n)) for n, each in enumerate(ease)]
        for bar in bars
    ]


def candidate(place, truth, entries, asked, left_early=None):
    verdict = "inconclusive" if left_early else "ship"
    view = VariantView(name=str(place), verdict=verdict, left_early=left_early, cost=Figure(value=truth[place][1]))
    seen = entries[place][:asked]
    return Candidate(view, {"correctness": Quality(Figure(value=fmean(e.score for e in seen)), by_key(seen))})


def race(truth, entries):
    """Return how many questions each variant is asked."""
    asked = [QUESTIONS] * VARIANTS
    for end in (UNIT * math.ceil(end / UNIT) for end in round_ends(QUESTIONS)):
        field = [candidate(place, truth, entries, end) for place in range(VARIANTS) if asked[place] == QUESTIONS]
        for name, _ in exits(field, make_rule(WANTED, field)):
            asked[int(name)] = end
    return asked


def outcome(truth, entries, asked):
    field = [candidate(at, truth, entries, n, "out" if n < QUESTIONS else None) for at, n in enumerate(asked)]
    made = recommend(field, WANTED)
    scores, prices = zip(*truth, strict=True)
    is_outside = scores[int(made.variant)] < max(scores) - WANTED.margin
    gaps = [(each.view.against_best, scores[at] - scores[int(made.best)]) for at, each in enumerate(field)]
    return {
        "tokens": sum(price * n for price, n in zip(prices, asked, strict=True)) / (QUESTIONS * sum(prices)),
        "outside the margin": is_outside,
        "decided": made.decided,
        "decided and outside": made.decided and is_outside,
        "all intervals hold": all(gap.low <= true <= gap.high for gap, true in gaps if gap.value is not None),
    }


def best_of_twelve(first, others, trials):
    """Return how often some variant passes by its own job's gate, and how often one is recommended."""
    alone = shipped = 0
    for trial in range(trials):
        draw = random.Random(f"{trial} {first} {others}")
        truths = enumerate([first, *[others] * 11])
        field = [gated_candidate(place, [draw.random() < truth for _ in range(50)]) for place, truth in truths]
        alone += any(each.view.verdict == "ship" for each in field)
        shipped += recommend(field, WANTED).variant is not None
    return alone / trials, shipped / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=400)
    trials, missed = parser.parse_args().trials, False
    for kind in (top_k, models, near_ties):
        outcomes = {"full": [], "fast": []}
        for trial in range(trials):
            draw = random.Random(f"{trial} {kind.__name__}")
            entries = answers(draw, truth := kind(draw, draw.uniform(0.75, 0.9)))
            outcomes["full"].append(outcome(truth, entries, [QUESTIONS] * VARIANTS))
            outcomes["fast"].append(outcome(truth, entries, race(truth, entries)))
        for mode, rows in outcomes.items():
            means = {name: fmean(row[name] for row in rows) for name in rows[0]}
            miss = mode == "fast" and (means["tokens"] > MOST_TOKENS or means["outside the margin"] > MOST_OUTSIDE)
            missed |= miss
            shares = "  ".join(f"{name} {share:.1%}" for name, share in means.items())
            print(f"{kind.__name__:10}{mode}  {shares}" + "  MISSED" * miss, flush=True)
    for first, others in ((0.6, 0.6), (0.65, 0.65), (0.85, 0.65)):
        alone, shipped = best_of_twelve(first, others, trials)
        missed |= first < 0.7 and shipped > 0.25
        print(f"one at {first} and 11 at {others}: one passes alone {alone:.1%}, and one ships {shipped:.1%}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
