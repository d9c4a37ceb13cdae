"""Span recall of the built-in pipeline's settings on COVID-QA, and the speed of reading and checking.

python -m benchmarks.retrieval DATA_FOLDER [--cache FILE] [--only recall|locating|speed]

`recall` takes the papers as one corpus, for chunks of 400 to 1,600 characters and the top 1, 5 and 20. Its 95%
intervals are by a bootstrap over papers. `locating` strips BM25's top 5 of document and offset, and recases them,
reflows them or adds a heading.
"""

import argparse
import itertools
import random
import sqlite3
import statistics
import time
from pathlib import Path

from rag_eval.reading.answers import parse_answer
from rag_eval.reading.checking import check_set, repair_set
from rag_eval.reading.questions import read_questions
from rag_eval.records import Context, Question, Span
from rag_eval.retrieval.gold import Retrieved
from rag_eval.retrieval.pipeline import PipelineSettings, Retriever

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEPTHS = (1, 5, 20)
# Reranking costs a second or two for each question, so it is compared on every tenth.
ROWS = [
    *(({"retriever": "bm25", "chunk_size": size}, 1) for size in (400, 800, 1600)),
    ({"retriever": "dense"}, 1),
    ({"retriever": "hybrid"}, 1),
    ({"retriever": "hybrid"}, 10),
    ({"retriever": "hybrid", "reranker": RERANKER}, 10),
]
CHANGES = {
    "as it is": str,
    "in lower case, on one line": lambda text: " ".join(text.lower().split()),
    "under an added heading": lambda text: f"Collection: research papers | Language: English\n{text}",
}


class FileCache:
    def __init__(self, path):
        self.database = sqlite3.connect(path)
        self.database.execute("create table if not exists vectors (key text primary key, vector blob)")

    def get_many(self, keys):
        return dict(self.database.execute(f"select * from vectors where key in ({','.join('?' * len(keys))})", keys))

    def put_many(self, items):
        with self.database:
            self.database.executemany("insert or replace into vectors values (?, ?)", items.items())


def mean_with_margin(values, papers):
    """The margin is of a 95% interval, by a bootstrap over papers."""
    groups = {}
    for value, paper in zip(values, papers, strict=True):
        groups.setdefault(paper, []).append(value)
    totals, rng = [(sum(group), len(group)) for group in groups.values()], random.Random(0)
    draws = (rng.choices(totals, k=len(totals)) for _ in range(1000))
    spread = statistics.stdev(sum(total for total, _ in draw) / sum(n for _, n in draw) for draw in draws)
    return f"{statistics.fmean(values):.3f} ± {1.96 * spread:.3f}"


def covidqa(data):
    loaded = read_questions(data / "covidqa" / "covidqa_ccby.json")
    return repair_set(loaded.questions, loaded.corpus).questions, loaded.corpus


def recall(data, cache):
    questions, corpus = covidqa(data)
    print("| Retriever | Chunk | Questions | Recall, top 1 | Top 5 | Top 20 | Precision, top 5 | MRR, top 5 |")
    print("|---" * 8 + "|")
    for given, step in ROWS:
        settings, asked = PipelineSettings(**given), questions[::step]
        retriever = Retriever(corpus, settings, cache)
        found = [(question, retriever.retrieve(question.question, max(DEPTHS))) for question in asked]
        scores = {
            k: [Retrieved(question, contexts[:k], corpus).scores() for question, contexts in found] for k in DEPTHS
        }
        papers = [question.spans[0].document for question in asked]
        cells = [settings.retriever + (", reranked" if settings.reranker else ""), settings.chunk_size, len(asked)]
        cells += [mean_with_margin([score["span_recall"] for score in scores[k]], papers) for k in DEPTHS]
        cells += [f"{statistics.fmean(score[name] for score in scores[5]):.3f}" for name in ("span_precision", "mrr")]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def locating(data):
    """How often chunks with no document or offset get the recall that they have with them."""
    questions, corpus = covidqa(data)
    retriever = Retriever(corpus, PipelineSettings(retriever="bm25"))
    found = [(question, retriever.retrieve(question.question)) for question in questions[::3]]
    truths = [Retrieved(question, contexts, corpus).scores()["span_recall"] for question, contexts in found]
    print(f"| Chunk text, {len(found)} questions | Corpus | Scored | Recall within 0.02 | ms of CPU |\n{'|---' * 5}|")
    for (name, change), given in itertools.product(CHANGES.items(), (corpus, None)):
        began = time.process_time()
        scores = [
            Retrieved(question, [Context(id=c.id, text=change(c.text)) for c in contexts], given).scores()
            for question, contexts in found
        ]
        each = 1000 * (time.process_time() - began) / len(found)
        right = [abs(s["span_recall"] - truth) <= 0.02 for s, truth in zip(scores, truths, strict=True) if s]
        print(f"| {name} | {'yes' if given else 'no'} | {len(right)} | {sum(right)} | {each:.0f} |", flush=True)


def speed(data):
    papers = list(covidqa(data)[1].values())
    corpus = {f"{n}.txt": f"{n}\n{papers[n % len(papers)]}" for n in range(5000)}
    questions = [
        Question(
            id=name,
            question=f"What does paper {name} find?",
            spans=[Span(document=name, start=900, end=1100, text=text[900:1100])],
        )
        for name, text in corpus.items()
    ]
    began = time.process_time()
    check_set(questions, corpus)
    size = sum(map(len, corpus.values())) / 1e6
    print(f"check_set: 5,000 questions and {size:.0f}M characters in {time.process_time() - began:.2f} s of CPU")
    contexts = [{"id": str(n), "text": papers[n][:1000], "document": f"{n}.txt", "start": 0} for n in range(5)]
    row = {"id": "a", "question": "Why?", "answer": "Because [1].", "contexts": contexts, "latency_ms": 900}
    parse_answer(row)
    began = time.process_time()
    for _ in range(5000):
        parse_answer(row)
    print(f"parse_answer: {5000 / (time.process_time() - began):,.0f} a second, at 5 contexts of 1,000 characters")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", default=":memory:", help="a file in which to keep embeddings between runs")
    parser.add_argument("--only", choices=["recall", "locating", "speed"])
    options = parser.parse_args()
    if options.only in (None, "speed"):
        speed(options.data)
    if options.only in (None, "locating"):
        locating(options.data)
    if options.only in (None, "recall"):
        recall(options.data, FileCache(options.cache))
