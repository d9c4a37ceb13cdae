"""The classifier of a sentence's role: a multilingual sentence encoder's lower layers, of which the last are tuned.

`python -m benchmarks.roles.fit` makes its weights.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cache, partial
from typing import Any

import numpy as np

from rag_eval.judges.letters import MOST_CHARACTERS, Floats, shipped
from rag_eval.weights import pretrained

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The encoder's top layers know a sentence's subject better than its purpose, so they are not run.
FROZEN, TUNED = 3, 5
_MOST_TOKENS, _BATCH = 96, 16


def class_odds(texts: Sequence[str]) -> Floats:
    """Return each text's log-odds of each class, or raise DataError if the encoder cannot be loaded."""
    order = np.argsort([len(text) for text in texts], kind="stable")
    with pretrained(ENCODER, "AutoModel") as (tokenizer, encoder):
        tuned = _shipped_layers(encoder)
        batches = ([texts[at] for at in order[first : first + _BATCH]] for first in range(0, len(texts), _BATCH))
        odds: Floats = np.concatenate([tuned(*lower_states(tokenizer, encoder, batch)) for batch in batches])
    return odds[np.argsort(order)]


def likeness(text: str, others: Sequence[str]) -> Floats:
    """Return how near in meaning each of the others is to the text, up to 1, by the whole encoder as published."""
    with pretrained(ENCODER, "AutoModel") as (tokenizer, encoder):
        tokens = _tokens(tokenizer, [text, *others])
        sums = (encoder(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(1)
    vectors: Floats = (sums / sums.norm(dim=1, keepdim=True)).numpy()
    cosines: Floats = vectors[1:] @ vectors[0]
    return cosines


def lower_states(tokenizer: Any, encoder: Any, texts: Sequence[str]) -> tuple[Any, Any]:
    """Return each token's state after the frozen layers, and which tokens are not padding."""
    tokens = _tokens(tokenizer, texts)
    mask = tokens.attention_mask.bool()
    return _through(encoder.encoder.layer[:FROZEN], encoder.embeddings(tokens.input_ids), mask), mask


class TunedLayers:
    """Copies of the layers above the frozen ones, with a low-rank change to each matrix, and a linear head."""

    def __init__(self, encoder: Any, tensors: Mapping[str, Any]) -> None:
        self.layers, self._tensors = deepcopy(encoder.encoder.layer[FROZEN : FROZEN + TUNED]), tensors
        for name, module in self.layers.named_modules():
            if f"{name}.down" in tensors:
                module.register_forward_hook(partial(self._changed, name))

    def __call__(self, states: Any, mask: Any) -> Any:
        """Return the log-odds of each class, from what `lower_states` gave."""
        pooled = (_through(self.layers, states, mask) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return pooled @ self._tensors["head"] + self._tensors["bias"]

    def _changed(self, name: str, _: Any, inputs: Any, output: Any) -> Any:
        return output + inputs[0] @ self._tensors[f"{name}.down"] @ self._tensors[f"{name}.up"]


def _tokens(tokenizer: Any, texts: Sequence[str]) -> Any:
    texts = [text[:MOST_CHARACTERS].encode(errors="replace").decode() for text in texts]
    return tokenizer(texts, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")


def _through(layers: Any, states: Any, mask: Any) -> Any:
    for layer in layers:
        states = layer(states, attention_mask=mask[:, None, None, :])
    return states


@cache
def _shipped_layers(encoder: Any) -> TunedLayers:
    import torch

    return TunedLayers(encoder, {name: torch.tensor(array) for name, array in shipped().items()})
