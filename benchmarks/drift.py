"""How often the default rules cry wolf, and how soon they catch a real fault: `python -m benchmarks.drift`.

Simulated answers go through the detector that monitors use. Every run is seeded, so the figures repeat.
"""

import argparse
import sys

from tests.simulations.drift import HEALTHY, PER, TRAFFIC, delays, false_alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=int, default=5 * PER, help="healthy answers for each kind of traffic")
    parser.add_argument("--runs", type=int, default=151, help="jumps of each size")
    options = parser.parse_args()
    scale, met = PER / options.answers, True
    print("| Citations in an answer | False criticals | False warnings | To 5% | To 10% | Resolved |")
    for name in TRAFFIC:
        false = false_alarms(name, options.answers)
        (slow, _), (fast, cleared) = delays(name, options.runs, 0.05), delays(name, options.runs, 0.1)
        rates = f"{false['critical'] * scale:.1f} | {false['warning'] * scale:.1f}"
        print(f"| {name} | {rates} | {slow:.0f} | {fast:.0f} | {cleared:.0f} |", flush=True)
        met &= false["critical"] * scale < 1 and slow <= 300 and fast <= 100
    every = false_alarms("1 citation", options.answers, others=True)
    print(f"With every default rule fed: {every['critical'] * scale:.1f} false criticals in {PER:,} answers.")
    hidden, _ = delays("1 citation", options.runs // 4, HEALTHY, tag_rate=0.15)
    print(f"One tag in 20 at 15%, with the mean at 1.7%: critical after {hidden:.0f} answers.")
    for rate in (0.015, 0.02):
        near = false_alarms("1 citation", options.answers // 2, rate)
        print(f"At a true {rate:.1%}: {2 * near['critical'] * scale:.1f} criticals in {PER:,} answers.")
    return 0 if met and every["critical"] * scale < 1 else 1


if __name__ == "__main__":
    sys.exit(main())
