"""docker-compose.yml. No Docker engine is needed: its commands and settings are run as plain processes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.driving import PIPELINE, Processes, command, ruler_job
from tests.servers import free_port, need, wait_for

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
OURS = ("api", "gpu-worker", "score-worker", "ops-worker")


@pytest.fixture
def stack(tmp_path):
    """The services, with a fresh .env filled in."""
    subprocess.run([sys.executable, ROOT / "deploy/make_env.py", tmp_path], check=True, capture_output=True)
    env = dict(line.split("=") for line in (tmp_path / ".env").read_text().splitlines())

    def fill(match):
        return env.get(match[1]) or (match[3] if match[2] == "-" else pytest.fail(f"{match[1]} has no value"))

    text = re.sub(r"\$\{(\w+)(?::([-?])([^}]*))?\}", fill, (ROOT / "docker-compose.yml").read_text())
    return yaml.safe_load(text)["services"]


def test_it_is_closed_by_default(stack):
    assert {name: service["ports"] for name, service in stack.items() if "ports" in service} == {
        "api": ["127.0.0.1:8080:8080"],
        "langfuse": ["127.0.0.1:3000:3000"],
    }
    assert all("healthcheck" in service for service in stack.values())
    assert not re.search(r"(KEY|PASSWORD|SECRET|SALT):-", (ROOT / "docker-compose.yml").read_text())
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_the_image_is_built_once(stack):
    assert [name for name in OURS if "build" in stack[name]] == ["api"]
    assert all("api" in stack[name]["depends_on"] for name in OURS[1:])


def test_its_commands_and_settings_run_a_job(stack, postgres, model, tmp_path, monkeypatch):
    redis_port, api_port = free_port(), free_port()

    def here(text):
        """Only addresses and paths change."""
        text = text.replace("@redis:6379", f"@127.0.0.1:{redis_port}").replace("/etc/leadline", str(tmp_path))
        text = text.replace("@postgres:5432/leadline", "@" + database.partition("@")[2])
        return text.replace("0.0.0.0", "127.0.0.1").replace("8080", str(api_port))

    def is_healthy(name):
        program, *arguments = map(here, stack[name]["healthcheck"]["test"][1:])
        if program == "leadline":
            return command(*arguments).code == 0
        return subprocess.run([sys.executable, *arguments], capture_output=True).returncode == 0

    database, endpoints = postgres.new_database(), tmp_path / "endpoints.yaml"
    endpoints.write_text(endpoints.read_text().replace("http://vllm:8000/v1", model.url))
    model.api_key = stack["vllm"]["environment"]["VLLM_API_KEY"]
    for name, value in (stack["api"]["environment"] | {"VLLM_API_KEY": model.api_key}).items():
        monkeypatch.setenv(name, here(value))
    broker = [need("redis-server"), *stack["redis"]["command"][1:], "--bind", "127.0.0.1", "--port", str(redis_port)]
    # These are not forks, so each command is shown to start from nothing.
    with subprocess.Popen(broker, cwd=tmp_path, stdout=subprocess.DEVNULL) as redis, Processes(tmp_path) as processes:
        try:
            assert not is_healthy("ops-worker")
            for name in OURS:
                assert stack[name]["environment"] == stack["api"]["environment"]
                processes.start(*map(here, stack[name]["command"][1:]))
            # The API comes last, since each look at its health starts a Python.
            for name in reversed(OURS):
                wait_for(lambda name=name: is_healthy(name), what=name)
            (tmp_path / "job.json").write_text(json.dumps(ruler_job(model) | {"model": "vllm", "rag": PIPELINE}))
            ran = command("submit", tmp_path / "job.json", "--wait", "--json", "--url", f"http://127.0.0.1:{api_port}")
        finally:
            redis.kill()
    job = json.loads(ran.out)
    assert (job["status"], job["problems"], job["ruler"]["lengths"][0]["score"]["value"]) == ("finished", [], 100)
