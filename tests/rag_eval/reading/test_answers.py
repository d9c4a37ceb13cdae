import csv
import json
from datetime import UTC, datetime

import pytest

from rag_eval.errors import DataError
from rag_eval.reading import table
from rag_eval.reading.answers import parse_answer, read_answer_set, read_answers
from rag_eval.reading.matching import answers_in_order
from rag_eval.reading.questions import read_questions
from rag_eval.records import Answer, Citation, Context, Question, Usage


def parse(**fields):
    return parse_answer({"answer": "Yes"} | fields, "a")


def test_a_clean_answer_survives_whole():
    answer = Answer(
        id="q1",
        question="Why?",
        answer=" So [1]. ",
        contexts=[Context(id="k", text=" So. ", document="a.md", start=0, title="A"), Context(id="w", cited_only=True)],
        citations=[Citation(context="k", quote="So", answer_start=0, answer_end=3, source_start=1)],
        timestamp=datetime(2025, 1, 2, tzinfo=UTC),
        latency_ms=0,
        usage=Usage(prompt_tokens=9, completion_tokens=0, cached_tokens=3, cost=0.25),
        corpus_size=4,
        release="v2",
        tags=["a, b"],
        trace_id="t",
        observation_id="o",
    )
    assert parse_answer(answer.model_dump(mode="json")) == answer == parse_answer(answer.model_dump())


@pytest.mark.parametrize("cell", ["['a', \"b's\"]", '["a", "b\'s"]', "['a'\n \"b's\"]", "['a' 'b\\'s']"])
def test_a_list_in_a_cell_is_a_list(cell):
    assert parse(contexts=cell).contexts == [Context(id="1", text="a"), Context(id="2", text="b's")]


def test_prose_that_opens_with_a_bracket_is_one_context():
    assert [context.text for context in parse(contexts="[1] Returns are free [2]").contexts] == [
        "[1] Returns are free [2]"
    ]


def test_other_shapes_of_context():
    document = {"page_content": "So", "metadata": {"source": "a.md", "start_index": -1}}
    assert parse(contexts=[document]).contexts == [Context(id="1", text="So", document="a.md")]
    assert parse(contexts={"kb-7": "So"}).contexts == [Context(id="kb-7", text="So")]
    assert parse(context_1="", context_2="So").contexts == [Context(id="2", text="So")]
    assert parse(sources=["docs/a.md"]).contexts == [Context(id="1", document="docs/a.md")]
    assert parse(source_nodes=[{"text": "Source 2:\nSo"}]).contexts == [Context(id="2", text="So")]
    assert parse(**{"检索到的上下文": ["So it is."]}).contexts == [Context(id="1", text="So it is.")]
    assert parse(contexts=[""]).contexts == [Context(id="1", text="")]


def test_retrieving_nothing_differs_from_not_recording_it():
    assert "contexts" in parse(contexts=[]).model_fields_set
    assert "contexts" not in parse().model_fields_set


@pytest.mark.parametrize("given", [[1, 2], ["[1]", "2"], "1, 2", "[1][2]", "[1, 2]", [{"id": 1}, {"context": "2"}]])
def test_pointers(given):
    assert parse(citations=given).citations == [Citation(context="1"), Citation(context="2")]


def test_text_that_postgresql_refuses_is_replaced_in_place():
    answer = parse(answer="a\0b\ud800c", contexts='["x\\u0000y"]', tags=["\0"])
    assert (answer.answer, answer.contexts[0].text, answer.tags) == ("a\ufffdb\ufffdc", "x\ufffdy", ["\ufffd"])


def test_a_vendors_reply():
    cited = {"type": "char_location", "cited_text": "within 30 days", "document_index": 0}
    reply = {"role": "assistant", "content": [{"type": "text", "text": "A month.", "citations": [cited]}]}
    answer = parse_answer({"id": "q1", "question": "When?", "response": reply, "contexts": ["Back within 30 days."]})
    assert (answer.id, answer.answer, answer.citations[0].quote) == ("q1", "A month.", "within 30 days")
    assert answer.contexts[0].text == "Back within 30 days."


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_a_langfuse_trace_export(tmp_path, suffix):
    trace = {
        "id": "t1",
        "sessionId": "s",
        "timestamp": "2025-03-01T10:00:00.000Z",
        "latency": 1.5,
        "input": {"args": [], "kwargs": {"query": "Why?"}},
        "output": "So",
        "metadata": {"contexts": ["Because"]},
    }
    with (tmp_path / f"t.{suffix}").open("w") as file:
        if suffix == "json":
            json.dump([trace], file)
        else:
            logged = {key: json.dumps(trace[key]) for key in ("input", "output", "metadata")}
            csv.writer(file).writerows([trace, (trace | logged).values()])
    [answer] = read_answers(tmp_path / f"t.{suffix}")
    assert (answer.question, answer.answer, answer.trace_id, answer.latency_ms) == ("Why?", "So", "t1", 1500)
    assert answer.contexts == [Context(id="1", text="Because")]


@pytest.mark.parametrize("written", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1234.5 ms"])
def test_numbers(written):
    assert parse(latency_ms=written).latency_ms == 1234.5


@pytest.mark.parametrize("written", ["2025-01-31 10:00", "31.01.2025 10:00", "1/31/2025 10:00 AM", 1738317600])
def test_times(written):
    assert parse(timestamp=written).timestamp == datetime(2025, 1, 31, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"answer": None}, "null"),
        ({"answer": ["a", "b"]}, "expected text"),
        ({"contxts": ["a"]}, "did you mean 'contexts'"),
        ({"contexts": '["see [1]", "cut of'}, "cut off"),
        ({"contexts": [{"words": "a"}]}, "context 1: no 'text'"),
        ({"citations": [{"page": 3}]}, "citation 1"),
        ({"latency_ms": "1,234"}, "two ways"),
        ({"corpus_size": "12.000"}, "two ways"),
        ({"latency_ms": -1}, "negative"),
        ({"latency_ms": float("inf")}, "out of range"),
        ({"timestamp": "01/02/2025"}, "day or the month"),
        ({"timestamp": 45717}, "not a time"),
    ],
)
def test_faults(fields, message):
    with pytest.raises(DataError, match=message):
        parse(**fields)


QUESTIONS = [
    Question(id="row-1", question="Why?"),
    Question(id="row-2", question="How?"),
    Question(id="k", question="Who?"),
]


def test_answers_without_ids_are_paired_by_text_not_order():
    paired = answers_in_order(QUESTIONS, [Answer(id="row-1", question=" how? ", answer="So")])
    assert [answer and answer.id for answer in paired] == [None, "row-2", None]


def test_strangers_and_duplicates_are_all_named():
    given = [("k", None), ("k", None), ("x", None), ("row-1", None), ("k", "Why?")]
    with pytest.raises(DataError) as caught:
        list(answers_in_order(QUESTIONS, [Answer(id=name, question=text, answer="") for name, text in given]))
    causes = ["answered twice", "no question has this id", "neither an id nor a question", "fix the id"]
    assert all(cause in fault for cause, fault in zip(causes, caught.value.faults, strict=True))


@pytest.mark.parametrize("name", ["quoted_text", "exactQuote", "supporting_quote", "evidence", "passage"])
def test_a_quote_under_another_name_is_not_left_as_a_pointer(name):
    citations = [{"context": 1, name: "60 days"}, {"context": 2, name: "2"}]
    assert parse(citations=citations).citations == [Citation(context="1", quote="60 days"), Citation(context="2")]


@pytest.mark.parametrize(
    "text", ["[1] One.\n[7] Its own.\n\n[2] Two.", "passage 1:One.\n[7] Its own.\npassage 2: Two."]
)
def test_contexts_logged_as_the_prompt_showed_them_are_split(text):
    assert parse(contexts=text).contexts == [Context(id="1", text="One.\n[7] Its own."), Context(id="2", text="Two.")]
    assert len(parse(contexts=f"References\n{text}").contexts) == 1


@pytest.mark.parametrize("notes", ["<think>Passage 4?</think>", "Passage 4?\n</think>\n\n"])
def test_a_reasoning_models_notes_are_not_its_answer(notes):
    citation = {"context": "1", "answer_start": len(notes), "answer_end": len(notes) + 3}
    answer = parse(answer=f"{notes}Yes.", citations=[citation])
    assert (answer.answer, answer.citations) == ("Yes.", [Citation(context="1", answer_start=0, answer_end=3)])
    assert parse(answer="Close it with </think>.").answer == "Close it with </think>."


def test_a_bad_cell_in_an_optional_column_costs_only_that_cell():
    loaded = read_answer_set([{"answer": "Yes", "latency_ms": cell, "refused": "no"} for cell in ("80", "timeout")])
    assert [(answer.latency_ms, answer.refused) for answer in loaded.answers] == [(80, False), (None, False)]
    assert "latency_ms is left out of 1 of its rows" in loaded.layout.notes[0] and "row 2" in loaded.layout.notes[0]


def test_steps_that_cannot_be_read_are_left_out_with_a_note():
    loaded = read_answer_set([{"answer": "Yes", "tools_called": [{"nombre": "buscar", "args": "saldo"}]}])
    assert loaded.answers[0].steps is None and "steps is left out of 1 of its rows" in loaded.layout.notes[0]


def test_large_numbers_with_two_readings_are_not_dropped_from_among_the_small_ones():
    with pytest.raises(DataError, match="two ways"):
        read_answer_set([{"answer": "Yes", "latency_ms": cell} for cell in ("80", "2,500")])


def test_a_large_file_is_read_line_by_line_as_it_would_be_whole(tmp_path, monkeypatch):
    lines = [{"question": f"Why {n}?", "response": "So é", "contexts": ["So it is."]} for n in range(40)]
    lines[-1]["reference"] = "Because"
    file = tmp_path / "log.jsonl"
    file.write_text("\ufeff" + "\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines))
    whole, questions = read_answer_set(file), read_questions(file).questions
    monkeypatch.setattr(table, "_SAMPLE", 3)
    monkeypatch.setattr("pathlib.Path.read_text", None)
    batched = read_answer_set(file, packed=True)
    assert (list(batched.answers), batched.layout) == (whole.answers, whole.layout)
    assert read_questions(file).questions == questions
    assert (questions[-1].id, questions[-1].answer) == ("row-40", "Because")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(DataError, match=r"line 40, .* may have been cut off"):
        read_answers(file)
