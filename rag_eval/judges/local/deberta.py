"""DeBERTa-v3's forward pass for one sequence on a CPU, with less work than transformers or ONNX Runtime does.

The position tables are projected once instead of on every call, the last layer computes only the token that the
classifier reads, and the large matrix products are in 8-bit integers.
"""

from functools import cache, reduce
from typing import Any

import torch
from torch.nn import functional
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

# oneDNN compiles and keeps a kernel for each shape, so lengths are rounded up to a few.
_LENGTH_STEP = 4
_BLOCK = 32
# DeBERTa's states hold a few huge values, which would take the whole range of 8 bits. Rotating each block of states,
# and of weights likewise, spreads them out and leaves the product as it is.
_ROTATION = reduce(torch.kron, [torch.tensor([[1.0, 1], [1, -1]])] * 5) / _BLOCK**0.5


def fits(config: Any) -> bool:
    return bool(
        config.model_type == "deberta-v2"
        and config.relative_attention
        and sorted(config.pos_att_type or []) == ["c2p", "p2c"]
        and getattr(config, "share_att_key", False)
        and getattr(config, "position_buckets", 0) > 0
        and not getattr(config, "conv_kernel_size", 0)
        and not config.type_vocab_size
        and config.hidden_act == "gelu"
        and config.hidden_size % _BLOCK == config.intermediate_size % _BLOCK == 0
    )


class FastDeberta:
    """`longest` is a multiple of four. With `quantised` false, the result is that of transformers."""

    def __init__(self, model: Any, longest: int, quantised: bool = True) -> None:
        encoder = model.deberta.encoder
        self._embed, self._pool, self._classify = model.deberta.embeddings, model.pooler, model.classifier
        with torch.inference_mode():
            table = encoder.get_rel_embedding()
            offsets = torch.arange(1 - longest, longest)
            buckets = make_log_bucket_position(offsets, encoder.position_buckets, encoder.max_relative_positions)
            rows = (buckets.long() + len(table) // 2).clamp(0, len(table) - 1)
            self._layers = [_Layer(layer, table, rows, quantised) for layer in encoder.layer]

    def __call__(self, ids: list[int]) -> Any:
        """Return the classifier's logits."""
        states = self._embed(input_ids=torch.tensor([ids + [0] * (-len(ids) % _LENGTH_STEP)]))[0]
        for layer in self._layers:
            states = layer(states, len(ids), 1 if layer is self._layers[-1] else len(states))
        return self._classify(self._pool(states[None]))[0]


class _Integers:
    """A matrix of 8-bit integers with a step for each row, packed for oneDNN.

    `torch._int_mm` would be simpler, but without AVX-512 VNNI it falls back to a loop that is sixty times slower.
    """

    def __init__(self, integers: Any, steps: Any) -> None:
        packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
        self._weights = packed, steps.contiguous(), torch.zeros(len(steps), dtype=torch.long)

    def times(self, integers: Any) -> Any:
        """Return each row's products with its own rows. The input is used up."""
        unsigned = integers.add_(128).to(torch.uint8)
        return torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, *self._weights, None, 1.0, 0, torch.float32, "none", [], ""
        )


@cache
def _largest_weight() -> int:
    """Without VNNI instructions, sums of products of full 8-bit numbers overflow."""
    full = torch.full((8 * _BLOCK, 8 * _BLOCK), 127.0)
    is_exact = (_Integers(full, torch.ones(len(full))).times(full.clone()) == len(full) * 127 * 127).all()
    return 127 if is_exact else 63


def _quantise(values: Any, largest: int) -> tuple[Any, Any]:
    """Return the rotated rows as whole numbers, and each row's step."""
    rotated = (values.reshape(-1, _BLOCK) @ _ROTATION).view(len(values), -1)
    steps = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True)).clamp_(min=1e-9) / largest
    return rotated.mul_(1 / steps).round_(), steps


class _Linear:
    def __init__(self, quantised: bool, *parts: Any) -> None:
        self._weight: Any = torch.cat([part.weight for part in parts])
        self._bias = torch.cat([part.bias for part in parts])
        if quantised:
            integers, steps = _quantise(self._weight, _largest_weight())
            self._weight = _Integers(integers, steps[:, 0])

    def __call__(self, states: Any) -> Any:
        if not isinstance(self._weight, _Integers):
            return functional.linear(states, self._weight, self._bias)
        integers, steps = _quantise(states, 127)
        product = self._weight.times(integers)
        return torch.addcmul(self._bias, product, steps, out=product)


class _Layer:
    def __init__(self, layer: Any, table: Any, rows: Any, quantised: bool) -> None:
        """`rows` holds the table's row for each distance from a key to its query, from the most negative."""
        attention = layer.attention.self
        self._heads = attention.num_attention_heads
        self._scale = (3 * attention.attention_head_size) ** -0.5
        self._project = _Linear(quantised, attention.query_proj, attention.key_proj, attention.value_proj)
        self._position_queries = self._by_head(attention.query_proj(table)[rows] * self._scale).mT.contiguous()
        self._position_keys = self._by_head(attention.key_proj(table)[rows.flip(0)] * self._scale).mT.contiguous()
        self._mix, self._mix_norm = _Linear(quantised, layer.attention.output.dense), layer.attention.output.LayerNorm
        self._up, self._down = _Linear(quantised, layer.intermediate.dense), _Linear(quantised, layer.output.dense)
        self._norm = layer.output.LayerNorm

    def __call__(self, states: Any, length: int, wanted: int) -> Any:
        """Return new states for the first `wanted` tokens. Those past `length` are padding."""
        queries, keys, values = map(self._by_head, self._project(states).chunk(3, dim=-1))
        queries = queries[:, :wanted]
        scores = _by_distance(queries, self._position_keys, len(states))
        scores += _by_distance(keys, self._position_queries, wanted).mT
        scores[:, :, length:] = -torch.inf
        attended = scores.baddbmm_(queries, keys.mT, alpha=self._scale).softmax(-1) @ values
        states = self._mix_norm(states[:wanted] + self._mix(attended.transpose(0, 1).flatten(1)))
        return self._norm(states + self._down(functional.gelu(self._up(states))))

    def _by_head(self, states: Any) -> Any:
        return states.unflatten(-1, (self._heads, -1)).transpose(0, 1)


def _by_distance(tokens: Any, table: Any, others: int, block: int = 48) -> Any:
    """Return at [head, i, j] the product of token i with the column that lies j - i from the table's middle.

    Each row of the result is a slice of one product, a place further left than the row before, so a view with a
    shorter stride picks them out. Working in blocks of tokens leaves less of that product unused.
    """
    heads, middle = len(tokens), table.shape[2] // 2
    result = tokens.new_empty(heads, tokens.shape[1], others)
    for start in range(0, tokens.shape[1], block):
        part = tokens[:, start : start + block]
        count = part.shape[1]
        product = part @ table[..., middle - start - count + 1 : middle - start + others]
        strides = (product.stride(0), product.shape[2] - 1, 1)
        result[:, start : start + count] = product.as_strided((heads, count, others), strides, count - 1)
    return result
