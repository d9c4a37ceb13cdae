"""How busy `leadline run` keeps a server with a fixed service time, and how soon `leadline --help` answers.

    python -m benchmarks.throughput [--seconds 2] [--concurrency 4] [--samples 5]

The simulated server has as many slots as the job's `concurrency`, so no queue hides a gap between two requests.
These are wall-clock figures: take them on an idle machine.
"""

import argparse
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import BIN, run_job, timed
from tests.standins.model_server import ModelServer
from tests.standins.serving import Response

TARGET_BUSY = 0.95
TARGET_HELP_SECONDS = 0.5
LENGTH = 32768


class SteadyServer(ModelServer):
    """A RULER prompt holds a slot for a fixed time and costs no CPU. The probe's short prompts go to the model."""

    seconds = 0.0

    def __post_init__(self):
        super().__post_init__()
        self.spans, self._places = [], threading.Semaphore(self.slots)

    def respond(self, call):
        if int(call.headers.get("content-length", 0)) < LENGTH:
            return super().respond(call)
        with self._places:
            start = time.perf_counter()
            time.sleep(self.seconds)
            self.spans.append((start, start + self.seconds))
        return Response({"choices": [{"message": {"content": "1"}, "finish_reason": "stop"}]})

    def busy(self):
        """The share of slot time in use from the first request to the start of the last; and of time with any."""
        first, last = min(self.spans)[0], max(self.spans)[0]
        used = sum(min(end, last) - start for start, end in self.spans)
        covered, reached = 0.0, first
        for start, end in sorted(self.spans):
            covered, reached = covered + end - max(start, reached), end
        return used / (self.slots * (last - first)), covered / (reached - first)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=2, help="of service for each request")
    parser.add_argument("--concurrency", type=int, default=4)
    parser.add_argument("--samples", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, SteadyServer(slots=arguments.concurrency) as server:
        server.seconds = arguments.seconds
        model = {"url": server.url, "concurrency": arguments.concurrency}
        suite = {"suite": "v1", "lengths": [LENGTH], "samples": arguments.samples}
        ran = run_job({"model": model, "ruler": suite}, Path(folder))
        helped = min((timed([BIN / "leadline", "--help"], folder) for _ in range(3)), key=lambda run: run.wall)
    slots, any_slot = server.busy()
    print(f"{len(server.spans)} requests of {arguments.seconds:g} s on {server.slots} slots, {ran.cpu:.1f} CPU s")
    print(f"busy    {slots:.1%} of slot time (target: {TARGET_BUSY:.0%}); some slot {any_slot:.1%} of the time")
    print(f"--help  {helped.wall:.2f} s, {helped.cpu:.2f} CPU s (target: {TARGET_HELP_SECONDS})")
    return int(slots < TARGET_BUSY or helped.wall > TARGET_HELP_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
