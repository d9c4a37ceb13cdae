"""What is sent to a model, and how it is counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

PrefixMode = Literal["prefill", "base", "in-user", "none"]
Message = dict[str, str]


@dataclass(frozen=True)
class Prompt:
    """Chat messages, or bare text for the completions endpoint. A last assistant message is to be continued."""

    messages: Sequence[Message] = ()
    text: str | None = None

    @property
    def texts(self) -> list[str]:
        return [self.text] if self.text is not None else [message["content"] for message in self.messages]


class Tokenizer(Protocol):
    """Counts tokens as the model under test does."""

    @property
    def name(self) -> str:
        """Return the name that a result records for its tokenizer."""

    def count(self, texts: Sequence[str]) -> list[int]:
        """Return the tokens in each text, with no special tokens added."""

    def count_prompt(self, prompt: Prompt) -> int:
        """Return the tokens in a whole prompt, chat template included."""
