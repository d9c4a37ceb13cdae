"""Reads BEIR's relevance judgements, which stand in a file beside its queries."""

from pathlib import Path

from rag_eval.errors import DataError
from rag_eval.reading.rows import read_rows
from rag_eval.records import Corpus, Question, Span

_USUAL = ("qrels/test.tsv", "qrels/dev.tsv", "qrels.tsv", "qrels/train.tsv")


def with_qrels(questions: list[Question], queries: Path, corpus: Corpus, notes: list[str]) -> list[Question]:
    """Keep the queries that are judged, each with its relevant documents, whole, as its spans."""
    file = next((queries.parent / name for name in _USUAL if (queries.parent / name).is_file()), None)
    if file is None or not corpus:
        lacking = "its corpus" if file else "qrels/test.tsv beside it, and `leadline dataset import`"
        notes.append(f"BEIR's queries have no gold of their own; to score retrieval, it needs {lacking}")
        return questions
    spans: dict[str, list[Span]] = {}
    absent = []
    for row in read_rows(file):
        query, name, score = (str(row.fields.get(key, "")).strip() for key in ("query_id", "corpus_id", "score"))
        if not (query and name and score.lstrip("-").isdecimal()):
            raise DataError(f"{row.place}: expected a query-id, a corpus-id and a whole score, under those names")
        if int(score) > 0 and name not in corpus:
            absent.append(name)
        elif int(score) > 0 and corpus[name].strip():
            spans.setdefault(query, []).append(Span(document=name, start=0, end=len(corpus[name]), text=corpus[name]))
    judged = [
        question.model_copy(update={"spans": spans[question.id]}) for question in questions if question.id in spans
    ]
    if len(absent) > sum(map(len, spans.values())):
        raise DataError(f"{file}: the corpus lacks most of the documents that it judges, such as '{absent[0]}'")
    if absent:
        notes.append(f"{len(absent):,} judgements are left out, as the corpus has no document such as '{absent[0]}'")
    if not judged:
        raise DataError(f"{file}: it judges none of the queries in {queries.name}")
    notes.append(f"the gold is from {file}, which judges {len(judged):,} of the {len(questions):,} queries")
    return judged
