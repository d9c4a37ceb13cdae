"""Moves a job with variants on, once none of them is at work: to its next round, or to its result."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, col, select, update

from leadline.core.results import Problem, Verdict
from leadline.engine.jobs.finish import close_job, conclude, fail_job, finish_if_done
from leadline.engine.jobs.views import seconds_worked
from leadline.engine.variants.planning import allow_round
from leadline.results.candidates import make_candidate, recommend
from leadline.results.scores import Scores
from leadline.results.shapes import JobUsage, Result
from leadline.results.verdict import remedies
from leadline.store import blobs
from leadline.store.database import Database
from leadline.store.leases import lock_job
from leadline.store.tables import OPEN, Job, Sample, Unit, with_variants
from leadline.variants.choosing import Candidate, exits, make_rule
from leadline.variants.shapes import VariantPlan, VariantsPlan, VariantView
from rag_eval.records import Usage

log = logging.getLogger(__name__)
_Change = Callable[[Session, Job], None]
_AT_WORK = ("waiting", "sent", "running")
_ADDED_UP = ("prompt_tokens", "completion_tokens", "cached_tokens", "judge_tokens", "cost", "reused_replies")


def advance(db: Database, job_id: str) -> None:
    """Take every step that is due. Each is worked out in a read, so that its write is short."""
    while step := db.look(partial(_next_step, db=db, job_id=job_id)):
        db.persist(partial(_take, seen=step[0], change=step[1]))


def _take(session: Session, seen: Job, change: _Change) -> None:
    job = lock_job(session, seen.id)
    # Another process may have taken the same step meanwhile.
    if job.status in OPEN and job.plan == seen.plan:
        change(session, job)


def _next_step(session: Session, db: Database, job_id: str) -> tuple[Job, _Change] | None:
    units = select(Unit.job_id).where(col(Unit.job_id).in_(with_variants(job_id)))
    if session.exec(units.where(col(Unit.state).in_(_AT_WORK)).limit(1)).first():
        return None
    job = session.get(Job, job_id)
    if not job or job.status not in OPEN:
        return None
    plan, held = VariantsPlan.of(job.plan), set(session.exec(units.where(Unit.state == "blocked").distinct()))
    jobs = {variant.name: session.get_one(Job, variant.job_id) for variant in plan.variants}
    if any(each.status in OPEN and each.id not in held for each in jobs.values()):
        return None  # it is being summed up
    try:
        return job, _change(session, db, job, plan, jobs)
    except DBAPIError:
        raise
    except Exception as error:
        log.exception("The variants could not be compared", extra={"job": job.id})
        why = f"Comparing the variants failed ({type(error).__name__}). `leadline retry` tries again."
        return job, partial(fail_job, error=why)


def _change(session: Session, db: Database, job: Job, plan: VariantsPlan, jobs: Mapping[str, Job]) -> _Change:
    waiting = [variant for variant in plan.variants if jobs[variant.name].status in OPEN]
    if not waiting:
        result, scores_id = summarise_variants(session, job, plan, jobs)
        return partial(_finish, result=result, scores_id=scores_id)
    if all(variant.exit for variant in waiting):
        # One that was beaten by a variant which then did not pass the gate may be the one to ship after all.
        back = [variant for variant in waiting if _lost_to_a_failure(variant, plan, jobs)]
        if not back:
            return partial(_stop, variants=waiting)
        for variant in back:
            variant.exit = None
    _end_round(session, db, plan, jobs)
    return partial(_start_round, plan=plan)


def _end_round(session: Session, db: Database, plan: VariantsPlan, jobs: Mapping[str, Job]) -> None:
    racing = {each.name: each for each in plan.variants if not each.exit and jobs[each.name].status in OPEN}
    shipped = [each for each in plan.variants if jobs[each.name].verdict == "ship"]
    candidates = [
        make_candidate(VariantView(name=name), *conclude(db, jobs[name].id), jobs[name].plan["context_length"])
        for name in racing
    ]
    candidates += [candidate_of(session, each, jobs[each.name]) for each in shipped]
    leaving = dict(exits(candidates, make_rule(plan.recommend, candidates)))
    for name, variant in racing.items():
        variant.exit = leaving.get(name)
        variant.round += variant.exit is None


def _lost_to_a_failure(variant: VariantPlan, plan: VariantsPlan, jobs: Mapping[str, Job]) -> bool:
    by_name, winner = {each.name: each for each in plan.variants}, variant
    for _ in plan.variants:
        if winner.exit and winner.exit.beaten_by:
            winner = by_name[winner.exit.beaten_by]
    return winner is not variant and jobs[winner.name].verdict != "ship"


def _start_round(session: Session, job: Job, plan: VariantsPlan) -> None:
    job.plan = job.plan | plan.stored()
    for variant in (variant for variant in plan.variants if not variant.exit):
        allow_round(session, variant)


def _stop(session: Session, _: Job, variants: Sequence[VariantPlan]) -> None:
    """End the variants that left, with the samples that they have."""
    for variant in variants:
        job = lock_job(session, variant.job_id)
        job.plan = job.plan | {"left_early": variant.exit and variant.exit.reason}
        held = update(Unit).where(col(Unit.job_id) == job.id, col(Unit.state) == "blocked")
        session.exec(held.values(state="cancelled"))
        finish_if_done(session, job)


def _finish(session: Session, job: Job, result: Result, scores_id: str | None) -> None:
    job.verdict, job.result, job.scores_id = result.verdict, result.model_dump(mode="json"), scores_id
    close_job(session, job, "finished")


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
