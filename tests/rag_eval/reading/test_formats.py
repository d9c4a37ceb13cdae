import json
import shlex

import pyarrow
import pyarrow.parquet
import pytest

from rag_eval.citations.check import check_citations
from rag_eval.errors import DataError
from rag_eval.reading.answers import parse_answer, read_answer_set, read_answers
from rag_eval.reading.checking import read_set
from rag_eval.reading.matching import answers_in_order
from rag_eval.reading.questions import read_questions
from rag_eval.records import Message

Q, A, GOLD = "When does it leave?", "At 07:40 [2].", "07:40"
ONE, TWO = "Bicycles travel free outside July.", "The ferry leaves at 07:40."
BOTH = [ONE, TWO]
LONG = "The ferry to Holm leaves at seven on every weekday of the year."


def under(key, **more):
    return [{key: text, **more} for text in BOTH]


def text(words):
    return {"content": [{"text": words}]}


def write(tmp_path, content, name="a.json"):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return tmp_path / name


TURN = {"prompt": text(Q), "referenceResponses": [text(GOLD)]}
PASSAGES = {"retrievalResults": [{"content": {"text": each}} for each in BOTH]}
CITED = [{"content": each, "filepath": "a.md", "chunk_id": key} for each, key in zip(BOTH, "20", strict=True)]
GROUPS = [{"source": {"id": "kb"}, "document": BOTH, "metadata": [{"source": "a.md"}, {"source": "b.md"}]}]
USER, REPLY = {"role": "user", "content": Q}, {"role": "assistant", "content": A}
FOLDED = '<details type="reasoning" done="true">\nMaybe [9].\n</details>\n'
TREE = {
    "u": USER,
    "a": {"role": "assistant", "content": "An earlier try.", "parentId": "u"},
    "b": {"role": "assistant", "content": FOLDED + A, "parentId": "u", "sources": GROUPS},
}
CASE = {"input": Q, "actualOutput": A, "expectedOutput": GOLD, "retrievalContext": BOTH}
RESULT = {
    "vars": {"query": Q, "expected": GOLD},
    "response": {"output": A, "metadata": {"context": BOTH}},
    "success": 1,
}
RUN = {"trace_id": "t", "run_type": "chain", "inputs": {"question": Q}, "outputs": {"answer": A}}
STEP = RUN | {"run_type": "retriever", "parent_run_id": "r", "outputs": {"documents": under("page_content")}}
SPAN = {"context.trace_id": "t", "attributes.input.value": Q, "attributes.output.value": A}
TRACED = {"attributes": {"mlflow.spanType": '"RETRIEVER"', "mlflow.spanOutputs": json.dumps(under("page_content"))}}
AZURE = {"inputs.query": Q, "inputs.ground_truth": GOLD, "outputs.response": A, "outputs.context": BOTH}
MTRAG = {"task_id": "c<::>1", "input": [{"speaker": "user", "text": Q}], "targets": [{"text": GOLD}]}
FILES = [
    ("promptfoo", GOLD, {"evalId": "e", "results": {"prompts": [{"raw": "x"}], "results": [RESULT]}}),
    ("DeepEval", GOLD, {"testRunData": {"testCases": [CASE], "conversationalTestCases": []}}),
    ("DeepEval", None, [{"input": Q, "actual_output": A, "context": "|".join(BOTH)}]),
    ("Bedrock", GOLD, [{"conversationTurns": [TURN | {"output": {"text": A, "retrievedPassages": PASSAGES}}]}]),
    (
        "Bedrock",
        GOLD,
        {"conversationTurns": [{"inputRecord": TURN, "output": {"text": A, "retrievedResults": PASSAGES}}]},
    ),
    ("Azure AI", GOLD, {"rows": [AZURE | {"outputs.fluency.reason": "Good.", "line_number": 0}], "metrics": {}}),
    ("Azure On", None, [{"question": Q, "choices": [{"message": REPLY | {"context": {"citations": CITED}}}]}]),
    ("Dify", None, [{"query": Q, "response": {"answer": A, "metadata": {"retriever_resources": under("content")}}}]),
    ("RAGFlow", None, [{"question": Q, "data": {"answer": A, "reference": {"chunks": under("content_with_weight")}}}]),
    ("Open WebUI", None, [{"id": "c", "chat": {"messages": [USER, REPLY | {"sources": GROUPS}]}}]),
    ("Open WebUI", None, [{"id": "c", "chat": {"messages": [USER], "history": {"currentId": "b", "messages": TREE}}}]),
    ("RAGFlow", None, [{"question": Q, "choices": [{"message": REPLY | {"reference": under("content")}}]}]),
    ("Open WebUI", None, [{"question": Q, "sources": GROUPS, "choices": [{"message": REPLY}]}]),
    ("a table", None, [{"question": Q, "response": A, "sources": GROUPS}]),
    ("Phoenix", None, [SPAN | {"parent_id": "r", "attributes.retrieval.documents": under("document.content")}, SPAN]),
    ("Phoenix", None, [{"context.span_id": "s", "input": Q, "output": A, "reference": BOTH}]),
    ("MLflow", GOLD, [{"request": Q, "response": A, "expected_response": GOLD, "retrieved_context": under("content")}]),
    ("MLflow", None, [{"trace_id": "t", "request": {"messages": [USER]}, "response": A, "spans": [TRACED]}]),
    ("LangSmith", None, [STEP, RUN]),
    ("MTRAG", GOLD, [MTRAG | {"contexts": under("text"), "predictions": [{"text": A}]}]),
    ("LlamaIndex", None, [{"query": Q, "response": A, "source_nodes": [{"node": each} for each in under("text")]}]),
    ("a table", GOLD, [{"question": Q, "answer": GOLD, "rag_answer": A, "retrieved_docs": under("text")}]),
    ("a table", None, {Q: {"answer": A, "contexts": str([(ONE, 0.5), (TWO, 0.4)])}}),
    (
        "a table",
        None,
        [{"q": Q, "response": A, "context": f"[Document(page_content={ONE!r}), Document(page_content={TWO!r})]"}],
    ),
]


@pytest.mark.parametrize(("name", "gold", "content"), FILES, ids=[name for name, _, _ in FILES])
def test_each_format_gives_the_same_question_and_answer(tmp_path, name, gold, content):
    loaded, [question] = read_answer_set(write(tmp_path, content)), read_questions(tmp_path / "a.json").questions
    [answer] = loaded.answers
    assert loaded.layout.format.startswith(name)
    assert (answer.question, answer.answer, [context.text for context in answer.contexts]) == (Q, A, BOTH)
    assert [citation.context for citation in check_citations(answer).citations] == [answer.contexts[1].id]
    assert (question.id, question.question, question.answer, question.spans) == (answer.id, Q, gold, [])


@pytest.mark.parametrize("content", [row for _, _, rows in FILES[6:9] for row in rows])
def test_a_products_reply_is_read_alone_too(content):
    assert [context.text for context in parse_answer(content | {"id": "mine"}).contexts] == BOTH


def test_graphrag_and_trec_rag_cite_by_their_own_numbers():
    tables = {"reports": [{"id": "7", "content": TWO}], "entities": [{"id": "2", "entity": "FERRY"}]}
    graph = {"query": Q, "response": "At 07:40 [Data: Reports (7); Entities (7)].", "context_data": tables}
    trec = {
        "topic_id": "1",
        "topic": Q,
        "references": ["d#1", "d#2"],
        "answer": [{"text": "At 7.", "citations": [0, 2]}],
    }
    for row in (graph, trec):
        assert [each.outcome for each in check_citations(read_answers([row])[0]).citations] == ["resolved", "dangling"]


def test_the_outputs_of_a_langsmith_example_are_the_reference():
    example = {"dataset_id": "d", "inputs": {"topic": Q}, "outputs": {"answer": GOLD}}
    assert [(each.question, each.answer) for each in read_questions([example]).questions] == [(Q, GOLD)]


def test_a_failed_call_is_counted_and_the_rest_are_read():
    loaded = read_answer_set([RESULT, {"vars": {"query": "Why?"}, "success": False, "error": "timeout"}])
    assert len(loaded.answers) == 1 and "1 of its rows have no reply" in loaded.layout.notes[0]


def test_beir_takes_its_gold_from_the_qrels(tmp_path):
    (tmp_path / "qrels").mkdir()
    write(tmp_path, "query-id\tcorpus-id\tscore\n1\tb\t1\n1\ta\t0\n", "qrels/test.tsv")
    write(tmp_path, [{"_id": "a", "text": ONE}, {"_id": "b", "text": TWO}], "corpus.jsonl")
    queries = write(tmp_path, [{"_id": "1", "text": Q}, {"_id": "2", "text": "Why?"}], "queries.jsonl")
    [question] = read_set(queries, None).questions
    assert [(span.document, span.text) for span in question.spans] == [("b", TWO)]


@pytest.mark.parametrize("content", [f"# Ferries\n1. {Q}\n\n2. Cats, or dogs\n", f"7\t{Q}\n8\tCats, or dogs\n"])
def test_one_question_a_line(tmp_path, content):
    assert [each.question for each in read_questions(write(tmp_path, content, "q.txt")).questions] == [
        Q,
        "Cats, or dogs",
    ]


def test_parquet(tmp_path):
    rows = [{"user_input": Q, "response": A, "retrieved_contexts": BOTH}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert read_answers(tmp_path / "a.parquet") == read_answers(rows)


def test_a_refusal_offers_a_mapping_that_works(tmp_path):
    row = {"in": {"msg": Q}, "out": {"text": A}, "hits": [{"body": f"{each} It is so.", "rank": 1} for each in BOTH]}
    with pytest.raises(DataError, match=r"\$\.hits\[\*\]\.rank") as caught:
        read_answers(write(tmp_path, [row]))
    words = shlex.split(str(caught.value).partition("mapping is ")[2].partition(" (in a job")[0])
    [answer] = read_answers(tmp_path / "a.json", dict(word.split("=") for word in words[1::2]))
    assert (answer.question, answer.answer, len(answer.contexts)) == (Q, A, 2)


def test_a_mapping_overrules_the_columns_names(tmp_path):
    file = write(
        tmp_path, f'context,response,Second Try,x\n{Q},Wrong,{A},"{{""up"": 1, ""by"": [""a.md""]}}"\n', "a.csv"
    )
    fields = {
        "answer": "Second Try",
        "scores.thumbs": "$.x.up",
        "context_documents": "$.x.by[*]",
    }
    [answer] = read_answers(file, fields)
    assert (answer.answer, answer.scores, answer.contexts[0].document) == (A, {"thumbs": 1}, "a.md")
    assert read_questions([{"q": Q, "x": GOLD}], fields={"answer": "x"}).questions[0].answer == GOLD


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        (
            [{"response": A, "generated_answer": "Other"}],
            {},
            "could each be the answer; choose with --field answer=resp",
        ),
        ([{"answer": A, "response": "Other", "reference": GOLD}], {}, "could each be the answer"),
        ({"bm25": [{"answer": A}], "dense": [{"answer": A}]}, {}, r"2 tables; choose one with --field 'rows=\$.bm25'"),
        ([{"answer": A}], {"contexts": "$.hits[*]"}, r"fields.contexts: no row has \$.hits"),
        ([{"answer": A}], {"anwser": "$.a"}, "did you mean 'answer'"),
        ([{"answer": A}], {"answer": "$.["}, "not a JSONPath"),
    ],
)
def test_what_is_open_is_asked(tmp_path, content, fields, message):
    with pytest.raises(DataError, match=message):
        read_answers(write(tmp_path, content), fields)


def test_contexts_and_gold_under_unknown_names_are_pointed_out():
    rows = [{"question": Q, "response": A, "kb_hits": BOTH, "sme": {"gold": "It leaves at 07:40."}}]
    assert "--field 'contexts=$.kb_hits[*]'" in read_answer_set(rows).layout.warnings(["contexts"])[0]
    assert "--field 'reference=$.sme.gold'" in read_questions(rows).notes[0]


@pytest.mark.parametrize(
    "row",
    [
        {"query": "When?", "answer_rag": "At 7 [1].", "expected_reply": "7", "retrieved": [{"chunk_preview": LONG}]},
        {"pregunta": "When?", "respuesta_generada": "At 7 [1].", "respuesta_esperada": "7", "hits": [LONG]},
        {"question": "When?", "response": "At 7 [1].", "gt": "7", "retrieved_doc1": "a.md", "retrieved_cont1": LONG},
        {
            "query": "When?",
            "gt": "7",
            "message": {"content": "At 7 [a.md]."},
            "context": {"data_points": {"text": [f"a.md: {LONG}"]}},
        },
    ],
)
def test_columns_that_say_what_they_hold(row):
    [answer], [question] = read_answers([row]), read_questions([row]).questions
    assert (answer.question, question.answer, answer.contexts[0].text) == ("When?", "7", LONG)
    assert [citation.outcome for citation in check_citations(answer).citations] == ["resolved"]


def test_scored_runs_listed_turns_and_a_question_in_json():
    run = {"generated_answer": [{"text": "At 7.", "citations": ["[2]"]}], "retrieved_passages": {"[2]": LONG}}
    [answer] = read_answers([{"query_id": "1", "query": "When?", "runs": [run]}])
    assert (answer.answer, check_citations(answer).citations[0].outcome) == ("At 7. [2]", "resolved")
    turns = [{"user_input": "Ferry?", "llm_response": "Yes."}, {"user_input": "When?", "llm_response": "At 7."}]
    assert [answer.answer for answer in read_answers([{"turns": turns}])] == ["Yes.", "At 7."]
    assert read_answers([{"input": '{"order": 7}', "actual_output": "Sent."}])[0].question == '{"order": 7}'


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("• ¿Año? ® • é© •• ™", "utf-8"),
        ("\ue200cite\ue202turn0\ue201 °±", "utf-8"),
        ("Não há opções, à noite?", "cp1252"),
    ],
)
def test_the_usual_encodings_win(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_text(f'question\n"{text}"\n', encoding)
    assert read_questions(tmp_path / "a.csv").questions[0].question == text


def test_a_column_of_scores_or_counts_cites_nothing():
    scored = read_answers([{"answer": "Yes.", "citation": score, "sources": 3} for score in (1, 0)])
    assert [(answer.citations, answer.contexts) for answer in scored] == [(None, [])] * 2
    assert read_answers([{"answer": "Yes.", "citation": 2}])[0].citations[0].context == "2"


def test_answers_filed_under_their_questions(tmp_path):
    (tmp_path / "a.json").write_text('{"When is it?": "At 7.", "Name the port.": "Holm."}')
    assert [(a.question, a.answer) for a in read_answers(tmp_path / "a.json")][1] == ("Name the port.", "Holm.")


def test_a_count_is_no_context_and_a_record_is_one_whole():
    assert "contexts" not in parse_answer({"answer": "Yes.", "retrieved": 5}, "a").model_fields_set
    [context] = parse_answer({"answer": "Yes.", "context": {"4": {"price": 9, "description": LONG}}}, "a").contexts
    assert (context.id, context.text) == ("4", f"price: 9\ndescription: {LONG}")


def test_a_stores_keys_are_not_taken_for_passages():
    [answer] = read_answers([{"answer": A, "retrieved_docs": ["faq_12", "faq_7"]}])
    assert [(context.id, context.text) for context in answer.contexts] == [("faq_12", None), ("faq_7", None)]


CALL = {"role": "assistant", "content": "Let me look.", "tool_calls": [{"id": "c"}]}
BEFORE = [{"role": "system", "content": "Be brief."}, ("user", "Hello"), ("assistant", "Ask away.")]


@pytest.mark.parametrize(
    "steps",
    [
        [CALL, {"role": "tool", "content": ONE}, CALL, {"role": "tool", "content": json.dumps({"hits": [TWO]})}, REPLY],
        [
            {"type": "tool", "data": {"content": "2 found", "artifact": under("page_content")}},
            {"type": "ai", "content": A},
        ],
        [{"role": "user", "content": [{"type": "tool_result", "content": json.dumps(BOTH)}]}, REPLY],
        [{"role": "tool", "content": json.dumps({"citations": CITED, "intent": "x"})}, REPLY],
    ],
)
def test_tool_results_are_the_contexts_in_order(steps):
    [answer] = read_answers([{"id": "c", "messages": [*BEFORE, USER, *steps]}])
    assert (answer.question, answer.answer, [(c.id, c.text) for c in answer.contexts]) == (
        Q,
        A,
        [("1", ONE), ("2", TWO)],
    )
    assert answer.history == [Message(role="user", content="Hello"), Message(role="assistant", content="Ask away.")]
    assert (answer.id, answer.conversation_id, answer.turn) == ("c", "c", 2)


def test_each_turn_from_the_first_search_on_is_an_answer():
    messages = [USER, {"role": "tool", "content": TWO}, REPLY, ("human", "Sure?"), ("ai", "Yes.")]
    row = {"id": "c", "messages": messages, "reference": "Yes", "correct": "yes"}
    first, last = answers = read_answers([row])
    assert (first.id, first.turn, first.correct, last.turn, last.correct) == ("c#turn-1", 1, None, 2, True)
    assert (last.contexts, last.earlier_contexts) == ([], first.contexts)
    questions = read_questions([row]).questions
    assert [(each.question, each.answer, len(each.history)) for each in questions] == [
        (Q, None, 0),
        ("Sure?", "Yes", 2),
    ]
    assert list(answers_in_order(questions[1:], answers)) == [last]


@pytest.mark.parametrize(
    "history", [[USER, REPLY], json.dumps([[Q, A]]), [{"question": Q, "answer": A}], f"User: {Q}\nAI: {A}"]
)
def test_history_vars_labels_and_scores(history):
    row = {"question": "Sure?", "chat_history": history, "vars.tenant": "north", "response": "Yes", "faithful": "FALSE"}
    [answer] = read_answers([row | {"correct": "B", "thumbs": "up", "scores": {"stars": "4", "why": "Kind"}}])
    assert answer.history == read_questions([row]).questions[0].history == [Message(**USER), Message(**REPLY)]
    assert (answer.vars, answer.turn, answer.faithful, answer.correct) == ({"tenant": "north"}, 2, False, None)
    assert answer.scores == {"thumbs": 1, "stars": 4}
    assert parse_answer(answer.model_dump()) == answer


@pytest.mark.parametrize("name", ["Right answer", "desired_response", "Correct Answer"])
def test_a_column_that_is_named_as_the_gold_answer_is_read(name):
    assert read_questions([{"question": Q, "answer": A, name: GOLD}]).questions[0].answer == GOLD


@pytest.mark.parametrize("name", ["Answer key", "SME answer", "Solution", "What it should say", "Gold (checked)"])
def test_a_column_that_may_be_the_gold_answer_is_asked_about(name):
    rows = [{"question": Q, "response": A, name: "At seven"}]
    with pytest.raises(DataError, match=r"named like the right answer.*--field .?reference="):
        read_questions(rows)
    assert read_questions(rows, fields={"reference": name}).questions[0].answer == "At seven"


def test_flags_and_sources_are_not_taken_for_the_gold_answer():
    row = {"question": Q, "response": A, "Answer correct?": "yes", "expected_source": "a.md", "correct_score": "0.5"}
    assert read_questions([row | {"expected_codes": ["COMP 101"]}]).questions[0].answer is None


@pytest.mark.parametrize(
    "row",
    [
        {"question": Q, "facts": ["It leaves at 07:40.", "It sails daily."]},
        {"question": Q, "Expected facts": "- It leaves at 07:40.\n- It sails daily."},
        {"inputs": {"query": Q}, "expectations": {"expected_facts": ["It leaves at 07:40.", "It sails daily."]}},
    ],
)
def test_a_row_may_list_its_facts(row):
    assert read_questions([row]).questions[0].facts == ["It leaves at 07:40.", "It sails daily."]


@pytest.mark.parametrize("key", ["Answerability", "answerability"])
def test_mtrag_marks_its_unanswerable_questions(key):
    assert read_questions([MTRAG | {key: ["UNANSWERABLE"]}]).questions[0].type == "unanswerable"


def test_a_bedrock_evaluation_keeps_its_citations():
    cited = {
        "generatedResponsePart": {"textResponsePart": {"text": "At 7."}},
        "retrievedReferences": [{"content": {"text": TWO}}],
    }
    output = {"text": "At 7.", "retrievedPassages": PASSAGES, "citations": [cited]}
    [answer] = read_answers([{"conversationTurns": [{"inputRecord": TURN, "output": output}]}])
    assert ([each.text for each in answer.contexts], [each.context for each in answer.citations]) == (BOTH, ["2"])


def test_a_bedrock_citation_adds_no_passage_to_those_that_were_recorded():
    cited = [{"retrievedReferences": [{"content": {"text": words}}]} for words in ("leaves at 07:40", "Cats swim.")]
    output = {"text": "At 7.", "retrievedPassages": PASSAGES, "citations": cited}
    [answer] = read_answers([{"conversationTurns": [TURN | {"output": output}]}])
    assert [each.text for each in answer.contexts] == BOTH
    assert [each.outcome for each in check_citations(answer).citations] == ["exact", "not_found"]


def test_a_column_of_retrieved_ids_gives_the_contexts_unless_they_could_be_markers():
    rows = [{"answer": "Yes [2], [3].", "retrieved_chunk_ids": ids} for ids in (["faq::0", "faq::7"], [7, 2])]
    named, numbered = read_answers(rows)
    assert [each.outcome for each in check_citations(named).citations] == ["resolved", "dangling"]
    assert "contexts" not in numbered.model_fields_set


@pytest.mark.parametrize(
    "beside", [{"answers": [{"text": GOLD}]}, {"steps": [{"text": "Plan"}]}, {"answer_model": "x"}]
)
def test_text_beside_the_reply_is_not_taken_for_it(beside):
    assert parse_answer({"result": A} | beside, "a").answer == A


def test_a_column_that_comes_late_still_shows_that_answer_is_the_reply():
    rows = [{"question": f"{n}?", "answer": A} for n in range(120)]
    rows[-1]["contexts"] = BOTH
    assert {question.answer for question in read_questions(iter(rows)).questions} == {None}


def test_the_id_of_a_products_reply_does_not_replace_that_of_its_question():
    reply = {"id": "m7", "answer": A, "metadata": {"retriever_resources": under("content")}}
    assert read_answers([{"question_id": 4, "query": Q, "response": reply}])[0].id == "4"
