"""Tokenizers for a served model: one on this machine if possible, or else the server's own."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from leadline.endpoints import ModelEndpoint
from leadline.errors import InputError
from leadline.models.base import ModelError, ModelInfo
from leadline.models.chat import dig_count, route
from leadline.models.connection import Connection
from leadline.models.dialects import DIALECTS, prompt_fields
from leadline.models.replies import ends_in_reasoning
from ruler.errors import RulerError
from ruler.prompt import Prompt, Tokenizer
from ruler.tokenizer import LocalTokenizer, load_tokenizer

SERVER = "server"
_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


def may_be_tokenizer(name: str, guarded: bool) -> bool:
    """Whether to look there. What a caller or a caller's server names must not be a path on this machine."""
    try:
        exists = Path(name).exists()
    except (OSError, ValueError):
        return False
    on_hub = bool(_HUB_NAME.fullmatch(name)) and ".." not in name and not name.endswith(".gguf")
    return on_hub and not exists if guarded else on_hub or (exists and Path(name).is_dir() and "/" in name)


def local_tokenizer(name: str, endpoint: ModelEndpoint, guarded: bool = False) -> LocalTokenizer:
    if guarded and not may_be_tokenizer(name, guarded):
        raise InputError("tokenizer: an API caller may give only a hub name, as in owner/model, and not a path")
    try:
        return _load(name, endpoint.revision, json.dumps(endpoint.template_options, sort_keys=True))
    except RulerError as error:
        raise InputError(str(error)) from error


@lru_cache(maxsize=8)
def _load(name: str, revision: str | None, options: str) -> LocalTokenizer:
    return load_tokenizer(name, revision=revision, template_options=json.loads(options) or None)


def template_opens_reasoning(tokenizer: LocalTokenizer) -> bool:
    greeting = Prompt([{"role": "user", "content": "Hi"}])
    return tokenizer.has_chat_template and ends_in_reasoning(tokenizer.render(greeting))


@dataclass(frozen=True)
class ShiftedTokenizer:
    """A local tokenizer whose chat template is a fixed number of tokens off the server's."""

    inner: Tokenizer
    template_tokens: int

    @property
    def name(self) -> str:
        return f"{self.inner.name} (template {self.template_tokens:+d})"

    def count(self, texts: Sequence[str]) -> list[int]:
        return self.inner.count(texts)

    def count_prompt(self, prompt: Prompt) -> int:
        return self.inner.count_prompt(prompt) + (self.template_tokens if prompt.text is None else 0)


class ServerTokenizer:
    """Counts through the server's /tokenize route, at a request for each text."""

    def __init__(self, connection: Connection, endpoint: ModelEndpoint, info: ModelInfo) -> None:
        self._connection, self._endpoint, self._info = connection, endpoint, info
        self._by_template = DIALECTS[info.server].counting == "template"

    @property
    def name(self) -> str:
        return f"{SERVER}:{self._info.name}"

    def count(self, texts: Sequence[str]) -> list[int]:
        distinct = list(dict.fromkeys(texts))
        with ThreadPoolExecutor(self._endpoint.concurrency) as pool:
            counts = dict(zip(distinct, pool.map(self._count_text, distinct), strict=True))
        return [counts[text] for text in texts]

    def count_prompt(self, prompt: Prompt) -> int:
        if prompt.text is not None:
            return self._count_text(prompt.text, special=True)
        fields = prompt_fields(self._endpoint, self._info, prompt)
        if not self._by_template:
            return self._tokenize(fields)
        templated = self._connection.fetch(route(self._connection, "/apply-template"), fields).get("prompt")
        return self._count_text(str(templated), special=True)

    def _count_text(self, text: str, special: bool = False) -> int:
        if not text:
            return 0
        if self._by_template:
            return self._tokenize({"model": self._info.name, "content": text, "add_special": special})
        return self._tokenize({"model": self._info.name, "prompt": text, "add_special_tokens": special})

    def _tokenize(self, body: dict[str, Any]) -> int:
        data = self._connection.fetch(route(self._connection, "/tokenize"), body)
        count = len(data["tokens"]) if isinstance(data.get("tokens"), list) else dig_count(data, "count")
        if not count:  # llama.cpp answers 200 and no tokens to a request that it does not understand
            raise ModelError("bad_reply", "the server's /tokenize route counted no tokens; set tokenizer")
        return count
