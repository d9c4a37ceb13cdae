"""Turns a job's criteria into its checks, its verdict and its advice."""

from collections.abc import Iterator, Sequence

from leadline.core.results import WORDS, Axis, Check, worst_first
from leadline.evaluations.base.evaluation import Notes
from leadline.gate.checks import Criterion, check
from leadline.results.shapes import Result

AXIS_NAMES: dict[Axis, str] = {
    "ruler": "use of the context (RULER)",
    "rag": "the RAG checks",
    "suite": "reading real documents (the suites)",
}


def decide(result: Result, criteria: Sequence[Criterion], strict: bool, notes: Sequence[tuple[Axis, Notes]]) -> None:
    """Fill in the checks, the verdict and the words that go with them."""
    result.checks = [check(criterion, strict) for criterion in criteria]
    outcomes = {each.outcome for each in result.checks}
    result.verdict = "fix" if "fail" in outcomes else "ship" if outcomes == {"pass"} else "inconclusive"
    result.weaker_axis = _weaker_axis(result.checks)
    result.summary = " ".join(_summary(result, notes))
    result.advice = list(dict.fromkeys(_advice(result, criteria)))


def _weaker_axis(checks: Sequence[Check]) -> Axis | None:
    """Find the axis of the worst outcome; among equals, of the check furthest to the wrong side of its threshold."""

    def badness(check: Check) -> tuple[int, float]:
        rank = -list(WORDS).index(check.outcome)
        if check.value is None:
            return rank, 0
        past = check.value - check.threshold if check.side == "at_most" else check.threshold - check.value
        return rank, past / (100 if check.axis == "ruler" else max(check.threshold, 1))

    return max(checks, key=badness).axis if checks else None


def _summary(result: Result, notes: Sequence[tuple[Axis, Notes]]) -> Iterator[str]:
    if any(check.name == "budget" for check in result.checks):
        yield "A partial result: the budget ran out."
    for outcome, word in WORDS.items():
        if outcome != "pass" and (names := [check.name for check in result.checks if check.outcome == outcome]):
            yield f"{word.capitalize()}: {', '.join(names)}."
    if result.verdict == "ship":
        yield _how_it_passed(result.checks)
    if result.weaker_axis and len({axis for axis, _ in notes}) > 1:
        yield f"The weaker axis is {AXIS_NAMES[result.weaker_axis]}."
    yield from (sentence for _, each in notes for sentence in each.summary)
    if result.not_gated:
        yield f"Not checked: {', '.join(result.not_gated)}."


def _how_it_passed(checks: Sequence[Check]) -> str:
    narrow = sum(not check.decided for check in checks)
    which = "it" if len(checks) == 1 else "any of them" if narrow == len(checks) else f"{narrow} of them"
    return "Every check passes" + (f", though more samples could still overturn {which}." if narrow else ".")


def _advice(result: Result, criteria: Sequence[Criterion]) -> Iterator[str]:
    """Say what to do, the most pressing first: fix what fails, decide what is open, then improve what falls short."""
    explained = {name for finding in result.findings for name in finding.checks}
    pressing = {made.name for made in result.checks if made.outcome in ("fail", "unmeasured") or made.is_about_the_job}
    yield from (each.message for each in result.findings if any(not pressing or n in pressing for n in each.checks))
    short = [
        (made, None if made.name in explained else criterion.advice)
        for made, criterion in zip(result.checks, criteria, strict=True)
        if made.outcome in ("fail", "unclear") and made.value is not None and not criterion.is_met_by(made.value)
    ]
    yield from (advice for made, advice in short if advice and made.outcome == "fail")
    yield from remedies(result.checks)
    yield from (each.message for each in result.findings)
    yield from (advice for _, advice in short if advice)


def remedies(checks: Sequence[Check]) -> Iterator[str]:
    """Give each remedy once, with the checks that it is for. A job that is too small or cut short needs that first."""
    names: dict[str, list[str]] = {}
    for each in sorted(worst_first(checks), key=lambda check: not check.is_about_the_job):
        if each.remedy:
            names.setdefault(each.remedy, []).extend([] if each.is_about_the_job else [each.name])
    for remedy, own in names.items():
        listed = ", ".join(own) if len(own) <= 3 else f"{own[0]} and {len(own) - 1} more"
        yield f"{remedy.removesuffix('.')} ({listed})." if own else remedy
