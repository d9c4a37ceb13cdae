import json

import pytest

from rag_eval.errors import DataError
from rag_eval.reading.answers import read_answers
from rag_eval.reading.checking import check_set
from rag_eval.reading.corpus import read_corpus
from rag_eval.reading.matching import answers_in_order
from rag_eval.reading.questions import read_questions
from rag_eval.records import Question, Span

CORPUS = {"help/refunds.md": "# Refunds\nReturns are accepted within 30 days.", "other.md": "Nothing here."}
SPAN = Span(document="help/refunds.md", start=31, end=45, text="within 30 days")


def write(tmp_path, *rows):
    (tmp_path / "set.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "set.jsonl"


@pytest.mark.parametrize(
    "fields",
    [
        {"spans": [SPAN.model_dump()]},
        {"Document": "Help\\Refunds.md", "Start": "31", "End": 45.0, "Quote": "within 30 days"},
        {"document": "refunds.md", "start": 31, "end": 45},
        {"document": "refunds.md", "answer": "within 30 days", "answer_start": 31},
        {"corpus_id": "refunds", "references": '[{"content": "within 30 days", "start_index": 31, "end_index": 45}]'},
        {"reference_contexts": ["<1-hop>\n\nwithin 30 days"]},
        {"quote": "within 30 days"},
        {"metadata": {"spans": [SPAN.model_dump()]}},
    ],
)
def test_shapes_of_a_span(tmp_path, fields):
    assert read_questions(write(tmp_path, {"question": "When?"} | fields), CORPUS).questions[0].spans == [SPAN]


def test_a_clean_question_survives_whole(tmp_path):
    question = Question(
        id="1", question="?", answer="[1, 2]", other_answers=["b"], type="multi_hop", spans=[SPAN], tags=["t"]
    )
    assert read_questions(write(tmp_path, question.model_dump()), CORPUS).questions == [question]


@pytest.mark.parametrize(
    "names",
    [("question", "answer", "contexts", "ground_truth"), ("user_input", "response", "retrieved_contexts", "reference")],
)
def test_a_ragas_file_is_both_the_set_and_the_answers(tmp_path, names):
    rows = [("Why?", "Said", ["Passage"], "Right"), ("Why?", "Said again", ["Passage"], None)]
    path = write(tmp_path, *(dict(zip(names, row, strict=True)) for row in rows))
    questions = read_questions(path).questions
    pairs = zip(questions, answers_in_order(questions, read_answers(path)), strict=True)
    assert [(question.answer, answer.answer) for question, answer in pairs] == [("Right", "Said"), (None, "Said again")]


@pytest.mark.parametrize("sign", [{"contexts": ["Passage"]}, {"latency_ms": 80}, {"source_documents": []}])
def test_a_systems_reply_is_never_its_own_reference(tmp_path, sign):
    loaded = read_questions(write(tmp_path, {"question": "Why?", "answer": "Said"} | sign))
    assert loaded.questions[0].answer is None
    assert "name it 'reference'" in loaded.notes[0]


def test_squad(tmp_path):
    answers = [{"text": "blue", "answer_start": 13}, {"text": "is blue", "answer_start": 10}]
    qas = [
        {"id": 1, "question": "Colour?", "answers": answers},
        {"id": 2, "question": "Taste?", "answers": [], "is_impossible": True},
    ]
    paragraphs = [{"context": "\ufeffSky\0\r\nit is blue", "qas": qas}, {"context": "Unasked", "qas": []}]
    loaded = read_questions(write(tmp_path, {"data": [{"title": "../Sky", "paragraphs": paragraphs}]}))
    assert loaded.corpus == {"Sky.txt": "Sky\ufffd\nit is blue", "Sky-2.txt": "Unasked"}
    first, second = loaded.questions
    assert first.spans == [Span(document="Sky.txt", start=11, end=15, text="blue")]
    assert (first.other_answers, second.type, second.spans) == (["is blue"], "unanswerable", [])


def test_a_passage_beside_each_question_is_its_document(tmp_path):
    rows = [{"context": "It is blue", "question": "Colour?", "answer": answer} for answer in ("blue", "Azure")]
    loaded = read_questions(write(tmp_path, *rows))
    assert list(loaded.corpus.values()) == ["It is blue"]
    assert [[span.start for span in question.spans] for question in loaded.questions] == [[6], []]


def test_flat_squad_and_langfuse_items(tmp_path):
    flat = {"context": "It is blue", "question": "Colour?", "answers": {"text": ["blue"], "answer_start": [6]}}
    assert read_questions(write(tmp_path, flat)).questions[0].spans[0].start == 6
    item = {"input": {"question": "Why?"}, "expectedOutput": {"answer": "So"}, "metadata": {"type": "Multi-hop"}}
    loaded = read_questions(write(tmp_path, item, item | {"status": "ARCHIVED"}))
    assert loaded.questions == [Question(id="row-1", question="Why?", answer="So", type="multi_hop")]


@pytest.mark.parametrize("start", [10, 12])
def test_offsets_into_a_windows_file_may_count_its_returns_or_not(tmp_path, start):
    (tmp_path / "a.md").write_bytes(b"# Refund\r\n\r\nNo\r\nfee.")
    text = "No\r\nfee" if start == 12 else "No\nfee"
    span = {"document": "a.md", "start": start, "end": start + len(text), "text": text}
    loaded = read_questions(write(tmp_path, {"question": "Fee?", "spans": [span]}), read_corpus(tmp_path / "a.md"))
    assert loaded.questions[0].spans == [Span(document="a.md", start=10, end=16, text="No\nfee")]


def test_a_wrong_offset_is_kept_for_the_check_to_name(tmp_path):
    path = write(tmp_path, {"question": "When?", "spans": [SPAN.model_dump() | {"start": 32, "end": 46}]})
    [fault] = check_set(read_questions(path, CORPUS).questions, CORPUS).faults
    assert "at 31-45, not 32-46" in fault


def test_all_faults_are_listed_at_once(tmp_path):
    rows = [{"id": 1, "question": "a"}, {"id": 1, "question": "b"}, {"question": " "}, {"qestion": "c"}]
    rows += [{"question": "d", "type": "unanswerble"}, {"question": "e", "spans": [{"text": "x", "start": "one"}]}]
    with pytest.raises(DataError) as caught:
        read_questions(write(tmp_path, *rows))
    causes = ["line 2: the id '1' is also at line 1", "line 3: the question is empty", "mean 'question'"]
    causes += ["mean 'unanswerable'", "line 6: span 1: start: expected a number"]
    assert all(cause in fault for cause, fault in zip(causes, caught.value.faults, strict=True))
