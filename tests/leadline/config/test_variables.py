"""A value that a job's file takes from the environment is used, and never stored or shown."""

import json
import subprocess

import pytest

from leadline.config.endpoints import RagEndpoint
from leadline.webhooks.spec import new_secret
from tests.driving import command
from tests.standins.rag_server import RagServer
from tests.standins.receiver import Receiver, verified
from tests.standins.serving import Response

SECRETS = {"RAG_KEY": "canary-key", "RAG_PATH": "canarypath", "TENANT": "canary", "HOOK_SECRET": new_secret()}


class Gateway(RagServer):
    """Has a token in its path, and repeats the path when it refuses the second question."""

    refuses = True

    def respond(self, call):
        if call.path != f"/{SECRETS['RAG_PATH']}/ask" or (self.refuses and "Parcels" in str(call.body)):
            return Response({"detail": f"Cannot POST {call.path}"}, 400)
        call.path = "/ask"
        return super().respond(call)


@pytest.mark.parametrize("more", [{}, {"variants": {"a": {}, "b": {"rag": {"endpoint": {"timeout": 9}}}}}])
def test_a_variables_value_is_in_neither_the_home_nor_the_result_and_a_retry_reads_it_again(
    tmp_path, monkeypatch, more
):
    (tmp_path / "q.json").write_text(json.dumps([{"question": "Returns when?"}, {"question": "Parcels when?"}]))
    with Gateway(token=SECRETS["RAG_KEY"]) as server, Receiver() as receiver:
        for name, value in (SECRETS | {"HOOK": f"{receiver.url}/canary"}).items():
            monkeypatch.setenv(name, value)
        endpoint = server.endpoint | {
            "url": server.origin + "/${RAG_PATH}/ask",
            "headers": {"Authorization": "Bearer ${RAG_KEY}"},
            "body": {"query": "{question}", "tenant": "${TENANT}", "price": "$${KEPT}"},
        }
        rag = {"dataset": "q.json", "endpoint": endpoint, "metrics": ["citations"]}
        job = {"rag": rag, "webhooks": [{"url": "${HOOK}", "secret": "${HOOK_SECRET}"}]}
        (tmp_path / "job.json").write_text(json.dumps(job | more))
        ran = command("run", tmp_path / "job.json", "--json")
        assert "Cannot POST" in ran.out and "/${RAG_PATH}/ask" in ran.out
        assert verified(SECRETS["HOOK_SECRET"], receiver.calls[0])["type"] == "job.finished"

        job_id, server.refuses = json.loads(ran.out)["id"], False
        monkeypatch.delenv("RAG_KEY")
        refused = command("retry", job_id)
        assert refused.code == 2 and "RAG_KEY is not set" in refused.err
        monkeypatch.setenv("RAG_KEY", SECRETS["RAG_KEY"])
        assert not json.loads(command("retry", job_id, "--json").out)["problems"]
        assert server.calls[-1].body == {"query": "Parcels when?", "tenant": "canary", "price": "${KEPT}"}

    files = list((tmp_path / ".leadline").iterdir())
    everything = ran.out + ran.err + "".join(file.read_text("latin-1") for file in files)
    assert "canary" not in everything and SECRETS["HOOK_SECRET"] not in everything
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    taken = subprocess.check_output(["git", "-C", tmp_path, "add", "-A", "--dry-run"], text=True)
    assert "job.json" in taken and ".leadline" not in taken


def test_a_token_in_a_path_is_hidden_even_when_no_variable_marks_it():
    endpoint = RagEndpoint(url="https://rag.test/hooks/3f9a1c0e7b2d4f6a8c/retrieve_and_generate")
    assert endpoint.public()["url"] == "https://rag.test/hooks/***/retrieve_and_generate"
    assert endpoint.redact("No route 3f9a1c0e7b2d4f6a8c in hooks") == "No route *** in hooks"
