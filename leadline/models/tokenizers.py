"""Tokenizers read on this machine, and which of them an API caller may name.

If a model's tokenizer is not to be had, a stand-in vocabulary is corrected by the server's own counts.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from leadline.config.endpoints import ModelEndpoint
from leadline.errors import InputError
from leadline.models.base import ModelInfo, Request
from rag_eval.text.reasoning import ends_in_reasoning
from ruler.errors import RulerError
from ruler.prompt import Prompt, Tokenizer
from ruler.tokenizer import LocalTokenizer, load_tokenizer
from ruler.tokenizer.rough import AdjustedTokenizer, RoughTokenizer, TiktokenTokenizer

_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_TIKTOKEN = re.compile(r"tiktoken:([\w.-]{1,60})|([a-z]{1,2}\d+k_[a-z]+)", re.ASCII)
_EXCERPT_CHARACTERS = 24_000
_SLICES = 60
_MARGIN = 1.005
"""Counts err on the high side, so that few prompts come out over their length."""


def may_be_tokenizer(name: str, guarded: bool) -> bool:
    """Tell whether to look there. What a caller or a caller's server names must not be a path on this machine."""
    try:
        exists = Path(name).exists()
    except (OSError, ValueError):
        return False
    on_hub = bool(_HUB_NAME.fullmatch(name)) and ".." not in name and not name.endswith(".gguf")
    return on_hub and not exists if guarded else on_hub or (exists and Path(name).is_dir() and "/" in name)


def served_tokenizer(info: ModelInfo, endpoint: ModelEndpoint, guarded: bool) -> Tokenizer:
    """Return what counts a served model's prompts on this machine, set right as the probe found."""
    inner = named_tokenizer(info.tokenizer, endpoint, guarded) if info.tokenizer else RoughTokenizer()
    templated = isinstance(inner, LocalTokenizer) and inner.has_chat_template
    if info.estimates_lengths:
        name = f"estimated with {inner.name}" + (", corrected by the server's counts" if info.counts_prompts else "")
    elif templated and not info.template_tokens:
        return inner
    else:
        name = f"{inner.name} (template {info.template_tokens:+d})"
    return AdjustedTokenizer(inner, name, info.template_tokens, templated=templated)


def named_tokenizer(name: str, endpoint: ModelEndpoint, guarded: bool) -> Tokenizer:
    if not (match := _TIKTOKEN.fullmatch(name)):
        return local_tokenizer(name, endpoint, guarded)
    try:
        return TiktokenTokenizer(match[1] or match[2])
    except RulerError as error:
        raise InputError(str(error)) from error


def local_tokenizer(name: str, endpoint: ModelEndpoint, guarded: bool = False) -> LocalTokenizer:
    if guarded and not may_be_tokenizer(name, guarded):
        raise InputError("tokenizer: an API caller may give only a hub name, as in owner/model, and not a path")
    try:
        options = json.dumps(endpoint.template_options, sort_keys=True)
        return (_load if endpoint.local else _load_served)(name, endpoint.revision, options)
    except RulerError as error:
        raise InputError(str(error)) from error


@lru_cache(maxsize=8)
def _load(name: str, revision: str | None, options: str) -> LocalTokenizer:
    return load_tokenizer(name, revision=revision, template_options=json.loads(options) or None)


@lru_cache(maxsize=8)
def _load_served(name: str, revision: str | None, options: str) -> LocalTokenizer:
    """Load a served model's tokenizer, whose revision may be the team's own label. The probe checks it anyway."""
    if revision:
        with suppress(RulerError):
            return _load(name, revision, options)
    return _load(name, None, options)


def template_opens_reasoning(tokenizer: Tokenizer) -> bool:
    greeting = Prompt([{"role": "user", "content": "Hi"}])
    return (
        isinstance(tokenizer, LocalTokenizer)
        and tokenizer.has_chat_template
        and ends_in_reasoning(tokenizer.render(greeting))
    )


def rescaled(tokenizer: Tokenizer, scale: float | None) -> Tokenizer:
    """Return a tokenizer that counts `scale` tokens for each of the stand-in's."""
    return replace(tokenizer, scale=scale) if scale and isinstance(tokenizer, AdjustedTokenizer) else tokenizer


def excerpt_request(texts: Sequence[str], window: int | None) -> Request:
    """Make a short request with the same mix of tokens as the texts, out of evenly spaced slices of them."""
    text = "\n\n".join(texts)
    size = min(_EXCERPT_CHARACTERS, window // 2 if window else len(text), len(text)) // _SLICES
    starts = [place * len(text) // _SLICES for place in range(_SLICES)]
    excerpt = "".join(text[_word_start(text, start) : _word_start(text, start + size)] for start in starts)
    return Request(Prompt([{"role": "user", "content": f"Reply OK, and nothing else, to this:\n{excerpt}"}]), 16)


def measure_scale(tokenizer: Tokenizer, prompt: Prompt, counted: int | None) -> float:
    """Return the server's tokens for each of the stand-in's, given what it counted in this prompt."""
    if not counted or not isinstance(tokenizer, AdjustedTokenizer):
        return 1.0
    frame = tokenizer.template_tokens if prompt.text is None else 0
    own = replace(tokenizer, scale=1.0).count_prompt(prompt) - frame
    return round(_MARGIN * max(counted - frame, 1) / max(own, 1), 4)


def _word_start(text: str, place: int) -> int:
    """Move to the next space, since half a word takes more tokens than its share."""
    found = text.find(" ", place, place + 60)
    return place if found < 0 else found
