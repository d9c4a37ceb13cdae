"""`leadline.evaluate`, as a user's own tests and notebooks call it."""

import asyncio
import contextlib
import contextvars
import itertools
import json
import pickle
import re
import signal
import sqlite3
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import leadline
from tests.driving import RECORDED, command
from tests.standins.langfuse_server import LangfuseServer

FACTS = {f"vault{n}.txt": f"The code of vault {n} is {7001 + 37 * n}." for n in range(8)}
ROWS = [{"id": f"q{n}", "question": f"What opens vault {n}?", "answer": str(7001 + 37 * n)} for n in range(8)]
LENIENT = {"citation_miss_rate": 0.5, "min_samples": 1}


def job(rows=ROWS, **rag):
    return {"rag": {"dataset": rows, "metrics": ["citations"]} | rag, "gate": LENIENT}


def bot(question):
    fact = FACTS[f"vault{question[-2]}.txt"]
    return {"answer": f'{fact[-5:-1]} [1: "{fact}"]', "contexts": [fact]}


def replies(result):
    return [row["reply"] for row in result.samples]


def timeless(value):
    if isinstance(value, dict):
        return {k: timeless(v) for k, v in value.items() if not re.search("_at$|_ms|seconds$|^id$", k)}
    return [timeless(item) for item in value] if isinstance(value, list) else value


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    for name in ("project", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.delenv("LEADLINE_HOME")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))


def test_a_function_is_scored_on_the_calling_thread_and_nothing_is_left_behind(tmp_path):
    database = sqlite3.connect(":memory:")
    tenant = contextvars.ContextVar("tenant")
    tenant.set("acme")

    def bound_to_this_thread(question):
        assert database.execute("SELECT 1").fetchone() and tenant.get() == "acme"
        return bot(question)

    result = leadline.evaluate(job(corpus=FACTS), system=bound_to_this_thread)
    result.assert_ships()
    assert (result.verdict, result.metrics["correctness"].value, result.metrics["correctness"].n) == ("ship", 1, 8)
    frame = result.to_pandas()
    assert list(frame.id) == [row["id"] for row in ROWS]
    assert (frame.citation_miss_rate.sum(), frame.contexts[0]) == (0, [FACTS["vault0.txt"]])
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert not [*(tmp_path / "project").iterdir(), *(tmp_path / "scratch").iterdir()]


def test_a_system_is_asked_the_questions_of_a_data_frame():
    assert leadline.evaluate(job(pd.DataFrame(ROWS)), system=bot).metrics["correctness"].n == len(ROWS)


def test_rows_and_files_give_what_the_command_prints():
    Path("job.json").write_text(json.dumps({"rag": RECORDED}))
    printed = timeless(json.loads(command("run", "job.json", "--json").out))
    assert timeless(leadline.evaluate(Path("job.json")).to_dict()) == printed
    assert timeless(leadline.evaluate(leadline.JobSpec(rag=RECORDED)).to_dict()) | {"spec": 0} == printed | {"spec": 0}
    dataset = pd.read_json(RECORDED["dataset"], lines=True, dtype=False)
    answers = map(json.loads, Path(RECORDED["answers"]).read_text().splitlines())
    from_memory = leadline.evaluate({"rag": RECORDED | {"dataset": dataset, "answers": answers}})
    assert timeless(from_memory.to_dict()) | {"spec": 0} == printed | {"spec": 0}


def test_a_job_file_may_name_the_function_but_an_api_caller_may_not(http):
    Path("vault_app.py").write_text("def answer(question):\n    return question[-2]\n")
    Path("rows.json").write_text(json.dumps(ROWS))
    data = job("rows.json", endpoint={"function": "vault_app:answer"})
    Path("job.json").write_text(json.dumps(data))
    printed = json.loads(command("run", "job.json", "--json").out)
    Path("job.json").write_text(json.dumps(job("rows.json")))
    result = leadline.evaluate("job.json", system=sys.modules.pop("vault_app").answer)
    assert timeless(result.to_dict()) | {"spec": 0} == timeless(printed) | {"spec": 0}
    assert replies(result) == list("01234567")
    data["rag"]["dataset"] = http.post("/v1/uploads", files={"file": ("rows.json", json.dumps(ROWS))}).json()["id"]
    refused = http.post("/v1/jobs", json=data)
    assert (refused.status_code, "`function` cannot be set over the API" in refused.text) == (422, True)


def test_a_kept_job_names_its_function_so_that_no_other_is_imported_in_its_place():
    def named(system):
        return leadline.evaluate(job(ROWS[:1]), system=system).to_dict()["spec"]["rag"]["endpoint"]["function"]

    assert (named(json.dumps), named(partial(json.dumps, indent=1))) == ("json:dumps", "json:dumps.<bound>")


def test_an_exception_is_that_samples_problem_and_never_a_score():
    calls = []

    def breaks_on_some(question):
        calls.append(question)
        if "3" in question:
            raise SystemExit("no such \x00vault")
        return None if "4" in question else bot(question.replace("5", "9"))

    result = leadline.evaluate(job(), system=breaks_on_some)
    assert (result.verdict, bool(result), len(calls)) == ("inconclusive", False, 8)
    assert [row["problem"] for row in result.samples[2:6]] == [None, "exception", "bad_reply", "exception"]
    assert (result.metrics["correctness"].value, result.metrics["correctness"].n) == (1, 5)
    failed = result.samples[5]
    assert (failed["message"], failed["correctness"]) == ("KeyError: 'vault9.txt'", None)
    assert "in breaks_on_some" in failed["traceback"] and "function_system" not in failed["traceback"]
    with pytest.raises(AssertionError, match=r"(?s)Verdict: inconclusive.*2 × exception.*at q3.*raise SystemExit"):
        result.assert_ships()


def test_async_systems_share_one_lasting_loop_even_inside_a_running_one():
    loops, crowded = set(), asyncio.Event()
    waiting = itertools.count(1)

    async def answer(question):
        loops.add(asyncio.get_running_loop())
        if next(waiting) == 2:
            crowded.set()
        await crowded.wait()
        return bot(question)

    async def streams(question):
        loops.add(asyncio.get_running_loop())
        for piece in ("It is ", question[-2]):
            yield piece

    async def cell():
        assert leadline.evaluate(job(), system=answer)
        assert replies(leadline.evaluate(job(ROWS[:1]), system=lambda question: streams(question))) == ["It is 0"]
        assert len(loops - {asyncio.get_running_loop()}) == len(loops) == 1
        assert await leadline.aevaluate(job(), system=answer)
        assert asyncio.get_running_loop() in loops

    asyncio.run(cell())


def test_plain_calls_run_side_by_side_when_asked():
    both = threading.Barrier(2, timeout=60)
    assert leadline.evaluate(job(), system=lambda question: (both.wait(), bot(question))[1], concurrency=2)


def test_the_function_gets_the_history_id_and_vars_that_it_names():
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    seen = []

    def answer(text, *, id, history, vars, top_k=3, **others):
        seen.append((text, id, history, vars, others))
        yield from ("In ", "pieces")

    result = leadline.evaluate(job([ROWS[0] | {"history": history, "vars": {"tenant": "a"}}]), system=answer)
    assert seen == [(ROWS[0]["question"], "q0", history, {"tenant": "a"}, {})]
    assert replies(result) == ["In pieces"]


def test_langchains_own_objects_are_read():
    from langchain_core.documents import Document
    from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
    from langchain_core.runnables.utils import AddableDict

    found = [Document(FACTS["vault0.txt"], metadata={"source": "vault0.txt"})]
    search = AIMessage("", tool_calls=[{"name": "search", "args": {}, "id": "1"}])
    steps = [HumanMessage("What?"), search, ToolMessage("...", artifact=found, tool_call_id="1"), AIMessage("7001")]
    shapes = [
        {"input": "What?", "context": found, "answer": "7001"},
        {"query": "What?", "result": "7001", "source_documents": found},
        (AIMessage("7001"), found),
        iter([AddableDict(context=found), AddableDict(answer="70"), AddableDict(answer="01")]),
        {"messages": steps},
        iter([AIMessageChunk("70"), AIMessageChunk("01")]),
    ]
    result = leadline.evaluate(job(ROWS[:6]), system=lambda question: shapes[int(question[-2])])
    assert replies(result) == ["7001"] * 6
    assert [row["contexts"] for row in result.samples] == [[FACTS["vault0.txt"]]] * 5 + [None]


def test_a_result_is_a_baseline_a_file_and_a_notebooks_output():
    before = leadline.evaluate(job(), system=bot, home="kept")
    for ending in ("json", "html", "md", "csv", "xml"):
        before.save(f"out/before.{ending}")
        assert re.search("(?i)citation.miss.rate", Path(f"out/before.{ending}").read_text())
    markup = '"></iframe><script>alert(1)</script>'

    def worse(question):
        return {"answer": f'{markup} [1: "The keeper never wrote that down"]', "contexts": bot(question)["contexts"]}

    for baseline in (before, Path("out/before.json"), before.job.id):
        after = leadline.evaluate(job(), system=worse, baseline=baseline, home="kept")
        assert (after.verdict, after.job.comparison.rag.metrics["correctness"].value) == ("fix", -1)
    assert 'Expected "7001"' in str(after)
    shown = BeautifulSoup(after._repr_html_(), "html.parser")
    report = BeautifulSoup(shown.iframe["srcdoc"], "html.parser")
    assert markup in report.get_text()
    assert not shown.script and not report.script


def test_a_result_file_holds_no_question_even_where_one_got_worse_or_an_error_repeats_it():
    rows = [row | {"question": f"Card 4111-1111: {row['question']}"} for row in ROWS[:3]]

    def worse(question):
        if question == rows[0]["question"]:
            raise ValueError(f"cannot answer {question!r}")
        return bot(question) | {"answer": "Nothing [1]."}

    leadline.evaluate(job(rows), system=bot).save("before.json")
    after = leadline.evaluate(job(rows), system=worse, baseline="before.json")
    for ending in ("json", "md"):
        after.save(f"after.{ending}")
    assert after.job.comparison.rag.paired == 3 and "4111" in Path("after.md").read_text()
    assert "4111" not in Path("before.json").read_text() + Path("after.json").read_text()


def test_an_interrupt_stops_the_job_at_once(tmp_path):
    calls = []

    def interrupted(question):
        calls.append(question)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        leadline.evaluate(job(), system=interrupted)
    assert len(calls) == 1
    assert not list((tmp_path / "scratch").iterdir())


def test_two_calls_at_once_both_finish():
    async def both():
        return await asyncio.gather(*(leadline.aevaluate(job(), system=bot) for _ in range(2)))

    assert [result.verdict for result in asyncio.run(both())] == ["ship", "ship"]


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_system_or_a_check_that_hangs_costs_only_its_sample(concurrency):
    over = threading.Event()

    def hangs_on_one(question):
        while "1" in question and not over.is_set():
            with contextlib.suppress(Exception):
                over.wait()
        return bot(question)

    def is_short(answer):
        return over.wait() if "vault 2" in answer else True

    result = leadline.evaluate(
        job(ROWS[:4]), system=hangs_on_one, checks=[is_short], concurrency=concurrency, timeout=0.5
    )
    over.set()
    assert [row["is_short"] for row in result.samples] == [1, None, None, 1]
    assert all("no reply in 0.5 s" in row["message"] for row in result.samples[1:3])
    assert result.verdict == "inconclusive"


def test_the_first_interrupt_ends_a_job_whose_calls_hang_side_by_side():
    over, both = threading.Event(), threading.Barrier(2, timeout=60)

    def hangs(question):
        if both.wait() == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        over.wait()

    with pytest.raises(KeyboardInterrupt):
        leadline.evaluate(job(), system=hangs, concurrency=2)
    units = [thread for thread in threading.enumerate() if thread.name.startswith("unit-")]
    over.set()
    assert not units


def test_an_applications_own_variables_send_and_store_nothing_unless_asked(monkeypatch, tmp_path):
    database = tmp_path / "shared.db"
    monkeypatch.setenv("LEADLINE_DATABASE_URL", f"sqlite:///{database}")
    with LangfuseServer() as langfuse:
        for name, value in (langfuse.environment | {"LEADLINE_OTLP_ENDPOINT": langfuse.origin}).items():
            monkeypatch.setenv(name, value)
        assert leadline.evaluate(job(), system=bot)
        assert not langfuse.calls and not database.exists()

        monkeypatch.delenv("LEADLINE_OTLP_ENDPOINT")
        kept = leadline.evaluate(job(), system=bot, tracing=True, database_url=f"sqlite:///{database}")
        assert langfuse.calls
        said = command("resume", kept.job.id).err
    assert f"contexts to Langfuse at {langfuse.origin.removeprefix('http://')}" in said and str(database) in said


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (job(), {"system": lambda question, index: ""}, "must take the question's text.*'index'"),
        (job(), {"system": "bot"}, "cannot be called"),
        (job(), {"system": bot, "concurrency": 0}, "concurrency"),
        (job(), {"system": bot, "timeout": 0}, "`timeout` is"),
        (job(), {"system": bot, "tracing": True}, "`tracing` needs"),
        (job(), {"system": bot, "baseline": ""}, "`baseline` is"),
        (job(answers=ROWS), {"system": bot}, "either `system` or rag.answers"),
        (job([]), {"system": bot}, "rag.dataset: it has no rows"),
        (job(ROWS[0]), {"system": bot}, "a path or a list of rows"),
        (job([ROWS[0], {"answer": "1"}]), {"system": bot}, r"^rag.dataset: row 2: "),
        (job(sampels=1), {"system": bot}, "unknown key 'sampels'"),
        (job(endpoint={"function": "no_such_module:f"}), {}, "cannot be imported"),
        (ROWS, {"system": bot}, "A job is a mapping"),
    ],
)
def test_bad_input_is_refused_before_any_call(data, options, words):
    with pytest.raises(leadline.InputError, match=words):
        leadline.evaluate(data, **options)
