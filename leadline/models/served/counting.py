"""Counting through a server's own route."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from leadline.config.endpoints import ModelEndpoint
from leadline.models.base import SERVER, ModelError, ModelInfo
from leadline.models.connection import Connection
from leadline.models.dialects import DIALECTS
from leadline.models.served.bodies import prompt_fields
from leadline.models.served.chat import dig_count, route
from ruler.prompt import Prompt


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
