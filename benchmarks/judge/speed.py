"""Times the local judge on RAGTruth's QA answers, in about a minute: python -m benchmarks.judge.speed DATA

To time a CPU that has only AVX2, set ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2.
"""

import argparse
import random
import time
from pathlib import Path

from benchmarks.judge.data import ragtruth
from rag_eval.judges.local import LocalJudge
from rag_eval.metrics import METRICS, Case
from rag_eval.score import score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--answers", type=int, default=100)
    options = parser.parse_args()
    answers = [case.answer for case in ragtruth(options.data, "qa")]
    random.Random(0).shuffle(answers)
    judge, timed = LocalJudge(), answers[: options.answers]
    started = time.perf_counter()
    score(map(Case.unlabelled, answers[-2:]), [METRICS["faithfulness"]], judge)
    print(f"Loading the model and warming up: {time.perf_counter() - started:.1f} s")
    wall, cpu = time.perf_counter(), time.process_time()
    judgements = score(map(Case.unlabelled, timed), [METRICS["faithfulness"]], judge)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{len(timed)} answers with {sum(len(judgement.claims) for judgement in judgements)} claims")
    print(f"{len(timed) / wall:.2f} answers a second; {cpu / len(timed):.2f} CPU-seconds an answer")


if __name__ == "__main__":
    main()
