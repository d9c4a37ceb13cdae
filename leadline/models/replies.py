"""The rules that hold for a reply from any model: room to answer, no reasoning in the text, and a whole prompt."""

from collections.abc import Callable
from dataclasses import replace

from leadline.models.base import ModelError, ModelInfo, Reply, Request
from leadline.models.dialects import DIALECTS
from ruler.prompt import Prompt

DEFAULT_THINKING_TOKENS = 2048
_LEAST_SECOND_ROOM = 16 * 1024
"""Generous, since only what is written is paid for, and each further try would pay for the prompt again."""


def thinking_note(server: str) -> str:
    return (
        f"The model reasons before it answers, and gets up to {DEFAULT_THINKING_TOKENS:,} tokens for that. "
        f"Set thinking_tokens to change this, or {DIALECTS[server].thinking_switch}."
    )


def never_answered(server: str) -> ModelError:
    return ModelError(
        "cut_off_thinking",
        "The model was still reasoning at its output limit, so it gave no answer. "
        f"Raise model.thinking_tokens, or set {DIALECTS[server].thinking_switch}.",
    )


def is_prefill(prompt: Prompt) -> bool:
    return bool(prompt.messages) and prompt.messages[-1]["role"] == "assistant"


def complete_with_room(complete: Callable[[Request], Reply], info: ModelInfo, request: Request) -> Reply:
    """Ask, and ask once more with a higher limit if reasoning left no room to answer. The usage is that of both."""
    first = complete(request)
    if not first.cut_off_thinking:
        return first
    wanted = request.max_tokens + max(_LEAST_SECOND_ROOM, 3 * info.thinking_tokens)
    sent = max(first.prompt_length or 0, request.prompt_tokens or 0) or most_prompt_tokens(request)
    # Hosted servers count a few tokens more against the window than they report.
    fits = min(wanted, info.window - sent - 16) if info.window else wanted
    roomier = replace(request, max_tokens=fits)
    if fits <= request.max_tokens or output_limit(info, roomier) <= output_limit(info, request):
        return first
    return add_usage(complete(roomier), first)


def add_usage(reply: Reply, discarded: Reply) -> Reply:
    """Charge a reply with the tokens of one that was asked for before it and not used."""
    if discarded.prompt_tokens is None:
        return reply
    return replace(
        reply,
        prompt_tokens=(reply.prompt_tokens or 0) + discarded.prompt_tokens,
        completion_tokens=(reply.completion_tokens or 0) + (discarded.completion_tokens or 0),
        cached_tokens=(reply.cached_tokens or 0) + (discarded.cached_tokens or 0),
        reused=False,
    )


def most_prompt_tokens(request: Request) -> int:
    """Return our count, or with none a generous guess."""
    return request.prompt_tokens or sum(map(len, request.prompt.texts)) // 3 + 64


def output_limit(info: ModelInfo, request: Request) -> int:
    """Return the answer's tokens plus the room for thinking, as far as the window and the model's own cap allow."""
    limit = request.max_tokens + info.thinking_tokens
    # Some servers would shrink a limit that does not fit, unsaid.
    if info.window is not None:
        room = info.window - most_prompt_tokens(request)
        if request.prompt_tokens is not None and room < request.max_tokens:
            raise ModelError(
                "too_long",
                f"a prompt of {request.prompt_tokens:,} tokens and an answer of {request.max_tokens:,} "
                f"do not fit the window of {info.window:,}",
            )
        limit = max(request.max_tokens, min(limit, room))
    return min(limit, info.max_output_tokens or limit)


def sign_of_cut(info: ModelInfo, request: Request, read: int | None) -> ModelError | None:
    """Return the fault to raise if the server read clearly fewer tokens than were sent."""
    if not read:
        return None
    if sent := request.prompt_tokens:
        cut = sent - read > max(16, sent * (0.002 if info.tokenizer_checked else 0.2))
        size = f"{sent:,} tokens"
    else:
        # With no count, words are a floor on tokens. They are counted only for a prompt that looks cut.
        texts = request.prompt.texts
        words = sum(len(text.split()) for text in texts) if sum(map(len, texts)) > 5 * read else 0
        cut, size = read < 0.8 * words - 16, f"{words:,} words"
    return was_cut(info, read, size) if cut else None


def was_cut(info: ModelInfo, read: int, size: str) -> ModelError:
    fix = DIALECTS[info.server].more_context
    return ModelError("truncated", f"the server cut the prompt: it read {read:,} tokens of {size} sent; {fix}")
