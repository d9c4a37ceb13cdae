"""Compares the local judge with and without its adapter: python -m benchmarks.judge.adapter DATA

Each side gets a head of its own, and both judge the same answers, on none of which the adapter was trained.
"""

from benchmarks.judge import data
from benchmarks.judge.accuracy import report_sets
from benchmarks.judge.cache import CachedEncoder, arguments
from benchmarks.judge.fit import fit, judge


def main() -> None:
    options = arguments(__doc__).parse_args()
    cases = {
        "RAGTruth QA": [case for case in data.ragtruth(options.data, "qa") if data.is_held_out(case)],
        "manuals": data.written("manuals.txt"),
        "MEMERAG, English": [case for case in data.memerag(options.data) if case.system == "en"],
    }
    for adapted in (True, False):
        encoder = CachedEncoder(options.cache, adapted=adapted)
        head = fit(cases, encoder)
        print("With the adapter:" if adapted else "Without it:", head)
        judged = {name: judge(listed, head, encoder) for name, listed in cases.items()}
        report_sets(judged | {"all": [each for listed in judged.values() for each in listed]}, head.threshold)


if __name__ == "__main__":
    main()
