"""How often an audit's interval covers the true share of faithful answers: python -m benchmarks.audit DATA

A judge scores a sample of ragtruth/qa_later_models.jsonl once. Each trial then draws a fifth of a job's answers
at random, and that file's labels stand for the auditor.
"""

import random
import sys
from statistics import fmean

from benchmarks.judge.baselines import word_overlap
from benchmarks.judge.cache import CachedEncoder, arguments
from benchmarks.judge.fit import judge
from benchmarks.judge.sets import later_models
from leadline.core import stats
from rag_eval.judges.local.fitted import SHIPPED

SHARE = 0.2
TARGET_COVERAGE = 0.93
SIZES = (50, 100, 200, 500)


def trial(job, rng):
    """The figures of one job: from the judge alone, from the labels alone, and corrected."""
    drawn = set(rng.sample(range(len(job)), round(SHARE * len(job))))
    samples = [(at, score, label if at in drawn else None) for at, (score, label) in enumerate(job)]
    return stats.mean(score for score, _ in job), stats.mean(job[at][1] for at in drawn), stats.corrected(samples)


def report(name, trials, truth):
    """Print a row, and tell whether it meets the targets."""
    covered = [fmean(each.low <= truth <= each.high for each in kind) for kind in zip(*trials, strict=True)]
    widths = [fmean(each.high - each.low for each in kind) for kind in zip(*trials, strict=True)]
    wider = sum(ours.high - ours.low > alone.high - alone.low + 1e-9 for _, alone, ours in trials)
    bias = fmean(ours.value for *_, ours in trials) - truth
    cells = [*(f"{share:.1%}" for share in covered), f"{widths[1]:.3f}", f"{widths[2]:.3f}", wider, f"{bias:+.3f}"]
    print("", name, *cells, "", sep=" | ")
    return covered[2] >= TARGET_COVERAGE and not wider


def main():
    parser = arguments(__doc__)
    parser.add_argument("--judge", choices=("local", "words"), default="local", help="`words` is a poor one, for free")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    cases, rng = later_models(options.data), random.Random(1)
    if options.judge == "local":
        judged = judge(cases, SHIPPED, CachedEncoder(options.cache))
        pool = [(each.faithfulness, float(each.case.faithful)) for each in judged]
    else:
        pool = [(1 - word_overlap(case.answer)[1], float(case.faithful)) for case in cases]
    truth = fmean(label for _, label in pool)
    print(f"{len(pool)} answers, {truth:.1%} faithful; the judge's figure is {fmean(score for score, _ in pool):.3f}")
    print(" | Job | Covered: judge | labels | corrected | Width: labels | corrected | Trials wider | Bias |")
    met = [report("these answers", [trial(pool, rng) for _ in range(options.trials)], truth)]
    for size in SIZES:
        trials = [trial(rng.choices(pool, k=size), rng) for _ in range(options.trials)]
        met.append(report(f"{size:,} resampled", trials, truth))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
