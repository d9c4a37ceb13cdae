"""DeBERTa-v3's forward pass for one sequence on a CPU, with the same result as transformers and less work.

The position tables are projected once instead of on every call, the last layer computes only the token that the
classifier reads, and the matrix products go through oneDNN, which is fast on AMD as well as Intel.
"""

from typing import Any

import torch
from torch.nn import functional
from transformers.models.deberta_v2.modeling_deberta_v2 import build_relative_position

# oneDNN compiles and keeps a kernel for each shape, so lengths are rounded up to a few.
_LENGTH_STEP = 8


def fits(config: Any) -> bool:
    return bool(
        config.model_type == "deberta-v2"
        and config.relative_attention
        and sorted(config.pos_att_type or []) == ["c2p", "p2c"]
        and getattr(config, "share_att_key", False)
        and not getattr(config, "conv_kernel_size", 0)
        and not config.type_vocab_size
        and config.hidden_act == "gelu"
    )


class FastDeberta:
    def __init__(self, model: Any, longest: int) -> None:
        encoder = model.deberta.encoder
        self._embed, self._pool, self._classify = model.deberta.embeddings, model.pooler, model.classifier
        with torch.inference_mode():
            table = encoder.get_rel_embedding()
            self._layers = [_Layer(layer, table) for layer in encoder.layer]
            tokens = torch.empty(longest + _LENGTH_STEP, 1)
            offsets = build_relative_position(tokens, tokens, encoder.position_buckets, encoder.max_relative_positions)
            self._rows = (offsets[0] + len(table) // 2).clamp(0, len(table) - 1)

    def __call__(self, ids: list[int]) -> Any:
        """The classifier's logits."""
        states = self._embed(input_ids=torch.tensor([ids + [0] * (-len(ids) % _LENGTH_STEP)]))[0]
        rows = self._rows[: len(states), : len(states)]
        used = slice(int(rows.min()), int(rows.max()) + 1)
        rows = rows - used.start
        for layer in self._layers:
            states = layer(states, len(ids), used, rows[:1] if layer is self._layers[-1] else rows)
        return self._classify(self._pool(states[None]))[0]


class _Linear:
    def __init__(self, *parts: Any) -> None:
        weight, bias = torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts])
        self._onednn = torch.backends.mkldnn.is_available()
        self._weight, self._bias = (weight.to_mkldnn(), bias.to_mkldnn()) if self._onednn else (weight, bias)

    def __call__(self, states: Any) -> Any:
        return functional.linear(states.to_mkldnn() if self._onednn else states, self._weight, self._bias).to_dense()


class _Layer:
    def __init__(self, layer: Any, table: Any) -> None:
        attention = layer.attention.self
        self._heads = attention.num_attention_heads
        self._scale = (3 * attention.attention_head_size) ** -0.5
        self._project = _Linear(attention.query_proj, attention.key_proj, attention.value_proj)
        self._position_queries = self._by_head(attention.query_proj(table)) * self._scale
        self._position_keys = self._by_head(attention.key_proj(table)) * self._scale
        self._mix, self._mix_norm = _Linear(layer.attention.output.dense), layer.attention.output.LayerNorm
        self._up, self._down = _Linear(layer.intermediate.dense), _Linear(layer.output.dense)
        self._norm = layer.output.LayerNorm

    def __call__(self, states: Any, length: int, used: slice, rows: Any) -> Any:
        """New states for the first `len(rows)` tokens. `rows[i, j]` is the position row for token i looking at j."""
        queries, keys, values = map(self._by_head, self._project(states).chunk(3, dim=-1))
        queries, rows = queries[:, : len(rows)], rows.expand(self._heads, -1, -1)
        bias = (queries @ self._position_keys[:, used].mT).gather(2, rows)
        bias += (self._position_queries[:, used] @ keys.mT).gather(1, rows)
        bias[:, :, length:] = -torch.inf
        attended = torch.baddbmm(bias, queries, keys.mT, alpha=self._scale).softmax(-1) @ values
        states = self._mix_norm(states[: rows.shape[1]] + self._mix(attended.transpose(0, 1).flatten(1)))
        return self._norm(states + self._down(functional.gelu(self._up(states))))

    def _by_head(self, states: Any) -> Any:
        return states.unflatten(-1, (self._heads, -1)).transpose(0, 1).contiguous()
