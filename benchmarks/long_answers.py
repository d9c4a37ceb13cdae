"""A day of long answers: each has 128K tokens of contexts, and all go through `leadline submit` with no judge.

    python -m benchmarks.long_answers [--answers 500] [--corpus-mb 20] [--embedded]
    python -m benchmarks.long_answers --traces

The API, a Celery worker, Redis and PostgreSQL are real processes with default settings. With `--embedded`, it is one
`leadline serve` on SQLite. The corpus is made-up text. Each answer retrieves 256 of its passages of 2,000 characters,
and quotes three. With `--corpus-mb 0`, no two answers share a passage.

With `--traces`, OpenTelemetry's SDK sends a monitor 100 such answers: with its defaults, with only its limit on
attributes raised, and with the settings in the docs.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path
from unittest.mock import patch

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from sqlalchemy import text

from benchmarks.pressure import MB, cpu_seconds, embedded, finished, on_celery, peak_memory, status
from tests.driving import AUTH, KEY
from tests.standins.spans import App

PASSAGES, SENTENCES, PASSAGE_BYTES = 256, 23, 2000
MOST_MB, MOST_SECONDS = 1024, 0.05
SDK_SETTINGS = {"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "10000", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "32"}


def write_answers(path, count, corpus_mb):
    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlucmfwyp", k=draw.randint(2, 9))) for _ in range(20_000)]
    # Words are as unevenly common as in a real language, so that the text compresses about as well.
    odds = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def passage():
        sentences = (" ".join(draw.choices(words, cum_weights=odds, k=14)) for _ in range(SENTENCES))
        written = " ".join(f"{sentence.capitalize()}." for sentence in sentences)
        return {"document": f"manual-{draw.randrange(2000)}.md", "text": written[:PASSAGE_BYTES]}

    corpus = [passage() for _ in range(int(corpus_mb * MB / PASSAGE_BYTES))]
    with path.open("w") as file:
        for number in range(count):
            contexts = draw.sample(corpus, PASSAGES) if corpus else [passage() for _ in range(PASSAGES)]
            quotes = {at + 1: contexts[at]["text"].split(". ")[2] for at in draw.sample(range(PASSAGES), 3)}
            # One answer in ten has a quote that is in no passage, which takes the longest to find out.
            if number % 10 == 0:
                quotes[1] = passage()["text"].split(". ")[2]
            reply = " ".join(f'The manual says "{quote}" [{place}].' for place, quote in quotes.items())
            gold = next(iter(quotes.values()))
            row = {"id": f"q{number}", "question": f"What of {gold[:30]}?", "reference": gold, "response": reply}
            print(json.dumps(row | {"contexts": contexts}), file=file)


@contextmanager
def in_one_process():
    with embedded() as (api, http, folder):
        yield http, {"server": api}, lambda: sum(file.stat().st_size for file in folder.rglob("leadline.db*"))


@contextmanager
def with_a_worker():
    with on_celery("score") as cluster:
        size = text("SELECT pg_database_size(current_database())")
        processes = {"server": cluster.api, "worker": cluster.workers[0]}
        yield cluster.http, processes, lambda: cluster.service.db.look(lambda session: session.scalar(size))


def submit(folder, url):
    """Return the job's id, and the command's CPU seconds and peak of memory."""
    job = {"rag": {"answers": "answers.jsonl", "metrics": ["citations"]}}
    (folder / "job.json").write_text(json.dumps(job))
    command = [sys.executable, "-m", "leadline", "submit", "job.json", "--url", url]
    environment, before = os.environ | {"LEADLINE_API_KEY": KEY}, sum(os.times()[2:4])
    client = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    with peak_memory(client, 0.5) as peak:
        job_id = client.communicate()[0].split()[0]
    return job_id, sum(os.times()[2:4]) - before, peak["all"]


def send_traces():
    with tempfile.TemporaryDirectory() as scratch, embedded() as (api, http, _):
        write_answers(file := Path(scratch, "answers.jsonl"), 100, 2)
        for count in (0, 1, 2):
            settings = dict(list(SDK_SETTINGS.items())[:count])
            path = http.post("/v1/monitors", json={"name": "bot", "sample_rate": 0}).headers["location"]
            with patch.dict(os.environ, settings):
                app = App()
                # The long times make the batches, and so the outcome, the same however fast this machine is.
                exporter = OTLPSpanExporter(f"{api.url}{path}/traces", headers=AUTH, timeout=600)
                app.provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
            for row in map(json.loads, file.read_text().splitlines()):
                texts = [context["text"] for context in row["contexts"]]
                with app.step("CHAIN", row["question"], row["response"]):
                    app.retrieve(texts)
                    app.call("LLM", "\n".join(texts), row["response"])
            app.provider.force_flush(600_000)
            http.post(f"{path}/evaluate").raise_for_status()
            view = http.get(path).json()
            problems = {problem["kind"]: problem["count"] for problem in view["problems"]}
            print(f"{settings or 'The defaults'}: {view['answers']} answers; problems: {problems}", flush=True)
    return int(view["answers"] != 100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--answers", type=int, default=500)
    parser.add_argument("--corpus-mb", type=float, default=20)
    parser.add_argument("--embedded", action="store_true")
    parser.add_argument("--traces", action="store_true")
    arguments = parser.parse_args()
    if arguments.traces:
        return send_traces()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        write_answers(file := Path(scratch, "answers.jsonl"), arguments.answers, arguments.corpus_mb)
        print(f"{arguments.answers:,} answers in {file.stat().st_size / MB:,.0f} MB", flush=True)
        http, processes, database_bytes = stack.enter_context(
            in_one_process() if arguments.embedded else with_a_worker()
        )
        peaks = {name: stack.enter_context(peak_memory(process, 1)) for name, process in processes.items()}
        began, empty = {name: cpu_seconds(process) for name, process in processes.items()}, database_bytes()
        job_id, client_seconds, client_mb = submit(file.parent, str(http.base_url))
        path = f"/v1/jobs/{job_id}"
        # Each look at the job's status costs the server some of what is measured.
        while not status(http, path)["finished_at"]:
            time.sleep(5)
        assert finished(http, path)["rag"]["questions"] == arguments.answers
        seconds = Counter(client=client_seconds)
        seconds.update({name: cpu_seconds(process) - began[name] for name, process in processes.items()})
        print(f"The database grew by {(database_bytes() - empty) / MB:,.0f} MB")
        for read in ("samples", "samples?limit=1000", "samples/rag:0"):
            print(f"GET {read}: {len(http.get(f'{path}/{read}').raise_for_status().content) / MB:.2f} MB")
        memory = {"client": client_mb} | {name: peak["all"] for name, peak in peaks.items()}
    for name, megabytes in memory.items():
        print(f"{name}: {megabytes:,} MB at its peak, {seconds[name] / arguments.answers:.4f} CPU s an answer")
    each = seconds.total() / arguments.answers
    print(f"In all {each:.3f} CPU s an answer (target: {MOST_SECONDS}); each process may take {MOST_MB:,} MB")
    # CPU time depends on the machine, so only the limit on memory is a promise.
    return int(max(memory.values()) > MOST_MB)


if __name__ == "__main__":
    sys.exit(main())
