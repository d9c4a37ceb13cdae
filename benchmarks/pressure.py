"""The service under pressure, as real processes with default settings.

    python -m benchmarks.pressure paused|jobs|limit|passing|batch|idle [--scale 0.1]

It needs redis-server and PostgreSQL's programs. `--scale` shrinks the files of `jobs` and `limit`.
"""

import argparse
import json
import os
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from sqlalchemy import text

from tests.driving import AUTH, KEY, Processes
from tests.faults.rig import Cluster
from tests.servers import wait_for
from tests.standins.model_server import ModelServer
from tests.standins.traffic import answers

MB = 1024**2
_IDLE_SECONDS = 60
_LOCKS = text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND granted")


def recorded(count, contexts=1, sentences=1, seed=0):
    """A file of made-up answers, each of which quotes its first context. The smallest take 240 bytes."""
    draw = random.Random(seed)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 7))) for _ in range(20_000)]

    def passage():
        return " ".join(" ".join(draw.choices(words, k=13)).capitalize() + "." for _ in range(sentences))

    def row(number):
        texts = [passage() for _ in range(contexts)]
        quote = " ".join(texts[0].split()[2:9])
        asked = {"id": f"q{number}", "question": f"What of {quote[:20]} ({number})?"}
        return json.dumps(asked | {"answer": f'It says so [1: "{quote}"].', "contexts": texts})

    return "\n".join(map(row, range(count))).encode()


def upload(http, data):
    reply = http.post("/v1/uploads", files={"file": ("answers.jsonl", data)}).raise_for_status()
    return {"rag": {"answers": reply.json()["id"], "metrics": ["citations"]}}


def post(http, job):
    return http.post("/v1/jobs", json=job).raise_for_status().headers["location"]


def status(http, path):
    return http.get(path, params={"scores": False}).raise_for_status().json()


def finished(http, path):
    job = wait_for(lambda: time.sleep(1) or ((job := status(http, path))["finished_at"] and job), 3600)
    assert (job["status"], job["problems"]) == ("finished", []), job["error"] or job["problems"]
    return job


def cpu_seconds(process):
    """With those of the processes that it started and saw end."""
    return sum(psutil.Process(process.pid).cpu_times()[:4])


@contextmanager
def peak_memory(process, every=0.1):
    """Yield a dict that will hold the most megabytes of the process: alone, and with those that it starts."""
    peak, over, parent = Counter(), threading.Event(), psutil.Process(process.pid)

    def watch():
        while not over.wait(every):
            with suppress(psutil.Error):
                sizes = [each.memory_info().rss // MB for each in (parent, *parent.children())]
                peak.update(Counter(alone=sizes[0], all=sum(sizes)) - peak)

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    over.set()


@contextmanager
def on_celery(*queues, endpoints=None):
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), endpoints or {}) as cluster:
        cluster.open()
        for each in queues:
            cluster.add_worker(each)
        cluster.wait_until_ready()
        yield cluster


@contextmanager
def embedded():
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        api = processes.serve(LEADLINE_API_KEY=KEY)
        with httpx.Client(base_url=api.url, headers=AUTH, timeout=600) as http:
            yield api, http, Path(folder)


def new_monitor(http):
    return f"/v1/monitors/{http.post('/v1/monitors', json={'name': 'bot', 'sample_rate': 0}).json()['id']}/answers"


def paused(_):
    """Target: with one of two workers paused while it holds the dispatch lock, work goes on within two leases."""
    with on_celery("score", "score") as cluster, ThreadPoolExecutor(16) as pool:
        http, worker = cluster.http, cluster.workers[0]
        monitor, small = new_monitor(http), upload(http, recorded(5))
        path = post(http, upload(http, recorded(5000)))
        while not _pause_with_lock(cluster, worker):
            assert not status(http, path)["finished_at"], "the worker was never caught with the lock; run it again"
        began, before = time.monotonic(), _sent(cluster)
        posts = [pool.submit(http.post, "/v1/jobs", json=small) for _ in range(16)]
        codes = Counter()
        while _sent(cluster) <= before:
            codes.update([http.get(path).status_code, http.post(monitor, json=answers(1)).status_code])
            time.sleep(0.5)
        seconds = time.monotonic() - began
        job = finished(http, path)
        print(f"Units were sent again after {seconds:.1f} s, and the job ended after {time.monotonic() - began:.0f} s")
        print(
            f"Reads and pushes meanwhile: {dict(codes)}; posts: {dict(Counter(p.result().status_code for p in posts))}"
        )
        worker.send_signal(signal.SIGCONT)
        time.sleep(5)
        assert (status(http, path), worker.poll()) == (job, None)


def _pause_with_lock(cluster, worker):
    def is_locked():
        return cluster.service.db.look(lambda session: session.scalar(_LOCKS))

    if not is_locked():
        return False
    worker.send_signal(signal.SIGSTOP)
    if all(time.sleep(0.1) or is_locked() for _ in range(10)):
        return True
    worker.send_signal(signal.SIGCONT)
    return False


def _sent(cluster):
    return cluster.service.db.look(lambda s: s.scalar(text("SELECT count(*) FROM unit WHERE state != 'waiting'")))


def jobs(scale):
    """Target: 2 ms of a score worker's CPU an answer, and the same memory, whatever the jobs' number and size."""
    with on_celery() as cluster:
        for number, size, shape in ((1, 2000, ()), (6, 1000, ()), (8, 2000, ()), (1, 10_000, (5, 11))):
            files = [recorded(int(size * scale), *shape, seed=seed) for seed in range(number)]
            paths = [post(cluster.http, upload(cluster.http, data)) for data in files]
            wait_for(lambda paths=paths: all(status(cluster.http, path)["progress"] for path in paths), 600)
            # Paused until it has started up, so that only the work is counted.
            with cluster.service.db.write(bounded=False) as session:
                session.exec(text("LOCK unit IN EXCLUSIVE MODE"))
                cluster.keep_workers(1, "score")
                began = cpu_seconds(worker := cluster.workers[0])
            with peak_memory(worker) as peak:
                count = sum(finished(cluster.http, path)["rag"]["questions"] for path in paths)
            each = 1000 * (cpu_seconds(worker) - began) / count
            print(f"{number} of {count // number:,} ({len(files[0]) / MB:.1f} MB): {each:.2f} ms, {peak['alone']} MB")
            worker.kill()
            worker.wait()


def limit(scale):
    """Target: 200,000 answers take under 1 GB, and other callers wait under a second. Embedded, on SQLite."""
    data = recorded(int(200_000 * scale))
    with embedded() as (api, http, _), peak_memory(api) as peak:
        monitor, job, waits, over = new_monitor(http), upload(http, data), [], threading.Event()

        def push():
            while not over.wait(1):
                waits.append(http.post(monitor, json=answers(5)).raise_for_status().elapsed.total_seconds())

        with ThreadPoolExecutor(1) as pool:
            pushing, began = pool.submit(push), cpu_seconds(api)
            try:
                posted = http.post("/v1/jobs", json=job).raise_for_status()
                print(f"{len(data) / MB:.0f} MB: the POST took {posted.elapsed.total_seconds():.2f} s", flush=True)
                wait_for(lambda: time.sleep(1) or status(http, posted.headers["location"])["progress"], 3600)
                print(f"Planned: {cpu_seconds(api) - began:.0f} CPU s, {dict(peak)} MB", flush=True)
                count = finished(http, path := posted.headers["location"])["rag"]["questions"]
                print(f"{count:,} answers finished: {cpu_seconds(api) - began:.0f} CPU s, {dict(peak)} MB", flush=True)
                for verb in ("GET", "DELETE"):
                    began, reply = cpu_seconds(api), http.request(verb, path).raise_for_status()
                    print(f"{verb}: {len(reply.content) / MB:.0f} MB for {cpu_seconds(api) - began:.1f} CPU s")
            finally:
                over.set()
            pushing.result()
    waits.sort()
    print(f"{len(waits)} pushes: median {waits[len(waits) // 2]:.2f} s, longest {waits[-1]:.2f} s; {dict(peak)} MB")


def passing(_):
    """Target: a job with no judge passes one whose judge has every thread of the only score worker."""
    with ModelServer() as llm, on_celery("score", endpoints={"judge": {"url": llm.url, "concurrency": 16}}) as cluster:
        http = cluster.http
        cheap, judged = upload(http, recorded(100)), {"rag": {"answers": upload(http, recorded(200))["rag"]["answers"]}}
        slow, behind = (post(http, judged | {"judge": "judge"}) for _ in range(2))
        llm.service_seconds = 600
        running = text("SELECT count(*) FROM unit WHERE state = 'running'")
        wait_for(lambda: cluster.service.db.look(lambda session: session.scalar(running)) == 8)
        time.sleep(5)
        began = time.monotonic()
        finished(http, post(http, cheap))
        print(f"100 answers with no judge finished in {time.monotonic() - began:.1f} s")
        print("The judged jobs say:", [status(http, path)["waiting"] for path in (slow, behind)])


def batch(_):
    """Target: eight batches of 64 MB with too many rows, sent at once, are refused for little time and memory."""
    body = b"[" + b'{"id":"a","answer":"b"},' * (63 * MB // 24) + b"{}]"
    with embedded() as (api, http, _), peak_memory(api) as peak, ThreadPoolExecutor(8) as pool:
        monitor, began, kind = new_monitor(http), cpu_seconds(api), {"Content-Type": "application/json"}
        codes = Counter(pool.map(lambda _: http.post(monitor, content=body, headers=kind).status_code, range(8)))
        print(f"{dict(codes)}: {(cpu_seconds(api) - began) / 8:.2f} CPU s each, {peak['alone']} MB")


def idle(_):
    """Target: with a job, a monitor and a schedule, each process takes under 1% of a core and writes nothing."""
    with embedded() as (api, http, folder), on_celery("gpu", "score", "ops") as cluster:
        for client in (http, cluster.http):
            client.post(new_monitor(client), json=answers(5))
            finished(client, post(client, job := upload(client, recorded(5))))
            client.post("/v1/schedules", json={"cron": "0 2 1 1 *", "job": job}).raise_for_status()
        processes = dict(
            zip(("embedded", "API", "gpu", "score", "ops"), (api, cluster.api, *cluster.workers), strict=True)
        )

        def written():
            files = {file.name: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}
            return files, cluster.service.db.look(
                lambda session: session.scalar(text("SELECT txid_current_snapshot()"))
            )

        # PostgreSQL's own analysis of the new tables would count as a write.
        with cluster.service.db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(text("ALTER SYSTEM SET autovacuum = off"))
            connection.execute(text("SELECT pg_reload_conf()"))
        time.sleep(10)
        before, began = written(), {name: cpu_seconds(process) for name, process in processes.items()}
        time.sleep(_IDLE_SECONDS)
        for name, process in processes.items():
            print(f"{name}: {(cpu_seconds(process) - began[name]) / _IDLE_SECONDS:.2%} of a core")
        print(
            "SQLite and PostgreSQL were written to:", [old != new for old, new in zip(before, written(), strict=True)]
        )


def main():
    benchmarks = {benchmark.__name__: benchmark for benchmark in (paused, jobs, limit, passing, batch, idle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=benchmarks)
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("LEADLINE_", "LANGFUSE_"))]:
        del os.environ[name]
    print(benchmarks[arguments.which].__doc__, flush=True)
    benchmarks[arguments.which](arguments.scale)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
