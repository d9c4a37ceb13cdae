"""How well refusals and claims are told apart: python -m benchmarks.roles.accuracy [DATA_FOLDER].

held_out.jsonl and development.jsonl are model-written and model-labelled, by writers that saw neither the code nor
training/. Choose thresholds on the second, and fit nothing to the first. With a folder, the real answers in it are
measured too.
"""

import hashlib
import json
import random
import sys
import time
import zlib
from pathlib import Path

from rag_eval.judges.exchange import Exchange
from rag_eval.judges.local.roles import RefusalReader, read_roles
from rag_eval.judges.words import WORDS
from rag_eval.records import Answer, Context

READERS = {"A job": read_roles, "A monitor": RefusalReader().sentences, "With no model": WORDS.sentences}
REAL_ANSWERS = 60


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]


def exchange(question, reply, passages=()):
    contexts = [Context(id=str(number), text=text) for number, text in enumerate(passages, 1)]
    return Exchange(Answer(id="a", question=question, answer=reply, contexts=contexts))


def show_refusals(exchanges, labels):
    for name, read in READERS.items():
        found = [(label, read(each).refused) for each, label in zip(exchanges, labels, strict=True)]
        seen, false, refusals = found.count((True, True)), found.count((False, True)), sum(labels)
        print(f"  {name}: {seen} of {refusals} refusals, and {false} of {len(labels) - refusals} other answers")


def show_written(name):
    """A claim is set aside when nothing that is checked lies within it."""
    replies = rows(Path(__file__).with_name(f"{name}.jsonl"))
    exchanges = [
        exchange(row["question"], " ".join(text for _, text in row["sentences"]), row["contexts"]) for row in replies
    ]
    print(f"{name}.jsonl")
    show_refusals(exchanges, [row["refusal"] for row in replies])
    checked = {"claim": [], "refusal": [], "aside": []}
    for row, each in zip(replies, exchanges, strict=True):
        claims, start = read_roles(each).claims, 0
        for role, text in row["sentences"]:
            checked[role].append(any(claim.start < start + len(text) and start < claim.end for claim in claims))
            start += len(text) + 1
    for role, found in checked.items():
        print(
            f"  Of {len(found)} sentences labelled {role}, {sum(found)} are checked and {found.count(False)} set aside"
        )


def show_real(folder):
    finance = rows(folder / "financebench.jsonl")
    for name, half in (("that guided the design", 1), ("that did not", 0)):
        own = [row for row in finance if hashlib.sha256(row["question"].encode()).digest()[0] % 2 == half]
        print(f"FinanceBench, the half {name}")
        exchanges = [exchange(row["question"], row["response"]) for row in own]
        show_refusals(exchanges, [row["judged"] == "Refusal" for row in own])
    for name, exchanges in real_answers(folder, for_fitting=False).items():
        started = time.process_time()
        refusals = sum(READERS["A monitor"](each).refused for each in exchanges)
        speed = len(exchanges) / (time.process_time() - started)
        print(f"{name}: a monitor reads {speed:.0f} a second; {refusals} of {len(exchanges)} refuse")
        show_set_aside(random.Random(1).sample(exchanges, REAL_ANSWERS))


def real_answers(folder, for_fitting):
    """Return the answers to the half of the questions that fitting may read, or to the other half."""
    ragtruth = [(row["source"], each) for row in rows(folder / "ragtruth" / "qa.jsonl") for each in row["responses"]]
    real = {
        "RAGTruth": [exchange(source["question"], each["response"], [source["passages"]]) for source, each in ragtruth],
        "ExpertQA": [exchange(row["question"], row["answer_string"]) for row in rows(folder / "expertqa.jsonl")],
    }
    return {
        name: [each for each in exchanges if zlib.crc32(each.question.encode()) % 2 == for_fitting]
        for name, exchanges in real.items()
    }


def show_set_aside(exchanges):
    """Nobody has labelled these sentences' roles, so they are shown for reading. Headings are left out."""
    pairs = (pair for each in exchanges for pair in zip(each.statements, read_roles(each).sentences, strict=True))
    roles = [(statement.words, sentence.role) for statement, sentence in pairs if statement.kind != "lead"]
    set_aside = [f"    {role}: {text}" for text, role in roles if role != "claim"]
    print(f"  {len(set_aside)} of {len(roles)} statements are set aside", *set_aside, sep="\n")


if __name__ == "__main__":
    show_written("development")
    show_written("held_out")
    if len(sys.argv) > 1:
        show_real(Path(sys.argv[1]))
