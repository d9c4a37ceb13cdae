"""Ways to drive Leadline in a test: in this process, through its command, or as real processes."""

import io
import os
import subprocess
import sys
import zlib
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import httpx
from sqlmodel import SQLModel, select, text

from leadline.cli.main import main
from leadline.core.shapes import parse
from leadline.engine.embedded import EmbeddedDriver
from leadline.engine.jobs.create import create_job
from leadline.engine.jobs.views import view_job
from leadline.spec import JobSpec
from leadline.store.tables import Job
from tests.servers import free_port, wait_for

EXAMPLES = Path(__file__).parent.parent / "examples"
KEY = "test-admin-key"
AUTH = {"Authorization": f"Bearer {KEY}"}
TRIAL = {"min_samples": 1}
"""The gate that a user sets for a trial run that is too small to ship by default."""
RECORDED = {
    "dataset": str(EXAMPLES / "questions.jsonl"),
    "corpus": str(EXAMPLES / "corpus"),
    "answers": str(EXAMPLES / "answers.jsonl"),
    "metrics": ["citations", "spans"],
}
PIPELINE = {key: value for key, value in RECORDED.items() if key != "answers"} | {"pipeline": {"retriever": "bm25"}}


def ruler_job(model, **ruler):
    """A small job's data, for a simulated server."""
    usual = {"lengths": ["2K"], "samples": 2} | ({} if "tasks" in ruler else {"suite": "quick"})
    return {"model": {"url": model.url}, "context_length": "2K", "ruler": usual | ruler, "gate": TRIAL}


def make_job(service, data, **options):
    return create_job(service, parse(JobSpec, data), trusted=True, **options)


def look(service, job_id):
    return service.db.look(lambda session: view_job(session, job_id, scores=True))


def wait_for_end(service, job_id, seconds=120):
    """Only the job's status is read, since its whole view takes several queries."""
    status = select(Job.status).where(Job.id == job_id)

    def has_ended():
        return service.db.look(lambda session: session.exec(status).one()) not in ("queued", "running")

    wait_for(has_ended, seconds, what="the job to end", pause=0.06)


def finish(service, job_id, seconds=120):
    driver = EmbeddedDriver(service, job_id)
    driver.start()
    try:
        wait_for_end(service, job_id, seconds)
    finally:
        driver.stop(abort=True)
    return look(service, job_id)


def run_job(service, data, seconds=120):
    return finish(service, make_job(service, data).id, seconds)


def everything(service):
    """All that the database holds as one text, with what is compressed unpacked, and SQLite's files as they are."""

    def readable(value):
        with suppress(zlib.error, TypeError):
            return zlib.decompress(value)
        return value

    with service.db.read() as session:
        tables = [session.exec(text(f'SELECT * FROM "{name}"')).all() for name in SQLModel.metadata.tables]
    # Closing a file that SQLite has open would drop this process's locks on it.
    files = list(service.settings.home.glob("*.db*"))
    on_disk = subprocess.check_output(["cat", *files]) if files else b""
    return str([readable(value) for rows in tables for row in rows for value in row]) + on_disk.decode("latin-1")


@dataclass
class Ran:
    code: int
    out: str
    err: str


def command(*arguments):
    """Run `leadline ...` in this process, which saves its start-up time."""
    out, err = io.StringIO(), io.StringIO()
    with patch.object(sys, "argv", ["leadline", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stopped:
            return Ran(stopped.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


class Processes:
    """Real `leadline` processes, each with a log file in `folder`. All are killed when the block ends."""

    def __init__(self, folder):
        self.folder, self._started = folder, []

    def start(self, *arguments, **environment):
        log = self.folder / f"{len(self._started)}-{arguments[0]}.log"
        log.write_text("")
        process = self._launch([*map(str, arguments)], log, os.environ | environment)
        process.log = log
        self._started.append(process)
        return process

    def _launch(self, arguments, log, environment):
        with log.open("a") as output:
            line = [sys.executable, "-m", "leadline", *arguments]
            return subprocess.Popen(line, stdout=output, stderr=output, cwd=self.folder, env=environment)

    def serve(self, port=None, **environment):
        """The process has the service's address in `.url`."""
        port = port or free_port()
        process = self.start("serve", "--port", port, **environment)
        process.url, process.port = f"http://127.0.0.1:{port}", port
        wait_for(lambda: _is_up(process), what="the API")
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()


def _is_up(process):
    assert process.poll() is None, process.log.read_text()
    try:
        # Loading certificates, which plain HTTP never uses, would cost 30 ms at each look.
        return httpx.get(f"{process.url}/healthz", verify=False).is_success
    except httpx.TransportError:
        return False
