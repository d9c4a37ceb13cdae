"""One prompt to the judge: fit it in the window, read the reply, ask again if it is unusable, and remember it."""

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import json_repair

from rag_eval.cache import Cache
from rag_eval.judges.base import Unscorable
from rag_eval.text.reasoning import split_reasoning

T = TypeVar("T")
Ask = Callable[[str, dict[str, Any], int], tuple[str, bool]]

_TRIES = 3
_REPLY_TOKENS, _ENTRY_TOKENS = 1024, 128
_LONGEST_REPLY_TOKENS = 16384
_CHAT_TEMPLATE_TOKENS = 64
_CUT_OFF = b"cut off"
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*"|[{}]', re.DOTALL)


class PromptTooLong(Unscorable):
    """The prompt and its reply do not fit in the judge's window."""

    def __init__(self, cause: str) -> None:
        message = f"The judge's window is too small: {cause}. Use a judge with a longer window."
        super().__init__("judge_window_too_small", message)


class JudgeRefused(Unscorable):
    """A request to the judge failed, and sending it again will not help."""

    def __init__(self, cause: str) -> None:
        super().__init__("judge_refused", f"The judge refused a request: {cause}")


class CutOff(Unscorable):
    """The judge stopped at its output limit."""

    def __init__(self) -> None:
        message = "The judge did not finish its reply. Turn its thinking off, or use a larger judge."
        super().__init__("judge_cut_off", message)


@dataclass(frozen=True)
class Asker:
    """`ask(prompt, schema, max_tokens)` gives the model's reply and whether it was cut off.

    It raises PromptTooLong when the server refuses the length, and JudgeRefused when a request fails for good. Any
    other exception passes through.
    """

    ask: Ask
    model: str
    window: int | None = None
    count_tokens: Callable[[str], int] | None = None
    cache: Cache | None = None

    def __call__(
        self, prompt: str, schema: dict[str, Any], read: Callable[[Any], T], *, divisible: bool, entries: int = 0
    ) -> T:
        """What `read` makes of the reply; it raises ValueError to have the judge asked again.

        A `divisible` request that is cut off raises CutOff, so that it is asked in parts; any other gets more room.
        `entries` is how many verdicts the reply must hold, and so have room for.
        """
        key = hashlib.sha256(json.dumps(["ragas", self.model, prompt, schema]).encode()).hexdigest()
        known = self.cache.get_many([key]).get(key) if self.cache is not None else None
        if known == _CUT_OFF:
            raise CutOff
        if known is not None:
            return read(json.loads(known))
        limit = max(_REPLY_TOKENS * (2 if divisible else 1), min(entries * _ENTRY_TOKENS, _LONGEST_REPLY_TOKENS // 2))
        try:
            value = self._until_usable(prompt, partial(self._whole_reply, schema, divisible, limit), read)
        except CutOff:
            if divisible:
                self._remember(key, _CUT_OFF)
            raise
        self._remember(key, json.dumps(value).encode())
        return read(value)

    def _remember(self, key: str, value: bytes) -> None:
        if self.cache is not None:
            self.cache.put_many({key: value})

    def _until_usable(self, prompt: str, reply_to: Callable[[str], str], read: Callable[[Any], object]) -> Any:
        reminder = ""
        for attempt in range(2, _TRIES + 2):
            text = reply_to(prompt + reminder)
            fault = "it holds no JSON object"
            # A model that repeats the schema or an example does so before it answers.
            for value in reversed(list(_objects(text))):
                try:
                    read(value)
                except ValueError as error:
                    fault = str(error)
                else:
                    return value
            # At temperature 0 the same prompt would only earn the same reply.
            reminder = f"\n(Try {attempt}. The last reply was unusable: {fault}. Reply with the JSON alone.)\nOutput: "
        message = f"The judge's reply was unusable {_TRIES} times: {fault}. It began {text[:80]!r}."
        raise Unscorable("judge_reply_unusable", message)

    def _whole_reply(self, schema: dict[str, Any], divisible: bool, limit: int, prompt: str) -> str:
        room = _LONGEST_REPLY_TOKENS
        if self.window is not None:
            limit = min(limit, self.window // 4)
            room = min(room, self.window - self._tokens(prompt) - _CHAT_TEMPLATE_TOKENS)
            if room < limit:
                raise PromptTooLong(f"a prompt leaves under {limit:,} of {self.window:,} tokens for the reply")
        while True:
            text, cut_off = self.ask(prompt, schema, limit)
            text, _ = split_reasoning(text)
            if not cut_off and not _stops_midway(text):
                return text
            if divisible or limit >= room or _loops(text):
                raise CutOff
            limit = min(limit * 2, room)

    def _tokens(self, prompt: str) -> int:
        # Three bytes a token is on the safe side for English and about right for Chinese.
        return self.count_tokens(prompt) if self.count_tokens else len(prompt.encode(errors="replace")) // 3


def _loops(text: str) -> bool:
    """More room is wasted on a model that repeats itself. Prose compresses to about half its size, a loop far more."""
    end = text[-2000:].encode(errors="replace")
    return len(zlib.compress(end)) < len(end) / 8


def _stops_midway(text: str) -> bool:
    """Not every server says that it cut a reply off, and a repaired fragment would pass for a whole one."""
    start = text.find("{")
    braces = [match[0] for match in _STRING_OR_BRACE.finditer(text, max(start, 0))]
    return start >= 0 and braces.count("{") > braces.count("}")


def _objects(text: str) -> Iterator[Any]:
    """Each outermost JSON object, whatever fence or prose is around it, with slips such as a trailing comma fixed."""
    depth = start = 0
    for match in _STRING_OR_BRACE.finditer(text, max(text.find("{"), 0)):
        if match[0] == "{":
            start = start if depth else match.start()
            depth += 1
        elif match[0] == "}" and depth:
            depth -= 1
            if not depth:
                yield json_repair.loads(text[start : match.end()])
