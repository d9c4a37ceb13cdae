"""The entailment model: loaded on first use, once a process."""

import copy
import math
import threading
from pathlib import Path
from typing import Any

import numpy as np

from rag_eval.errors import DataError
from rag_eval.weights import load_pretrained, loading_weights

DEFAULT_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
ADAPTER = Path(__file__).with_name("adapter.npz")
"""A low-rank change to the default model's top six layers, trained on claims and their evidence."""

_LONGEST = 512
_SUPPORT_LABELS = ("entailment", "entailed", "supported", "consistent")
# Tokenizers cannot be shared between threads, and torch uses every core for one pair anyway.
_lock = threading.Lock()
_models: dict[str, "_Model"] = {}


def entailment(model: str, premise: str, hypothesis: str, *, adapted: bool = False) -> float:
    """Return the model's log-odds that the premise entails the hypothesis. Only the default model has an adapter.

    It reads one pair, since batches gain little on a CPU and would let a score depend on its neighbours.
    """
    with _lock:
        if model not in _models:
            with loading_weights():
                _models[model] = _Model(model)
        return _models[model](premise, hypothesis, adapted)


class _Model:
    def __init__(self, name: str) -> None:
        import torch

        from rag_eval.judges.local import deberta

        self._name, gpu = name, torch.cuda.is_available()
        self._tokenizer, model = load_pretrained(name, "AutoModelForSequenceClassification", dtype=torch.float32)
        self._label = _support_label(name, model.config.id2label)
        self._longest = min(_LONGEST, self._tokenizer.model_max_length)
        self._fast = not gpu and deberta.fits(model.config)
        models = [model, _adapted(model)] if name == DEFAULT_MODEL else [model]
        if self._fast:
            # torch's integer products are fast only on x86.
            quantised = (
                torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()
            )
            self._models: list[Any] = [deberta.FastDeberta(each, _LONGEST, quantised) for each in models]
        else:
            self._models = [each.to("cuda" if gpu else "cpu") for each in models]

    def __call__(self, premise: str, hypothesis: str, adapted: bool) -> float:
        import torch

        texts = [text.encode(errors="replace").decode() for text in (premise, hypothesis)]
        pair = self._tokenizer(*texts, truncation=True, max_length=self._longest, return_tensors="pt")
        model = self._models[adapted and self._name == DEFAULT_MODEL]
        with torch.inference_mode():
            logits = model(pair["input_ids"][0].tolist()) if self._fast else model(**pair.to(model.device)).logits[0]
        others = torch.cat([logits[: self._label], logits[self._label + 1 :]])
        odds = float(logits[self._label] - others.logsumexp(0))
        if not math.isfinite(odds):
            raise DataError(f"entailment model: '{self._name}' gave a score that is not a number; choose another")
        return odds


def _adapted(model: Any) -> Any:
    """Return a copy of the model with the adapter merged in. The weights that do not change are shared."""
    import torch

    weights = {id(each): each for each in model.parameters()}
    with np.load(ADAPTER) as factors:
        for name in (each.removesuffix(".A") for each in factors if each.endswith(".A")):
            down, up = (torch.tensor(factors[f"{name}.{side}"]).float() for side in "AB")
            old = model.deberta.encoder.layer.get_submodule(name).weight
            weights[id(old)] = torch.nn.Parameter(old + 2 * up @ down, requires_grad=False)
    return copy.deepcopy(model, weights)


def _support_label(name: str, labels: dict[int, str]) -> int:
    found = [number for number, label in labels.items() if label.lower() in _SUPPORT_LABELS]
    if len(found) != 1 or len(labels) < 2:
        raise DataError(
            f"entailment model: '{name}' has the labels {', '.join(labels.values())}; "
            "choose an NLI model, which has one label named entailment and at least one other"
        )
    return found[0]
