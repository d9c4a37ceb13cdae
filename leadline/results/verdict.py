"""Turns a job's criteria into its checks, its verdict and its advice."""

from collections.abc import Iterator, Sequence

from leadline.core.results import Axis, Check
from leadline.evaluations.base.evaluation import Notes
from leadline.gate.checks import Criterion, check
from leadline.results.shapes import Result, Verdict

AXIS_NAMES: dict[Axis, str] = {
    "ruler": "use of the context (RULER)",
    "rag": "grounding (the domain set)",
    "suite": "reading real documents (the suites)",
}
BUDGET_ADVICE = "Raise the budget and run again. If the model has a `revision`, --reuse keeps what was paid for."
_WEIGHT = {"fail": 3, "unclear": 2, "unmeasured": 1, "pass": 0}


def decide(result: Result, criteria: Sequence[Criterion], strict: bool, notes: Sequence[tuple[Axis, Notes]]) -> None:
    """Fill in the checks, the verdict and the words that go with them."""
    result.checks = [check(criterion, strict) for criterion in criteria]
    result.verdict = _verdict(result.checks)
    result.weaker_axis = _weaker_axis(result.checks)
    result.summary = " ".join(_summary(result, notes))
    result.advice = list(dict.fromkeys(_advice(result, criteria, notes)))


def _verdict(checks: Sequence[Check]) -> Verdict:
    outcomes = {check.outcome for check in checks}
    if "fail" in outcomes:
        return "fix"
    return "inconclusive" if outcomes - {"pass"} else "ship"


def _weaker_axis(checks: Sequence[Check]) -> Axis | None:
    """Find the axis of the worst outcome; among equals, of the check furthest to the wrong side of its line."""

    def badness(check: Check) -> tuple[int, float]:
        if check.value is None:
            return _WEIGHT[check.outcome], 0
        past = check.value - check.threshold if check.side == "at_most" else check.threshold - check.value
        return _WEIGHT[check.outcome], past / (100 if check.axis == "ruler" else max(check.threshold, 1))

    return max(checks, key=badness).axis if checks else None


def _summary(result: Result, notes: Sequence[tuple[Axis, Notes]]) -> Iterator[str]:
    if any(check.name == "budget" for check in result.checks):
        yield "A partial result: the budget ran out."
    phrases = {"fail": "Failed", "unclear": "Unclear", "unmeasured": "Unmeasured"}
    for outcome, phrase in phrases.items():
        if names := [check.name for check in result.checks if check.outcome == outcome]:
            yield f"{phrase}: {', '.join(names)}."
    if not result.checks:
        yield "No check applies to this job, so nothing was held against a threshold."
    elif result.verdict == "ship":
        yield _how_it_passed(result.checks)
    if undecided := [check.name for check in result.checks if check.word == "undecided"]:
        yield f"Undecided, for want of samples: {', '.join(undecided)}."
    if result.not_gated:
        yield f"Not gated: {', '.join(result.not_gated)}."
    if result.weaker_axis and len({axis for axis, _ in notes}) > 1:
        yield f"The weaker axis is {AXIS_NAMES[result.weaker_axis]}."
    yield from (sentence for _, each in notes for sentence in each.summary)


def _how_it_passed(checks: Sequence[Check]) -> str:
    if any(check.word != "pass" for check in checks):
        return "No check fails."
    narrow = sum(not check.decided for check in checks)
    which = "it" if len(checks) == 1 else "any of them" if narrow == len(checks) else f"{narrow} of them"
    return "Every check passes" + (f", though more samples could still overturn {which}." if narrow else ".")


def _advice(result: Result, criteria: Sequence[Criterion], notes: Sequence[tuple[Axis, Notes]]) -> Iterator[str]:
    """Say what to try: for failed checks first, then for unclear ones."""
    pairs = list(zip(result.checks, criteria, strict=True))
    wanting = [(made, criterion) for worst in ("fail", "unclear") for made, criterion in pairs if made.outcome == worst]
    for made, criterion in wanting:
        if made.outcome == "unclear" and made.value is not None and criterion.is_met_by(made.value):
            yield f"Run more samples: {made.name} is not yet decided, and the gate is strict."
        elif criterion.advice:
            yield criterion.advice
    axes = {made.axis for made, _ in wanting}
    yield from (line for axis, each in notes if axis in axes for line in each.advice)
    if any(check.name == "budget" for check in result.checks):
        yield BUDGET_ADVICE
    elif {each.kind for each in result.problems} - {"misread"} and any(
        check.outcome == "unmeasured" for check in result.checks
    ):
        yield "Fix the problems listed, then score what was missed with `leadline retry ID`."
