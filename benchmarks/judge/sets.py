"""Which answers the judge is fitted and measured on. The entailment model is slow, so large sets are sampled."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.judge import data
from benchmarks.judge.catalogue import catalogue
from benchmarks.judge.data import Case
from benchmarks.judge.planting import plant
from rag_eval.judges.local.roles import split_claims


def is_drawn(case: Case, share: float) -> bool:
    return random.Random(case.answer.answer).random() < share


def planted(cases: Sequence[Case]) -> Iterator[Case]:
    """Yield one claim of each faithful answer with a fault planted in it."""
    for case in cases:
        chance, claims = random.Random(case.answer.answer + "!"), split_claims(case.answer)
        context = " ".join(each.text or "" for each in case.answer.contexts)
        others = [claim.text for claim in claims]
        edits = [
            (kind, replace(claim, text=text))
            for claim in claims
            for kind, text in plant(claim.text, others, context, chance).items()
        ]
        if case.faithful and edits:
            kind = chance.choice(sorted({kind for kind, _ in edits}))
            claim = chance.choice([claim for each, claim in edits if each == kind])
            text = f"{claim.lead}:\n- {claim.text}" if claim.lead else claim.text
            yield replace(
                case, answer=case.answer.model_copy(update={"answer": text}), faithful=False, faults=None, planted=kind
            )


def load(folder: Path) -> dict[str, list[Case]]:
    later, qa = data.later_models(folder), data.ragtruth(folder, "qa")
    summaries = [case for case in data.ragtruth(folder, "summary") if is_drawn(case, 0.25 if case.faithful else 0.5)]
    return {
        "later models": later,
        "RAGTruth QA": qa,
        "MTRAG": data.mtrag(folder),
        "RAGTruth summaries": summaries,
        "RAGTruth data to text": [case for case in data.ragtruth(folder, "data2txt") if is_drawn(case, 0.12)],
        "WiCE": data.wice(folder),
        "everyday": data.everyday(),
        "catalogue": list(catalogue(250)),
        "planted": list(planted([case for case in later + qa + summaries if is_drawn(case, 0.4)])),
    }


WEIGHTS = {
    "later models": 1.0,
    "RAGTruth QA": 1.0,
    "MTRAG": 0.5,
    "RAGTruth summaries": 0.7,
    "RAGTruth data to text": 0.5,
    "WiCE": 0.3,
    "everyday": 1.0,
    "catalogue": 0.5,
    "planted": 0.1,
}
"""What one label counts for in the fit. Planted faults are many, and some leave a claim true."""
