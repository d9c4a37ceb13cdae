"""Which answers the judge is fitted and measured on. The entailment model is slow, so large sets are sampled."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.judge import data
from benchmarks.judge.data import Case
from benchmarks.judge.planting import plant
from tests.judging import split_claims

# Those of the 37 that invent in at most 5% of all their answers, or in a quarter or more.
_LATER_MODELS = {
    *("gemini-2.0-flash-001", "gemini-2.5-flash", "gpt-4.1-mini-2025-04-14", "o3-mini-high-2025-01-31", "phi-4"),
    *("Qwen2.5-32B-Instruct", "Qwen2.5-0.5B-Instruct", "AI21-Jamba-mini-1.6"),
}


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
                case,
                answer=case.answer.model_copy(update={"answer": text}),
                faithful=False,
                faults=None,
                system=None,
                planted=kind,
            )


def _first_sources(cases: Sequence[Case], count: int) -> list[Case]:
    """Return every system's answers for the first few of the sources that the adapter was not trained on."""
    kept = sorted({case.source for case in cases if data.is_held_out(case)})[:count]
    return [case for case in cases if case.source in kept]


def load(folder: Path) -> dict[str, list[Case]]:
    qa = [case for case in data.ragtruth(folder, "qa") if case.source % 3 < 2]
    later = [case for case in data.later_models(folder) if case.system in _LATER_MODELS]
    return {
        "RAGTruth QA": qa,
        "RAGTruth summaries": _first_sources(data.ragtruth(folder, "summary"), 18),
        "RAGTruth tables": _first_sources(data.ragtruth(folder, "data2txt"), 12),
        "MTRAG": [case for case in data.mtrag(folder) if random.Random(case.answer.question).random() < 0.4],
        "ExpertQA": [case for case in data.expertqa(folder) if data.is_held_out(case)],
        "later models": [case for case in later if case.source % 3 < 2],
        "manuals": data.written("manuals.txt"),
        "everyday": data.written("everyday.txt"),
        "planted": list(planted([case for case in qa if is_drawn(case, 0.8)])),
    }


WEIGHTS = {"RAGTruth QA": 1.0, "ExpertQA": 0.15, "manuals": 1.0, "everyday": 0.6}
"""What one label counts for in the head's fit. ExpertQA's are noisy.

The later models' labels state no licence, so the head is not fitted on them.
"""
