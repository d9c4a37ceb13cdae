"""Asks a prompt of a set length. Where lengths are estimated, the server's own counts correct them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce
from typing import Generic, TypeVar

from leadline.evaluations.base import asking, retry_policy
from leadline.evaluations.base.context import Context
from leadline.models.base import ModelError, ModelInfo, Reply, Request
from leadline.models.replies import add_usage, was_cut
from leadline.models.tokenizers import excerpt_request, measure_scale
from leadline.store.blobs import Cache

T = TypeVar("T")
_NEAR = 0.02
_USABLE = 0.05
"""For a prompt that more tries would bring no nearer."""
_SLACK = 0.006
"""What a prompt may lack of its length even when counts are exact."""
_FULL = 0.8
_MOST_PAID, _MOST_MADE = 3, 8
_SHRINKS = (1.02, 1.06, 1.2)
"""How much higher to count after each refusal in a row, which tells only that the prompt was too long."""
_Texts = tuple[str, ...]


@dataclass
class Sizing(Generic[T]):
    """One sample's tries. `make` is given the scale for `estimates.rescaled`, which is None where counts are exact."""

    context: Context
    length: int | None
    """With the reply. None for a prompt that is as long as it happens to be."""
    make: Callable[[float | None], tuple[T, Request]]
    kind: str
    """Prompts of one kind have a like mix of tokens, so one excerpt is counted for them all."""
    example: Callable[[], Sequence[str]]
    """Texts of that kind. They must be the same for every sample, or prompts would depend on which came first."""
    _excerpts: list[Reply] = field(default_factory=list)
    _replies: dict[_Texts, Reply] = field(default_factory=dict)

    def ask(self) -> tuple[T, Reply]:
        """Return what was made and the reply to it, charged with every request that it took."""
        if not self._info.estimates_lengths:
            made, request = self._make(None)
            return made, asking.ask(self.context, "model", request)
        scale, shrinks = self._first_scale() if self._info.counts_prompts else 1.0, iter(_SHRINKS)
        for _ in range(_MOST_MADE):
            made, request = self._make(scale)
            is_repeat = tuple(request.prompt.texts) in self._replies
            try:
                reply = self._reply_to(request)
            except ModelError as error:
                if not self._may_fit_if_shorter(error, request) or not (shrink := next(shrinks, None)):
                    raise
                scale = round(scale * shrink, 4)
                continue
            is_last = len(self._replies) == _MOST_PAID
            if self._has_its_length(request, reply, _USABLE if is_repeat or is_last else _NEAR):
                others = [*self._excerpts, *(other for other in self._replies.values() if other is not reply)]
                return made, reduce(add_usage, others, reply)
            if is_last:
                break
            scale, shrinks = self._measure(request, reply), iter(_SHRINKS)
        raise ModelError("length_not_met", "The server's counts were too uneven to size this prompt; set `tokenizer`.")

    @property
    def _info(self) -> ModelInfo:
        return self.context.model().describe()

    def _reply_to(self, request: Request) -> Reply:
        texts = tuple(request.prompt.texts)
        if texts not in self._replies:
            reply, size = asking.ask(self.context, "model", request), sum(map(len, texts))
            shorter = [self._replies[other] for other in self._replies if sum(map(len, other)) < 0.99 * size]
            if reply.prompt_length and any(other.prompt_length == reply.prompt_length for other in shorter):
                raise was_cut(self._info, reply.prompt_length, f"about {request.prompt_tokens:,} tokens")
            self._replies[texts] = reply
        return self._replies[texts]

    def _measure(self, request: Request, reply: Reply) -> float:
        return measure_scale(self.context.model().tokenizer(), request.prompt, reply.prompt_length)

    def _make(self, scale: float | None) -> tuple[T, Request]:
        """Make the prompt with retries, since counting its tokens may be a call to the server too."""
        probe = retry_policy.ping(self.context.model())
        return retry_policy.with_retries(self.context, "model", partial(self.make, scale), probe)

    def _first_scale(self) -> float:
        key, cache = f"scale:{self.context.job.id}:{self.kind}", Cache(self.context.service.db)
        with _lock(key):
            if stored := cache.get_many([key]).get(key):
                return float(stored)
            scale = self._count_excerpt()
            cache.put_many({key: str(scale).encode()})
            return scale

    def _count_excerpt(self) -> float:
        request = excerpt_request(self.example(), self._info.window)
        try:
            reply = asking.ask_once(self.context, "model", request)
        except ModelError as error:
            if error.kind not in ("refused", "too_long", "truncated"):
                raise
            return 1.0  # The fault may be the excerpt's alone. Each sample then corrects itself.
        self._excerpts.append(reply)
        return self._measure(request, reply)

    def _may_fit_if_shorter(self, error: ModelError, request: Request) -> bool:
        info = self._info
        is_near = (request.prompt_tokens or 0) + request.max_tokens + info.thinking_tokens > 0.7 * (info.window or 0)
        return error.kind == "too_long" and is_near and (info.request_limit is not None or not error.over_limit)

    def _has_its_length(self, request: Request, reply: Reply, tolerance: float) -> bool:
        read, guessed, info = reply.prompt_length, request.prompt_tokens, self._info
        if not read or not guessed:
            return True
        # Ollama, for one, takes a prompt that is over its window, and cuts it.
        if info.window and read + request.max_tokens > info.window:
            return False
        # A prompt that the documents cannot fill has no length to meet.
        whole = max(read, guessed) + request.max_tokens + info.thinking_tokens
        return not self.length or whole < _FULL * self.length or _SLACK - tolerance <= read / guessed - 1 <= tolerance


@lru_cache(maxsize=1024)
def _lock(key: str) -> threading.Lock:
    return threading.Lock()
