"""What the rest of Leadline knows of a model."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from ruler.prompt import Prompt, Tokenizer

ErrorKind = Literal[
    "unavailable",
    "unauthorised",
    "refused",
    "too_long",
    "truncated",
    "bad_reply",
    "cut_off_thinking",
    "stopped",
    "over_budget",
]


class ModelError(Exception):
    """A request that gave no usable reply. Only `unavailable` is worth trying again later."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    max_tokens: int
    """For the answer alone; `ModelInfo.thinking_tokens` are added to it, as far as the window allows."""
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
    """It ended there before the answer began."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    reused: bool = False
    """An earlier job stored it, and it was not asked for again."""


class ModelInfo(BaseModel):
    """What a probe found. It is stored with the job, so that every worker treats the server alike."""

    name: str
    root: str | None = None
    """The name or path of its weights, where the server tells them."""
    server: str
    version: str | None = None
    window: int | None = None
    tokenizer: str | None = None
    """A hub name or a folder, "server" when the server counts, or None when none was found."""
    can_prefill: bool = False
    can_schema: bool = False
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


class Model(Protocol):
    """Safe to share between threads."""

    def describe(self) -> ModelInfo: ...

    def tokenizer(self) -> Tokenizer: ...

    def complete(self, request: Request) -> Reply: ...
