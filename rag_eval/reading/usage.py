"""Reads token counts as each maker defines them.

Leadline's prompt tokens include those that were read from a cache or written to it, and its completion tokens
include reasoning. OpenAI, LangChain, Pydantic AI and Vercel count so too. Anthropic and Bedrock leave the cache out
of their input, Gemini leaves thoughts out of its output, and Langfuse leaves every kind out of both.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f

_PROMPT = ("prompt_tokens", "input_tokens", "input", "prompt_token_count", "request_tokens", "prompt_eval_count")
_COMPLETION = ("completion_tokens", "output_tokens", "output", "candidates_token_count", "response_tokens")
_TOTAL = ("total_tokens", "total", "total_token_count")
_CACHED = (
    *("cached_tokens", "cache_read_input_tokens", "cache_read", "cache_read_tokens", "cached_input_tokens"),
    *("cached_content_token_count", "prompt_cache_hit_tokens", "input_cache_read", "input_cached_tokens"),
)
_COUNTS = (_PROMPT, (*_COMPLETION, "eval_count"), _CACHED, _TOTAL)
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details", "tokens")
_BESIDE_THE_PROMPT = (
    *("cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens"),
    "tool_use_prompt_token_count",
)
_COST = ("cost", "total_cost", "total_price")
COLUMNS = (*_PROMPT[:2], *_COMPLETION[:2], *_CACHED[:2], *_BESIDE_THE_PROMPT[1:2], *_COST[:2])
"""The counts that a flat table may have as columns of their own."""

Counts = dict[str, float]


def usage_of_row(fields: Mapping[str, Any]) -> Counts | None:
    """Read a row's usage, from an object or from its own columns."""
    given = f.as_structure(f.pick(fields, f.NAMES["usage"]), "usage")
    if not isinstance(given, dict) and not f.is_blank(given):
        raise DataError(f'usage: expected an object such as {{"prompt_tokens": 900}}, but found {f.show(given)}')
    columns = {name: fields[name] for name in COLUMNS if name in fields}
    return read_usage(columns) | read_usage(given if isinstance(given, dict) else {}) or None


def usage_of_reply(reply: Any) -> Counts:
    """Read the usage that a model's reply or message carries."""
    named = f.by_plain_name(reply, strict=False) if isinstance(reply, dict) else {}
    given = f.pick(named, f.NAMES["usage"]) or f.pick(f.nested(named, "response_metadata"), f.NAMES["usage"])
    return read_usage(given) if isinstance(given, dict) else {}


def read_usage(given: Mapping[str, Any]) -> Counts:
    if not given:
        return {}
    named = f.by_plain_name(given)
    for details in named.keys() & _DETAILS:
        named = f.by_plain_name(f.nested(named, details)) | named
    prompt, completion, cached, total = (f.as_count(f.pick(named, names), names[0]) for names in _COUNTS)
    # A total that these two make up shows that nothing is counted beside them, as where MLflow uses Anthropic's names.
    if total != (prompt or 0) + (completion or 0):
        if completion is not None:
            completion += _sum(named, ["thoughts_token_count"], "output")
        if prompt is not None and "prompt_tokens" not in named:
            prompt += _sum(named, _BESIDE_THE_PROMPT, "input")
    if prompt is not None and cached and cached > prompt:
        prompt += cached + _sum(named, _BESIDE_THE_PROMPT[1:], "")
    cost = f.as_amount(f.pick(named, _COST), "cost", "$") if named.get("currency", "USD") == "USD" else None
    counts = {"prompt_tokens": prompt, "completion_tokens": completion, "cached_tokens": cached, "cost": cost}
    return {name: count for name, count in counts.items() if count is not None}


def _sum(named: Mapping[str, Any], names: Iterable[str], side: str) -> int:
    """Add up these counts and, where a count is named just `input` or `output`, Langfuse's other kinds of it."""
    kinds = [name for name in named if side in named and name.startswith(f"{side}_") and "cost" not in name]
    return sum(count for name in (*names, *kinds) if type(count := named.get(name)) is int and count > 0)


def add_up(usages: Iterable[Counts]) -> Counts:
    total: Counter[str] = Counter()
    for usage in usages:
        total.update(usage)
    return dict(total)
