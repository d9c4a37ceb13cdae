"""Real Redis and PostgreSQL servers, each on a free loopback port with its data in a scratch folder."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest
import redis


def need(program, *folders):
    """The path of a program. Without it the test skips, or fails where REQUIRE_PROGRAMS is set, as in CI."""
    found = shutil.which(program, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"needs {program}, which is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120, what="the condition", pause=0.02):
    """The first true value of `condition()`. The limit is generous: it catches a hang, and times nothing."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"gave up waiting for {what}"
        # In a long wait, asking often would take the processor from the work that is waited for.
        time.sleep(min(pause + waited / 20, 0.2))
    return value


class Redis:
    def __init__(self):
        self._program, self.port = need("redis-server"), free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        command = [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        wait_for(lambda: _succeeds(self.client.ping, redis.RedisError), what="Redis")

    def stop(self):
        self._process.kill()
        self._process.wait()


class Postgres:
    def __init__(self):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs, self.port = Path(need("initdb", *installed)).resolve().parent, free_port()
        self._data = tempfile.mkdtemp(prefix="leadline-postgres-")
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self._data, "nobody")
        initdb = [self._programs / "initdb", "-D", self._data, "-U", "leadline", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, cwd=self._data, **self._as)

    def start(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F", "-N", "300"]
        command = [self._programs / "postgres", "-D", self._data, *options]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=self._data, **self._as)
        wait_for(lambda: _succeeds(lambda: self._connect().close(), psycopg.OperationalError), what="PostgreSQL")

    def stop(self):
        """As in a crash: connections are cut, and the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self._data)

    def new_database(self, like=None):
        """Return the URL of an empty database, or of a copy of the one at the URL `like`."""
        name = f"test_{uuid.uuid4().hex}"
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2] if like else 'template1'}")
        return self._url(name)

    def _connect(self):
        return psycopg.connect(self._url("postgres"), autocommit=True)

    def _url(self, name):
        return f"postgresql://leadline@127.0.0.1:{self.port}/{name}"


def _succeeds(call, failure):
    try:
        call()
    except failure:
        return False
    return True
