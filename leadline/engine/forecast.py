"""What a job will cost, as far as that is known before it runs."""

from collections.abc import Iterator

from sqlmodel import Session, col, select

from leadline.config.endpoints import ModelEndpoint, find_endpoint
from leadline.errors import InputError
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.plan import Budget, Estimate, Plan
from leadline.results.shapes import JobUsage
from leadline.spec import JobSpec
from leadline.store.tables import Job, Unit
from rag_eval.records import Usage

_JOBS_LOOKED_AT = 20


def plan_spending(draft: Draft, spec: JobSpec) -> None:
    plan = draft.plan
    plan.keeps_replies = _declares_revision(draft, spec)
    if spec.reuse and not plan.keeps_replies:
        raise InputError(
            "reuse: stored replies stand only for unchanged weights and serving, which a server does not tell; "
            "give the model a `revision`, such as a commit or a release tag, and change it whenever they change"
        )
    plan.estimate.at_least = draft.optional and _less(plan.estimate, draft.optional)
    with draft.service.db.read() as session:
        rate = _seconds_a_token(session, plan)
    for estimate in filter(None, (plan.estimate, plan.estimate.at_least)):
        estimate.seconds = round(rate * estimate.prompt_tokens) if rate else None
        estimate.cost = _cost(plan, estimate)
    if plan.budget:
        _check_prices(plan, plan.budget)
    plan.warnings += budget_warnings(plan)


def _declares_revision(draft: Draft, spec: JobSpec) -> bool:
    model = spec.model if "model" in draft.plan.bindings else None
    if isinstance(model, str):
        model = find_endpoint(draft.service.settings.endpoints, model, ModelEndpoint)
    return bool(model and model.revision)


def _less(whole: Estimate, part: Estimate) -> Estimate:
    rest = whole.model_copy()
    rest.add(-part.requests, -part.prompt_tokens, -part.completion_tokens)
    return rest


def _with_judge(plan: Plan, estimate: Estimate, *, is_sound: bool = False) -> Estimate:
    if not (judge := plan.estimate.judge):
        return estimate
    judge = judge.at_least if is_sound and judge.at_least else judge
    if not estimate.requests:
        return judge
    return Estimate.total([estimate, judge.model_copy(update={"seconds": 0})])


def _cost(plan: Plan, estimate: Estimate) -> float | None:
    usage = Usage(prompt_tokens=estimate.prompt_tokens, completion_tokens=estimate.completion_tokens)
    cost = plan.bindings["model"].priced(usage).cost if "model" in plan.bindings else None
    return None if cost is None else round(cost, 6)


def _seconds_a_token(session: Session, plan: Plan) -> float | None:
    """Take it from the latest job of the same kind on this model that asked all its prompts."""
    if "model" not in plan.bindings:
        return None
    ours = select(Unit.job_id).where(Unit.lane == plan.bindings["model"].lane)
    latest = select(Job).where(Job.status == "finished", col(Job.id).in_(ours)).order_by(col(Job.created_at).desc())
    for job in session.exec(latest.limit(_JOBS_LOOKED_AT)):
        usage = JobUsage.model_validate((job.result or {}).get("usage", {}))
        alike = (job.plan["context_length"], job.plan.get("traits")) == (plan.context_length, plan.traits)
        if alike and usage.seconds and usage.prompt_tokens and not usage.reused_replies and not job.parent_id:
            return usage.seconds / usage.prompt_tokens
    return None


def _check_prices(plan: Plan, budget: Budget) -> None:
    for role, binding in plan.bindings.items():
        if budget.cost and not binding.price:
            raise InputError(
                f"budget.cost: {role} has no price; add `price: {{input: X, output: Y}}` for a million tokens, "
                "with zeros if it is free, or set budget.tokens instead"
            )


def budget_warnings(plan: Plan) -> Iterator[str]:
    if not (budget := plan.budget):
        return
    needed = _with_judge(plan, plan.estimate.at_least or plan.estimate, is_sound=True)
    tokens = needed.prompt_tokens + needed.completion_tokens
    if not plan.reuse and budget.tokens and tokens > budget.tokens:
        yield f"The job may need {tokens:,} tokens and its budget is {budget.tokens:,}, so it may end early."
    if not plan.reuse and budget.cost and (needed.cost or 0) > budget.cost:
        yield f"The job may cost {needed.cost:,.4g} and its budget is {budget.cost:g}, so it may end early."
    if "rag.endpoint" in plan.bindings:
        yield "The RAG system counts against the budget only as far as it reports `usage`, and only after it replies."


def describe(plan: Plan) -> Iterator[str]:
    """Say what a job will cost, for `--dry-run`."""
    estimate = plan.estimate
    if estimate.at_least:
        yield f"The first round: {_in_words(estimate.at_least)}"
        yield f"At most, if it needs every round: {_in_words(_with_judge(plan, estimate))}"
        yield "Questions that share a haystack are counted in full, though a prefix cache makes them nearly free."
    else:
        yield f"At most: {_in_words(_with_judge(plan, estimate))}"
    if (judge := estimate.judge) and judge.at_least:
        yield f"Of that, the judge: {_in_words(judge)}" if estimate.requests else "All of that is the judge's."
        yield f"If every answer is sound, the judge takes about: {_in_words(judge.at_least)}"
        yield "The judge's tokens are estimated from the texts' sizes, without its reasoning or any second tries."
    if "model" in plan.bindings and estimate.cost is None:
        yield "The cost is not known: the model has no `price`."
    if estimate.seconds is None and (estimate.requests or not estimate.judge):
        yield "The time is not known until a job like it has run on this model."
    if "judge" in plan.bindings and "suites" in (plan.model_extra or {}):
        yield "The judge's grading of the suites is not counted: it depends on the replies."
    if "rag.endpoint" in plan.bindings:
        yield "The RAG system's requests are counted, but not its tokens."
    if "rag.endpoint" in plan.bindings and estimate.judge:
        yield "The judge is taken to read `context_length` tokens of passages for each answer, or without one 4,000."
    if "variants" in (plan.model_extra or {}):
        yield "Each variant is counted in full, though equal requests are made once."
    if plan.reuse:
        yield "Replies that are found in store will cost nothing."
    yield from (f"Warning: {warning}" for warning in plan.warnings)


def _in_words(estimate: Estimate) -> str:
    parts = [f"{estimate.requests:,} requests"]
    if estimate.prompt_tokens:
        parts += [f"{estimate.prompt_tokens:,} prompt tokens", f"{estimate.completion_tokens:,} output tokens"]
    if estimate.cost is not None:
        parts.append(f"cost {estimate.cost:,.4g}")
    if (seconds := estimate.seconds) is not None:
        parts.append(f"about {seconds:,} s" if seconds < 120 else f"about {seconds / 60:,.0f} min")
    return ", ".join(parts) + "."
