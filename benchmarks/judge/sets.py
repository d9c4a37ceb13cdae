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

# All that invent in at most 5% or at least 25% of their answers, and two between.
_LATER_MODELS = {
    *("gemini-2.0-flash-001", "gemini-2.5-flash", "gpt-4.1-mini-2025-04-14", "o3-mini-high-2025-01-31", "phi-4"),
    *("Qwen2.5-32B-Instruct", "Qwen2.5-0.5B-Instruct", "AI21-Jamba-mini-1.6", "gpt-4o-2024-11-20"),
    "Llama-3.1-8B-Instruct",
}
_RAGTRUTH_MODELS = ("gpt-4-0613", "mistral-7B-instruct", "llama-2-13b-chat")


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


def load(folder: Path) -> dict[str, list[Case]]:
    qa = data.ragtruth(folder, "qa")
    summaries = [case for case in data.ragtruth(folder, "summary") if case.source % 3 == 0]
    tables = [case for case in data.ragtruth(folder, "data2txt") if case.source % 3 == 0]
    return {
        "RAGTruth QA": qa,
        "ExpertQA": [case for case in data.expertqa(folder) if case.source % 3 == 0],
        "manuals": data.written("manuals.txt"),
        "everyday": data.written("everyday.txt"),
        "later models": [case for case in data.later_models(folder) if case.system in _LATER_MODELS],
        "MTRAG": [case for case in data.mtrag(folder) if case.source % 2 == 0],
        "RAGTruth summaries": [case for case in summaries if case.system in _RAGTRUTH_MODELS],
        "RAGTruth data to text": [case for case in tables if case.system in _RAGTRUTH_MODELS[:2]],
        "catalogue": list(catalogue(100)),
        "planted": list(planted([case for case in qa + summaries if is_drawn(case, 0.8)])),
    }


WEIGHTS = {
    "RAGTruth QA": 1.0,
    "ExpertQA": 0.15,
    "MTRAG": 0.5,
    "RAGTruth summaries": 0.7,
    "RAGTruth data to text": 0.5,
    "manuals": 1.0,
    "everyday": 0.6,
    "catalogue": 0.5,
    "planted": 0.3,
}
"""What one label counts for in the head's fit. The later models' labels state no licence, and are left out."""
