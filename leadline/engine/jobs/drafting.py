"""Checks and plans a job: everything short of queueing it. No GPU time is spent."""

from dataclasses import replace
from functools import partial

from leadline.config.endpoints import ModelEndpoint
from leadline.engine.forecast import plan_spending
from leadline.engine.jobs.baselines import find_scores_and_job
from leadline.engine.uploads import as_files, has_large_files
from leadline.engine.variants.planning import plan_variants
from leadline.errors import USER_FAULTS, InputError, field_named
from leadline.evaluations import EVALUATIONS, planned
from leadline.evaluations.base.draft import Draft, refuse_operators_keys
from leadline.evaluations.base.plan import BaselinePlan, Plan, Work
from leadline.extras import require_extra
from leadline.service import Service
from leadline.spec import JobSpec
from leadline.store import blobs
from leadline.store.tables import BACKGROUND
from leadline.webhooks.control import check_webhooks

PLAN = "plan"
_MOST_UNITS_AT_ONCE = 5000


def draft_job(
    service: Service, spec: JobSpec, *, trusted: bool, may_put_off: bool = False, job_id: str | None = None
) -> Draft:
    """Plan a job. With `may_put_off`, one that is slow to plan gets only the quick checks, and a unit that plans it."""
    check_webhooks(service, spec.webhooks, trusted)
    if service.settings.langfuse.on or service.settings.otlp_endpoint:
        require_extra("langfuse")
    draft = _blank(service, spec, trusted)
    draft.job_id = job_id or draft.job_id
    if may_put_off and _is_slow_to_plan(service, spec):
        _check_each_quickly(draft, spec)
        return _put_off(draft, spec)
    try:
        with as_files(service.db, spec, trusted=trusted) as laid_out:
            for name, variant in laid_out.each_variant().items():
                draft.variants[name] = replace(_blank(service, variant, trusted), shared=draft.shared)
                with field_named(f"variants.{name}"):
                    _plan(draft.variants[name], variant)
            if not spec.variants:
                _plan(draft, laid_out)
        if spec.variants:
            plan_variants(draft, spec)
    except USER_FAULTS:
        # A job that is stored already keeps its inputs until it is deleted.
        if not job_id:
            discard(draft)
        raise
    # The background task stores a job's units a few at a time.
    return _put_off(draft, spec) if may_put_off and len(draft.work) > _MOST_UNITS_AT_ONCE else draft


def discard(draft: Draft) -> None:
    """Delete the inputs of a job that will not be made. They would outlive any job that has the same ones."""
    for each in (draft, *draft.variants.values()):
        while draft.service.db.persist(partial(blobs.release, job_id=each.job_id)):
            pass


def _blank(service: Service, spec: JobSpec, trusted: bool) -> Draft:
    plan = Plan(
        trusted=trusted,
        context_length=spec.production_length,
        gate=spec.gate,
        gate_written=spec.gate.written(),
        budget=spec.budget,
        reuse=spec.reuse,
        screen=spec.screen,
        tracing=service.settings.langfuse.on,
        endpoints_file=str(service.settings.endpoints.absolute()) if trusted else None,
    )
    return Draft(service, plan, spec.judge, spec.force_baseline)


def _plan(draft: Draft, spec: JobSpec) -> Draft:
    plan = draft.plan
    _bind_model(draft, spec)
    if spec.baseline:
        _find_baseline(draft, spec.baseline)
    for evaluation in sorted(EVALUATIONS.values(), key=lambda each: not each.plans_early):
        if part := evaluation.part_of(spec):
            evaluation.keep_plan(plan, evaluation.plan(part, draft))
        elif evaluation.if_absent:
            plan.not_tested.append(evaluation.if_absent)
    if spec.baseline:
        with field_named("baseline"):
            check_comparable(draft)
    plan_spending(draft, spec)
    return draft


def _is_slow_to_plan(service: Service, spec: JobSpec) -> bool:
    return has_large_files(service.db, spec) or any(
        evaluation.quick_check and evaluation.part_of(each)
        for each in spec.each_variant().values() or [spec]
        for evaluation in EVALUATIONS.values()
    )


def _put_off(draft: Draft, spec: JobSpec) -> Draft:
    blank = _blank(draft.service, spec, draft.plan.trusted)
    return replace(blank, job_id=draft.job_id, work=[Work(PLAN, BACKGROUND, BACKGROUND, None, [])])


def _check_each_quickly(draft: Draft, spec: JobSpec) -> None:
    for name, variant in spec.each_variant().items():
        with field_named(f"variants.{name}"):
            _check_quickly(replace(_blank(draft.service, variant, draft.plan.trusted), shared=draft.shared), variant)
    if not spec.variants:
        _check_quickly(draft, spec)


def _check_quickly(draft: Draft, spec: JobSpec) -> None:
    _bind_model(draft, spec)
    for role, endpoint in spec.inline_endpoints().items():
        with field_named(role):
            refuse_operators_keys(endpoint)
            draft.service.guard.check(endpoint.url or "")
    for evaluation in EVALUATIONS.values():
        if evaluation.quick_check and (part := evaluation.part_of(spec)):
            evaluation.quick_check(part, draft)


def _bind_model(draft: Draft, spec: JobSpec) -> None:
    if spec.asks_model and spec.model:
        draft.bind("model", spec.model, ModelEndpoint)


def _find_baseline(draft: Draft, reference: str) -> None:
    """Read the baseline's scores. This comes before planning, since a fast job asks the baseline's own prompts."""
    with field_named("baseline"), draft.service.db.read() as session:
        label, scores, job_id = find_scores_and_job(session, reference, files=draft.plan.trusted)
    draft.baseline = scores.briefs()
    scores_id = draft.store_text(scores.model_dump_json(exclude_defaults=True))
    draft.plan.baseline = BaselinePlan(label=label, scores_id=scores_id, job_id=job_id)


def check_comparable(draft: Draft) -> None:
    """Refuse a baseline unless some evaluation can be held against it."""
    briefs = draft.baseline
    shared = [(evaluation, plan) for evaluation, plan in planned(draft.plan) if evaluation.name in briefs]
    if not shared:
        raise InputError("it has no part in common with this job, such as RULER or the RAG checks; choose another")
    obstacles = [evaluation.baselines.obstacle(plan, briefs[evaluation.name], draft) for evaluation, plan in shared]
    if all(obstacles):
        raise InputError(obstacles[0])
