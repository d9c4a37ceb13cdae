"""Reading production answers from the stand-in."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from leadline.config.settings import load_settings
from leadline.core.shapes import parse
from leadline.errors import InputError
from leadline.tracing.pull import PullSource, pull

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
CHUNKS = [{"id": "a", "text": "Returns take 30 days."}, {"id": "b", "text": "Shipping is free."}]


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def ask(server, name, seconds=-300, chunks=CHUNKS, **fields):
    server.observe(name, f"{name}-root", at(seconds), **{"input": "How long?", "output": "30 days [a]."} | fields)
    if chunks is not None:
        search(server, name, seconds, chunks)


def search(server, name, seconds, chunks):
    server.observe(
        name, f"{name}-search", at(seconds), parent=f"{name}-root", kind="RETRIEVER", name="search", output=chunks
    )


class Puller:
    def __init__(self, **source):
        self.source, self.settings, self.state = parse(PullSource, source), load_settings(), {}
        self.answers, self.faults = [], []

    def once(self, seconds=0):
        pulled = pull(self.settings, self.source, self.state, at(seconds))
        self.state = json.loads(json.dumps(pulled.state))
        self.answers += pulled.answers
        self.faults += pulled.faults
        return pulled

    def all(self, seconds=0):
        assert any(not self.once(seconds).more for _ in range(200))
        return [answer.trace_id for answer in self.answers]


def test_by_default_the_root_and_its_retriever_make_the_answer(langfuse):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "How long?"}]
    ask(
        langfuse, "t1", input=messages, output={"answer": "30 days [a]."}, environment="prod", tags=["eu"], release="r7"
    )
    puller = Puller()
    puller.all()
    [answer] = puller.answers
    assert (answer.question, answer.answer, answer.latency_ms) == ("How long?", "30 days [a].", 1000)
    assert [context.model_dump(exclude_defaults=True) for context in answer.contexts] == CHUNKS
    assert (answer.trace_id, answer.observation_id, answer.timestamp) == ("t1", "t1-root", at(-300))
    assert (answer.release, answer.tags) == ("r7", ["environment:prod", "eu"])


def test_version_3_is_read_a_trace_at_a_time(langfuse):
    langfuse.version = (3, 130, 0)
    for number in range(12):
        ask(langfuse, f"t{number}", -300 + number)
    puller = Puller()
    assert puller.all() == [f"t{number}" for number in range(12)]
    assert {(a.question, a.answer, len(a.contexts)) for a in puller.answers} == {("How long?", "30 days [a].", 2)}


def test_a_mapping_reads_named_observations_and_whole_metadata(langfuse):
    long = "Returns take 30 days. " * 20
    ask(langfuse, "t1", chunks=None, input={"args": {"q": "How long?"}}, output="ok")
    sources = {"sources": json.dumps([{"body": long}])}
    reply = {"choices": [{"text": "42"}], "cites": [{"context": "1", "quote": "30 days"}]}
    langfuse.observe("t1", "s1", at(-300), parent="t1-root", name="llm", output=reply, metadata=sources)
    mapping = {
        "question": "$.input.args.q",
        "answer": {"observation": "llm", "path": "$.output.choices[0].text"},
        "contexts": {"observation": "llm", "path": "$.metadata.sources[*].body"},
        "citations": {"observation": "llm", "path": "$.output.cites"},
    }
    puller = Puller(mapping=mapping)
    puller.all()
    [answer] = puller.answers
    assert (answer.question, answer.answer, answer.contexts[0].text) == ("How long?", "42", long)
    assert answer.citations[0].quote == "30 days"


def test_retrieving_nothing_is_told_from_recording_nothing_and_a_reranker_has_the_last_word(langfuse):
    ask(langfuse, "empty", -300, chunks=[])
    ask(langfuse, "unrecorded", -299, chunks=None)
    ask(langfuse, "reranked", -298, chunks=CHUNKS[1:])
    langfuse.observe("reranked", "inner", at(-298), parent="reranked-search", kind="RETRIEVER", output=CHUNKS)
    puller = Puller()
    puller.all()
    found = [("contexts" in answer.model_fields_set, len(answer.contexts)) for answer in puller.answers]
    assert found == [(True, 0), (False, 0), (True, 1)]


def test_filters_and_leadlines_own_traces(langfuse):
    ask(langfuse, "wanted", environment="prod", tags=["eu", "web"], traceName="chat")
    ask(langfuse, "staging", environment="staging", tags=["eu"], traceName="chat")
    ask(langfuse, "untagged", environment="prod", traceName="chat")
    ask(langfuse, "other", environment="prod", tags=["eu"], traceName="summarise")
    ask(langfuse, "ours", environment="leadline")
    assert Puller(environment="prod", name="chat", tags=["eu"]).all() == ["wanted"]
    assert set(Puller().all()) == {"wanted", "staging", "untagged", "other"}


def test_late_arrivals_pages_and_faults_neither_skip_nor_repeat(langfuse):
    draw = random.Random(6)
    traces = [(f"t{n}", began := draw.uniform(0, 3000), began + draw.choice([0, 30, 400, 850])) for n in range(80)]
    langfuse.page_size = 11
    puller, errors = Puller(), 0
    for now in range(0, 4500, 250):
        for name, began, _ in (trace for trace in traces if now - 250 < trace[2] <= now):
            ask(langfuse, name, round(began, 3))
        if now < 3000 and draw.random() < 0.5:
            langfuse.fail("/observations", draw.choice([429, 503, None]), skip=draw.randrange(4))
        errors += bool(puller.once(now).error)
        puller.all(now)
    assert errors
    assert (Counter(puller.all(4500)), puller.faults) == (Counter(name for name, *_ in traces), [])
    langfuse.calls.clear()
    puller.all(4560)
    assert [call.query.get("fields", call.path) for call in langfuse.calls] == [
        "/api/public/health",
        "core,basic,trace_context",
    ]


def test_a_backlog_is_taken_in_bounded_calls_oldest_first(langfuse, monkeypatch):
    monkeypatch.setattr("leadline.tracing.pull._STEPS_A_CALL", 2)
    for n in range(100):
        ask(langfuse, f"t{n}", -86_000 + 750 * n, chunks=None)
    puller = Puller(since=at(-86_400))
    assert puller.once().more
    assert len(puller.answers) < 100
    assert puller.all() == [f"t{n}" for n in range(100)]


def test_a_rate_limit_is_passed_on_and_what_was_read_is_kept(langfuse):
    for n in range(60):
        ask(langfuse, f"t{n}")
    langfuse.fail("/observations", 429, skip=3, retry_after=42)
    puller = Puller()
    pulled = puller.once()
    assert (len(pulled.answers), pulled.retry_after, pulled.more) == (50, 42, False)
    assert "rate limit" in pulled.error
    assert len(set(puller.all())) == len(puller.answers) == 60


def test_an_observation_that_comes_after_its_root_is_waited_for(langfuse):
    ask(langfuse, "slow", chunks=None)
    ask(langfuse, "never", chunks=None)
    puller = Puller(mapping={"contexts": {"observation": "search"}})
    assert puller.all() == []
    search(langfuse, "slow", -300, CHUNKS)
    assert puller.all(1000) == puller.all(3000) == ["slow"]
    assert [fault.partition(": ")[2] for fault in puller.faults] == [
        "mapping.contexts: it has no observation named 'search'"
    ] * 2


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ({"answer": "hush"}, "matched nothing"),
        ({"answer": "hush", "docs": [{"text": "hush"}, {"title": "hush"}]}, "only some of the items"),
        ({"hush": "hush", "docs": []}, "cannot be read"),
    ],
)
def test_a_trace_that_does_not_map_is_a_fault_without_its_text(langfuse, output, words):
    ask(langfuse, "t1", output=output)
    puller = Puller(mapping={"contexts": "$.output.docs[*].text"})
    assert puller.all() == puller.all(60) == []
    [fault] = puller.faults
    assert words in fault
    assert "hush" not in fault


def test_a_trace_too_large_to_fetch_does_not_block_the_rest(langfuse):
    langfuse.most_reply_bytes = 20_000
    for n in range(8):
        ask(langfuse, f"t{n}", -300 + n, output="word " * (9000 if n == 3 else 1))
    puller = Puller()
    assert puller.all() == [f"t{n}" for n in range(8) if n != 3]
    assert [fault[:9] for fault in puller.faults] == ["trace t3:"]


def test_heavy_traffic_shortens_the_overlap_rather_than_growing_the_state(langfuse, monkeypatch):
    monkeypatch.setattr("leadline.tracing.pull._MOST_REMEMBERED", 10)
    for n in range(40):
        ask(langfuse, f"t{n}", -400 + n)
    puller = Puller()
    assert len(puller.all()) == len(puller.all(10)) == 40
    assert len(puller.state["seen"]) <= 11


def test_with_no_keys_it_says_what_to_set():
    assert "LANGFUSE_BASE_URL" in Puller().once().error


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"enviroment": "prod"}, "did you mean 'environment'"),
        ({"environment": "leadline"}, "own traces"),
        ({"mapping": {"answer": "$.answer"}}, "begin it with"),
        ({"mapping": {"answer": "$.output[["}}, "not JSONPath"),
        ({"mapping": {"context": "$.output"}}, "did you mean 'contexts'"),
    ],
)
def test_a_bad_source_names_its_fix(source, words):
    with pytest.raises(InputError, match=words):
        parse(PullSource, source)
