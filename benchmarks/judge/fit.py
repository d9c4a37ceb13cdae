"""Fits the local judge's weights on RAGTruth's QA answers: python -m benchmarks.judge.fit DATA"""

import argparse
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path

from sklearn.linear_model import LogisticRegression

from benchmarks.judge.cache import CachedEntailment
from benchmarks.judge.data import Case, ragtruth
from benchmarks.judge.planting import plant
from rag_eval.judges.claims import Statement, split_claims
from rag_eval.judges.local import DEFAULT_MODEL
from rag_eval.judges.local.evidence import Sources
from rag_eval.judges.local.fitted import Weights
from rag_eval.judges.local.signals import Entails, read

_ADDITION = ("new_share", "new_count", "new_number", "doubt")
_CONFLICT = ("more_new", "new_name", "moved_number", "negation", "doubt")
# At this weight planted conflicts are a few in a hundred claims; real ones are rarer still.
_PLANTED_WEIGHT = 0.15
# Chosen so that clean answers keep a mean faithfulness of about 0.95.
_THRESHOLD = 0.75


@dataclass(frozen=True)
class Example:
    signals: dict[str, float]
    supported: bool
    source: int
    planted: str | None = None


def examples(cases: Sequence[Case], entails: Entails) -> Iterator[Example]:
    """Every claim with its label, and one claim of each faithful answer with faults planted in it."""
    for case in cases:
        answer, claims = case.answer, split_claims(case.answer)
        labelled: list[tuple[Statement, bool, str | None]] = [
            (claim, all(min(end, claim.end) - max(start, claim.start) <= 2 for start, end in case.faults), None)
            for claim in claims
        ]
        if case.faithful and claims:
            chance = random.Random(answer.answer)
            edits = plant(chance.choice(claims).text, " ".join(each.text or "" for each in answer.contexts), chance)
            labelled += [(Statement(text, 0, 0), False, kind) for kind, text in edits.items()]
        sources = Sources(answer.contexts)
        for claim, supported, kind in labelled:
            if reading := read(claim, answer.question or "", sources, entails):
                yield Example(reading.signals, supported, case.source, kind)


def fit(rows: Sequence[Example]) -> Weights:
    """Additions are learnt from people's labels, and conflicts from planted faults among supported claims."""
    faults = {
        "addition": _logistic(_ADDITION, [row for row in rows if not row.planted]),
        "conflict": _logistic(_CONFLICT, [row for row in rows if row.planted or row.supported]),
    }
    return Weights(model=DEFAULT_MODEL, threshold=_THRESHOLD, faults=faults)


def _logistic(names: Sequence[str], rows: Sequence[Example]) -> dict[str, float]:
    model = LogisticRegression(C=10, max_iter=500).fit(
        [[row.signals[name] for name in names] for row in rows],
        [not row.supported for row in rows],
        sample_weight=[_PLANTED_WEIGHT if row.planted else 1 for row in rows],
    )
    weights = zip(["bias", *names], [*model.intercept_, *model.coef_[0]], strict=True)
    return {name: round(float(weight), 2) for name, weight in weights}


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--cache", type=Path, default=Path(".leadline/entailment.jsonl"))
    return parser


def main() -> None:
    options = arguments(__doc__).parse_args()
    entails = partial(CachedEntailment(options.cache), DEFAULT_MODEL)
    fitted = fit(list(examples(ragtruth(options.data, "qa"), entails))).model_dump_json(indent=2)
    Path(str(files("rag_eval.judges.local") / "weights.json")).write_text(fitted + "\n")
    print(fitted)


if __name__ == "__main__":
    main()
