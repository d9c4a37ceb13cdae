"""False alarms and delays of the rules on latency, cost, repeats, relevance and own checks.

`python -m benchmarks.drift_traffic` runs seeded, simulated answers through the code that monitors use.
"""

import argparse
import math
import random
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median

from leadline.monitors.evaluate import Detector
from leadline.monitors.spec import MonitorSettings
from leadline.monitors.traffic import Recent
from rag_eval.citations.report import build_report
from rag_eval.records import Answer, Usage
from tests.simulations.drift import GIVE_UP, PER, WARM_UP

SETTINGS = MonitorSettings.model_validate({"checks": [{"name": "own_check", "require": "x"}]})
A_MONITOR = 20_000
"""Most false alarms come from an unlucky baseline, so many short lives tell more than one long one."""
_STRATA = [(f"query_length:{length}", f"tag:{tag}") for length in range(3) for tag in range(20)]
_ANSWERED = build_report([], [])
_LOAD_LASTS, _A_DAY = 100, 5000


@dataclass(frozen=True)
class Traffic:
    """Healthy by default. Latency is log-normal, times a load that wanders and a daily cycle."""

    seconds: float = 2
    cost: float = 0.01
    repeated: float = 0.1
    irrelevant: float = 0.1
    failing: float = 0.025


FAULTS = {
    "slow_rate": ("Latency trebles", {"seconds": 6}),
    "costly_rate": ("Cost trebles", {"cost": 0.03}),
    "repeat_rate": ("One answer for all questions", {"repeated": 1}),
    "answer_relevance": ("No answer is relevant", {"irrelevant": 1}),
    "own_check": ("20% fail", {"failing": 0.2}),
}


class Stream:
    def __init__(self, seed: str) -> None:
        self.rng, self.detector, self.recent = random.Random(seed), Detector(), Recent()
        self.position, self.load, self.phase = 0, self.rng.gauss(), self.rng.uniform(0, math.tau)
        self.detector.follow(SETTINGS.metrics.values(), SETTINGS.rules)

    def alerts(self, answers: int, traffic: Traffic) -> Iterator[tuple[str, str]]:
        """Yield the metric and the severity of each alert that fires."""
        rng, rules = self.rng, dict(SETTINGS.rules)
        for _ in range(answers):
            self.position += 1
            errors = self.recent.measure(self._answer(traffic), _ANSWERED, rules)
            errors["own_check"] = (rng.random() < traffic.failing, 1)
            if rng.random() < SETTINGS.sample_rate:
                errors["answer_relevance"] = (rng.random() < traffic.irrelevant, 1)
            changes = self.detector.observe(self.position, errors, rng.choice(_STRATA))
            yield from ((metric, change.severity) for metric, _, change in changes if change.firing)

    def _answer(self, traffic: Traffic) -> Answer:
        rng, kept = self.rng, 1 - 1 / _LOAD_LASTS
        self.load = kept * self.load + math.sqrt(1 - kept**2) * rng.gauss()
        slowness = (
            0.5 * rng.gauss() + 0.15 * self.load + 0.15 * math.sin(self.phase + math.tau * self.position / _A_DAY)
        )
        return Answer(
            id="",
            question=str(self.position),
            answer="The stock reply" if rng.random() < traffic.repeated else str(self.position),
            latency_ms=1000 * traffic.seconds * math.exp(slowness),
            usage=Usage(cost=traffic.cost * math.exp(0.5 * rng.gauss())),
        )


def delay(metric: str, run: int) -> float:
    """Return the answers from the start of a fault to its `critical`."""
    stream = Stream(f"{metric} {run}")
    list(stream.alerts(WARM_UP, Traffic()))
    is_found = (metric, "critical") in stream.alerts(GIVE_UP, replace(Traffic(), **FAULTS[metric][1]))
    return stream.position - WARM_UP if is_found else math.inf


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=int, default=5 * PER, help="healthy answers in all")
    parser.add_argument("--runs", type=int, default=21, help="faults of each kind")
    parser.add_argument("--seed", default="healthy")
    options = parser.parse_args()
    streams = (Stream(f"{options.seed} {first}") for first in range(0, options.answers, A_MONITOR))
    false = Counter(alert for stream in streams for alert in stream.alerts(A_MONITOR, Traffic()))
    scale = PER / options.answers
    print("| Rate | False criticals | False warnings | Fault | Answers to `critical` |")
    for metric, (fault, _) in FAULTS.items():
        found = median(delay(metric, run) for run in range(options.runs))
        rates = f"{false[metric, 'critical'] * scale:.1f} | {false[metric, 'warning'] * scale:.1f}"
        print(f"| `{metric}` | {rates} | {fault} | {found:.0f} |", flush=True)
    return 0 if sum(false[metric, "critical"] for metric in FAULTS) * scale < 1 else 1


if __name__ == "__main__":
    sys.exit(main())
