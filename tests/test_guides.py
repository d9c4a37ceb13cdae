"""Runs each guide's commands. Only addresses and sizes are changed."""

import os
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from tests.driving import EXAMPLES, command
from tests.servers import free_port

pytestmark = pytest.mark.slow
GUIDES = Path(__file__).parent.parent / "docs" / "guides"
# The shell ends what it started.
PREAMBLE = f"""
set -e
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
python() {{ "{sys.executable}" "$@"; }}
leadline() {{
  if [ $1 = serve ]; then exec "{sys.executable}" -m leadline "$@" >serve.log 2>&1; fi
  python -m leadline "$@"
}}
"""


def written_out(name, folder, changes=()):
    """Save the guide's files in the folder, and return its commands."""
    text = (GUIDES / name).read_text()
    for old, new in dict(changes).items():
        assert old in text
        text = text.replace(old, new)
    (folder / "examples").symlink_to(EXAMPLES)
    script = ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "sh":
            script += block
        else:
            (folder / block.partition("\n")[0].removeprefix("# ")).write_text(block)
    return script


def follow(name, folder, changes=()):
    """Run a guide that needs no shell in this process, so that its commands load each model only once."""
    printed = ""
    with chdir(folder):
        for line in written_out(name, folder, changes).splitlines():
            plain = re.fullmatch(r"leadline ([\w ./-]+?)(?: > ([\w.]+))?", line)
            assert plain, f"`{line}` needs `follow_in_a_shell`"
            arguments, file = plain[1].split(), plain[2]
            ran = command(*arguments)
            # A verdict other than `ship` has an exit code too.
            assert ran.code in ((0, 1, 3) if arguments[0] == "run" else (0,)), ran.out + ran.err
            if file:
                Path(file).write_text(ran.out)
            else:
                printed += ran.out
    return printed


def follow_in_a_shell(name, folder, changes=()):
    script, environment = PREAMBLE + written_out(name, folder, changes), os.environ | {"NO_PROXY": "127.0.0.1"}
    ran = subprocess.run(
        ["bash", "-c", script], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_i_have_an_app_and_logs(tmp_path):
    assert follow("app-and-logs.md", tmp_path).count("Verdict: ") == 2
    assert "<mark" in (tmp_path / "logs.html").read_text()
    assert "correctness_drop" in (tmp_path / "summary.md").read_text()


def test_is_this_model_safe_at_my_length(tmp_path, model):
    addresses = dict.fromkeys(("http://127.0.0.1:8000/v1", "http://127.0.0.1:8001/v1"), model.url)
    sizes = {"32K": "2K", "samples: 100": "samples: 2", "suite: v1": "suite: quick"}
    printed = follow("model-at-length.md", tmp_path, addresses | sizes)
    assert printed.count("Verdict: ") == 2
    assert "ruler_drop" in printed


def test_watch_production(tmp_path):
    assert "critical " in follow_in_a_shell("watch-production.md", tmp_path, {"8080": str(free_port())})
