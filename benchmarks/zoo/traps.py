"""Jobs on which a gate is easily wrong: python -m benchmarks.zoo.traps DATA_FOLDER [--seeds 3]

Each runs for real under the default gate, on XQuAD's questions or against a simulated model. Those that are about
faithfulness use the local judge, and the rest need none.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from leadline.errors import InputError
from tests.simulations import items
from tests.simulations.traps import QUESTIONS, TRAPS, Setting, spring
from tests.standins.model_server import ModelServer


def _outcome(trap, setting):
    try:
        with tempfile.TemporaryDirectory() as folder:
            result = spring(trap, setting, Path(folder))
    except InputError:
        return "refused", []
    return result.verdict, [check.name for check in result.checks if check.outcome != "pass"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", type=int, nargs="*", help="the traps' places in the table, from 0")
    arguments, is_right = parser.parse_args(), True
    found, corpus = items.squad(arguments.data / "xquad" / "xquad.en.json")
    with ModelServer() as model:
        settings = [Setting(items.drawn(found, QUESTIONS, n), corpus, model, n) for n in range(1, arguments.seeds + 1)]
        for place in arguments.only or range(len(TRAPS)):
            trap = TRAPS[place]
            for verdict, held in (_outcome(trap, setting) for setting in settings):
                is_right &= (is_met := verdict in trap.verdicts and trap.held_by in (None, *held))
                print(f"{place} {trap.name} | {verdict} | {', '.join(held)}" + " | WRONG" * (not is_met), flush=True)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
