"""Real questions, each with the passage and the sentence that answer it."""

import csv
import json
import random
from dataclasses import dataclass, replace
from pathlib import Path

from rag_eval.text.refusals import is_plain_refusal
from rag_eval.text.sentences import split_sentences

EXAMPLES = Path(__file__).parents[2] / "examples"
UNANSWERABLE = 0.1
_PASSAGE_SENTENCES = 5


@dataclass(frozen=True)
class Item:
    question: str
    gold: str | None
    document: str = ""
    start: int = 0
    span: str = ""
    passage: str = ""
    passage_start: int = 0
    sentence: str = ""
    neighbours: tuple[str, ...] = ()
    """The passage's other sentences."""
    recorded: str = ""
    """What a real model replied."""
    earlier: tuple[dict, ...] = ()
    answerable: bool = True


def _item(question, gold, document, text, start, end):
    """Cut a passage of a few sentences around the span. None if it has no other sentence to mistake for the answer."""
    near = max(start - 1500, 0)
    places = [(near + a, near + b) for a, b in split_sentences(text[near : end + 1500])]
    holding = [n for n, (a, b) in enumerate(places) if a < end and start < b]
    if not holding:
        return None
    first = max(holding[0] - random.Random(question).randrange(_PASSAGE_SENTENCES - 1), 0)
    kept = range(first, min(max(first + _PASSAGE_SENTENCES, holding[-1] + 1), len(places)))
    others = [text[slice(*places[n])] for n in kept if n not in holding]
    others = tuple(each for each in others if len(each) > 20 and not (gold and gold.lower() in each.lower()))
    begin, sentence = places[first][0], text[places[holding[0]][0] : places[holding[-1]][1]]
    held = (text[begin : places[kept[-1]][1]], begin, sentence, others)
    return Item(question.strip(), gold, document, start, text[start:end], *held) if others else None


def squad(path):
    """Return the items and the documents of a file in SQuAD's schema."""
    articles = json.loads(path.read_text(encoding="utf-8"))["data"]
    items, corpus = [], {}
    for number, paragraph in enumerate(each for article in articles for each in article["paragraphs"]):
        name, text = f"{number}.txt", paragraph["context"].replace("\ufeff", " ")
        corpus[name] = text
        for asked in paragraph["qas"]:
            gold = asked["answers"][0]["text"].strip()
            if (start := text.find(gold, max(asked["answers"][0]["answer_start"] - 2, 0))) >= 0:
                items.append(_item(asked["question"], gold, name, text, start, start + len(gold)))
    return list(filter(None, items)), corpus


def chroma(folder):
    """These have spans and no gold answers. Only questions with one span are taken."""
    corpus = {path.name: path.read_text(encoding="utf-8") for path in sorted((folder / "corpora").iterdir())}
    items = []
    with (folder / "questions_df.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            name, (span, *more) = f"{row['corpus_id']}.md", json.loads(row["references"])
            if not more:
                items.append(_item(row["question"], None, name, corpus[name], span["start_index"], span["end_index"]))
    return list(filter(None, items)), corpus


def examples():
    corpus = {path.name: path.read_text(encoding="utf-8") for path in sorted((EXAMPLES / "corpus").iterdir())}
    items = [
        _item(row["question"], row["answer"], span["document"], corpus[span["document"]], span["start"], span["end"])
        for row in rows(EXAMPLES / "questions.jsonl")
        if len(row.get("spans", ())) == 1
        for span in row["spans"]
    ]
    return list(filter(None, items)), corpus


def financebench(path, judged):
    """Real models' answers that its authors judged so."""
    chosen = (row for row in rows(path) if row["judged"] == judged)
    return [Item(row["question"], row["reference"], recorded=row["response"]) for row in chosen], {}


def mtrag(path):
    """Real models' answers, in their own words, that people rated fully faithful."""
    chosen = [row for row in rows(path) if row["rating"] == 4 and row["answer"] != row["gold"]]
    return [
        Item(row["question"].strip(), row["gold"], recorded=row["answer"], earlier=tuple(row["history"]))
        for row in chosen
        if not is_plain_refusal(row["gold"]) and not is_plain_refusal(row["answer"])
    ], {}


def drawn(items, size, seed=0):
    """Draw a pool, in which a tenth of the questions with a passage are put without it, as unanswerable."""
    pool = random.Random(seed).sample(items, min(size, len(items)))
    every = round(1 / UNANSWERABLE)
    return [replace(item, answerable=bool(n % every or not item.passage)) for n, item in enumerate(pool)]


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]
