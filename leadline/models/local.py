"""A Hugging Face model run in this process."""

import json
import threading
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leadline.config.endpoints import ModelEndpoint
from leadline.errors import InputError
from leadline.models.base import ModelError, ModelInfo, Reply, Request
from leadline.models.replies import DEFAULT_THINKING_TOKENS, is_prefill, output_limit, thinking_note
from leadline.models.tokenizers import local_tokenizer, template_opens_reasoning
from rag_eval.text.reasoning import split_reasoning
from rag_eval.weights import loading_weights
from ruler.prompt import Tokenizer

if TYPE_CHECKING:
    from leadline.models.engine import Engine

# One request at a time: side by side they would only share the same cores or the same GPU.
_TURN = threading.Lock()


class LocalModel:
    def __init__(self, endpoint: ModelEndpoint, info: ModelInfo | None, stop: threading.Event | None) -> None:
        self._endpoint, self._info, self._stop = endpoint, info, stop or threading.Event()
        self._name = endpoint.local or ""

    def describe(self) -> ModelInfo:
        self._info = self._info or self._read_info()
        return self._info

    def tokenizer(self) -> Tokenizer:
        return local_tokenizer(self._name, self._endpoint)

    def complete(self, request: Request) -> Reply:
        info = self.describe()
        while not _TURN.acquire(timeout=0.2):
            if self._stop.is_set():
                raise ModelError("stopped", "the request was stopped")
        try:
            return self._generate(info, request)
        finally:
            _TURN.release()

    def _generate(self, info: ModelInfo, request: Request) -> Reply:
        engine = _engine(self._name, self._endpoint.revision)
        ids = engine.encode(request.prompt, self._endpoint.template_options)
        limit = output_limit(info, replace(request, prompt_tokens=len(ids)))
        output = engine.generate(ids, limit, request, self._stop)
        is_chat = request.prompt.text is None and not is_prefill(request.prompt)
        text, thought = split_reasoning(output.text, is_chat and output.cut_off and info.opens_thinking)
        was_thinking = output.cut_off and not text and (thought or not output.text)
        return replace(output, text=text, cut_off_thinking=was_thinking)

    def _read_info(self) -> ModelInfo:
        config = self._read_config()
        config = config.get("text_config") or config
        trained = config.get("max_position_embeddings") or config.get("n_positions")
        opens = template_opens_reasoning(local_tokenizer(self._name, self._endpoint))
        thinking = self._endpoint.thinking_tokens or (DEFAULT_THINKING_TOKENS if opens else 0)
        return ModelInfo(
            name=self._endpoint.name or self._name,
            root=self._name,
            server="local",
            version=f"transformers {version('transformers')}",
            window=min(filter(None, (trained, self._endpoint.window)), default=None),
            tokenizer=self._name,
            tokenizer_checked=True,
            can_prefill=not thinking,
            thinking_tokens=thinking,
            opens_thinking=opens,
            max_output_tokens=self._endpoint.max_output_tokens,
            notes=[] if thinking == self._endpoint.thinking_tokens else [thinking_note("local")],
        )

    def _read_config(self) -> dict[str, Any]:
        """Read as plain JSON, which spares the seconds that importing transformers takes."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        name, revision = self._name, self._endpoint.revision
        try:
            path = Path(name, "config.json")
            if not Path(name).is_dir():
                cached = try_to_load_from_cache(name, path.name, revision=revision)
                path = Path(cached if isinstance(cached, str) else hf_hub_download(name, path.name, revision=revision))
            return dict(json.loads(path.read_bytes()))
        except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
            raise InputError(
                f"local: {name} is neither a model's folder nor a model that could be fetched from Hugging Face "
                f"({type(error).__name__}); check the name, and set HF_TOKEN if the model is gated"
            ) from error


@lru_cache(maxsize=2)  # a model and its judge
def _engine(name: str, revision: str | None) -> "Engine":
    with loading_weights():
        from leadline.models.engine import load_engine

        return load_engine(name, revision)
