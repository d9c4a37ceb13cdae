"""Makes a job. The command line, the API and schedules all come through here."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlmodel import Session, col, func, select

from leadline.core.shapes import parse
from leadline.engine.jobs.drafting import draft_job
from leadline.engine.variants.planning import allow_round
from leadline.errors import ConflictError, LimitError
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.plan import Work
from leadline.labels.audit import AuditSpec
from leadline.labels.kinds import KINDS
from leadline.service import Service
from leadline.spec import JobSpec, with_endpoints
from leadline.store import blobs
from leadline.store.database import insert, lock
from leadline.store.tables import OPEN, Job, Unit, with_variants
from leadline.variants.shapes import VariantsPlan
from leadline.webhooks.control import create_webhooks, specs_of

_DIGEST_MARK = "2:"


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
    planned, digest = _planned(spec, draft), _digest(spec) if idempotency_key else None
    job = Job(**planned.columns, foreground=foreground, idempotency_key=idempotency_key, request_digest=digest)
    with service.db.write() as session:
        lock(session, "create job")
        if earlier := _earlier_job(session, idempotency_key, spec):
            return earlier
        _check_room(session, service)
        session.add(job)
        session.flush()
        add_units(session, job.id, draft.work)
        add_variants(session, job, planned.variants)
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
    for planned in VariantsPlan.of(job.plan).variants if variants else ():
        allow_round(session, planned)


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
