import json
import re

import pytest

import leadline
from leadline.config.endpoints import ModelEndpoint
from leadline.config.placeholders import fill, placeholder_warnings
from leadline.engine.jobs.control import retry_job
from leadline.errors import InputError
from leadline.judges import Llm, Setup, make_judge
from leadline.models import open_model
from rag_eval.reading.answers import read_answers
from rag_eval.reading.matching import link_turns
from rag_eval.reading.questions import read_questions
from rag_eval.records import Question
from tests.driving import finish, run_job
from tests.judging import score_one
from tests.standins.serving import LoopbackServer, Response

FERRY = "The ferry to Holm leaves at 07:40 on weekdays."
ASKED = ["Is there a ferry to Holm?", "When does it leave?", "And on Sundays?"]
CHEAP = {"metrics": ["citations"]}


def said(*texts):
    return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]


class Chat(LoopbackServer):
    def __init__(self, refuses=None):
        super().__init__()
        self.seen, self.refuses = [], refuses

    def respond(self, call):
        if not call.body:
            return Response({})
        self.seen.append(call)
        if call.body["q"] == self.refuses:
            return Response({"detail": "no"}, 400)
        return Response({"answer": f"Re: {call.body['q']} [1]", "contexts": [FERRY]})


@pytest.mark.parametrize(
    ("dataset", "more"),
    [
        ([{"turns": ASKED}], {}),
        ([{"turns": [ASKED[0], {"question": ASKED[1], "answer": "07:40"}, ASKED[2]]}], {}),
        ([{"messages": [{"role": "user", "content": text} for text in ASKED]}], {}),
        ([{"question": text, "conversation_id": "c"} for text in ASKED], {}),
        ([{"question": ASKED[turn], "conversation_id": 7, "turn": float(turn)} for turn in (2, 0, 1)], {}),
        ([{"question": ASKED[2], "history": said(ASKED[0], "Yes.", ASKED[1], "Early.")}], {"history": "own"}),
    ],
)
def test_a_script_is_asked_turn_by_turn_with_the_systems_own_replies(dataset, more):
    seen = []

    def bot(question, history):
        seen.append((question, history))
        return f"Re: {question}"

    result = leadline.evaluate({"rag": {"dataset": dataset, **CHEAP, **more}}, system=bot)
    spoken = [text for question in ASKED for text in (question, f"Re: {question}")]
    assert seen == [(question, said(*spoken[: 2 * turn])) for turn, question in enumerate(ASKED)]
    assert [list(result.job.rag.strata[name]) for name in ("turn", "conversation_length")] == [["1", "2", "3"], ["3"]]


def test_an_endpoint_gets_history_vars_a_session_and_a_trace_and_a_retry_goes_on(service, tmp_path):
    turns = [*ASKED, "Bicycles?", "Dogs?", "Thanks"]
    (path := tmp_path / "set.jsonl").write_text(json.dumps({"turns": turns, "vars": {"tenant": 7}}))
    body = {"q": "{question}", "turns": "{history}", "s": "{conversation_id}", "t": "{vars.tenant}", "x": "{histroy}"}
    with Chat(refuses=ASKED[1]) as server:
        rag = {"dataset": str(path), "endpoint": {"url": server.origin, "body": body}, "repeats": 2, **CHEAP}
        job = run_job(service, {"rag": rag, "gate": {"by": {"turn:5 to 6": {"uncited_rate": 0.5}}}})
        assert {problem.kind: problem.count for problem in job.problems} == {"refused": 2, "earlier_turn_failed": 8}
        server.refuses = None
        with service.db.write() as session:
            retry_job(session, job.id, foreground=False)
        job = finish(service, job.id)
    assert not job.problems
    assert {check.name: check.n for check in job.checks}["uncited_rate[turn:5 to 6]"] == 4
    assert any("{histroy} is no placeholder" in warning and "'history'" in warning for warning in job.warnings)
    last = [call.body for call in server.seen if call.body["q"] == "Thanks"]
    spoken = [text for question in turns[:-1] for text in (question, f"Re: {question} [1]")]
    assert [(each["turns"], each["t"]) for each in last] == [(said(*spoken), 7)] * 2
    assert len({call.body["s"] for call in server.seen}) == 2
    traces = {call.headers["traceparent"] for call in server.seen}
    assert len(traces) == len(server.seen) == 14
    assert all(re.fullmatch("00-[0-9a-f]{32}-[0-9a-f]{16}-01", trace) for trace in traces)


def test_follow_ups_that_would_be_asked_bare_are_warned_of():
    rows = [{"question": ASKED[1], "history": said(ASKED[0], "Yes.")}]
    result = leadline.evaluate({"rag": {"dataset": rows, **CHEAP}}, system=lambda question: "Early.")
    assert any("give it a parameter `history`" in warning for warning in result.job.warnings)


def test_placeholders_keep_their_type_and_a_users_text_is_never_one():
    question = Question(id="a", question="{id}?", history=said("Hi", "Hello"), vars={"user": {"plan": ["pro"]}})
    body = {"m": [{"role": "system"}, "{messages}"], "p": "{history}\n{question}", "v": "{vars.user.plan}"}
    messages = [{"role": "system"}, *said("Hi", "Hello", "{id}?")]
    assert fill(body, question) == {"m": messages, "p": "User: Hi\nAssistant: Hello\n{id}?", "v": ["pro"]}
    assert not placeholder_warnings(body | {"json": '{"a": 1}'})
    assert len(placeholder_warnings({"a": "{{question}}", "b": {"history": None}, "c": "{tenant}"})) == 3
    with pytest.raises(InputError, match=r"question 'a' has no vars\.tenant"):
        fill("{vars.tenant}", question)


def test_the_pipeline_searches_and_answers_with_the_history(model):
    corpus = {"ferry.md": FERRY, "bus.md": "When does the bus leave? It does leave at noon."}
    rows = [{"question": "Tell me more", "history": said(ASKED[0], "Yes.")}]
    rag = {"dataset": rows, "corpus": corpus, "pipeline": {"retriever": "bm25", "top_k": 1}, **CHEAP}
    assert leadline.evaluate({"model": {"url": model.url}, "rag": rag}).samples[0]["contexts"] == [FERRY]
    assert model.requests[-1]["messages"][1:3] == said(ASKED[0], "Yes.")


def test_turns_are_linked_by_their_histories_and_a_shared_greeting_joins_none():
    histories = {"a3": said("Hi", "", "Ferry?", ""), "b2": said("Hi", ""), "a2": said("Hi", ""), "alone": []}
    texts = {"a3": "When?", "b2": "Bus?", "a2": "Ferry?", "alone": "Train?"}
    questions = [Question(id=name, question=texts[name], history=history) for name, history in histories.items()]
    link_turns(questions)
    assert [(each.conversation_id, each.turn) for each in questions] == [("a3", 3), ("b2", 2), ("a3", 2), (None, None)]


def test_a_conversation_is_one_cluster_and_may_cite_its_earlier_contexts():
    def run(linked):
        rows = [
            {"question": f"Case {chat} {turn}?", "answer": "Bad [1]." if chat < 2 else "Good [1]."}
            | {"contexts": [] if turn else [FERRY]}
            | ({"conversation_id": chat} if linked else {})
            for chat in range(4)
            for turn in range(6)
        ]
        return leadline.evaluate(
            {"rag": {"answers": rows, "checks": [{"name": "ok", "forbid": "Bad"}], **CHEAP}}
        ).metrics

    apart, linked = run(False), run(True)
    assert apart["ok"].value == linked["ok"].value == 0.5
    assert linked["ok"].low < apart["ok"].low - 0.1
    assert (linked["citation_miss_rate"].value, linked["citation_miss_rate"].n) == (0, 24)


@pytest.mark.slow
def test_a_judge_reads_the_history_and_accepts_an_earlier_turns_context(model):
    tool = {"role": "tool", "content": FERRY}
    messages = [said(ASKED[0])[0], tool, *said("", "Yes.", ASKED[1], FERRY)[1:]]
    answer = read_answers([{"messages": messages}])[-1]
    judge = make_judge(Setup(llm=Llm(open_model(ModelEndpoint(url=model.url)))))
    alone = answer.model_copy(update={"earlier_contexts": []})
    judgements = [score_one(each, ["faithfulness"], judge) for each in (answer, alone)]
    assert [each.scores["faithfulness"] for each in judgements] == [1, 0]
    assert any(f"User: {ASKED[0]}" in request["messages"][-1]["content"] for request in model.requests)


def test_a_row_of_turns_keeps_each_ones_gold():
    rows = [{"id": "c", "tags": ["ferry"], "turns": ["Hello", {"question": "When?", "answer": "07:40"}]}]
    read = [(each.id, each.answer, each.tags) for each in read_questions(rows).questions]
    assert read == [("c#turn-1", None, ["ferry"]), ("c#turn-2", "07:40", ["ferry"])]
