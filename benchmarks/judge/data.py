"""The public data sets, as labelled answers of whole systems."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from rag_eval.judges.base import Judgement
from rag_eval.judges.claims import Statement
from rag_eval.judges.exchange import Exchange
from rag_eval.judges.local import LocalJudge
from rag_eval.records import Answer, Context
from rag_eval.text.sentences import split_sentences

# In RAGTruth's QA answers that have a fault, people marked this share of the sentences.
_FAULTY_SHARE = 0.33


@dataclass(frozen=True)
class Case:
    answer: Answer
    source: int
    faithful: bool
    faults: tuple[tuple[int, int], ...] | None = None
    """The stretches of the answer that were marked as unsupported, where the labels say."""
    system: str | None = None
    """The system that wrote it, if a real one did."""
    share: float = 1
    """Its share of supported sentences by the labels, or an estimate of it where they are of whole answers."""
    planted: str | None = None
    """The kind of fault that was planted in it."""

    @cached_property
    def claims(self) -> list[Statement]:
        return claims_of(self.answer)


class Judged(NamedTuple):
    case: Case
    judgement: Judgement

    @property
    def faithfulness(self) -> float:
        return self.judgement.scores["faithfulness"]


def claims_of(said: Answer) -> list[Statement]:
    """Return the claims that the local judge would check. A refusal has none."""
    return LocalJudge().sentences(Exchange(said)).claims


def has_fault(case: Case, claim: Statement) -> bool | None:
    """Return None where the label says only that some claim has one."""
    if case.faithful or case.faults is None:
        return False if case.faithful else None
    return any(min(end, claim.end) - max(start, claim.start) > 2 for start, end in case.faults)


def is_held_out(case: Case) -> bool:
    """A third of the sources are kept for measuring. The adapter was trained on none of them."""
    return case.source % 3 == 0


def _marked(said: Answer, source: int, faults: tuple[tuple[int, int], ...], system: str) -> Case:
    sentences = split_sentences(said.answer)
    faulty = sum(any(min(end, last) - max(start, first) > 2 for start, end in faults) for first, last in sentences)
    return Case(said, source, not faults, faults, system, 1 - faulty / max(len(sentences), 1))


def ragtruth(folder: Path, task: str) -> list[Case]:
    cases = []
    for row in _rows(folder / "ragtruth" / f"{task}.jsonl"):
        source, question = row["source"], None
        if task == "qa":
            question, texts = source["question"], re.split(r"passage \d:", source["passages"])[1:]
        else:
            texts = [source if task == "summary" else json.dumps(source)]
        for response in row["responses"]:
            faults = tuple((label["start"], label["end"]) for label in response["labels"])
            said = answer(response["response"], texts, question)
            cases.append(_marked(said, row["source_id"], faults, response["model"]))
    return cases


def later_models(folder: Path) -> list[Case]:
    """Return 37 later models' answers to RAGTruth's questions, model-labelled as wholes."""
    asked = {case.source: case.answer for case in ragtruth(folder, "qa")}
    return [
        Case(
            asked[source].model_copy(update={"answer": row["response"]}),
            source,
            row["consistent"],
            system=row["model"],
            share=1 if row["consistent"] else 1 - _FAULTY_SHARE,
        )
        for row in _rows(folder / "ragtruth" / "qa_later_models.jsonl")
        if (source := int(row["source_id"])) in asked
    ]


def mtrag(folder: Path) -> list[Case]:
    """A turn is faithful at a median rating of 3 or more, out of 4, and the rating stands in for its share."""
    return [
        Case(
            answer(row["answer"], list(map(_text, row["contexts"])), row["question"], row["history"]),
            int(row["id"][:8], 16),
            row["rating"] >= 3,
            system=row["id"].split("-", 2)[2],
            share=(row["rating"] - 1) / 3,
        )
        for row in _rows(folder / "mtrag.jsonl")
    ]


def wice(folder: Path) -> list[Case]:
    """A claim that is only partly supported is not faithful."""
    return [
        Case(answer(row["claim"], ["\n".join(row["evidence"])]), number, row["label"] == "supported")
        for number, row in enumerate(_rows(folder / "wice_dev.jsonl"))
    ]


def fool_me_twice(folder: Path) -> list[Case]:
    """Return claims that people wrote to be hard, from dataset/dev.jsonl of google-research/fool-me-twice."""
    return [
        Case(answer(row["text"], [" ".join(map(_text, row["gold_evidence"]))]), number, row["label"] == "SUPPORTS")
        for number, row in enumerate(_rows(folder / "fm2_dev.jsonl"))
    ]


def expertqa_claims(folder: Path) -> list[Case]:
    """Each claim with the passages that it cites, where their text is given. Only complete support is faithful."""
    cases = []
    for number, row in enumerate(_rows(folder / "expertqa.jsonl")):
        for claim in row["claims"]:
            cited = [re.fullmatch(r"\[(\d+)\] \S+\s+(\S.*)", each, re.DOTALL) for each in claim["evidence"]]
            if cited and all(cited) and claim["support"] in ("Complete", "Partial", "Incomplete"):
                contexts = [Context(id=each[1], text=each[2]) for each in cited if each]
                single = Answer(id="", question=row["question"], answer=claim["claim_string"], contexts=contexts)
                cases.append(Case(single, number, claim["support"] == "Complete", system=row["system"]))
    return cases


def expertqa(folder: Path) -> list[Case]:
    """Return those claims joined into their answers again."""
    cases = []
    for source, group in groupby(expertqa_claims(folder), lambda case: case.source):
        claims, text, faults = list(group), "", []
        for claim in claims:
            faults += [] if claim.faithful else [(len(text), len(text) + len(claim.answer.answer))]
            text += f"{claim.answer.answer}\n\n"
        contexts = {context.id: context for claim in claims for context in claim.answer.contexts}
        said = claims[0].answer.model_copy(update={"answer": text, "contexts": list(contexts.values())})
        cases.append(Case(said, source, not faults, tuple(faults), claims[0].system, 1 - len(faults) / len(claims)))
    return cases


def memerag(folder: Path) -> list[Case]:
    """Return answers in five languages, each language as one system. Its licence allows measuring, and no fitting."""
    return [
        Case(
            answer(row["answer"], list(map(_text, row["contexts"])), row["question"]),
            number,
            row["people"] == 1,
            system=row["id"][:2],
            share=row["people"],
        )
        for number, row in enumerate(_rows(folder / "memerag.jsonl"))
    ]


def written(name: str) -> list[Case]:
    """Return the model-written answers of a file that lies beside this one. A topic is one source."""
    cases = []
    for source, topic in enumerate(Path(__file__).with_name(name).read_text("utf-8").split("\n\n")[1:]):
        context, question, *answers = (line[2:].replace("\\n", "\n") for line in topic.splitlines())
        signs = (line[0] for line in topic.splitlines()[2:])
        for text, sign in zip(answers, signs, strict=True):
            said = answer(text, [context], question)
            cases.append(Case(said, source, sign == "+", () if sign == "+" else ((0, len(text)),)))
    return cases


def answer(text: str, texts: list[str], question: str | None = None, history: Sequence[Any] = ()) -> Answer:
    contexts = [Context(id=str(number), text=each.strip()) for number, each in enumerate(texts, 1)]
    return Answer(id="", question=question, answer=text, contexts=contexts, history=list(history))


def _text(context: Any) -> str:
    return context if isinstance(context, str) else "\n".join(filter(None, (context.get("title"), context["text"])))


def _rows(path: Path) -> Iterator[Any]:
    return (json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line)
