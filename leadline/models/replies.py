"""The rules that hold for a reply from any model: room to answer, no reasoning in the text, and a whole prompt."""

import re

from leadline.models.base import ModelError, ModelInfo, Request
from ruler.prompt import Prompt

DEFAULT_THINKING_TOKENS = 2048
THINKING_NOTE = (
    f"The model reasons before it answers, and gets up to {DEFAULT_THINKING_TOKENS:,} tokens for that. "
    "Set thinking_tokens to change this, or template_options: {enable_thinking: false} to turn it off."
)
_OPENS = r"<(?:seed:)?think(?:ing)?>|<thought>|\[THINK\]|◁think▷|<\|channel\|>analysis|<\|channel>thought"
_CLOSES = r"</(?:seed:)?think(?:ing)?>|</thought>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>"
_OPENING, _CLOSING = re.compile(_OPENS), re.compile(_CLOSES)


def is_prefill(prompt: Prompt) -> bool:
    return bool(prompt.messages) and prompt.messages[-1]["role"] == "assistant"


def split_reasoning(text: str, opened: bool = False) -> tuple[str, bool]:
    """The answer, and whether there was reasoning. Reasoning that never closes leaves no answer."""
    *thoughts, rest = _CLOSING.split(text)
    if opened and not thoughts:
        return "", True
    answer, *unclosed = _OPENING.split(rest, maxsplit=1)
    thought = bool(thoughts or unclosed)
    return answer.strip() if thought else answer, thought


def ends_in_reasoning(templated: str) -> bool:
    """Whether a prompt, as its chat template wrote it, leaves the model inside a reasoning block."""
    return bool(_OPENING.search(_CLOSING.split(templated[-40:])[-1]))


def most_prompt_tokens(request: Request) -> int:
    """Our count, or with none a generous guess."""
    return request.prompt_tokens or sum(map(len, _texts(request.prompt))) // 3 + 64


def output_limit(info: ModelInfo, request: Request) -> int:
    """The answer's tokens and the room for thinking. Some servers would shrink a limit that does not fit, unsaid."""
    wanted = request.max_tokens + info.thinking_tokens
    if info.window is None:
        return wanted
    if request.prompt_tokens is None:
        return max(request.max_tokens, min(wanted, info.window - most_prompt_tokens(request)))
    room = info.window - request.prompt_tokens
    if room < request.max_tokens:
        raise ModelError(
            "too_long",
            f"a prompt of {request.prompt_tokens:,} tokens and an answer of {request.max_tokens:,} "
            f"do not fit the window of {info.window:,}",
        )
    return min(wanted, room)


def sign_of_cut(info: ModelInfo, request: Request, read: int | None) -> ModelError | None:
    """The fault to raise if the server read clearly fewer tokens than were sent."""
    if not read:
        return None
    if sent := request.prompt_tokens:
        cut = sent - read > max(16, sent * (0.002 if info.tokenizer_checked else 0.2))
        size = f"{sent:,} tokens"
    else:
        # With no count, words are a floor on tokens. They are counted only for a prompt that looks cut.
        texts = _texts(request.prompt)
        words = sum(len(text.split()) for text in texts) if sum(map(len, texts)) > 5 * read else 0
        cut, size = read < 0.8 * words - 16, f"{words:,} words"
    if not cut:
        return None
    mend = "raise OLLAMA_CONTEXT_LENGTH" if info.server == "ollama" else "raise its context size or lower window"
    return ModelError("truncated", f"the server cut the prompt: it read {read:,} tokens of {size} sent; {mend}")


def _texts(prompt: Prompt) -> list[str]:
    return [prompt.text] if prompt.text is not None else [message["content"] for message in prompt.messages]
