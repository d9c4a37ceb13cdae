"""Runs the benchmarks, each in a process of its own: python -m benchmarks [NAME ...] [--data DIR] [--nltk-data DIR]

Those that need outside data run only when its folder is given. A module of this folder that is not listed here is
run with no arguments.
"""

import argparse
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
DATA, NLTK = "--data", "--nltk-data"
# The arguments of each run. DATA and NLTK stand for those folders.
RUNS = {
    "conversations": [[DATA]],
    "audit": [[DATA], [DATA, "--judge", "words"]],
    "findings": [[DATA]],
    "generation": [["--every", "20"]],
    "harness": [[NLTK]],
    "harness_agreement": [[NLTK]],
    "judge.accuracy": [[DATA]],
    "judge.cost": [[DATA]],
    "judge.llm": [[DATA]],
    "judge.planted": [[DATA]],
    "judge.padding": [[DATA]],
    "judge.speed": [[DATA]],
    "long_answers": [[], ["--traces"]],
    "pressure": [["paused"], ["jobs"], ["limit"], ["passing"], ["batch"], ["idle"]],
    "retrieval": [[DATA]],
    "scale": [["questions"], ["corpus"], ["length"]],
    "service": [["status"], ["burst"], ["workers"], ["resume"]],
    "correctness": [[DATA]],
    "zoo.traps": [[DATA]],
    "zoo.verdicts": [[DATA]],
    # This needs a model server.
    "real_server": [],
    # These write the judge's weights, so they are run only by hand.
    "judge.train": [],
    "roles.fit": [],
}
TAKE_DATA_IF_GIVEN = {"citations", "roles.accuracy"}


def names():
    scripts = [path for path in sorted(HERE.rglob("[a-z]*.py")) if '__name__ == "__main__"' in path.read_text()]
    return [".".join(path.relative_to(HERE).with_suffix("").parts) for path in scripts]


def run(name, folders):
    """The outcome of each of a benchmark's runs."""
    usual = [[DATA]] if name in TAKE_DATA_IF_GIVEN and folders[DATA] else [[]]
    for arguments in RUNS.get(name, usual):
        if lacking := [word for word in arguments if word in folders and not folders[word]]:
            yield name, f"skipped: it needs {lacking[0]}"
            continue
        command = ["-m", f"benchmarks.{name}", *(str(folders.get(word, word)) for word in arguments)]
        print(f"\n== python {' '.join(command)}", flush=True)
        code = subprocess.run([sys.executable, *command], cwd=HERE.parent, check=False).returncode
        label = " ".join([name, *(word for word in arguments if word not in folders)])
        yield label, "FAILED, or missed a target" if code else "ok"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(names())}")
    parser.add_argument(DATA, type=Path, help="the folder of public data sets")
    parser.add_argument(NLTK, type=Path, help="a folder that holds tokenizers/punkt_tab")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - set(names())):
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(names())}")
    given = {DATA: arguments.data, NLTK: arguments.nltk_data}
    for option, folder in given.items():
        if folder and not folder.is_dir():
            parser.error(f"{option}: {folder} is not a folder")
    folders = {option: folder and folder.resolve() for option, folder in given.items()}
    outcomes = [outcome for name in arguments.names or names() for outcome in run(name, folders)]
    print("", *(f"{label:28}{outcome}" for label, outcome in outcomes), sep="\n")
    return int(any(outcome.startswith("FAILED") for _, outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
