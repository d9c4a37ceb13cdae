"""The public data sets, as answers with people's labels."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rag_eval.records import Answer, Context


@dataclass(frozen=True)
class Case:
    answer: Answer
    source: int
    faithful: bool
    faults: tuple[tuple[int, int], ...] = ()
    """The stretches of the answer that were marked as unsupported."""


def is_held_out(case: Case) -> bool:
    """A third of the sources had no part in choosing the signals or the rules."""
    return case.source % 3 == 0


def ragtruth(folder: Path, task: str) -> list[Case]:
    cases = []
    for row in _rows(folder / "ragtruth" / f"{task}.jsonl"):
        source, question = row["source"], None
        if task == "qa":
            question, texts = source["question"], re.split(r"passage \d:", source["passages"])[1:]
        else:
            texts = [source]
        for response in row["responses"]:
            faults = tuple((label["start"], label["end"]) for label in response["labels"])
            cases.append(Case(_answer(response["response"], texts, question), row["source_id"], not faults, faults))
    return cases


def wice(folder: Path) -> list[Case]:
    """A claim that is only partly supported is not faithful."""
    return [
        Case(_answer(row["claim"], ["\n".join(row["evidence"])]), number, row["label"] == "supported")
        for number, row in enumerate(_rows(folder / "wice_dev.jsonl"))
    ]


def expertqa(folder: Path) -> list[Case]:
    """Each claim with the passages that it cites, where their text is given. Only complete support is faithful."""
    cases = []
    for number, row in enumerate(_rows(folder / "expertqa.jsonl")):
        for claim in row["claims"]:
            cited = [re.fullmatch(r"\[(\d+)\] \S+\s+(\S.*)", each, re.DOTALL) for each in claim["evidence"]]
            if cited and all(cited) and claim["support"] in ("Complete", "Partial", "Incomplete"):
                contexts = [Context(id=each[1], text=each[2]) for each in cited if each]
                answer = Answer(id="", question=row["question"], answer=claim["claim_string"], contexts=contexts)
                cases.append(Case(answer, number, claim["support"] == "Complete"))
    return cases


def _answer(text: str, texts: list[str], question: str | None = None) -> Answer:
    contexts = [Context(id=str(number), text=each.strip()) for number, each in enumerate(texts, 1)]
    return Answer(id="", question=question, answer=text, contexts=contexts)


def _rows(path: Path) -> Iterator[Any]:
    return (json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line)
