"""Runs a command as its user would, and takes its times."""

import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Timed:
    cpu: float
    """Seconds, over the command and all the processes that it waited for."""
    wall: float
    output: str


def timed(command, folder, **environment):
    own = {name: value for name, value in os.environ.items() if not name.startswith(("LEADLINE_", "LANGFUSE_"))}
    own |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "HF_HUB_DISABLE_TELEMETRY": "1", **environment}
    cpu, wall = _cpu_of_children(), time.perf_counter()
    ran = subprocess.run(list(map(str, command)), cwd=folder, env=own, capture_output=True, text=True, check=False)
    if ran.returncode:
        sys.exit(f"{command[0]} exited with {ran.returncode}:\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
    return Timed(_cpu_of_children() - cpu, time.perf_counter() - wall, ran.stdout)


def run_job(job, folder):
    (folder / "job.json").write_text(json.dumps(job))
    return timed([BIN / "leadline", "run", "job.json", "--json", "--exit-zero"], folder)


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
