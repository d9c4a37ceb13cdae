"""A finished job's answers as things to label, and summing the job up again with their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, String, cast
from sqlmodel import Session, col, func, select

from leadline.core.sections import plural
from leadline.engine.jobs.control import requeue
from leadline.engine.jobs.samples import get_sample, result_of
from leadline.engine.jobs.shapes import JobView
from leadline.engine.jobs.views import get_job, restart_clock, view_job
from leadline.errors import ConflictError, NotFoundError
from leadline.evaluations.base.plan import Plan
from leadline.evaluations.rag import RAG
from leadline.evaluations.rag.labels import content_of, draw_of, item_of, overrule
from leadline.evaluations.rag.shapes import AuditPlan, RagPlan
from leadline.gate.thresholds import Gate
from leadline.labels.audit import PEOPLE, Item
from leadline.labels.kinds import Labels, own_labels
from leadline.labels.pool import Pool
from leadline.labels.store import EarlierResult, has_labels, has_labels_on
from leadline.results.scores import Scores
from leadline.store import blobs
from leadline.store.database import Database
from leadline.store.leases import lock_job
from leadline.store.tables import Baseline, Job, Sample
from leadline.tracing.recording import sample_trace_id

_SAMPLES_A_STEP = 500


def job_pool(db: Database, job_id: str, size: int | None = None) -> Pool:
    """Return the job's answers. With `size`, the draw is one of so many for people, whatever the job asked for."""
    with db.read() as session:
        job = get_job(session, job_id)
    audit = _audit_of(_rag_plan(job), size)
    items = _items(db, job.id, job.finished_at)
    return Pool(job.id, items, draw_of(audit, items) if audit else None)


def sample_pool(session: Session, job: Job, key: str) -> Pool:
    """Return a pool of just this answer, or an empty one if it cannot be labelled yet."""
    can_label = job.status == "finished" and job.plan.get("rag")
    return Pool(job.id, _read_items(session, job.id, _rag_plan(job), col(Sample.key) == key) if can_label else [], None)


def keep_draw(session: Session, job_id: str, size: int) -> None:
    """Make a draw the job's audit, so that its labels count as drawn at random however the job is summed up again."""
    job = lock_job(session, job_id)
    if audit := _audit_of(_rag_plan(job), size):
        job.plan = job.plan | {"rag": job.plan["rag"] | {"audit": audit.model_dump(mode="json")}}


def count_uncounted(db: Database, job_id: str) -> int:
    """Count the answers whose labels are not those that the job's verdict was made with."""
    with db.read() as session:
        job = get_job(session, job_id)
        rag = (job.result or {}).get("rag") if job.status == "finished" and not job.has_variants else None
        # Reading every answer takes seconds in a large job, so it is left out where nobody has labelled.
        if not rag or not (rag.get("labels") or has_labels_on(session, job.id, job.finished_at)):
            return 0
    pool = job_pool(db, job_id)
    labels = db.look(pool.labels)
    return sum(labels.get(item.key, {}) != item.counted for item in pool.items)


def _rag_plan(job: Job) -> RagPlan:
    if job.status != "finished":
        raise ConflictError(f"{job.id} is {job.status}; only a finished job's answers can be labelled")
    plan = RAG.plan_of(Plan.model_validate(job.plan))
    if plan is None or job.has_variants:
        raise ConflictError(f"{job.id} has no answers of its own to label; name a job, or a variant, that scored `rag`")
    return plan


def _audit_of(plan: RagPlan, size: int | None) -> AuditPlan | None:
    if size and plan.audit and not plan.audit.labels:
        raise ConflictError(f"This job is audited by {plan.audit.auditor}, so it takes no draw for people")
    return (plan.audit or AuditPlan(auditor=PEOPLE)).model_copy(update={"labels": size}) if size else plan.audit


@lru_cache(maxsize=4)
def _items(db: Database, job_id: str, _finished_at: datetime | None) -> Sequence[Item]:
    """Read every answer once. They stay as they are until the job finishes anew."""
    with db.read() as session:
        return _read_items(session, job_id, _rag_plan(get_job(session, job_id)))


def _read_items(session: Session, job_id: str, plan: RagPlan, *among: ColumnElement[bool]) -> list[Item]:
    ours = select(Sample).where(Sample.job_id == job_id, Sample.axis == RAG.name, col(Sample.done), *among)
    ours = ours.order_by(col(Sample.position), col(Sample.key)).execution_options(yield_per=_SAMPLES_A_STEP)
    return [_item(session, plan, row) for row in session.exec(ours) if "citations" in row.detail]


def _item(session: Session, plan: RagPlan, row: Sample) -> Item:
    sample = result_of(session, row)
    digests, answer = content_of(sample.detail)
    in_production = [(answer.trace_id, answer.observation_id)] if answer.trace_id else []
    return replace(
        item_of(plan, sample),
        digests=digests,
        own=own_labels(answer),
        counted=sample.labels,
        traces=[(sample_trace_id(row), None), *in_production],
    )


def relabelled_samples(db: Database, job: Job) -> Iterator[list[dict[str, Any]]]:
    """Yield, a few at a time, the new columns of each sample whose labels have changed. No judge is asked again."""
    whole = Plan.model_validate(job.plan)
    if not (plan := RAG.plan_of(whole)):
        return
    changed = db.look(lambda session: list(_changed_labels(session, job, plan).items()))
    for first in range(0, len(changed), _SAMPLES_A_STEP):
        with db.read() as session:
            some = ((get_sample(session, job, key), labels) for key, labels in changed[first : first + _SAMPLES_A_STEP])
            rows = [_relabelled(session, row, plan, whole.gate, labels) for row, labels in some]
        yield rows


def _changed_labels(session: Session, job: Job, plan: RagPlan) -> dict[str, Labels]:
    # A sample got the labels that stood when it was scored. With none given since, it can only have lost one.
    among = [] if has_labels(session, since=job.created_at) else [cast(Sample.facts, String).contains('"labels"')]
    items = _read_items(session, job.id, plan, *among)
    labels = Pool(job.id, items, None).labels(session)
    return {item.key: labels.get(item.key, {}) for item in items if labels.get(item.key, {}) != item.counted}


def _relabelled(session: Session, row: Sample, plan: RagPlan, gate: Gate, labels: Labels) -> dict[str, Any]:
    overrule(plan, gate, sample := result_of(session, row), labels)
    fault, facts = sample.fault(), sample.model_dump(mode="json", exclude_defaults=True)
    own = {"job_id": row.job_id, "key": row.key, "facts": facts, "problem": fault and fault.kind}
    return own | dict(sample.columns()._asdict())


@dataclass(frozen=True)
class Relabelling:
    """A request to sum a finished job up again."""

    job_id: str
    whole_id: str
    """Its own or, for a variant, that of the job which chooses among them."""
    outdated: dict[str, datetime | None]
    """When each finished, of this job and its fellow variants whose results lack labels or the audit."""
    audit: AuditPlan | None
    """If it is to have another."""

    def apply(self, session: Session, *, foreground: bool) -> Job:
        """Keep the results, and have them made again. One that is being made anew will count the labels anyway."""
        whole, jobs = lock_job(session, self.whole_id), [lock_job(session, each) for each in sorted(self.outdated)]
        due = [job for job in jobs if job.finished_at == self.outdated[job.id]]
        if self.audit:
            job, audit = session.get_one(Job, self.job_id), self.audit.model_dump(mode="json")
            if job not in due and job.plan["rag"]["audit"] != audit:
                raise ConflictError(f"{job.id} was started again just now; ask for the audit once it has finished")
            job.plan = job.plan | {"rag": job.plan["rag"] | {"audit": audit}}
        if due and whole.status != "finished":
            raise ConflictError(f"{whole.id} is {whole.status}; its variants can be summed up again once it finishes")
        for each in [whole, *due] if due and whole.has_variants else due:
            _keep_result(session, each)
            restart_clock(session, each)
            requeue(session, each, foreground)
        return whole


def relabel(db: Database, job_id: str, size: int | None = None) -> Relabelling:
    """Work out, with no lock held, whether the latest labels or an audit of this size would change the job."""
    with db.read() as session:
        job = get_job(session, job_id)
        plan = _rag_plan(job)
        audit = None if (wanted := _audit_of(plan, size)) == plan.audit else wanted
        # Variants that gave the same answer share its labels. A pinned one must not change.
        fellows = select(Job).where(Job.parent_id == job.root_id, Job.id != job.id, Job.status == "finished")
        others = session.exec(fellows.where(col(Job.id).not_in(select(Baseline.job_id)))).all()
        outdated = {
            each.id: each.finished_at
            for each in (job, *others)
            if (audit and each is job) or _changed_labels(session, each, _rag_plan(each))
        }
    return Relabelling(job.id, job.root_id, outdated, audit)


def _keep_result(session: Session, job: Job) -> None:
    number = session.exec(select(func.count()).where(EarlierResult.job_id == job.id)).one() + 1
    session.add(EarlierResult(job_id=job.id, number=number, result=(job.result or {}) | {"scores_id": job.scores_id}))
    if number == 1:
        note = (
            f"This job was summed up again with people's labels. Its first verdict was `{job.verdict}`: "
            f"`leadline labels earlier {job.id}` shows that result."
        )
        job.plan = job.plan | {"warnings": [*job.plan["warnings"], note]}


def earlier_verdicts(session: Session, job_id: str) -> list[tuple[int, str, datetime]]:
    """List the number and the verdict of each result that the job has replaced, and when it did."""
    kept = select(EarlierResult.number, col(EarlierResult.result)["verdict"].as_string(), EarlierResult.replaced_at)
    return list(session.exec(kept.where(EarlierResult.job_id == job_id).order_by(col(EarlierResult.number))))


def earlier_result(session: Session, job_id: str, number: int = 1, *, scores: bool = False) -> JobView:
    """Return the job as it stood before it was summed up again, for the first time or a later one."""
    view = view_job(session, job_id)
    row = session.get(EarlierResult, (view.id, number))
    if row is None:
        count = session.exec(select(func.count()).where(EarlierResult.job_id == view.id)).one()
        raise NotFoundError(f"{view.id} has no earlier result {number}: it was summed up again {plural(count, 'time')}")
    earlier = JobView.model_validate(view.model_dump(exclude={"error"}) | row.result | {"status": "finished"})
    if scores and row.result["scores_id"]:
        earlier.scores = Scores.model_validate(blobs.get_json(session, row.result["scores_id"]))
    return earlier
