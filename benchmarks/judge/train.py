"""Trains the local judge's adapter, and writes it into the package: python -m benchmarks.judge.train DATA

It is a rank-16 LoRA on the top six layers. The two thirds of RAGTruth's summaries, of its tables and of ExpertQA that
it reads are left out of every measurement. Afterwards run benchmarks.judge.accuracy.
"""

import argparse
import random
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.judge import data, sets
from benchmarks.judge.catalogue import catalogue
from benchmarks.judge.data import Case
from rag_eval.judges.local.entailment import ADAPTER, DEFAULT_MODEL
from rag_eval.judges.local.evidence import SourceIndex
from rag_eval.judges.local.reading import read

_RANK, _BATCH, _WARM_STEPS = 16, 8, 15
_MATRICES = ("attention.self.value_proj", "attention.output.dense", "intermediate.dense", "output.dense")

Pair = tuple[str, str, bool]
"""A premise, a hypothesis, and whether the first supports the second."""


def _pairs(case: Case) -> Iterator[Pair]:
    claims, question, seen = case.claims, case.answer.question or "", list[tuple[str, str]]()

    def note(premise: str, hypothesis: str) -> float:
        seen.append((premise, hypothesis))
        return 0

    for claim in claims:
        fault = data.has_fault(case, claim)
        if fault is not None or len(claims) == 1:
            seen.clear()
            read(claim, question, SourceIndex(case.answer.contexts, question, case.answer.answer), note)
            yield from ((*pair, fault is False) for pair in seen[:1])


def _mixture(folder: Path, total: int, chance: random.Random) -> Iterator[Pair]:
    """Yield about this many pairs, and read no more answers than that takes."""

    def shuffled(cases: Iterable[Case]) -> list[Case]:
        return sorted(cases, key=lambda _: chance.random())

    summaries, tables, expertqa = (
        shuffled(case for case in cases if not data.is_held_out(case))
        for cases in (data.ragtruth(folder, "summary"), data.ragtruth(folder, "data2txt"), data.expertqa_claims(folder))
    )
    # Each set, with the parts of the mixture that its supported and its unsupported claims make up.
    parts = (
        (summaries, 330, 92),
        (tables, 190, 130),
        (expertqa, 300, 200),
        (shuffled(data.wice(folder)), 110, 110),
        (shuffled(data.fool_me_twice(folder)), 300, 200),
        (sets.planted(shuffled(summaries + expertqa)), 0, 260),
        (shuffled(case for case in data.written("everyday.txt") if case.source % 2), 70, 84),
        (shuffled(case for case in catalogue(250) if case.source % 2), 80, 80),
    )
    scale = total / sum(true + false for _, true, false in parts)
    for cases, true, false in parts:
        wanted = {True: round(true * scale), False: round(false * scale)}
        for case in takewhile(lambda _, wanted=wanted: any(wanted.values()), cases):
            for pair in _pairs(case) if wanted[case.faithful] or case.faults else ():
                if wanted[pair[2]]:
                    wanted[pair[2]] -= 1
                    yield pair


def train(pairs: list[Pair]) -> dict[str, Any]:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(DEFAULT_MODEL, dtype=torch.float32).requires_grad_(False)
    factors = {}
    for name in (f"{layer}.{matrix}" for layer in range(6, 12) for matrix in _MATRICES):
        module = model.deberta.encoder.layer.get_submodule(name)
        down = factors[f"{name}.A"] = torch.nn.Linear(module.in_features, _RANK).weight
        up = factors[f"{name}.B"] = torch.zeros(module.out_features, _RANK, requires_grad=True)
        module.register_forward_hook(lambda _, given, out, down=down, up=up: out + 2 * given[0] @ down.T @ up.T)
    optimiser, steps = torch.optim.AdamW(factors.values(), lr=6e-4), len(pairs) // _BATCH
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / _WARM_STEPS, 1 - step / steps)
    )
    for step in range(steps):
        for premise, hypothesis, supported in pairs[step * _BATCH : (step + 1) * _BATCH]:
            tokens = tokenizer(premise, hypothesis, truncation=True, max_length=320, return_tensors="pt")
            entailed, other = model(**tokens).logits[0]
            # The model is too sure of itself, and some labels are wrong.
            target = torch.tensor(0.98 if supported else 0.02)
            (functional.binary_cross_entropy_with_logits((entailed - other) / 2, target) / _BATCH).backward()
        torch.nn.utils.clip_grad_norm_(factors.values(), 1)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return {name: factor.detach().half().numpy() for name, factor in factors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets, with fm2_dev.jsonl")
    parser.add_argument("--pairs", type=int, default=1296, help="how many to train on, at about two a second")
    parser.add_argument("--out", type=Path, default=ADAPTER, help="where to write it, if not into the package")
    options, chance = parser.parse_args(), random.Random(0)
    pairs = list(_mixture(options.data, options.pairs, chance))
    np.savez(options.out, **train(chance.sample(pairs, len(pairs))))


if __name__ == "__main__":
    main()
