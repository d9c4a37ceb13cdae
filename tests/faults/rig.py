"""A job, a model that can be halted in the middle of it, and a service of real processes to break meanwhile."""

import json
import threading
from collections import Counter
from contextlib import ExitStack

import httpx
import yaml
from sqlmodel import select

from leadline.client import Client
from leadline.config.settings import Settings
from leadline.core.shapes import parse
from leadline.service import open_service
from leadline.spec import JobSpec
from leadline.store.tables import Sample, Unit
from tests.driving import AUTH, KEY, PIPELINE, Processes, look, wait_for_end
from tests.servers import Postgres, Redis, wait_for
from tests.standins.model_server import ModelServer

CAP = 4
LEASE_SECONDS = 4
RULER = {"tasks": ["niah_single_1", "niah_multiquery"], "lengths": ["1K"], "samples": 10}
JOB = {"model": "llm", "context_length": "1K", "ruler": RULER, "rag": PIPELINE}
SAMPLES = 40
# Preflight checks and probes of a silent server are far shorter.
_SHORTEST_SAMPLE = 600


class HaltingModel(ModelServer):
    """Answers `allowance` more samples and holds the rest. It has a blind spot, so that scores differ by sample."""

    def __init__(self):
        super().__init__(blind=lambda length, depth: 0.3 < depth < 0.6)
        self._counting = threading.Lock()
        self.reset()

    def reset(self):
        self.allowance, self.trap = float("inf"), lambda prompt: None
        self.asked, self.answered, self.held = Counter(), [], 0

    def halt_after(self, samples):
        self.allowance = samples

    def wait_until_halted(self, held=CAP):
        """The prompts that were answered. All are stored, since a unit stores one sample before it asks the next."""
        wait_for(lambda: self.allowance == 0 and self.held == held, what=f"{held} requests to be held")
        return list(self.answered)

    def go_on(self):
        self.allowance = float("inf")

    def respond(self, call):
        prompt = json.dumps(call.body["messages"]) if call.path == "/v1/chat/completions" else ""
        if len(prompt) < _SHORTEST_SAMPLE:
            return super().respond(call)
        self.asked.update([prompt])
        if refusal := self.trap(prompt):
            return refusal
        self._wait_for_turn(call)
        response = super().respond(call)
        self.answered.append(prompt)
        return response

    def _wait_for_turn(self, call):
        if self._take_turn():
            return
        self._count_held(1)
        try:
            while not self._take_turn():
                call.wait(0.02)
        finally:
            self._count_held(-1)

    def _take_turn(self):
        with self._counting:
            if allowed := self.allowance > 0:
                self.allowance -= 1
            return allowed

    def _count_held(self, change):
        with self._counting:
            self.held += change


def outcome(service, job_id):
    """All that a fault must not change: each sample's scores, and the figures made from them."""
    wait_for_end(service, job_id)
    job = look(service, job_id)
    stored = service.db.look(lambda session: session.exec(select(Sample).where(Sample.job_id == job_id)).all())
    return {
        "status": (job.status, job.verdict, job.problems),
        "progress": job.progress,
        "samples": sorted((sample.key, sample.done, sample.score, sample.passed, sample.problem) for sample in stored),
        "scores": job.scores,
        "ruler": job.ruler,
        "rag": job.rag and job.rag.metrics,
        "tokens": (job.usage.prompt_tokens, job.usage.completion_tokens),
    }


def units_of(service, job_id):
    return service.db.look(lambda session: session.exec(select(Unit).where(Unit.job_id == job_id)).all())


def log_of(process):
    return [json.loads(line) for line in process.log.read_text().splitlines() if line.startswith("{")]


class Cluster(ExitStack):
    """An API, PostgreSQL and Redis. Each process has a folder of its own, so they share no file."""

    def __init__(self, folder, endpoints, processes=Processes, **environment):
        super().__init__()
        self._folder, self._endpoints, self._environment = folder, endpoints, environment
        self._processes, self.workers = processes, []

    def open(self):
        self.postgres, self.redis = Postgres(), Redis()
        self.postgres.start()
        self.callback(self.postgres.remove)
        self.redis.start()
        self.callback(self.redis.stop)
        database = self.postgres.new_database()
        self.service = open_service(Settings(database_url=database))
        self.callback(self.service.db.engine.dispose)
        self._environment = {
            "LEADLINE_DATABASE_URL": database,
            "LEADLINE_BROKER_URL": self.redis.url,
            "LEADLINE_API_KEY": KEY,
            "LEADLINE_HOME": "home",
            "LEADLINE_ENDPOINTS": "endpoints.yaml",
        } | self._environment
        self.serve()
        self.http = self.enter_context(httpx.Client(base_url=self.api.url, headers=AUTH, timeout=120))
        return self

    def serve(self, port=None):
        self.api = self._machine().serve(port, **self._environment)

    def add_worker(self, queues, *options):
        worker = self._machine().start("worker", "--queue", queues, *options, **self._environment)
        self.workers.append(worker)
        return worker

    def keep_workers(self, count, queues="gpu,score"):
        """Start workers in place of those that have ended, and wait until all take work."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        for _ in range(count - len(self.workers)):
            self.add_worker(queues)
        self.wait_until_ready()

    def wait_until_ready(self):
        for worker in self.workers:
            wait_for(lambda worker=worker: _is_ready(worker), what="a worker")

    def submit(self, job=JOB):
        return Client(self.api.url, KEY).submit(parse(JobSpec, job))

    def _machine(self):
        folder = self._folder / f"machine-{len(list(self._folder.iterdir()))}"
        folder.mkdir()
        (folder / "endpoints.yaml").write_text(yaml.safe_dump(self._endpoints))
        return self.enter_context(self._processes(folder))


def _is_ready(worker):
    assert worker.poll() is None, worker.log.read_text()
    return "Taking units" in worker.log.read_text()
