import json
import os

import pytest
import typer
from typer.testing import CliRunner

from leadline.cli.serve import doctor
from tests.standins.langfuse_server import LangfuseServer
from tests.standins.model_server import ModelServer
from tests.standins.rag_server import RagServer
from tests.standins.serving import LoopbackServer, Response


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("LEADLINE_", "LANGFUSE_"))]:
        monkeypatch.delenv(name)
    app = typer.Typer()
    app.command()(doctor)
    return lambda *arguments, **env: CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)


def test_a_job_is_probed_and_nothing_is_written(run, tmp_path):
    (tmp_path / "q.jsonl").write_text('{"id": "1", "question": "Are returns accepted?"}\n')
    with ModelServer(window=8192) as model, RagServer(token="t-123456", preview=40) as system:
        rag = {"dataset": "q.jsonl", "endpoint": system.endpoint}
        job = {"model": {"url": model.url}, "context_length": "8K", "ruler": {"suite": "quick"}, "rag": rag}
        (tmp_path / "job.json").write_text(json.dumps(job))
        result = run("job.json")
        model.window = 4096
        short = run("job.json")
    assert result.exit_code == 0
    for words in ("vllm 0.30.0", "Window: 8K", "within 30 days. [1]", "cut previews", "No faults found."):
        assert words in result.stdout
    assert (short.exit_code, "past the model's window of 4K" in short.stdout) == (1, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.json", "q.jsonl"]


def test_one_faulty_endpoint_does_not_hide_the_next(run, tmp_path):
    with ModelServer(dialect="ollama") as server:
        entries = {"a": {"url": server.url, "api_key": "${NOT_SET}"}, "b": {"url": server.url}}
        (tmp_path / "endpoints.yaml").write_text(json.dumps(entries))
        result = run()
    assert result.exit_code == 1
    for words in ("NOT_SET is not set", "on ollama", "Faults to fix: 1."):
        assert words in result.stdout


def test_services_that_are_down_are_faults_and_keep_their_passwords(run):
    with LoopbackServer() as gone:
        place = f"user:hunter2@127.0.0.1:{gone.port}"
    keys = {"LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "hunter2", "LANGFUSE_BASE_URL": gone.origin}
    result = run(LEADLINE_DATABASE_URL=f"postgresql://{place}/x", LEADLINE_BROKER_URL=f"redis://{place}/0", **keys)
    assert "Faults to fix: 3." in result.stdout
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (Response({"data": [{"id": "1", "name": "support"}]}), "the project support"),
        (Response({}, 401), "401; check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"),
        (Response(b"<html>", 404), "404; check LANGFUSE_BASE_URL"),
        (Response(b"<html>"), "not as Langfuse does"),
    ],
)
def test_langfuse_keys_are_tried(run, response, words):
    with LoopbackServer(lambda call: response) as server:
        assert words in run(LANGFUSE_BASE_URL=server.origin, LANGFUSE_PUBLIC_KEY="p", LANGFUSE_SECRET_KEY="s").stdout


def test_langfuse_keys_are_sent_as_traces_send_them(run):
    sent = []
    with LoopbackServer(lambda call: sent.append(call.headers["authorization"]) or Response(b"", 401)) as server:
        run(LANGFUSE_BASE_URL=server.origin, LANGFUSE_PUBLIC_KEY=" p", LANGFUSE_SECRET_KEY="s\n")
    assert sent == ["Basic cDpz"]  # p:s


@pytest.mark.parametrize(
    ("version", "code", "words"),
    [((4, 16, 0), 0, "on Langfuse 4.16.0"), ((3, 130, 0), 0, "Experiments need version 4"), ((2, 95, 0), 1, "upgrade")],
)
def test_langfuses_version_is_read(run, version, code, words):
    with LangfuseServer() as server:
        server.version = version
        result = run(**server.environment)
    assert (result.exit_code, words in result.stdout) == (code, True)


@pytest.mark.parametrize(("status", "code", "words"), [(200, 0, "empty batch"), (401, 1, "LEADLINE_OTLP_HEADERS")])
def test_otlp_is_tried(run, status, code, words):
    with LoopbackServer(lambda call: Response(b"", status)) as server:
        result = run(LEADLINE_OTLP_ENDPOINT=server.origin)
    assert (result.exit_code, words in result.stdout) == (code, True)
