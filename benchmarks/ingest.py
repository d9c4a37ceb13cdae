"""How fast a monitor takes answers in, and whether it slows as it fills: `python -m benchmarks.ingest`.

Answers go through the API's own route, in this process, on SQLite in a scratch folder. Times are of the CPU.
The monitor has the default settings. benchmarks.roles.accuracy times its reading of refusals on real answers.
"""

import argparse
import gc
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from fastapi.testclient import TestClient
from sqlalchemy import text

from api.app import create_app
from leadline.config.settings import LangfuseSettings, Settings
from leadline.monitors.evaluate import catch_up
from leadline.monitors.tables import AnswerText, MonitorAnswer, TrendBlock, get_monitor
from leadline.service import Service, open_service
from workers.drivers import StandaloneDriver

BATCH = 200
BATCHES_A_ROUND = 5
"""A service runs the rules once a second, which is about this often."""
_CORPUS = Path(__file__).parent.parent / "examples" / "corpus"


class Bench:
    def __init__(self, service: Service, sample_rate: float) -> None:
        # The driver is never started, so nothing runs in the background.
        self.http = TestClient(create_app(StandaloneDriver(service)), headers={"Authorization": "Bearer benchmark"})
        self.service, self.rng = service, random.Random(1)
        monitor = {"name": "benchmark", "sample_rate": sample_rate}
        self.id = self.http.post("/v1/monitors", json=monitor).raise_for_status().json()["id"]
        self.path = f"/v1/monitors/{self.id}"
        self._words = [word for page in sorted(_CORPUS.glob("*.md")) for word in page.read_text().split()]
        self._words = [word for word in self._words if word.isalpha()]

    def batch(self) -> bytes:
        return json.dumps([self._answer() for _ in range(BATCH)]).encode()

    def push(self, batch: bytes) -> None:
        reply = self.http.post(f"{self.path}/answers", content=batch, headers={"Content-Type": "application/json"})
        assert reply.json()["accepted"] == BATCH, reply.text

    def evaluate(self) -> None:
        catch_up(self.service, self.id)

    def _sentence(self) -> str:
        return " ".join(self.rng.choices(self._words, k=16)).capitalize() + "."

    def _answer(self) -> dict[str, object]:
        """Five contexts of about 800 characters, none seen before; two quotes and a pointer; 1% of quotes made up."""
        contexts = [[self._sentence() for _ in range(9)] for _ in range(5)]
        quotes = [self._sentence() if self.rng.random() < 0.01 else self.rng.choice(each) for each in contexts[:2]]
        return {
            "id": f"{self.rng.getrandbits(128):032x}",
            "question": self._sentence(),
            "answer": " ".join(f"{self._sentence()[:-1]} [{number}]." for number in (1, 2, 3)),
            "contexts": [" ".join(each) for each in contexts],
            "citations": [{"context": "1", "quote": quotes[0]}, {"context": "2", "quote": quotes[1]}, {"context": "3"}],
            "tags": [f"topic-{self.rng.randrange(10)}"],
            "release": "v1",
        }

    def fill(self, total: int) -> None:
        """Copy the stored rows under new ids until there are this many. Copies have a stub for their text."""
        self.evaluate()
        with self.service.db.write() as session:
            monitor = get_monitor(session, self.id)
            while (shift := monitor.answers) < total:
                count = min(shift, total - shift)
                changed = {"position": f"position + {shift}", "number": f"number + {shift // 100}"}
                changed |= {"id": "lower(hex(randomblob(16)))", "answer": "'{}'", "citations": "'{}'"}
                for table in (MonitorAnswer, AnswerText, TrendBlock):
                    names = [column.name for column in table.__table__.columns]
                    values = ", ".join(changed.get(name, f'"{name}"') for name in names)
                    first = f"number < {count // 100}" if table is TrendBlock else f"position <= {count}"
                    columns, name = ", ".join(f'"{name}"' for name in names), table.__tablename__
                    session.execute(text(f"INSERT INTO {name} ({columns}) SELECT {values} FROM {name} WHERE {first}"))
                monitor.answers = monitor.answers_evaluated = shift + count


def cpu(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def measure(bench: Bench, stored: int, rounds: int) -> tuple[float, float]:
    """Return the answers a second with the rules on, and the seconds that one run of the rules takes."""
    bench.fill(stored)
    pushes, evaluations = [], []
    for _ in range(rounds):
        pushes += [cpu(bench.push, bench.batch()) for _ in range(BATCHES_A_ROUND)]
        evaluations.append(cpu(bench.evaluate))
    speed, both = (BATCH * len(pushes) / sum(seconds) for seconds in (pushes, pushes + evaluations))
    print(f"| {stored:,} | {speed:,.0f} | {both:,.0f} | {1000 * median(evaluations):.0f} ms |", flush=True)
    return both, median(evaluations)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help=f"rounds of {BATCH * BATCHES_A_ROUND:,} at each size")
    parser.add_argument("--stored", type=int, nargs="+", default=[100_000, 1_000_000], help="the sizes")
    parser.add_argument("--sample-rate", type=float, default=0.05, help="the monitor's; with 0, it loads no model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        quiet = {"database_url": None, "otlp_endpoint": None, "langfuse": LangfuseSettings(base_url=None)}
        bench = Bench(open_service(Settings(home=Path(home), api_key="benchmark", **quiet)), options.sample_rate)
        for _ in range(2000 // BATCH):
            bench.push(bench.batch())
        gc.freeze()  # as `leadline serve` does
        print("| Stored | Answers a second | With the rules on | One run of the rules |")
        found = [measure(bench, stored, options.rounds) for stored in options.stored]
    # Speed depends on the machine. The promise is that the rules do not slow down as a monitor fills.
    (_, small), (_, large) = found[0], found[-1]
    return int(large >= 1.5 * small)


if __name__ == "__main__":
    sys.exit(main())
