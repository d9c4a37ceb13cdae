"""Checks, plans and stores a job. The command line, the API and schedules all come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from sqlmodel import Session, col, func, select

from leadline.config.endpoints import ModelEndpoint
from leadline.core.shapes import parse
from leadline.engine.forecast import plan_spending
from leadline.engine.jobs.baselines import find_scores_and_job
from leadline.engine.uploads import as_files, has_large_files
from leadline.engine.variants.planning import allow_round, plan_variants
from leadline.errors import USER_FAULTS, ConflictError, InputError, LimitError, field_named
from leadline.evaluations import EVALUATIONS, planned
from leadline.evaluations.base.draft import Draft, refuse_operators_keys
from leadline.evaluations.base.plan import BaselinePlan, Plan, Work
from leadline.extras import require_extra
from leadline.labels.audit import AuditSpec
from leadline.labels.kinds import KINDS
from leadline.service import Service
from leadline.spec import JobSpec, with_endpoints
from leadline.store import blobs
from leadline.store.database import insert, lock
from leadline.store.tables import BACKGROUND, OPEN, Job, Unit, with_variants
from leadline.variants.shapes import VariantsPlan
from leadline.webhooks.control import check_webhooks, create_webhooks, specs_of

_DIGEST_MARK = "2:"
PLAN = "plan"
_MOST_UNITS_AT_ONCE = 5000


class Planned(NamedTuple):
    """A job that is ready to be stored."""

    columns: dict[str, Any]
    work: list[Work]
    variants: list["Planned"]


def create_job(
    service: Service, spec: JobSpec, *, trusted: bool, foreground: bool = False, idempotency_key: str | None = None
) -> Job:
    """Check, plan and store a job. The caller then has its driver dispatch the units.

    Only a `trusted` spec, from the operator's own command line, may name files, local models and private hosts.
    A `foreground` job runs in this process, so a `${VAR}` in it is stored by name, and read again where it is used.
    """
    with service.db.read() as session:
        if earlier := _earlier_job(session, idempotency_key, spec):
            return earlier
        _check_room(session, service)
    draft = draft_job(service, spec, trusted=trusted, may_put_off=not trusted)
    draft.plan.names_variables = foreground
    made, digest = _planned(spec, draft), _digest(spec) if idempotency_key else None
    job = Job(**made.columns, foreground=foreground, idempotency_key=idempotency_key, request_digest=digest)
    with service.db.write() as session:
        lock(session, "create job")
        if earlier := _earlier_job(session, idempotency_key, spec):
            return earlier
        _check_room(session, service)
        session.add(job)
        session.flush()
        add_units(session, job.id, draft.work)
        add_variants(session, job, made.variants)
        create_webhooks(session, job.id, spec.webhooks, trusted, names_variables=foreground)
    return job


def _planned(spec: JobSpec, draft: Draft) -> Planned:
    specs, by_name = spec.each_variant(), draft.plan.names_variables
    for own in draft.variants.values():
        own.plan.names_variables = by_name
    inline = {name: _inline(variant, by_name) for name, variant in specs.items()} or _inline(spec, by_name)
    plan = draft.plan.model_dump(mode="json")
    columns = {"id": draft.job_id, "name": spec.name, "spec": spec.public(), "inline": inline, "plan": plan}
    return Planned(columns, draft.work, [_planned(specs[name], own) for name, own in draft.variants.items()])


def _inline(spec: JobSpec, names_variables: bool) -> dict[str, Any]:
    inline = {}
    for role, endpoint in spec.inline_endpoints().items():
        data = endpoint.model_dump(mode="json", exclude_unset=True)
        inline[role] = endpoint.to_store(data) if names_variables else data
    return inline


def add_variants(session: Session, job: Job, variants: Sequence[Planned]) -> None:
    for variant in variants:
        session.add(Job(**variant.columns, parent_id=job.id, foreground=job.foreground))
        session.flush()
        add_units(session, variant.columns["id"], variant.work)
    for each in VariantsPlan.of(job.plan).variants if variants else ():
        allow_round(session, each)


def plan_stored_job(service: Service, job_id: str) -> Planned:
    """Do the planning that was put off."""
    spec = service.db.look(lambda session: _spec_of(session.get_one(Job, job_id)))
    return _planned(spec, draft_job(service, spec, trusted=False, job_id=job_id))


def _spec_of(job: Job) -> JobSpec:
    variants = {name: with_endpoints(own, job.inline[name]) for name, own in (job.spec.get("variants") or {}).items()}
    return parse(JobSpec, job.spec | {"variants": variants} if variants else with_endpoints(job.spec, job.inline))


def rerun_job(service: Service, job: Job, idempotency_key: str | None = None) -> Job:
    """Make a new job from the spec of one that came through the API."""
    if job.plan["trusted"]:
        raise ConflictError("This job read files on the machine that ran it; run it again there with `leadline run`")
    spec = _spec_of(job)
    with service.db.read() as session:
        spec.webhooks = specs_of(session, job.id)
        plans = session.exec(select(Job.plan).where(col(Job.id).in_(with_variants(job.id)))).all()
    if audit := next(filter(None, map(_audit_by_people, plans)), None):
        for rag in filter(None, (each.rag for each in (spec, *(spec.variants or {}).values()))):
            rag.audit = audit
    return create_job(service, spec, trusted=False, idempotency_key=idempotency_key)


def _audit_by_people(plan: Mapping[str, Any]) -> AuditSpec | None:
    """Return the audit that a job ended with. One that was asked for while labelling is in its plan alone."""
    rag = plan.get("rag") or {}
    audit = rag.get("audit") or {}
    if not audit.get("labels") or not any(kind.metric in rag["metrics"] for kind in KINDS.values()):
        return None
    return AuditSpec(labels=audit["labels"], seed=audit["seed"], metrics=audit.get("metrics") or None)


def add_units(session: Session, job_id: str, work: Sequence[Work], after: int | None = None) -> None:
    """Add the units, to wait for the one with the id `after` if that is given."""
    if not work:
        return
    adding = insert(session, Unit).returning(col(Unit.id), sort_by_parameter_order=True)
    ids = session.connection().scalars(adding, [_unit(job_id, item, after) for item in work]).all()
    if later := [_unit(job_id, item.then, first) for item, first in zip(work, ids, strict=True) if item.then]:
        session.connection().execute(insert(session, Unit), later)


def _unit(job_id: str, work: Work, after: int | None) -> dict[str, Any]:
    own = {name: getattr(work, name) for name in ("kind", "queue", "lane", "cap", "samples", "payload")}
    state = "blocked" if after else "waiting"
    return own | {"job_id": job_id, "size": len(work.samples), "state": state, "after_id": after}


def _digest(spec: JobSpec) -> str:
    """Hash what departs from the defaults, which a later release's new keys then leave alone."""
    return _DIGEST_MARK + blobs.digest(spec.model_dump(mode="json", exclude_defaults=True))


def _is_same(job: Job, spec: JobSpec) -> bool:
    # A hash with no mark took in every default of the release that made it, so it cannot be made again.
    if (job.request_digest or "").startswith(_DIGEST_MARK):
        return job.request_digest == _digest(spec)
    return job.spec == spec.public()


def _earlier_job(session: Session, key: str | None, spec: JobSpec) -> Job | None:
    job = session.exec(select(Job).where(Job.idempotency_key == key)).first() if key else None
    if job and not _is_same(job, spec):
        raise ConflictError(f"This Idempotency-Key was used for a different job, {job.id}; send a new key")
    return job


def _check_room(session: Session, service: Service) -> None:
    most = service.settings.max_queued_jobs
    queued = select(func.count()).where(col(Job.status).in_(OPEN), ~col(Job.foreground), col(Job.parent_id).is_(None))
    if session.exec(queued).one() >= most:
        raise LimitError(f"{most:,} jobs are queued already (LEADLINE_MAX_QUEUED_JOBS); wait, or cancel some")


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
