"""What `mode: fast` saves, and whether it stays right: python -m benchmarks.fast [--trials 200]

Seeded scores, drawn from model profiles, go through the rounds and the estimator that a job uses. The tokens are
those of real prompts under a prefix cache that forgets nothing. They are set against all 13 tasks at 100 samples each,
under the same cache. The second part holds a fast run against such a full run, of a model that differs from it on
5% of the samples, and further by its drop.

It fails only if a promise is broken: that at most 5% of runs are decided wrongly, even exactly on the threshold, where
it runs three times the trials; and that 95% of intervals hold the truth. The savings are reported as they are.
"""

import argparse
import sys
from collections import Counter
from itertools import accumulate
from random import Random
from statistics import fmean, quantiles

import ruler
from leadline.core import stats
from leadline.evaluations.ruler.fast.paired import sharpen
from leadline.evaluations.ruler.fast.rounds import run_rounds
from leadline.evaluations.ruler.samples import RulerSample, by_task
from ruler.aggregates import FLOOR
from ruler.tokenizer import load_tokenizer
from tests.simulations.fast import PROFILES, SAMPLES, TASKS, schedule_for, simulate
from tests.standins.model_server import MODEL, PrefixCache

OFFSETS = (-15, -10, -5, 0, 5, 10, 14)
LIMIT, DISAGREE = 5, 0.05
DROPS = (0, LIMIT, 15)
ON_THE_THRESHOLD = 3


def simulate_drop(schedule, score, drop, seed):
    """The drop that a run reports against a full baseline, its score, and how many samples of each task it took."""
    random, (length,) = Random(seed), schedule.repeated
    old = {
        task: [
            RulerSample(task=task, length=length, index=n, official=random.random() < score / 100)
            for n in range(SAMPLES)
        ]
        for task in TASKS
    }
    keeps, gains = 1 - (DISAGREE / 2 + drop / 100) / (score / 100), DISAGREE / 2 / (1 - score / 100)

    def answer(haystack):
        earlier = old[haystack.task][haystack.number]
        return earlier.model_copy(update={"official": float(random.random() < (keeps if earlier.official else gains))})

    def figures(facts):
        change, new = sharpen(old, by_task(facts, length), schedule.z_at(length, facts))
        return change.scaled(-1), new

    def is_open(facts):
        loss, new = figures(facts)
        return loss.low <= LIMIT < loss.high or (loss.high <= LIMIT and new.low <= FLOOR < new.high)

    facts = run_rounds(schedule, FLOOR, lambda haystacks: list(map(answer, haystacks)), is_open)
    return *figures(facts), Counter(fact.task for fact in facts)


def computed_tokens(schedule, length):
    """For the whole suite; and for each task's first n haystacks, or samples, with no credit for what tasks share."""
    tokenizer, options = load_tokenizer(MODEL), ruler.Options()
    whole, whole_cache, running, canonical = 0, PrefixCache(), {}, {}

    def costs(cache, groups):
        return [
            sum(round(each.prompt_tokens * (1 - cache.share_seen(each.text))) for each in group) for group in groups
        ]

    for name in TASKS:
        task, each = ruler.TASKS[name], schedule.questions[length][name]
        groups = [[ruler.make_sample(task, length, index, tokenizer, options)] for index in range(SAMPLES)]
        whole += sum(costs(whole_cache, groups))
        running[name] = canonical[name] = list(accumulate(costs(PrefixCache(), groups), initial=0))
        if each > 1:
            numbers = range(schedule.haystacks(length, name))
            groups = [ruler.make_group(task, length, number, each, tokenizer, options) for number in numbers]
            running[name] = list(accumulate(costs(PrefixCache(), groups), initial=0))
    return whole, running, canonical


def savings(taken, whole, running):
    """How many times fewer tokens the runs computed: on average, and at the 90th percentile of their cost."""
    spent = [sum(running[task][count] for task, count in run.items()) for run in taken]
    return {"ratio": whole / fmean(spent), "slow": whole / quantiles(spent, n=10)[-1]}


def accuracy(figures, line, truth):
    over, under = fmean(f.low > line for f in figures), fmean(f.high <= line for f in figures)
    # On the line itself, deciding at all is wrong.
    wrong = over * (truth <= line) + under * (truth >= line)
    return {
        "decided": over + under,
        "wrong": wrong,
        "coverage": fmean(f.low <= truth <= f.high for f in figures),
        "bias": fmean(f.value for f in figures) - truth,
    }


def measure(schedule, profile, offset, trials, *tokens):
    runs = [simulate(schedule, profile, FLOOR + offset, f"{profile.name} {offset} {n}") for n in range(trials)]
    figures, taken = zip(*runs, strict=True)
    row = savings(taken, *tokens) | accuracy(figures, FLOOR, FLOOR + offset)
    # A value above the line ships even undecided.
    return row | ({"wrong": fmean(f.value > FLOOR for f in figures)} if offset < 0 else {})


def measure_drop(schedule, score, drop, trials, *tokens):
    runs = [simulate_drop(schedule, score, drop, f"{score} {drop} {n}") for n in range(trials)]
    losses, scores, taken = zip(*runs, strict=True)
    row = savings(taken, *tokens) | accuracy(losses, LIMIT, drop)
    return row | {"coverage": min(row["coverage"], accuracy(scores, FLOOR, score - drop)["coverage"])}


def report(label, row, trials):
    """Print a row, and return whether it breaks a promise. A share of so few trials is itself uncertain."""
    miss = row["wrong"] > 0.05 or stats.mean(n < row["coverage"] * trials for n in range(trials)).high < 0.95
    shares = "  ".join(f"{name} {row[name]:6.1%}" for name in ("decided", "wrong", "coverage"))
    saved = f"{row['ratio']:4.1f} times fewer ({row['slow']:4.1f} at the 90th percentile)"
    print(f"  {label}  {saved}  {shares}  bias {row['bias']:+.2f}" + "  BROKEN" * bool(miss), flush=True)
    return bool(miss)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--length", type=int, default=32768)
    arguments = parser.parse_args()
    length, trials, missed = arguments.length, arguments.trials, 0
    schedule, paired = schedule_for(length), schedule_for(length, {(length, task): 1 for task in TASKS})
    whole, running, canonical = computed_tokens(schedule, length)
    print(f"rounds of {schedule.rounds} haystacks, z {schedule.z}; the whole suite computes {whole:,} tokens")
    for profile in PROFILES:
        print(profile.name)
        for offset in OFFSETS:
            runs = trials * (1 if offset else ON_THE_THRESHOLD)
            missed += report(f"{FLOOR + offset:.1f}", measure(schedule, profile, offset, runs, whole, running), runs)
    for score in (95, 90):
        print(f"against a baseline of {score}, by its drop")
        for drop in DROPS:
            runs = trials * (ON_THE_THRESHOLD if drop == LIMIT else 1)
            missed += report(f"{drop:4}", measure_drop(paired, score, drop, runs, whole, canonical), runs)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
