"""Draws RULER's scores from a profile, with no model, and puts them through fast mode's own rounds."""

from dataclasses import dataclass
from random import Random

import ruler
from leadline.core import stats
from leadline.evaluations.ruler.fast.rounds import run_rounds
from leadline.evaluations.ruler.fast.schedule import make_schedule
from leadline.evaluations.ruler.samples import RulerSample, clusters_of
from ruler.aggregates import FLOOR

TASKS = ruler.SUITES["v1"]
SAMPLES = 100
REFERENCES = {"niah_multivalue": 4, "niah_multiquery": 4, "vt": 5, "cwe": 10, "fwe": 3}
HARD = ("niah_multikey_3", "cwe", "fwe", "qa_1", "qa_2")


@dataclass(frozen=True)
class Profile:
    name: str
    correlation: float
    """Between any two outcomes in one haystack: its questions, or the parts of one answer."""
    hard_share: float
    """Of the points lost, the share that is lost by the five hard tasks alone."""

    def chances(self, score):
        lost = 1 - score / 100
        hard = lost * self.hard_share * len(TASKS) / len(HARD)
        return {task: 1 - lost * (1 - self.hard_share) - hard * (task in HARD) for task in TASKS}


PROFILES = (
    Profile("uniform", correlation=0.2, hard_share=0),
    Profile("five hard tasks, the rest at 100", correlation=0.2, hard_share=1),
    Profile("most near the ceiling, errors in clumps", correlation=0.6, hard_share=0.7),
    # benchmarks.real_server found none on a real model. A beta distribution needs a little.
    Profile("uniform, with the measured correlation", correlation=0.001, hard_share=0),
)


def schedule_for(length, groups=None):
    tasks = [ruler.TASKS[task] for task in TASKS]
    return make_schedule(tasks, [length], SAMPLES, opening=[length], repeated=[length], groups=groups)


def simulate(schedule, profile, score, seed):
    """The figure that a run reports, and how many haystacks of each task it took."""
    random, chances, spread = Random(seed), profile.chances(score), 1 / profile.correlation - 1
    taken = dict.fromkeys(TASKS, 0)

    def answers(haystack):
        task, length, number, indices = haystack
        chance, parts = chances[task], REFERENCES.get(task, 1)
        own = random.betavariate(spread * chance, spread * (1 - chance)) if chance < 1 else 1
        taken[task] += 1
        for index in indices:
            right = sum(random.random() < own for _ in range(parts))
            yield RulerSample(task=task, length=length, index=index, haystack=number, official=right / parts)

    facts = run_rounds(schedule, FLOOR, lambda haystacks: [fact for one in haystacks for fact in answers(one)])
    strata = [clusters_of(fact for fact in facts if fact.task == task) for task in TASKS]
    return stats.stratified(strata, schedule.z_at(facts[0].length, facts)).scaled(100), taken
