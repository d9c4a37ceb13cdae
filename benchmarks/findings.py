"""Whether a job's first finding names a planted cause, and whether healthy jobs have none.

python -m benchmarks.findings DATA_FOLDER [--seed N] [--only CAUSE]

Each run draws 16 papers of deepset's COVID-QA, with five of its annotators' questions on each. The app searches them
with BM25 and takes the top 10 chunks. Its reader is scripted: it gives the gold answer if a passage holds all of it,
but for a slip in 3% of the answers, and otherwise refuses or repeats the first passage's opening. No model is loaded.
Each cause is planted in a draw of its own, and judged both alone and against that draw's healthy run.
"""

import argparse
import json
import random
import sys
from collections import Counter
from pathlib import Path

import leadline
from rag_eval.retrieval.pipeline import PipelineSettings, Retriever
from rag_eval.text.word_match import terms

PAPERS, QUESTIONS_EACH, HEALTHY = 16, 5, 20
REFUSAL, WRONG = "I could not find that in the documents.", "Seventeen purple teapots."


def read_papers(folder):
    papers = {}
    for paper in json.loads((folder / "covidqa/covidqa_ccby.json").read_text())["data"]:
        [part] = paper["paragraphs"]
        text, name, rows = part["context"], f"{part['document_id']}.txt", []
        for each in part["qas"]:
            gold = each["answers"][0]["text"].strip()
            start = text.find(gold, max(each["answers"][0]["answer_start"] - 2, 0))
            span = {"document": name, "start": start, "end": start + len(gold), "text": gold}
            rows += [{"id": f"q{each['id']}", "question": each["question"], "answer": gold, "spans": [span]}] * (
                start >= 0
            )
        if len(rows) >= QUESTIONS_EACH:
            papers[name] = text, rows
    return papers


class App:
    def __init__(self, papers, seed):
        draw = random.Random(seed)
        self.names = draw.sample(sorted(papers), PAPERS)
        self.corpus = {name: papers[name][0] for name in self.names}
        self.rows = [dict(row) for name in self.names for row in draw.sample(papers[name][1], QUESTIONS_EACH)]
        for row in self.rows:
            row["tags"] = [draw.choice(["web", "mobile", "email", "phone", "kiosk"])]
        self.indexed, self.settings = dict(self.corpus), {"retriever": "bm25", "top_k": 10, "chunk_size": 1000}
        self.refuses = self.breaks = 0
        self.slips = lambda row: 0.03

    def run(self, seed, baseline=None):
        retriever, rows = Retriever(self.indexed, PipelineSettings(**self.settings)), {r["id"]: r for r in self.rows}

        def answer(question, id):
            row, luck = rows[id], random.Random(f"{seed} {id}")
            if luck.random() < self.breaks:
                return {"answer": REFUSAL, "steps": [{"name": "search", "query": question, "error": "timed out"}]}
            found = retriever.retrieve(question)
            if not any(row["answer"] in each.text for each in found):
                reply = luck.choice([REFUSAL, found[0].text[:40]])
            elif luck.random() < self.refuses:
                reply = REFUSAL
            else:
                reply = WRONG if luck.random() < self.slips(row) else row["answer"]
            return {"answer": reply, "contexts": [{"text": each.text, "document": each.document} for each in found]}

        job = {"rag": {"dataset": self.rows, "corpus": self.corpus, "metrics": ["spans"]}}
        return leadline.evaluate(job, system=answer, baseline=baseline, progress=False)


# Each of these plants its cause, and returns the kind and the strata that a right finding names.
def dropped_files(app):
    for name in app.names[:2]:
        del app.indexed[name]
    return "never_retrieved", [f"document:{name}" for name in sorted(app.names[:2])]


def small_top_k(app):
    app.settings["top_k"] = 1
    return "ranked_low", []


def tiny_chunks(app):
    app.settings["chunk_size"] = 100
    return "split", []


def stale_version(app):
    for row in app.rows[: len(app.rows) // 2]:
        name, gold = row["spans"][0]["document"], row["answer"]
        app.indexed[name] = app.indexed[name].replace(gold, gold.replace(max(gold.split(), key=len), "formerly"))
    return "outdated", []


def prompt_that_refuses(app):
    app.refuses = 0.35
    return "refused", []


def failing_tool(app):
    app.breaks = 0.25
    return "tool_failed", []


def weak_reader(app):
    app.slips = lambda row: 0.35
    return "misread", []


def one_bad_topic(app):
    counts = Counter(term for row in app.rows for term in sorted(terms(row["question"])))
    topic = min(counts, key=lambda term: abs(counts[term] - 10))
    app.slips = lambda row: 0.9 if topic in terms(row["question"]) else 0.03
    return "misread", [f"topic:{topic}"]


def one_bad_tag(app):
    app.slips = lambda row: 0.8 if "kiosk" in row["tags"] else 0.03
    return "misread", ["tag:kiosk"]


def not_in_the_corpus(app):
    for name in app.names[:4]:
        del app.indexed[name], app.corpus[name]
    return "not_in_corpus", []


CAUSES = [dropped_files, small_top_k, tiny_chunks, stale_version, prompt_that_refuses, failing_tool, weak_reader]
CAUSES += [one_bad_topic, one_bad_tag, not_in_the_corpus]


def is_right(findings, kind, where):
    """A topic may be named by any word that begins with its stem."""
    if not findings or findings[0].kind != kind or len(findings[0].where) != len(where):
        return False
    return all(found.startswith(wanted) for found, wanted in zip(findings[0].where, where, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=[cause.__name__ for cause in CAUSES])
    arguments = parser.parse_args()
    papers, right, quiet = read_papers(arguments.data), Counter(), 0
    for number in range(HEALTHY):
        app, cause = App(papers, seed := arguments.seed + number), CAUSES[number] if number < len(CAUSES) else None
        if arguments.only and arguments.only != getattr(cause, "__name__", None):
            continue
        for row in app.rows[: 4 * QUESTIONS_EACH] if cause is not_in_the_corpus else ():
            # A span cannot point outside the corpus.
            del row["spans"]
        healthy = app.run(seed)
        quiet += not healthy.job.findings
        for finding in healthy.job.findings[:1]:
            print(f"healthy draw {seed}, {healthy.verdict}: {finding.message}")
        if cause:
            wanted = cause(app)
            for way, baseline in (("alone", None), ("against a baseline", healthy)):
                found = app.run(-seed, baseline).job.findings
                right[way] += (is_named := is_right(found, *wanted))
                said = found[0].message if found else "no finding"
                print(f"{'right' if is_named else 'WRONG'}: {cause.__name__}, {way}: {said}", flush=True)
    if arguments.only:
        return 0
    print(*(f"First finding right, {way}: {count} of {len(CAUSES)}" for way, count in right.items()), sep="\n")
    print(f"Healthy runs with no finding: {quiet} of {HEALTHY}")
    return int(min(right.values()) < 8 or quiet < HEALTHY - 1)


if __name__ == "__main__":
    sys.exit(main())
