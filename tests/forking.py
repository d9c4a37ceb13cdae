"""Real `leadline` processes that start at once, as each is a fork of one process that has done the imports.

Importing takes a new process about four CPU seconds. A fork has its own memory, folder, environment and connections,
and can be paused or killed like any other process. A test of the start-up itself uses `Processes` instead.
"""

import atexit
import multiprocessing
import os
import runpy
import signal
import sys
import threading
from functools import cache
from multiprocessing import connection, forkserver
from pathlib import Path
from unittest.mock import patch

from tests.driving import Processes

_ROOT = Path(__file__).parent.parent
# An exit code can be read only once, and starting a process reads those of the others.
_reading = threading.Lock()


class Forks(Processes):
    def _launch(self, arguments, log, environment):
        return _Fork(arguments, self.folder, log, environment)


class _Fork:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, *settings):
        self._process = _context().Process(target=_run, args=settings)
        with _reading:
            self._process.start()

    def poll(self):
        with _reading:
            return self._process.exitcode

    def wait(self, timeout=None):
        assert connection.wait([self._process.sentinel], timeout), "the process did not end"
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _context():
    forkserver.set_forkserver_preload(["tests.preloaded"])
    # The server does not take over this process's `sys.path`.
    with patch.dict(os.environ, PYTHONPATH=str(_ROOT)):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def _run(arguments, folder, log, environment):
    """Do what `python -m leadline` does in that folder."""
    with log.open("a") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    sys.path.insert(0, str(folder))
    # A shell that started the tests in the background has its children ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        runpy.run_module("leadline", run_name="__main__")
    finally:
        atexit._run_exitfuncs()
