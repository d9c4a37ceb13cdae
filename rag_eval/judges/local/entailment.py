"""The entailment model: loaded on first use, once a process."""

import math
import threading
from typing import Any

from rag_eval.errors import DataError
from rag_eval.weights import loading_weights

_LONGEST = 512
_SUPPORT_LABELS = ("entailment", "entailed", "supported", "consistent")
# Tokenizers cannot be shared between threads, and torch uses every core for one pair anyway.
_lock = threading.Lock()
_models: dict[str, "_Model"] = {}


def entailment(model: str, premise: str, hypothesis: str) -> float:
    """The model's log-odds that the premise entails the hypothesis.

    Pairs go through one at a time: batches gain little on a CPU, and would let a score depend on its neighbours.
    """
    with _lock:
        if model not in _models:
            with loading_weights():
                _models[model] = _Model(model)
        return _models[model](premise, hypothesis)


class _Model:
    def __init__(self, name: str) -> None:
        import torch

        from rag_eval.judges.local import deberta

        self._name, self._gpu = name, torch.cuda.is_available()
        features = torch.cpu.get_capabilities()
        # Without these instructions bfloat16 is emulated, and slower than float32.
        halved = not self._gpu and (features.get("avx512_bf16") or features.get("amx_bf16"))
        self._tokenizer, model = _load(name, torch.bfloat16 if halved else torch.float32)
        self._label = _support_label(name, model.config.id2label)
        self._longest = min(_LONGEST, self._tokenizer.model_max_length)
        self._fast = not self._gpu and deberta.fits(model.config)
        self._model: Any = (
            deberta.FastDeberta(model, _LONGEST) if self._fast else model.to("cuda" if self._gpu else "cpu")
        )

    def __call__(self, premise: str, hypothesis: str) -> float:
        import torch

        texts = [text.encode(errors="replace").decode() for text in (premise, hypothesis)]
        pair = self._tokenizer(*texts, truncation=True, max_length=self._longest, return_tensors="pt")
        with torch.inference_mode():
            if self._fast:
                logits = self._model(pair["input_ids"][0].tolist()).float()
            else:
                logits = self._model(**pair.to(self._model.device)).logits[0].float()
        others = torch.cat([logits[: self._label], logits[self._label + 1 :]])
        odds = float(logits[self._label] - others.logsumexp(0))
        if not math.isfinite(odds):
            raise DataError(f"entailment model: '{self._name}' gave a score that is not a number; choose another")
        return odds


def _load(name: str, dtype: Any) -> tuple[Any, Any]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    def load(**options: bool) -> tuple[Any, Any]:
        model = AutoModelForSequenceClassification.from_pretrained(name, dtype=dtype, **options)
        return AutoTokenizer.from_pretrained(name, **options), model.eval().requires_grad_(False)

    try:
        try:
            # A copy on disk is used without asking the hub, which may be down.
            return load(local_files_only=True)
        except (OSError, ValueError):
            return load()
    except Exception as error:  # The hub, its HTTP client and each model type raise their own kinds.
        cause = str(error).strip().partition("\n")[0]
        raise DataError(
            f"entailment model: cannot load '{name}' ({cause}); give a Hugging Face NLI model's name or folder"
        ) from error


def _support_label(name: str, labels: dict[int, str]) -> int:
    found = [number for number, label in labels.items() if label.lower() in _SUPPORT_LABELS]
    if len(found) != 1 or len(labels) < 2:
        raise DataError(
            f"entailment model: '{name}' has the labels {', '.join(labels.values())}; "
            "choose an NLI model, which has one label named entailment and at least one other"
        )
    return found[0]
