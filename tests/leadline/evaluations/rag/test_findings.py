"""Findings name a planted cause with its count and examples, and say nothing where there is none."""

import random

import pytest

import leadline
from leadline.reports.terminal import to_short_text
from rag_eval.causes import find_gap
from rag_eval.findings import Outcome, find_gatherings, find_topics
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer, Context, Question, Span
from rag_eval.score import score

FACTS = [f"The depot number {n} of the northern line closes after {100 + n} days." for n in range(24)]
CORPUS = {f"{n}.md": " ".join(FACTS[n::6]) for n in range(6)}
ROWS = [
    {"id": f"q{n}", "question": f"When does depot {n} close?", "answer": f"{100 + n} days"}
    | {"spans": [{"document": f"{n % 6}.md", "text": fact}]}
    for n, fact in enumerate(FACTS)
]


def run(missing=(), refused=(), wrong=(), baseline=None):
    def app(question, id):
        n = int(id[1:])
        names = [name for name in (f"{n % 6}.md", f"{(n + 1) % 6}.md") if name not in missing]
        is_known = f"{n % 6}.md" in names and n not in refused
        reply = "Never." if n in wrong else f"{100 + n} days" if is_known else "I don't know."
        return reply, [{"document": name, "text": CORPUS[name]} for name in names]

    job = {"rag": {"dataset": ROWS, "corpus": CORPUS, "metrics": ["spans"]}}
    return leadline.evaluate(job, system=app, baseline=baseline, progress=False)


@pytest.fixture(scope="module")
def healthy():
    return run(wrong=[1])


def test_a_healthy_job_has_no_finding_and_is_broken_down_by_document(healthy):
    assert (healthy.verdict, healthy.job.findings, healthy.job.advice) == ("ship", [], [])
    assert healthy.job.rag.strata["document"]["1.md"]["correctness"].value == 0.75


def test_documents_that_left_the_index_are_named_and_the_examples_got_worse(healthy):
    job = (result := run(missing=["2.md", "4.md"], wrong=[1], baseline=healthy)).job
    [first] = job.findings
    assert (first.kind, first.where, first.count) == ("never_retrieved", ["document:2.md", "document:4.md"], 8)
    assert job.advice[0].startswith("2.md, 4.md are no longer retrieved") and "q2, q4, q8" in job.advice[0]
    with pytest.raises(AssertionError) as report:
        result.assert_ships()
    assert "the gold went from rank 1 to none; 2 became 1; lost 2.md" in str(report.value)
    assert "q1 (" not in str(report.value) and "q1," not in to_short_text(job, [])


@pytest.mark.parametrize(("others", "kind"), [(4, "never_retrieved"), (0, "ranked_low")])
def test_many_documents_with_one_question_each_are_named_only_if_the_rest_turn_up_often(others, kind):
    corpus = {f"{n}.md": fact for n, fact in enumerate(FACTS)}
    rows = [row | {"spans": [{"document": f"{n}.md", "text": FACTS[n]}]} for n, row in enumerate(ROWS)]

    def search(question, id):
        return [FACTS[(min(int(id[1:]), 11) + step) % 12] for step in range(others + 1)]

    job = {"rag": {"dataset": rows, "corpus": corpus, "metrics": ["spans"]}}
    [found] = leadline.evaluate(job, system=search, progress=False).job.findings
    assert (found.kind, found.count) == (kind, 12)


def test_refusing_is_told_from_misreading():
    job = run(refused=range(7), wrong=[20, 21, 22]).job
    assert [(each.kind, each.count) for each in job.findings] == [("refused", 7), ("misread", 3)]


@pytest.mark.parametrize(
    ("passages", "steps", "gap"),
    [
        ([FACTS[0]], None, None),
        ([CORPUS["1.md"]], None, "ranked_low"),
        ([FACTS[0][:40]], None, "split"),
        ([CORPUS["0.md"].replace("100 days", "90 days")], None, "outdated"),
        ([], None, "nothing_retrieved"),
        ([CORPUS["1.md"]], [{"name": "search", "error": "down"}], "tool_failed"),
        ([CORPUS["1.md"]], [{"name": "search", "results": [{"id": "1", "text": FACTS[0]}]}], "dropped"),
    ],
)
@pytest.mark.parametrize("gold", [FACTS[0], "100 days"])
def test_what_kept_the_gold_from_the_model(passages, steps, gap, gold):
    if gap == "split" and gold != FACTS[0]:
        passages = [FACTS[0][: FACTS[0].index(" days")]]
    span = Span(document="0.md", start=(at := FACTS[0].index(gold)), end=at + len(gold), text=gold)
    contexts = [Context(id="1", text=text) for text in passages]
    question = Question(id="q", question="When?", answer="100 days", spans=[span])
    case = Case(question, Answer(id="q", answer="Never.", contexts=contexts, steps=steps), CORPUS)
    assert find_gap(case, score([case], [METRICS["span_recall"]])[0]) == gap


def test_a_bad_topic_is_found_without_tags():
    questions = [f"How are {'refunds' if n % 2 else 'my refund'} paid in case {n}?" for n in range(8)]
    questions += [f"How are parcels sent in case {n}?" for n in range(40)]
    outcomes = [Outcome(f"q{n}", n, n < 7 or n == 20, topics) for n, topics in enumerate(find_topics(questions))]
    [(finding, _)] = find_gatherings(outcomes)
    assert finding.where in (["topic:paid"], ["topic:refund"])
    assert "7 of the 8 answers" in finding.message and "against 1 of the other 40" in finding.message


def test_many_strata_give_no_finding_by_chance_nor_does_one_conversation():
    draw = random.Random(0)

    def outcomes():
        return [
            Outcome("q", n, draw.random() < 0.2, [f"tag:{t}" for t in draw.sample(range(60), 4)]) for n in range(99)
        ]

    assert sum(any(find_gatherings(outcomes())) for _ in range(100)) <= 3
    turns = [Outcome("q", "one", True, ["tag:a"])] * 20 + [Outcome("q", n, False, []) for n in range(50)]
    assert not any(find_gatherings(turns))
