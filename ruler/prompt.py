"""What is sent to a model, how it is counted, and the settings that shape it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, get_args

from ruler.errors import RulerError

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


@dataclass(frozen=True)
class Options:
    seed: int = 42
    prefix: PrefixMode = "prefill"
    """This says where v1's answer prefix goes. The default is the leaderboard's."""
    output_tokens: int | None = None
    """This replaces each task's own output limit."""
    reserve_tokens: int = 0
    """This many tokens are kept free for thinking, which v1 counts inside the length."""
    documents: str | None = field(default=None, repr=False)
    """The user's own text takes the place of the essays."""
    data_dir: Path | None = None
    """RULERv2's data is read from here, if `leadline ruler fetch` did not put it in the default folder."""

    def __post_init__(self) -> None:
        if self.prefix not in get_args(PrefixMode):
            raise RulerError(f"prefix is {self.prefix!r}. Use one of {', '.join(get_args(PrefixMode))}.")
        if self.output_tokens is not None and self.output_tokens < 1:
            raise RulerError(f"output_tokens is {self.output_tokens}. Use 1 or more.")
        if self.reserve_tokens < 0:
            raise RulerError(f"reserve_tokens is {self.reserve_tokens}. Use 0 or more.")
        if self.documents is not None and not self.documents.strip():
            raise RulerError("documents holds no text. Give some, or leave it out to use RULER's essays.")
