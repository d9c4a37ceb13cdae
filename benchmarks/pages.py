"""How long the pages of a job with 40,000 samples take to make.

    python -m benchmarks.pages

A small job is run on a simulated server, and its samples are copied until there are that many. The job is then summed
up again, so its result is a real one. The target is a second for each page.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlmodel import insert, select

from leadline.config.settings import Settings
from leadline.engine.jobs.finish import record_summary, sum_up
from leadline.service import open_service
from leadline.store.tables import Job, Sample
from tests.api.web.visiting import Visitor
from tests.driving import KEY, RECORDED, run_job
from tests.standins.model_server import ModelServer

SAMPLES = {"ruler": 36_000, "rag": 4_000}
TARGET_SECONDS = 1
TWIN = "job_twin"
"""A second job with the same result, as one that is compared with itself would be loaded only once."""


def seed(service):
    with ModelServer(blind=lambda length, depth: 0.4 < depth < 0.6) as model:
        ruler = {"suite": "quick", "lengths": ["2K", "3K", "4K", "5K", "6K", "8K"], "samples": 1}
        job_id = run_job(service, {"model": {"url": model.url}, "ruler": ruler, "rag": RECORDED}).id
    with service.db.write() as session:
        for axis, wanted in SAMPLES.items():
            rows = [sample.model_dump() for sample in session.exec(select(Sample).where(Sample.axis == axis))]
            copies = [copy_of(row, number) for number in range(1, wanted // len(rows)) for row in rows]
            session.connection().execute(insert(Sample), copies)
    summary = sum_up(service, job_id)
    service.db.persist(lambda session: record_summary(session, session.get_one(Job, job_id), summary))
    with service.db.write() as session:
        session.add(Job(**session.get_one(Job, job_id).model_dump() | {"id": TWIN}))
    return job_id


def copy_of(row, number):
    facts = row["facts"]
    own = {"index": number} if row["axis"] == "ruler" else {"question_id": f"{facts['question_id']}-{number}"}
    return row | {"key": f"{row['key']}:{number}", "position": number, "facts": facts | own}


def cpu_seconds(visitor, path):
    """Of a first opening, which also compiles the templates; and the page's size."""
    start = time.process_time()
    reply = visitor.get(path).raise_for_status()
    return time.process_time() - start, len(reply.content)


def main():
    with TemporaryDirectory() as home:
        service = open_service(Settings(home=Path(home), api_key=KEY, database_url=None, broker_url=None))
        job_id, visitor = seed(service), Visitor(service)
        visitor.sign_in()
        job = f"/jobs/{job_id}"
        pages = {
            "the list of jobs": "/jobs",
            "the job": job,
            "its last page of samples": f"{job}/samples?offset={sum(SAMPLES.values()) - 50}",
            "a cell of the heat map": f"{job}/samples?axis=ruler&length=8192&decile=4",
            "a metric in a stratum": f"{job}/samples?metric=citation_miss_rate&stratum=type:extractive",
            "a sample": f"{job}/samples/rag:0",
            "the HTML report": f"{job}/report.html",
        }
        untargeted = {"a comparison": f"/compare?a={job_id}&b={TWIN}", "the CSV report": f"{job}/report.csv"}
        print(visitor.read(f"{job}/samples").h1.text)
        slow = []
        for name, path in (pages | untargeted).items():
            seconds, size = cpu_seconds(visitor, path)
            print(f"{name:26}{seconds:6.2f} CPU s {size / 1000:8,.0f} kB", flush=True)
            slow += [name] if name in pages and seconds > TARGET_SECONDS else []
    if slow:
        sys.exit(f"Over {TARGET_SECONDS} s: {', '.join(slow)}")


if __name__ == "__main__":
    main()
