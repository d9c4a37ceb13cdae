"""Fits the local judge's head, and writes it into the package: python -m benchmarks.judge.fit DATA"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from benchmarks.judge import sets
from benchmarks.judge.cache import CachedEncoder, arguments
from benchmarks.judge.data import Case, has_fault
from rag_eval.judges.local import DEFAULT_MODEL
from rag_eval.judges.local.evidence import SourceIndex
from rag_eval.judges.local.fitted import Head, Weights
from rag_eval.judges.local.judge import Encoder
from rag_eval.judges.local.reading import read
from rag_eval.judges.local.roles import split_claims
from rag_eval.judges.local.signals import LAYERS, Features, features

THRESHOLD = 0.7
_HIDDEN, _SEEDS, _STEPS = 8, 3, 80
# The weight of each part's squares in the loss. The states are many, and are held near zero.
_SIGNALS_DECAY, _STATES_DECAY, _HIDDEN_DECAY = 3, 2500, 8


class Example(NamedTuple):
    """One answer's claims. A claim's fault is None where the label says only that some claim has one."""

    case: Case
    weight: float
    claims: list[Features]
    faults: list[bool | None]


def examples(cases: Mapping[str, Sequence[Case]], encoder: Encoder) -> Iterator[Example]:
    for name, listed in cases.items():
        found = (example(case, sets.WEIGHTS[name], encoder) for case in listed if split_claims(case.answer))
        yield from (each for each in found if each.claims)


def example(case: Case, weight: float, encoder: Encoder) -> Example:
    found, sources = Example(case, weight, [], []), SourceIndex(case.answer.contexts)
    for claim in split_claims(case.answer):
        reading = read(claim, case.answer.question or "", sources, lambda *pair: encoder(DEFAULT_MODEL, *pair, LAYERS))
        if reading and reading.encoded:
            found.claims.append(features(reading, reading.encoded))
            found.faults.append(has_fault(case, claim))
    return found


def fit(rows: Sequence[Example]) -> Weights:
    """Return the mean of a few heads from different starts, which is itself one wider head."""
    inputs = np.array([np.concatenate(claim) for row in rows for claim in row.claims])
    count, centre, spread = len(rows[0].claims[0].signals), inputs.mean(0), inputs.std(0) + 1e-3
    scaled, loss = torch.tensor((inputs - centre) / spread), _loss(rows)
    hidden, hidden_bias, output, linear, bias = zip(
        *(_train(scaled, count, loss, seed) for seed in range(_SEEDS)), strict=True
    )
    # The scaling is folded into the weights.
    first, line = np.hstack(hidden) / spread[:count, None], np.mean(linear, 0) / spread
    parts = (first, np.hstack(hidden_bias) - centre[:count] @ first, np.hstack(output) / _SEEDS, line)
    return Weights(Head(*(np.asarray(each, np.float32) for each in (*parts, np.mean(bias) - centre @ line))), THRESHOLD)


def _loss(rows: Sequence[Example]) -> Callable[[Any], Any]:
    """Return the labels' negative log-likelihood. An unfaithful answer with no spans needs a fault in some claim."""
    faults = [fault for row in rows for fault in row.faults]
    answers = torch.tensor([at for at, row in enumerate(rows) for _ in row.faults])
    weights, known = torch.tensor([row.weight for row in rows]), torch.tensor([fault is not None for fault in faults])
    labels = torch.tensor([float(bool(fault)) for fault in faults])[known]
    wholes, places = answers[~known].unique(return_inverse=True)

    def loss(odds: Any) -> Any:
        by_claim = functional.binary_cross_entropy_with_logits(
            odds[known], labels, weights[answers[known]], reduction="sum"
        )
        hazards = torch.zeros(len(wholes)).index_add(0, places, functional.softplus(odds[~known]))
        return by_claim - weights[wholes] @ torch.log(-torch.expm1(-hazards - 1e-6))

    return loss


def _train(inputs: Any, count: int, loss: Callable[[Any], Any], seed: int) -> list[Any]:
    torch.manual_seed(seed)
    # Dividing by the root of the decay gives every weight the same penalty, which L-BFGS solves far sooner.
    scale = torch.tensor([_SIGNALS_DECAY] * count + [_STATES_DECAY] * (inputs.shape[1] - count)) ** -0.5
    starts = (0.2 * torch.randn(count, _HIDDEN), torch.zeros(_HIDDEN), 0.3 * torch.randn(_HIDDEN), 0 * scale)
    hidden, hidden_bias, output, linear, bias = parts = [
        each.requires_grad_() for each in (*starts, torch.tensor(-3.0))
    ]
    optimiser = torch.optim.LBFGS(parts, max_iter=_STEPS, history_size=20, line_search_fn="strong_wolfe")
    signals = inputs[:, :count].contiguous()

    def step() -> Any:
        optimiser.zero_grad()
        odds = torch.tanh(signals @ hidden + hidden_bias) @ output + inputs @ (linear * scale) + bias
        total = loss(odds) + (linear @ linear + _HIDDEN_DECAY * (hidden.square().sum() + output @ output)) / 2
        total.backward()
        return total

    optimiser.step(step)
    return [each.detach().numpy() for each in (hidden, hidden_bias, output, linear * scale, bias)]


def main() -> None:
    options = arguments(__doc__).parse_args()
    weights = fit(list(examples(sets.load(options.data), CachedEncoder(options.cache))))
    weights.save()
    print(f"Wrote the head {weights.digest}.")


if __name__ == "__main__":
    main()
