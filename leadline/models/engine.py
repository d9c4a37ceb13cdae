"""Generation with transformers. Importing this module imports torch."""

import threading
import time
from collections.abc import Mapping
from inspect import signature
from typing import Any

import torch
import transformers

from leadline.errors import InputError
from leadline.models.base import ModelError, Reply, Request
from leadline.models.replies import is_prefill
from ruler.prompt import Prompt


def load_engine(name: str, revision: str | None) -> "Engine":
    transformers.logging.set_verbosity_error()
    try:
        try:
            return Engine(name, revision=revision, local_files_only=True)
        except (OSError, ValueError):
            return Engine(name, revision=revision)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"local: {name} cannot be run here ({cause}); Leadline loads only safetensors weights and no code "
            "from a model's repository, so serve such a model with vLLM and give its url"
        ) from error


class Engine:
    """A loaded model that generates text. Only one thread may use it at a time."""

    def __init__(self, name: str, **source: Any) -> None:
        gpu = torch.accelerator.current_accelerator(check_available=True)
        self._device = gpu or torch.device("cpu")
        # A prompt is read a block at a time, so that a stop is heeded and the next prompt can reuse whole blocks.
        # Blocks start at fixed places: the arithmetic, and so the reply, is the same whatever came before.
        self._block = 4096 if gpu else 256
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype="auto" if gpu else _cpu_dtype(), trust_remote_code=False, use_safetensors=True, **source
        ).to(self._device)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, **source)
        ends = self._model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}
        # transformers renamed this argument in the course of version 5.
        self._cache_name = "cache" if "cache" in signature(self._model.forward).parameters else "past_key_values"
        self._cache: Any = None
        self._cached_ids: list[int] = []

    def encode(self, prompt: Prompt, options: Mapping[str, Any]) -> list[int]:
        if prompt.text is not None:
            return list(self._tokenizer(prompt.text)["input_ids"])
        if not self._tokenizer.chat_template:
            raise ModelError("refused", "the model has no chat template; use the prefix mode `base`")
        prefill = is_prefill(prompt)
        text = self._tokenizer.apply_chat_template(
            list(prompt.messages),
            tokenize=False,
            continue_final_message=prefill,
            add_generation_prompt=not prefill,
            **options,
        )
        return list(self._tokenizer(text, add_special_tokens=False)["input_ids"])

    def decode(self, ids: list[int]) -> str:
        """Turn tokens into text. Special ones are kept, since some mark the reasoning."""
        return str(self._tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def generate(self, ids: list[int], limit: int, request: Request, stop: threading.Event) -> Reply:
        """Return the reply as it was written, with any reasoning still in its text."""
        started, random = time.perf_counter(), torch.Generator()
        random.manual_seed(random.seed() if request.seed is None else request.seed % 2**63)
        made: list[int] = []
        try:
            with torch.inference_mode():
                cached = self._rewind(ids)
                for start in range(cached, len(ids), self._block):
                    logits = self._step(ids[start : start + self._block], stop)
                while (token := _pick(logits, request, random)) not in self._ends:
                    made.append(token)
                    if len(made) >= limit:
                        break
                    # For a single token, torch's own kernels take 40% less time than oneDNN's.
                    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
                        logits = self._step([token], stop)
        except torch.OutOfMemoryError:
            self._cache = None
            raise ModelError("too_long", f"a prompt of {len(ids):,} tokens does not fit in memory") from None
        self._cached_ids, cut_off = ids, token not in self._ends
        # Decoded after the prompt's end, or some tokenizers would drop the first space.
        text = self.decode(ids[-4:] + made).removeprefix(self.decode(ids[-4:]))
        written, seconds = len(made) + (not cut_off), time.perf_counter() - started
        return Reply(text, seconds, cut_off, prompt_tokens=len(ids), completion_tokens=written, cached_tokens=cached)

    def _rewind(self, ids: list[int]) -> int:
        """Keep the blocks that this prompt shares with the last one, and give their tokens."""
        before, self._cached_ids, shared = self._cached_ids, [], 0
        while shared + self._block < len(ids) and ids[shared : shared + self._block] == before[shared:][: self._block]:
            shared += self._block
        # Sliding-window and recurrent layers have forgotten their past.
        layers = getattr(self._cache, "layers", None)
        if shared and layers and all(type(layer) is transformers.DynamicLayer for layer in layers):
            if surplus := self._cache.get_seq_length() - shared:
                self._cache.crop(-surplus)
            return shared
        self._cache = None
        return 0

    def _step(self, ids: list[int], stop: threading.Event) -> Any:
        if stop.is_set():
            raise ModelError("stopped", "the request was stopped")
        tokens = torch.tensor([ids], device=self._device)
        output = self._model(tokens, use_cache=True, logits_to_keep=1, **{self._cache_name: self._cache})
        self._cache = getattr(output, self._cache_name, None)
        if self._cache is None:
            raise InputError("local: this kind of model keeps no attention cache; serve it with vLLM and give its url")
        return output.logits[0, -1]


def _cpu_dtype() -> Any:
    """Choose bfloat16 if the processor has instructions for it, since it is far slower than float32 on any other."""
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _pick(logits: Any, request: Request, random: Any) -> int:
    if request.temperature == 0:
        return int(logits.argmax())
    chances, tokens = torch.softmax(logits.float().cpu() / request.temperature, dim=-1).sort(descending=True)
    chances[1:][chances.cumsum(0)[:-1] >= request.top_p] = 0
    return int(tokens[torch.multinomial(chances, 1, generator=random)])
