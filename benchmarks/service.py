"""The service under load, as real processes with default settings, against a simulated model.

    python -m benchmarks.service status|burst|workers|resume

It needs redis-server and PostgreSQL's programs.
"""

import argparse
import http.client
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil
import yaml

from tests.driving import AUTH, KEY, Processes, look
from tests.faults.rig import Cluster, HaltingModel
from tests.servers import wait_for

CLIENTS = 20
READING_SECONDS = 6


def job_of(samples):
    ruler = {"tasks": ["niah_single_1"], "lengths": ["1K"], "samples": samples}
    return {"model": "llm", "context_length": "1K", "ruler": ruler}


@contextmanager
def cluster_of(llm, workers, cap=4, *options):
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), {"llm": {"url": llm.url, "concurrency": cap}}) as cluster,
    ):
        cluster.open()
        for _ in range(workers):
            cluster.add_worker("gpu", *options)
        cluster.wait_until_ready()
        yield cluster


@contextmanager
def embedded(llm):
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        Path(folder, "endpoints.yaml").write_text(yaml.safe_dump({"llm": {"url": llm.url}}))
        yield processes.serve(LEADLINE_API_KEY=KEY)


@contextmanager
def on_celery(llm):
    with cluster_of(llm, 1) as cluster:
        yield cluster.api


SET_UPS = {"embedded, SQLite": embedded, "Celery, PostgreSQL": on_celery}


def status(llm):
    """Target: p99 under 100 ms with 20 clients while a job runs."""
    llm.service_seconds = 0.25
    for name, set_up in SET_UPS.items():
        with set_up(llm) as api, httpx.Client(base_url=api.url, headers=AUTH, timeout=120) as client:
            key = client.post("/v1/keys", json={"name": "reader", "scopes": ["read"]}).json()["key"]
            path = client.post("/v1/jobs", json=job_of(2000)).headers["location"]
            wait_for(lambda: client.get(path).json()["progress"]["ruler"]["done"])  # noqa: B023
            own = [client.post("/v1/jobs", json=job_of(2000)).headers["location"] for _ in range(CLIENTS)]
            for pace, paths, pause in (
                ("one job, no pause", [path] * CLIENTS, 0),
                ("a job each, 5 reads a second", own, 0.2),
                ("a job each, no pause", own, 0),
            ):
                # The clients have a process of their own, so that they do not wait on the simulated model's threads.
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                    began = _cpu_seconds(api)
                    times = pool.submit(_read_together, api.port, paths, key, pause).result()
                cpu = 1000 * (_cpu_seconds(api) - began) / len(times)
                p50, p99 = 1000 * np.percentile(times, [50, 99])
                print(
                    f"{name}, {pace}: {len(times):,} reads, p50 {p50:.0f} ms, p99 {p99:.0f} ms, {cpu:.1f} ms CPU each"
                )
            assert client.get(path).json()["status"] == "running"


def _read_together(port, paths, key, pause):
    end = time.monotonic() + READING_SECONDS

    def read(number):
        connection, times = http.client.HTTPConnection("127.0.0.1", port), []
        time.sleep(pause * number / CLIENTS)
        while (began := time.monotonic()) < end:
            connection.request("GET", paths[number], headers={"Authorization": f"Bearer {key}"})
            reply = connection.getresponse()
            assert (reply.status, bool(reply.read())) == (200, True)
            times.append(time.monotonic() - began)
            time.sleep(max(0, pause - times[-1]))
        return times

    with ThreadPoolExecutor(CLIENTS) as pool:
        return [seconds for times in pool.map(read, range(CLIENTS)) for seconds in times]


def _cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def burst(llm):
    """Target: 100 jobs posted at once all finish."""
    for name, set_up in SET_UPS.items():
        with set_up(llm) as api, httpx.Client(base_url=api.url, headers=AUTH, timeout=300) as client:
            print(f"{name}: {_burst(client)}")


def _burst(client):
    def ended():
        time.sleep(0.2)
        jobs = client.get("/v1/jobs", params={"limit": 100}).json()["items"]
        return all(job["finished_at"] for job in jobs) and jobs

    began = time.monotonic()
    with ThreadPoolExecutor(100) as pool:
        replies = Counter(pool.map(lambda _: client.post("/v1/jobs", json=job_of(2)).status_code, range(100)))
    posted, jobs = time.monotonic() - began, wait_for(ended, 600)
    seconds = time.monotonic() - began
    whole = sum(client.get(f"/v1/jobs/{job['id']}").json()["ruler"]["lengths"][0]["score"]["n"] == 2 for job in jobs)
    return f"replies {dict(replies)} in {posted:.1f} s; {whole} finished with every sample in {seconds:.1f} s"


def workers(llm):
    """Target: with a slow model and room under its cap, 4 workers give 3.6 times the throughput of one."""
    rates = {}
    with cluster_of(llm, 0, 64) as cluster:
        for count in (1, 4):
            while len(cluster.workers) < count:
                cluster.add_worker("gpu", "--concurrency", 2)
            cluster.wait_until_ready()
            # A first job loads each worker's tokenizer and word lists.
            for llm.service_seconds, samples in ((0.3, 10 * count), (1, 40 * count)):
                job = _ended(cluster, cluster.submit(job_of(samples)))
            rates[count] = samples / (job.finished_at - job.started_at).total_seconds()
            print(
                f"{count} worker(s), 2 units at a time, 1 s a reply: {rates[count]:.2f} of {2 * count} samples a second"
            )
    print(f"Ratio: {rates[4] / rates[1]:.2f}")


def _ended(cluster, job_id):
    return wait_for(lambda: time.sleep(0.3) or (not (job := look(cluster.service, job_id)).is_open and job), 600)


def resume(llm):
    """Target: work goes on within a minute. Each time runs from the fault, or the server's return, to the next call."""

    def kill_worker():
        cluster.keep_workers(2, "gpu")
        cluster.workers[0].kill()

    def restart(server):
        server.stop()
        if server is cluster.redis:
            # The unit in hand ends, and the next one's message is lost.
            llm.halt_after(5)
            wait_for(lambda: llm.allowance == 0)
        time.sleep(3)
        server.start()

    def restart_model():
        llm.down()
        time.sleep(5)
        llm.up()

    faults = {
        "kill -9 of the worker": kill_worker,
        "Redis restarted empty": lambda: restart(cluster.redis),
        "PostgreSQL restarted": lambda: restart(cluster.postgres),
        "model server restarted": restart_model,
    }
    with cluster_of(llm, 1, 1) as cluster:
        llm.halt_after(0)
        cluster.submit(job_of(100))
        for name, fault in faults.items():
            llm.wait_until_halted(1)
            fault()
            began, asked = time.monotonic(), llm.asked.total()
            # The request that was in flight all along is answered, so that there is something to store.
            llm.halt_after(int(name.startswith("PostgreSQL")))
            wait_for(lambda: llm.asked.total() > asked)  # noqa: B023
            print(f"{name}: {time.monotonic() - began:.1f} s")


def main():
    benchmarks = {benchmark.__name__: benchmark for benchmark in (status, burst, workers, resume)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=benchmarks)
    benchmark = benchmarks[parser.parse_args().which]
    for name in [name for name in os.environ if name.startswith(("LEADLINE_", "LANGFUSE_"))]:
        del os.environ[name]
    print(benchmark.__doc__)
    with HaltingModel() as llm:
        benchmark(llm)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
