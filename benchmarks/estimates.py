"""How near RULER's prompts come to their length with no tokenizer, and what finding that out costs.

Whole jobs run against the tests' hosted stand-in, which counts in a real vocabulary that Leadline is not told of.
The length is the whole window, where a prompt has no room to be too long.
"""

import argparse
import os
import tempfile
from functools import partial

from sqlmodel import Session, select

import ruler
from leadline.service import Service, open_service
from leadline.store.tables import Sample
from ruler.prompt import Tokenizer
from ruler.tokenizer import load_tokenizer
from ruler.tokenizer.rough import TiktokenTokenizer
from tests.driving import run_job
from tests.standins.hosted import Hosted
from tests.standins.model_server import MODEL


def _samples(job_id: str, session: Session) -> list[Sample]:
    return list(session.exec(select(Sample).where(Sample.job_id == job_id)))


def measure(service: Service, vocabulary: Tokenizer, length: int, tasks: list[str], samples: int) -> str:
    with Hosted(window=length, vocabulary=vocabulary, caches=False) as server:
        plan = {"tasks": tasks, "lengths": [length], "samples": samples}
        job = run_job(service, {"model": server.endpoint(), "context_length": length, "ruler": plan}, seconds=3600)
    scored = [sample for sample in service.db.look(partial(_samples, job.id)) if not sample.problem]
    gaps = [1 - (s.detail["tokens"] + ruler.resolve_task(s.task or "").output_tokens) / length for s in scored]
    wide = sorted({f"{sample.task}" for sample, gap in zip(scored, gaps, strict=True) if gap > 0.02})
    extra = job.usage.prompt_tokens / sum(sample.detail["tokens"] for sample in scored) - 1
    return (
        f"{vocabulary.name} at {length:,}: {len(scored)} of {len(tasks) * samples} scored, "
        f"short by {min(gaps):.2%} to {max(gaps):.2%}, {sum(gap > 0.02 for gap in gaps)} by over 2% {wide}; "
        f"{extra:.0%} more prompt tokens paid"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vocabularies", nargs="*", default=[MODEL], help="Hugging Face names, or tiktoken's encodings")
    parser.add_argument("--lengths", nargs="+", type=int, default=[4096, 32768])
    parser.add_argument("--tasks", nargs="+", default=list(ruler.SUITES["v1"]))
    parser.add_argument("--samples", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["LEADLINE_HOME"] = home
        service = open_service()
        for name in given.vocabularies:
            vocabulary = load_tokenizer(name) if "/" in name else TiktokenTokenizer(name)
            for length in given.lengths:
                print(measure(service, vocabulary, length, given.tasks, given.samples), flush=True)


if __name__ == "__main__":
    main()
