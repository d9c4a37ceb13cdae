import json

import pytest

from leadline.errors import InputError
from leadline.evaluations.rag.questions import read_domain_set
from leadline.evaluations.rag.spec import RagSpec
from rag_eval.citations.plausibility import FROM_MARKERS
from tests.driving import run_job


def written(tmp_path, *rows):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return str(tmp_path / "rows.jsonl")


@pytest.mark.parametrize("as_dataset_too", [True, False])
def test_a_reply_is_never_marked_against_itself(tmp_path, as_dataset_too):
    path = written(tmp_path, {"question": "Why?", "answer": "Because."})
    domain = read_domain_set(RagSpec(answers=path, dataset=path if as_dataset_too else None))
    assert (domain.questions[0].answer, domain.answers[0].answer) == (None, "Because.")


def test_a_ragas_file_keeps_its_gold_answers(tmp_path):
    row = {"user_input": "Why?", "response": "Because.", "reference": "Gravity.", "retrieved_contexts": ["Gravity."]}
    domain = read_domain_set(RagSpec(answers=written(tmp_path, row)))
    assert (domain.questions[0].answer, domain.answers[0].answer) == ("Gravity.", "Because.")


def test_production_answers_may_repeat_a_question(tmp_path):
    rows = [{"id": key, "question": "Why?", "answer": key, "contexts": ["x"]} for key in "ab"]
    assert [answer.answer for answer in read_domain_set(RagSpec(answers=written(tmp_path, *rows))).answers] == [
        "a",
        "b",
    ]


def test_answers_with_no_questions_need_a_dataset(tmp_path):
    with pytest.raises(InputError, match=r"give rag\.dataset"):
        read_domain_set(RagSpec(answers=written(tmp_path, {"id": "a", "answer": "Because."})))


@pytest.mark.parametrize(
    ("span", "named"),
    [
        ({"document": "a.txt", "start": 0, "end": 4, "text": "Cats"}, "question 'q2', span 1: 'Cats' is not in a.txt"),
        ({"document": "a.txt", "start": "first", "text": "Dogs"}, "line 2: span 1: start"),
    ],
)
def test_one_wrong_span_in_recorded_answers_is_named(tmp_path, span, named):
    (tmp_path / "a.txt").write_text("Dogs ride free.")
    right = {"document": "a.txt", "start": 0, "end": 4, "text": "Dogs"}
    rows = [
        {"id": key, "question": f"{key}?", "response": "Dogs.", "spans": [each]}
        for key, each in (("q1", right), ("q2", span))
    ]
    with pytest.raises(InputError, match=named):
        read_domain_set(RagSpec(answers=written(tmp_path, *rows), corpus=str(tmp_path / "a.txt")))


@pytest.mark.parametrize(
    ("row", "gold"),
    [
        ({"answer": "<think>Hm.</think>Dogs", "context": "Dogs ride free."}, None),
        ({"answer": "Dogs", "context": "Dogs ride free."}, None),
        ({"answer": "Dogs", "references": ["https://example.com/a"]}, None),
        ({"response": "Dogs", "reference": "Dogs"}, "Dogs"),
        ({"answer": "Dogs", "metadata": {"ground_truth": "Dogs"}}, "Dogs"),
    ],
)
def test_gold_comes_from_a_field_of_its_own(tmp_path, row, gold):
    [question] = read_domain_set(RagSpec(answers=written(tmp_path, {"question": "Who?"} | row))).questions
    assert (question.answer, question.spans) == (gold, [])


def test_one_mapping_serves_both_files(tmp_path):
    (tmp_path / "set.csv").write_text("id,ask,answer\n1,Who?,Dogs\n")
    answers = written(tmp_path, {"runs": [{"id": "1", "out": {"text": "Cats [1]."}, "hits": [{"body": "Dogs."}]}]})
    fields = {"rows": "$.runs", "question": "ask", "answer": "$.out.text", "contexts": "$.hits[*].body"}
    files = {"dataset": str(tmp_path / "set.csv"), "answers": answers}
    domain = read_domain_set(RagSpec(**files, fields=fields))
    assert (domain.questions[0].answer, domain.answers[0].contexts[0].text) == ("Dogs", "Dogs.")
    assert "answer from $.out.text" in domain.read[1]
    with pytest.raises(InputError, match=r"fields.contexts: no row has \$.hit\b"):
        read_domain_set(RagSpec(**files, fields=fields | {"contexts": "$.hit"}))


def test_a_job_withholds_misread_citations_until_the_marker_is_declared(tmp_path, service):
    rows = [{"question": f"When, {n}?", "answer": "At 07:40 <<1>>. Cats <<4>>.", "contexts": ["07:40"]} for n in "abcd"]
    rows += [{"question": "Why?", "answer": "Ahoy, ask the purser!", "contexts": []}]
    rag = {"answers": written(tmp_path, *rows), "metrics": ["citations"], "refusals": ["Ahoy, ask the purser"]}
    result = run_job(service, {"rag": rag})
    assert {check.outcome for check in result.checks if check.name in FROM_MARKERS} == {"unmeasured"}
    assert result.rag.metrics["uncited_rate"].value is None and "--marker '<<{id}>>'" in result.problems[0].message
    assert result.rag.read[0].startswith("rag.answers: Read as a table: question from question")
    metrics = run_job(service, {"rag": rag | {"marker": "<<{id}>>"}}).rag.metrics
    assert (metrics["citation_miss_rate"].value, metrics["abstention_rate"].value) == (0.5, 0.2)


def test_a_job_that_is_too_small_gives_its_size_once(tmp_path, service):
    rows = [{"question": f"When, {n}?", "answer": "At noon [1].", "contexts": ["At noon."]} for n in range(5)]
    result = run_job(service, {"rag": {"answers": written(tmp_path, *rows), "metrics": ["citations"]}})
    assert "The number of questions is 5; it should be at least 20." in [check.finding for check in result.checks]


def test_citations_past_the_limit_are_a_problem_and_no_figure(tmp_path, service):
    answers = written(tmp_path, {"question": "Well?", "answer": "It ships [1-50]. " * 30, "contexts": ["x"]})
    result = run_job(service, {"rag": {"answers": answers, "metrics": ["citations"]}})
    assert (result.problems[0].kind, result.rag.metrics["citation_miss_rate"].value) == ("too_many_citations", None)


def test_a_failed_call_counts_as_a_question_with_no_answer(tmp_path):
    rows = [{"query": "Who?", "response": "Dogs."}, {"query": "Why?", "error": "Timed out"}]
    domain = read_domain_set(RagSpec(answers=written(tmp_path, *rows)))
    assert [question.question for question in domain.questions] == ["Who?", "Why?"] and domain.answers[1] is None


def test_a_figure_is_withheld_where_most_rows_lost_what_it_rests_on(tmp_path, service):
    span = {"document": "a.txt", "start": 0, "end": 4, "text": "Dogs"}
    rows = [{"question": f"Who, {n}?", "response": "Dogs [1].", "tags": ["span-dropped"]} for n in "abc"]
    rows += [{"question": "Who?", "response": "Dogs [1].", "spans": [span], "contexts": ["Dogs ride."]}]
    result = run_job(service, {"rag": {"answers": written(tmp_path, *rows), "metrics": ["citations", "spans"]}})
    assert [result.rag.metrics[name].value for name in ("citation_miss_rate", "span_recall")] == [None, None]
    assert "misread" in [problem.kind for problem in result.problems]
