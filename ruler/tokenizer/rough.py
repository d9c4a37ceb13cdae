"""Counts for a model whose own tokenizer, or whose chat template, is not to be had."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ruler.errors import RulerError
from ruler.prompt import Prompt, Tokenizer

# Pieces of about the size that today's large vocabularies have, so that the ratio to any of them is steady.
_PIECE = re.compile(
    r" ?[A-Z][a-z]{1,6}| ?[a-z]{1,9}(?![a-z])| ?[a-z]{1,6}| ?[A-Z]{1,2}|[0-9]{1,2}| ?[!-/:-@\[-`{-~]{1,2}"
    r"| ?[\u00c0-\u052f]{1,3}|\s{1,8}|.",
    re.DOTALL,
)
_TOKENS_A_MESSAGE = 4


def _count_untemplated(tokenizer: Tokenizer, prompt: Prompt) -> int:
    """Count a prompt as its messages' text and a few tokens between them, with nothing around a lone message."""
    return sum(tokenizer.count(prompt.texts)) + _TOKENS_A_MESSAGE * (len(prompt.texts) - 1)


class RoughTokenizer:
    """A stand-in vocabulary that needs no download. Its counts are only good once scaled to a model's own."""

    name = "a stand-in vocabulary"

    def count(self, texts: Sequence[str]) -> list[int]:
        return [_PIECE.subn("", text)[1] for text in texts]

    def count_prompt(self, prompt: Prompt) -> int:
        return _count_untemplated(self, prompt)


class TiktokenTokenizer:
    """One of OpenAI's vocabularies, by its own name or by a model's."""

    def __init__(self, name: str) -> None:
        import tiktoken

        try:
            is_encoding = name in tiktoken.list_encoding_names()
            self._encoding = tiktoken.get_encoding(name) if is_encoding else tiktoken.encoding_for_model(name)
        except KeyError:
            known = ", ".join(tiktoken.list_encoding_names())
            raise RulerError(f"tiktoken knows no model or encoding named {name}. It has {known}.") from None
        except (OSError, ValueError) as error:
            raise RulerError(
                f"tiktoken could not download {name} ({type(error).__name__}). "
                "Set TIKTOKEN_CACHE_DIR to a copy, or leave `tokenizer` out."
            ) from error
        self.name = f"tiktoken:{self._encoding.name}"

    def count(self, texts: Sequence[str]) -> list[int]:
        return [len(self._encoding.encode_ordinary(text)) for text in texts]

    def count_prompt(self, prompt: Prompt) -> int:
        return _count_untemplated(self, prompt)


@dataclass(frozen=True)
class AdjustedTokenizer:
    """A tokenizer set right for a server, by a factor on its counts and by the tokens that a chat template adds."""

    inner: Tokenizer
    name: str
    template_tokens: int = 0
    scale: float = 1.0
    templated: bool = True
    """If this is False, only the messages' text is counted, as for a tokenizer that has no chat template."""

    def count(self, texts: Sequence[str]) -> list[int]:
        return [round(tokens * self.scale) for tokens in self.inner.count(texts)]

    def count_prompt(self, prompt: Prompt) -> int:
        is_chat = prompt.text is None
        is_plain = is_chat and not self.templated
        own = _count_untemplated(self.inner, prompt) if is_plain else self.inner.count_prompt(prompt)
        return round(own * self.scale) + (self.template_tokens if is_chat else 0)
