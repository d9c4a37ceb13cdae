"""What the rest of Leadline knows of a model."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from leadline.core.shapes import show_length
from ruler.prompt import Prompt, Tokenizer

SERVER = "server"
ESTIMATE = "estimate"
OTHER_MODEL = "Another model answers"
"""The opening of the probe's note on a reply that names another model than was asked for."""
ErrorKind = Literal[
    "unavailable",
    "unauthorised",
    "refused",
    "too_long",
    "truncated",
    "length_not_met",
    "bad_reply",
    "cut_off_thinking",
    "stopped",
    "over_budget",
    "exception",
    "earlier_turn_failed",
]


class ModelError(Exception):
    """A request that gave no usable reply. Only `unavailable` is worth trying again later."""

    retry_after: float | None = None
    rate_limited = False
    over_limit = False
    """The request is more than the key may send in a minute, so no wait would help."""
    misrouted = False
    """The reply was a 404 or a web page. If the endpoint has worked before, a proxy has lost the server behind it."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    max_tokens: int
    """This limits the answer alone. `ModelInfo.thinking_tokens` are added to it, as far as the window allows."""
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    schema: dict[str, Any] | None = None
    prompt_tokens: int | None = None
    """Our own count, which shows up a server that cuts prompts silently."""
    session: str | None = None
    """The same for prompts that begin alike, so that a router can keep them on one replica."""


@dataclass(frozen=True)
class Reply:
    text: str
    """Free of reasoning and of any echoed answer prefix."""
    seconds: float
    cut_off: bool = False
    """It ended at the output limit."""
    cut_off_thinking: bool = False
    """It reached the limit before it had answered, or after its reasoning had used up the answer's room."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    """This count includes the reasoning."""
    cached_tokens: int | None = None
    reused: bool = False
    """An earlier job stored it, and it was not asked for again."""
    prompt_length: int | None = None
    """The server's count of this prompt, where `prompt_tokens` is what was paid for: none if reused, or all tries."""
    model: str | None = None
    """The model that answered, as the reply names it."""


class ModelInfo(BaseModel):
    """What a probe found. It is stored with the job, so that every worker treats the server alike."""

    name: str
    root: str | None = None
    """The name or path of its weights, where the server tells them."""
    server: str
    version: str | None = None
    window: int | None = None
    tokenizer: str | None = None
    """A hub name or a folder, "server" when the server counts, or None when lengths are estimated."""
    can_prefill: bool = False
    can_schema: bool = False
    loose_schema: bool = False
    """The server refuses a schema that limits a list's length or gives a choice of integers."""
    answers_as: str | None = None
    """The model that its replies name, where that is not `name`."""
    notes: list[str] = []
    thinking_tokens: int = 0
    """Room for reasoning: the endpoint's own figure, or a default when the probe saw the model think."""
    opens_thinking: bool = False
    """The chat template opens the reasoning, so a reply that is cut off before closing it is all reasoning."""
    refused_fields: list[str] = []
    """Request fields that the server does not take."""
    tokenizer_checked: bool = False
    """Our count of a chat prompt is the server's, once `template_tokens` are added."""
    template_tokens: int = 0
    """What the server's chat template adds beyond ours."""
    counts_prompts: bool = True
    """False for a server whose `usage` is missing, or the same whatever the prompt."""
    max_output_tokens: int | None = None
    """The most that it writes in one reply, where that is known."""
    request_limit: int | None = None
    """The key's tokens a minute, where they hold `window` below the model's own."""
    tokens_per_minute: int | None = None
    """This is the most to send in a minute, as the endpoint's settings give it."""
    forced_sampling: dict[str, float] = {}
    """Settings of the server's own that shape replies and that no request can turn off."""

    @property
    def answerer(self) -> str:
        """The model that answered the probe."""
        return self.answers_as or self.name

    @property
    def estimates_lengths(self) -> bool:
        """Tell whether prompts are counted in a vocabulary that is not known to be the model's."""
        return not self.tokenizer_checked and self.tokenizer != SERVER and self.server != "local"

    @property
    def longest_request(self) -> str:
        """Say what bounds a request, and how to raise it."""
        if self.request_limit:
            return (
                f"the limit of {self.request_limit:,} tokens a minute, which no request may exceed; lower it, or have "
                "the limit raised (tokens_per_minute overrules what the server reports)"
            )
        return (
            f"the model's window of {show_length(self.window or 0)} tokens; "
            "lower it, or serve the model with a larger window (--max-model-len in vLLM)"
        )

    @property
    def sampling_departures(self) -> dict[str, object]:
        """Return the sampling settings that are not what Leadline asks for, to be stated in a result's method."""
        refused = [field for field in self.refused_fields if field in ("temperature", "top_p")]
        return {**dict.fromkeys(refused, "the server's default"), **self.forced_sampling}


class Model(Protocol):
    """A client for one model, which threads may share."""

    def describe(self) -> ModelInfo: ...

    def tokenizer(self) -> Tokenizer: ...

    def complete(self, request: Request) -> Reply: ...
