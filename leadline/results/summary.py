"""A job's whole result, from its plan and its samples, with HELMET's categories set beside RULER."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import mode
from typing import Any, Literal

from leadline.core import stats
from leadline.core.results import ENOUGH_COVERAGE, Axis, Coverage, Problem
from leadline.core.sections import show_number
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations import EVALUATIONS, AnyEvaluation, planned
from leadline.evaluations.base.evaluation import Notes, Part, Shortfalls, Spent
from leadline.evaluations.base.plan import Plan
from leadline.evaluations.suites.shapes import BesideRuler, SuiteResult
from leadline.gate.checks import Criterion
from leadline.gate.thresholds import is_ceiling, is_change
from leadline.results.scores import Scores, compare_briefs
from leadline.results.shapes import Comparison, JobUsage, Result
from leadline.results.verdict import decide
from rag_eval.judges.base import Failure
from rag_eval.records import Usage
from ruler.aggregates import FLOOR
from ruler.documents.catalog import HELMET

Parts = Mapping[str, Part[Any, Any]]
"""By evaluation."""
BUDGET_ADVICE = "Raise the budget and run again. If the model has a `revision`, --reuse keeps what was paid for."
_SAMPLES: dict[Axis, tuple[str, str]] = {
    "rag": ("questions", "Add {} or more questions"),
    "ruler": ("RULER samples at the production length", "Raise `ruler.samples`"),
    "suite": ("samples in the largest suite", "Raise the suite's `samples`"),
}
_KEY_TO_SET: dict[Axis, str] = {
    "rag": "a threshold such as `gate.correctness`",
    "ruler": "`gate.ruler_floor`",
    "suite": "a suite's `min_score`",
}
_WIDE_GAP = 0.1


def make_parts(job: Plan, samples: Callable[[AnyEvaluation], list[Any]], baseline: Scores | None = None) -> Parts:
    earlier = baseline.briefs() if baseline else {}
    return {each.name: Part(job, plan, samples(each), earlier.get(each.name)) for each, plan in planned(job)}


def summarise(job: Plan, stored: Parts, *, over_budget: bool = False) -> tuple[Result, Scores]:
    """Make the result, and the scores by which it can serve as a baseline."""
    for name, part in stored.items():
        EVALUATIONS[name].review(part)
    parts = {name: _counted(EVALUATIONS[name], part) for name, part in stored.items()}
    briefs = {name: EVALUATIONS[name].baselines.brief(part) for name, part in parts.items()}
    result = Result(
        problems=_problems(fault for part in stored.values() for sample in part.samples for fault in sample.faults()),
        usage=_usage([Spent([], job.judge_test_usage), *(EVALUATIONS[n].spent(part) for n, part in stored.items())]),
        warnings=[*job.warnings, *_other_models(job)],
        not_tested=list(job.not_tested),
    )
    waits = [sample.latency_ms for part in stored.values() for sample in part.samples if sample.latency_ms is not None]
    result.usage.latency_ms = stats.quantile(waits, 0.5) if waits else None
    if job.baseline:
        earlier = {name: brief for name, part in parts.items() if (brief := EVALUATIONS[name].baselines.renew(part))}
        result.comparison = compare_briefs(earlier, briefs, job.baseline.label)
    criteria: list[Criterion] = []
    notes: list[tuple[Axis, Notes]] = []
    for name, part in parts.items():
        evaluation = EVALUATIONS[name]
        evaluation.keep_result(result, figures := evaluation.summarise(part))
        criteria += _criteria(evaluation, part, figures, result.comparison)
        notes.append((evaluation.axis, evaluation.notes(part, figures)))
    notes += [("suite", set_beside_ruler(result, job.gate.ruler_floor))] if result.suites else []
    criteria += _unmet(job, criteria, notes[0][0])
    result.not_gated = [*(name for _, each in notes for name in each.not_gated), *job.gate.turned_off()]
    criteria += _left_early(job.left_early, notes[0][0]) if job.left_early else _too_few(job, criteria)
    if over_budget:
        # `leadline retry` asks nothing once the budget is spent, so it is no way to measure the rest.
        criteria = [replace(each, to_measure=BUDGET_ADVICE) if _is_short(each) else each for each in criteria]
        criteria += _budget(job, notes[0][0])
    short = _shortfalls(criteria)
    for name, part in parts.items():
        change = result.comparison and result.comparison.change_in(name)
        result.findings += EVALUATIONS[name].explain(part, change, short)
    decide(result, criteria or _no_check(job, notes), job.gate.strict, notes)
    _add_caveats(result, job, parts, [each for _, each in notes])
    return result, Scores.of(briefs)


def _is_short(criterion: Criterion) -> bool:
    return criterion.coverage is not None and not criterion.coverage.enough


def _shortfalls(criteria: Sequence[Criterion]) -> Shortfalls:
    unmeasured = [each.name for each in criteria if _is_short(each)]
    missed = [each.name for each in criteria if (value := each.figure.value) is not None and not each.is_met_by(value)]
    return Shortfalls([name for name in missed if name not in unmeasured], unmeasured)


def _other_models(job: Plan) -> Iterator[str]:
    for role, names in job.also_answered.items():
        if info := job.bindings[role].info:
            yield (
                f"{role}: the model changed within the job, so its figures are of more than one. {info.answerer} "
                f"answered at first, and some replies came from {', '.join(names)}. Turn the gateway's fallbacks off."
            )


def _counted(evaluation: AnyEvaluation, part: Part[Any, Any]) -> Part[Any, Any]:
    """Leave out the samples that were paid for, though no figure rests on them."""
    rounds = evaluation.rounds
    return replace(part, samples=rounds.counted(part)) if rounds and rounds.applies(part.plan) else part


def _criteria(
    evaluation: AnyEvaluation, part: Part[Any, Any], figures: object, comparison: Comparison | None
) -> list[Criterion]:
    criteria = list(evaluation.criteria(part, figures))
    if change := comparison and comparison.change_in(evaluation.name):
        criteria += evaluation.baselines.criteria(part, change)
    coverage = evaluation.coverage(figures)
    if criteria or not coverage or coverage.enough:
        return criteria
    name, axis = f"{evaluation.name}_coverage", evaluation.axis
    return [Criterion(name, axis, "target", "at_least", ENOUGH_COVERAGE, evaluation.title, Figure(), coverage)]


def _unmet(job: Plan, criteria: Sequence[Criterion], axis: Axis) -> Iterator[Criterion]:
    """Make a check that cannot pass for each threshold that the user set, and that nothing was held against.

    The limits on a change wait for a baseline, since the same job file is used to make one.
    """
    made = {criterion.key or criterion.name for criterion in criteria}
    for key, threshold in job.gate.lines(job.gate_written, job.context_length):
        if key not in made and (job.baseline or not is_change(key)):
            why = "the job and its baseline do not both have it" if is_change(key) else "this job does not score it"
            side: Literal["at_most", "at_least"] = "at_most" if is_ceiling(key) else "at_least"
            remedy = "Give the job what it needs, or take that key out of the gate."
            yield Criterion(key, axis, "target", side, threshold, key, Figure(), None, why, to_measure=remedy)


def _too_few(job: Plan, criteria: Sequence[Criterion]) -> list[Criterion]:
    """Make a check that cannot pass for each axis whose checks all rest on too few samples to ship on."""
    least, counts = job.gate.min_samples, dict[Axis, int]()
    for each in (each for each in criteria if each.figure.value is not None):
        # Citations and repeats are more than the questions that they come from.
        count = each.coverage.planned if each.coverage else each.figure.n
        counts[each.axis] = max(counts.get(each.axis, 0), min(count, each.size.now) if each.size else count)
    return [
        Criterion(
            f"{axis}_samples",
            axis,
            "target",
            "at_least",
            least,
            f"The number of {_SAMPLES[axis][0]}",
            Figure(value=count, n=count),
            None,
            show="{:,.0f}".format,
            to_decide=f"{_SAMPLES[axis][1].format(least - count)}, or lower `gate.min_samples` for a trial run.",
            may_fail=False,
            is_sample_count=True,
        )
        for axis, count in counts.items()
        if least and count < least
    ]


def _budget(job: Plan, axis: Axis) -> list[Criterion]:
    """Make a check that cannot pass, so that a partial result never ships, however few samples it lacks."""
    assert job.budget
    tokens, cost = job.budget.tokens, job.budget.cost
    limits = [f"{tokens:,} tokens"] if tokens else []
    limits += [f"{cost:g} in cost"] if cost else []
    why = f"its budget ({', '.join(limits)}) ran out, so this result is partial"
    return _blocker("budget", axis, "The rest of the job", why, BUDGET_ADVICE, tokens or cost or 0)


def _left_early(reason: str, axis: Axis) -> list[Criterion]:
    return _blocker("left_early", axis, "The rest of the job", f"this variant left early, since {reason}")


def _no_check(job: Plan, notes: Sequence[tuple[Axis, Notes]]) -> list[Criterion]:
    """Make a check that cannot pass, since a job in which nothing could have failed is no evidence."""
    keys = " or ".join(dict.fromkeys(_KEY_TO_SET[axis] for axis, _ in notes))
    remedy = f"Set {keys}{'' if job.baseline else ', or give the job a `baseline`'}."
    return _blocker("no_check", notes[0][0], "Whether it is fit to ship", "no figure has a threshold", remedy)


def _blocker(name: str, axis: Axis, subject: str, why: str, remedy: str = "", limit: float = 0) -> list[Criterion]:
    return [Criterion(name, axis, "target", "at_most", limit, subject, Figure(), None, why, to_measure=remedy or None)]


def _add_caveats(result: Result, job: Plan, parts: Parts, notes: Sequence[Notes]) -> None:
    result.warnings += [warning for each in notes for warning in each.warnings]
    result.not_tested += [line for each in notes for line in each.not_tested]
    if result.comparison:
        result.warnings += result.comparison.warnings
        ran = {check.name for check in result.checks}
        wanted = (key for name, part in parts.items() for key in EVALUATIONS[name].baselines.wanted(part))
        result.not_tested += [
            f"{key}: the job and its baseline do not both have that figure." for key in wanted if key not in ran
        ]
    if off := job.gate.turned_off():
        result.not_tested.append(f"Turned off in the gate: {', '.join(off)}.")


def _problems(faults: Iterable[Failure]) -> list[Problem]:
    messages = stats.grouped((fault.kind, fault.message) for fault in faults)
    problems = (Problem(kind=kind, count=len(each), message=mode(each)) for kind, each in messages.items())
    return sorted(problems, key=lambda problem: (-problem.count, problem.kind))


def _usage(spent: Sequence[Spent]) -> JobUsage:
    asked = [usage for each in spent for usage in each.asking if usage]
    judged = [usage for each in spent for usage in each.judging if usage]
    return JobUsage(
        tokens=_total(asked, "prompt_tokens", "completion_tokens"),
        prompt_tokens=_total(asked, "prompt_tokens"),
        completion_tokens=_total(asked, "completion_tokens"),
        cached_tokens=_total(asked, "cached_tokens"),
        judge_tokens=_total(judged, "prompt_tokens", "completion_tokens"),
        cost=_cost([*asked, *judged]),
    )


def _total(usages: Iterable[Usage], *fields: str) -> int | None:
    counts = [count for usage in usages for field in fields if (count := getattr(usage, field)) is not None]
    return sum(counts) if counts else None


def _cost(usages: Sequence[Usage]) -> float | None:
    """Add it up only when every call has a price: a part must not pass for the whole."""
    costs = [usage.cost for usage in usages if usage.cost is not None]
    return round(sum(costs), 6) if costs and len(costs) == len(usages) else None


def set_beside_ruler(result: Result, floor: float | None) -> Notes:
    """Fill in each category's `ruler`. RULER flatters if it is above its floor and surely far above the category."""
    flattered: dict[str, list[str]] = {}
    for suite in (suite for suite in result.suites if suite.name in HELMET and suite.length):
        if not (found := _ruler_for(suite, result)):
            continue
        title, score = found
        gap = stats.difference(score, suite.score)
        flatters = _is_measured(suite) and 100 * (score.value or 0) > (floor or FLOOR) and (gap.low or 0) > _WIDE_GAP
        suite.ruler = BesideRuler(title=title, score=score, gap=gap, flatters=flatters)
        if flatters:
            lead = f"RULER flatters this model: it scores {show_number(score.value or 0, 'suite')} ({title})"
            flattered.setdefault(lead, []).append(f"{show_number(suite.score.value or 0, 'suite')} on {suite.title}")
    return Notes(summary=[f"{lead}, but {', '.join(scores)}." for lead, scores in flattered.items()])


def _ruler_for(suite: SuiteResult, result: Result) -> tuple[str, Figure] | None:
    """Take the job's own RULER score, or else that of the RULER tasks in HELMET's recall category."""
    at = f"at {show_length(suite.length or 0)}"
    if result.ruler and (row := result.ruler.at(suite.length)) and row.is_measured:
        return f"the {result.ruler.suite} suite {at}", row.score.scaled(0.01)
    for recall in result.suites:
        score = recall.breakdowns.get("source", {}).get("RULER")
        if score and recall.length == suite.length and _is_measured(recall):
            return f"three needle tasks {at}", score
    return None


def _is_measured(suite: SuiteResult) -> bool:
    return suite.score.value is not None and Coverage(scored=suite.scored, planned=suite.planned).enough
