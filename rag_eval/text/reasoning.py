"""Separates a reasoning model's notes from its reply, for recorded answers, live systems and benchmarks alike."""

import re

_NAMES = r"(?:\w{2,6}:)?(?:think(?:ing)?|thoughts?|reasoning|reflection|scratchpad)"
_OPENS = (
    rf"<{_NAMES}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel\|>analysis|<\|channel>thought"
    # gpt-oss, from a server that drops special tokens.
    r"|\Aanalysis(?=.*assistantfinal)"
    # Open WebUI and Dify store the notes as a collapsed block.
    r"|(?P<details><details type=\"reasoning\"|<details[^<>]{0,300}>\s{0,9}<summary>\s{0,9}(?:Thinking|Thought)\b)"
)
_CLOSES = (
    rf"</{_NAMES}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<\|channel\|>final<\|message\|>"
    r"|<channel\|>|assistantfinal|(?P<end_of_details></details>)"
)
_TAG = re.compile(rf"(?P<opens>{_OPENS})|{_CLOSES}", re.IGNORECASE | re.DOTALL)


def split_reasoning(text: str, opened: bool = False) -> tuple[str, bool]:
    """Return the reply, and whether there was reasoning. Reasoning that never closes leaves no reply.

    `opened` says that the prompt left the model inside a reasoning block.
    """
    spans = reasoning_spans(text, opened)
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return "".join(text[start:end] for start, end in zip(starts, ends, strict=True)), bool(spans)


def reasoning_spans(text: str, opened: bool = False) -> list[tuple[int, int]]:
    """Return the stretches to cut out, in order, with their tags and the white space that they would leave."""
    spans: list[tuple[int, int]] = []
    start = 0 if opened else None
    is_details, fences, counted = False, 0, 0
    for tag in _TAG.finditer(text) if any(sign in text for sign in ("<", "THINK]", "◁", "assistantfinal")) else ():
        if start is None:
            fences, counted = fences + text.count("```", counted, tag.start()), tag.start()
            if fences % 2 or tag["end_of_details"] or _is_mentioned(text, tag):
                continue
        if tag["opens"]:
            start, is_details = (tag.start(), bool(tag["details"])) if start is None else (start, is_details)
        elif start is None:
            # Some chat templates open the block in the prompt, so that the reply only closes it.
            spans, counted = [(0, tag.end())], tag.end()
        elif is_details == bool(tag["end_of_details"]):
            spans.append((start, tag.end()))
            start, counted = None, tag.end()
    if start is not None:
        spans.append((start, len(text)))
    return _with_margins(text, spans)


def ends_in_reasoning(templated: str) -> bool:
    """Tell whether a prompt, as its chat template wrote it, leaves the model inside a reasoning block."""
    tags = list(_TAG.finditer(templated[-40:]))
    return bool(tags and tags[-1]["opens"])


def _is_mentioned(text: str, tag: re.Match[str]) -> bool:
    """Tell a tag that an answer speaks of, as in "Close it with </think>.", from one that the model uses."""
    before = text[max(0, tag.start() - 2) : tag.start()]
    if before.endswith("`") and text.startswith("`", tag.end()):
        return True
    after = text[tag.end() : tag.end() + 2]
    runs_on = after.startswith(tuple(".,;:)?")) or (after.startswith(" ") and after.islower())
    return before[:1].isalpha() and before.endswith(" ") and runs_on


def _with_margins(text: str, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Merge blocks that only white space parts, and take in the white space at the reply's two ends."""
    merged: list[tuple[int, int]] = []
    for start, end in spans:
        if merged and not text[merged[-1][1] : start].strip():
            start = merged.pop()[0]
        merged.append((start, end))
    if merged and not text[: merged[0][0]].strip():
        merged[0] = (0, len(text) - len(text[merged[0][1] :].lstrip()))
    if merged and not text[merged[-1][1] :].strip():
        merged[-1] = (len(text[: merged[-1][0]].rstrip()), len(text))
    return merged
