"""Retrieval is scored and compared with no model, no stub answer and nothing turned off."""

import pytest

import leadline
from tests.leadline.evaluations.rag.test_findings import CORPUS, FACTS, ROWS

RAG = {"dataset": ROWS, "corpus": CORPUS, "metrics": ["spans"]}
OF_RETRIEVAL = {"span_recall", "span_precision", "hit_rate", "mrr", "ndcg"}


def search(question):
    return [FACTS[int(question.split()[3])]]


def test_the_built_in_pipeline_is_compared_without_a_model():
    job = {"rag": RAG | {"pipeline": {"retriever": "bm25", "chunk_size": 300}}}
    result = leadline.evaluate(job | {"variants": {"grid": {"rag.pipeline.top_k": [1, 3]}}}, progress=False)
    made = result.job.recommendation
    assert (result.verdict, made.metric, made.cheapest) == ("ship", "span_recall", "context")
    assert "1" in made.variant and [check.name for check in result.job.checks] == ["span_recall"]


def test_a_finding_names_the_top_k_that_would_reach_the_gold():
    rows = [
        row | {"question": f"Which depot closes, says {'abcdefghijklmnopqrstuvwx'[n]}?"} for n, row in enumerate(ROWS)
    ]
    corpus = {"all.md": " ".join(FACTS)}
    rows = [row | {"spans": [{"document": "all.md", "text": fact}]} for row, fact in zip(rows, FACTS, strict=True)]
    pipeline = {"retriever": "bm25", "chunk_size": 300, "overlap": 0, "top_k": 1}
    result = leadline.evaluate({"rag": RAG | {"dataset": rows, "corpus": corpus, "pipeline": pipeline}}, progress=False)
    assert (result.verdict, set(result.metrics), result.job.findings[0].kind) == ("fix", OF_RETRIEVAL, "ranked_low")
    assert "A `top_k` of 4 would reach the gold for 12 of them." in result.job.advice[0]


def test_a_function_may_return_only_passages_and_the_sets_warnings_are_given_once():
    first = leadline.evaluate({"rag": RAG}, system=search, progress=False)
    assert (first.verdict, set(first.metrics), first.metrics["span_recall"].value) == ("ship", OF_RETRIEVAL, 1)
    again = leadline.evaluate({"rag": RAG}, system=lambda q: {"contexts": search(q)}, baseline=first, progress=False)
    assert again.verdict == "ship" and "intervals are wide" in str(first.job.warnings)
    assert again.job.warnings == [] and "intervals are wide" in str(again.job.rag.read)


@pytest.mark.parametrize(
    ("metrics", "system", "said"),
    [
        (["spans"], lambda q: ("Soon.", search(q)) if " 0 " in q else search(q), "gave only passages"),
        (["citations"], search, "set `rag.metrics: [spans]`"),
    ],
)
def test_missing_replies_never_pass_for_good_ones(metrics, system, said):
    result = leadline.evaluate({"rag": RAG | {"metrics": metrics}}, system=system, progress=False)
    assert result.verdict == "inconclusive" and said in result.job.problems[0].message
