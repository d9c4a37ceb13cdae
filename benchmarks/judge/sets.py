"""Which answers the judge is fitted and measured on. The entailment model is slow, so large sets are sampled."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.judge import data
from benchmarks.judge.data import Case
from benchmarks.judge.planting import plant

# Those of the 37 that invent in at most 5% of all their answers, or in a quarter or more.
_LATER_MODELS = {
    *("gemini-2.0-flash-001", "gemini-2.5-flash", "gpt-4.1-mini-2025-04-14", "o3-mini-high-2025-01-31", "phi-4"),
    *("Qwen2.5-32B-Instruct", "Qwen2.5-0.5B-Instruct", "AI21-Jamba-mini-1.6"),
}
_DESCRIBERS = ("gpt-4-0613", "llama-2-70b-chat")
_SUMMARISERS = ("gpt-4-0613", "mistral-7B-instruct", "llama-2-13b-chat")


def is_drawn(case: Case, share: float) -> bool:
    return random.Random(case.answer.answer).random() < share


def planted(cases: Sequence[Case]) -> Iterator[Case]:
    """Yield one claim of each faithful answer with a fault planted in it."""
    for case in cases:
        chance, claims = random.Random(case.answer.answer + "!"), case.claims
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


def _sample(cases: Sequence[Case], sources: int, systems: Sequence[str]) -> list[Case]:
    """Return these systems' answers for the first few of the sources that the adapter was not trained on."""
    kept = sorted({case.source for case in cases if data.is_held_out(case)})[:sources]
    return [case for case in cases if case.source in kept and case.system in systems]


def later_models(folder: Path) -> list[Case]:
    return [case for case in data.later_models(folder) if case.system in _LATER_MODELS and case.source % 3 < 2]


def languages(folder: Path) -> dict[str, list[Case]]:
    """Return MEMERAG's answers by language. Of German and Hindi, every second one is read."""
    cases = [case for case in data.memerag(folder) if case.source % 2 or case.system not in ("de", "hi")]
    names = {"en": "English", "es": "Spanish", "fr": "French", "de": "German", "hi": "Hindi"}
    return {name: [replace(case, system=name) for case in cases if case.system == code] for code, name in names.items()}


def load(folder: Path) -> dict[str, list[Case]]:
    qa = [case for case in data.ragtruth(folder, "qa") if case.source % 3 < 2]
    return {
        "RAGTruth QA": qa,
        "MTRAG": [case for case in data.mtrag(folder) if random.Random(case.answer.question).random() < 0.4],
        "ExpertQA": [case for case in data.expertqa(folder) if data.is_held_out(case)],
        "later models": later_models(folder),
        "RAGTruth summaries": _sample(data.ragtruth(folder, "summary"), 20, _SUMMARISERS),
        "RAGTruth tables": _sample(data.ragtruth(folder, "data2txt"), 15, _DESCRIBERS),
        "manuals": data.written("manuals.txt"),
        "everyday": data.written("everyday.txt"),
        "planted": list(planted([case for case in qa if is_drawn(case, 0.8)])),
    }
