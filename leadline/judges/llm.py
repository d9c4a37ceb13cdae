"""A model of the user's as a judge calls it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from leadline.config.endpoints import ModelEndpoint
from leadline.core.samples import OVER_BUDGET
from leadline.models.base import Model, ModelError, Reply, Request
from leadline.models.replies import complete_with_room
from leadline.models.stored import model_key
from leadline.store.blobs import Cache
from leadline.store.database import Database
from rag_eval.judges.base import Unscorable
from rag_eval.judges.llm import JudgeRefused, PromptTooLong
from rag_eval.judges.llm.asking import Asker
from ruler.prompt import Prompt


@dataclass(frozen=True)
class Llm:
    model: Model
    cache: Cache | None = None
    complete: Callable[[Request], Reply] | None = None
    """Stands in for the model's own, for a caller that waits out faults or counts tokens."""

    def count_tokens(self, text: str) -> int:
        return self.model.tokenizer().count_prompt(_as_prompt(text))

    def asker(self) -> Asker:
        """Return what puts a prompt to it until the reply is usable, and remembers that."""
        info = self.model.describe()
        window = info.window and info.window - info.thinking_tokens
        return Asker(self.ask, info.name, window, self.count_tokens if info.tokenizer else None, self.cache)

    def ask(self, text: str, schema: dict[str, Any], max_tokens: int) -> tuple[str, bool]:
        """Return the reply and whether it was cut off, or raise the fault in a judge's terms."""
        tokens = self.count_tokens(text) if self.model.describe().tokenizer else None
        request = Request(_as_prompt(text), max_tokens, schema=schema, prompt_tokens=tokens)
        try:
            reply = (self.complete or partial(complete_with_room, self.model.complete, self.model.describe()))(request)
        except ModelError as error:
            if error.kind == "stopped":
                raise
            if error.kind == OVER_BUDGET:
                raise Unscorable(error.kind, str(error)) from None
            raise (PromptTooLong if error.kind in ("too_long", "truncated") else JudgeRefused)(str(error)) from None
        return reply.text, reply.cut_off


def reply_cache(db: Database, endpoint: ModelEndpoint, model: Model) -> Cache:
    """Return the store of this model's replies as a judge."""
    return Cache(db, f"{model_key(endpoint, model.describe())}:")


def _as_prompt(text: str) -> Prompt:
    return Prompt(messages=[{"role": "user", "content": text}])
