"""The result of a job with variants, from the results of each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sqlmodel import Session, col, select

from leadline.core.results import Problem, Verdict
from leadline.engine.jobs.clock import seconds_worked
from leadline.results.candidates import make_candidate, recommend
from leadline.results.scores import Scores
from leadline.results.shapes import JobUsage, Result
from leadline.results.verdict import remedies
from leadline.store import blobs
from leadline.store.tables import Job, Sample, with_variants
from leadline.variants.candidate import Candidate
from leadline.variants.shapes import VariantPlan, VariantsPlan, VariantView
from rag_eval.records import Usage

_ADDED_UP = ("prompt_tokens", "completion_tokens", "cached_tokens", "judge_tokens", "cost", "reused_replies")


def summarise_variants(
    session: Session, job: Job, plan: VariantsPlan, jobs: Mapping[str, Job]
) -> tuple[Result, str | None]:
    """Make the result, and name the scores by which the job serves as a baseline: the recommended variant's."""
    candidates = [candidate_of(session, variant, jobs[variant.name]) for variant in plan.variants]
    made = recommend(candidates, plan.recommend)
    results = {name: Result.model_validate(each.result or {}) for name, each in jobs.items()}
    leader = made.variant or made.best or plan.variants[0].name
    over_budget = [check for each in results.values() for check in each.checks if check.name == "budget"][:1]
    if over_budget:
        made.decided, made.reason = False, f"A partial result: the budget ran out. {made.reason}"
    checks = next(each.checks for each in candidates if each.name == leader)
    labelled = [name for name, each in results.items() if each.rag and each.rag.without_labels]
    result = Result(
        verdict=_verdict(candidates, is_chosen=bool(made.variant) and not over_budget),
        summary=made.reason + (f" People's labels moved the figures of {', '.join(labelled)}." if labelled else ""),
        checks=[*(check for check in checks if check.name != "budget"), *over_budget],
        advice=results[leader].advice or list(remedies(checks)),
        findings=results[leader].findings,
        not_tested=results[leader].not_tested,
        warnings=_warnings(job, results, jobs),
        problems=_problems(results),
        usage=_usage(session, job, [each.usage for each in results.values()]),
        variants=[each.view for each in candidates],
        recommendation=made,
    )
    return result, jobs[leader].scores_id


def candidate_of(session: Session, variant: VariantPlan, job: Job) -> Candidate:
    view = VariantView(name=variant.name, job_id=job.id, status=job.status, settings=variant.settings)
    view.left_early = job.plan.get("left_early")
    scores = Scores.compactly(blobs.get_json(session, job.scores_id) if job.scores_id else {})
    return make_candidate(view, Result.model_validate(job.result or {}), scores, job.plan["context_length"])


def _verdict(candidates: Sequence[Candidate], *, is_chosen: bool) -> Verdict:
    if is_chosen:
        return "ship"
    return "fix" if all(each.view.verdict == "fix" for each in candidates) else "inconclusive"


def _warnings(job: Job, results: Mapping[str, Result], jobs: Mapping[str, Job]) -> list[str]:
    """Give each warning once, with the variants that have it unless all do."""
    owners: dict[str, list[str]] = {warning: list(results) for warning in job.plan["warnings"]}
    for name, result in results.items():
        for warning in filter(None, [*result.warnings, jobs[name].error]):
            owners[warning] = list(dict.fromkeys([*owners.get(warning, ()), name]))
    return [text if len(names) == len(results) else f"{', '.join(names)}: {text}" for text, names in owners.items()]


def _problems(results: Mapping[str, Result]) -> list[Problem]:
    by_kind: dict[str, dict[str, Problem]] = defaultdict(dict)
    for name, result in results.items():
        for problem in result.problems:
            by_kind[problem.kind][name] = problem
    return sorted(map(_added_up, by_kind.values()), key=lambda problem: -problem.count)


def _added_up(by_variant: Mapping[str, Problem]) -> Problem:
    name, first = next(iter(by_variant.items()))
    where = name if len(by_variant) == 1 else f"{name} and {len(by_variant) - 1} more"
    count = sum(each.count for each in by_variant.values())
    return Problem(kind=first.kind, count=count, message=f"{where}: {first.message}")


def _usage(session: Session, job: Job, usages: Sequence[JobUsage]) -> JobUsage:
    """Add up what was spent. A variant counts a reply that it shared as its own, though it was paid for once."""
    is_shared = (col(Sample.job_id).in_(with_variants(job.id)), col(Sample.detail)["shared"].as_boolean())
    shared = [
        Usage.model_validate(each or {}) for each in session.exec(select(col(Sample.facts)["usage"]).where(*is_shared))
    ]
    totals = {}
    for name in _ADDED_UP:
        if (total := _sum(getattr(usage, name) for usage in usages)) is not None:
            totals[name] = round(total - (_sum(getattr(usage, name, None) for usage in shared) or 0), 6)
    if any(usage.cost is None and (usage.tokens or usage.judge_tokens) for usage in usages):
        totals.pop("cost", None)
    tokens = _sum(totals.get(name) for name in ("prompt_tokens", "completion_tokens"))
    return JobUsage(**totals, tokens=tokens, shared_replies=len(shared), seconds=round(seconds_worked(job), 1))


def _sum(counts: Iterable[float | None]) -> float | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
