"""Reads the answers of two public data sets whose citations are known."""

from collections.abc import Iterator
from pathlib import Path

from rag_eval.records import Answer, Context
from tests.simulations.items import rows


def expertqa(folder: Path) -> Iterator[Answer]:
    """Each listed source is a context, with the text that the claims give as its evidence."""
    for number, row in enumerate(rows(folder / "expertqa.jsonl")):
        texts = {}
        for evidence in (evidence for claim in row["claims"] for evidence in claim["evidence"]):
            heading, _, text = evidence.partition("\n\n")
            texts.setdefault(heading.strip(), {})[text] = None
        contexts = [
            Context(id=source[1 : source.index("]")], text="\n".join(texts.get(source.strip(), ())) or None)
            for source in row["attribution"]
        ]
        yield Answer(id=str(number), question=row["question"], answer=row["answer_string"], contexts=contexts)


def quotesum(folder: Path) -> Iterator[Answer]:
    for row in rows(folder / "quotesum_dev.jsonl"):
        numbers = [n for n in range(1, 9) if row[f"source{n}"]]
        contexts = [Context(id=str(n), text=row[f"source{n}"], title=row[f"title{n}"]) for n in numbers]
        yield Answer(id=row["unique_id"], question=row["question"], answer=row["summary"], contexts=contexts)
