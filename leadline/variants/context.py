"""How much context is worth sending, read from variants that differ only in that."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from leadline.variants.choosing import Candidate, Rule
from leadline.variants.shapes import EnoughContext

_LEAST_SPREAD = 1.5
# These change what a chunk holds, and not only how much is sent.
_CUTTING = ("chunk_size", "overlap")
_NUMBER = re.compile(r"\d+")


def enough_context(candidates: Sequence[Candidate], through: str | None, rule: Rule) -> EnoughContext | None:
    """Find the least context that is within the margin of any more, along a setting of the variant `through`."""
    measured = [each for each in candidates if each.level(rule.metric) is not None and _size(each)]
    anchor = next((each for each in measured if each.name == through), None)
    lines = _lines(anchor, measured) if anchor else ()
    return next((_read(setting, steps, rule) for setting, steps in lines if _grows(steps)), None)


def _size(candidate: Candidate) -> float:
    return candidate.view.tokens.value or candidate.view.context.value or 0


def _lines(anchor: Candidate, candidates: Sequence[Candidate]) -> Iterator[tuple[str, list[Candidate]]]:
    """Yield each number that is varied, with the variants that differ from the anchor only in that."""

    def rest(candidate: Candidate, key: str) -> dict[str, Any]:
        return {name: value for name, value in candidate.view.settings.items() if name != key}

    numbers = {key: None for each in candidates for key, value in each.view.settings.items() if type(value) is int}
    for key in (key for key in numbers if not key.endswith(_CUTTING)):
        yield key, sorted((each for each in candidates if rest(each, key) == rest(anchor, key)), key=_size)
    if not numbers:
        # Functions and recorded answers show no settings, but names such as k4 and k8 do.
        pattern = _NUMBER.sub("N", anchor.name)
        yield pattern, sorted((each for each in candidates if _NUMBER.sub("N", each.name) == pattern), key=_size)


def _grows(steps: Sequence[Candidate]) -> bool:
    return _size(steps[-1]) >= _LEAST_SPREAD * _size(steps[0])


def _read(setting: str, steps: Sequence[Candidate], rule: Rule) -> EnoughContext:
    place = next(at for at, step in enumerate(steps) if all(rule.is_within(step, more) for more in steps[at:]))
    enough, more, metric = steps[place], steps[place + 1 :], rule.metric.replace("_", " ")
    if more:
        decided = all((low := rule.lead(enough, each).low) is not None and low >= -rule.margin for each in more)
        finding = f"More context stops helping at {enough.name} ({_amount(enough)} a query): up to {more[-1].name} "
        finding += f"({_amount(more[-1])}), {metric} gains at most {rule.margin:g}"
        harm = [each.name for each in more if (rule.lead(each, enough).high or 0) < 0]
        finding += f", and from {harm[0]} it falls" if harm else ""
    else:
        decided = (rule.lead(steps[-2], enough).high or 0) < 0
        finding = f"More context still helps at {enough.name} ({_amount(enough)} a query), the most that was tried"
    doubt = "." if decided else ", though the intervals leave that open."
    return EnoughContext(
        setting=setting,
        steps=[step.name for step in steps],
        variant=enough.name if more else None,
        decided=decided,
        message=" ".join([finding + doubt, *steps[-1].lengths]),
    )


def _amount(candidate: Candidate) -> str:
    return f"{_size(candidate):,.0f} {'tokens' if candidate.view.tokens.value else 'characters'}"
