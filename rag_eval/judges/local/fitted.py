"""The fitted model that turns a claim's signals into the chance that it is supported."""

import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from rag_eval.records import Record

# Set by hand. The entailment model errs mostly on claims that join several sentences, and the fit discounts it for
# that; when it firmly rejects a claim that mirrors a single sentence, it is believed.
_DENIED = 0.4


class Weights(Record):
    """A claim can fail in two ways, by adding to its sources or by contradicting them: one logistic model each."""

    model: str
    threshold: float
    faults: dict[str, dict[str, float]]

    def support(self, signals: Mapping[str, float]) -> float:
        """The likelier fault decides: both models read the same entailment score, so they are not independent."""
        terms = {"bias": 1.0, **signals}
        odds = (sum(weight * terms[name] for name, weight in fault.items()) for fault in self.faults.values())
        support = 1 / (1 + math.exp(max(odds)))
        return min(support, _DENIED) if signals["denied"] else support


@cache
def shipped() -> Weights:
    return Weights.model_validate_json(files("rag_eval.judges.local").joinpath("weights.json").read_text())
