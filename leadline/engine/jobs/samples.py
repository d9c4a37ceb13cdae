"""Stores a job's samples, each once, and reads them back."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from leadline.config.settings import Settings
from leadline.core.compact import Compactor
from leadline.core.samples import SampleFilter, SampleResult
from leadline.engine.jobs.shapes import SampleView
from leadline.errors import ConflictError, NotFoundError
from leadline.evaluations import BY_STAGE, EVALUATIONS, AnyEvaluation
from leadline.store.columns import now
from leadline.store.database import insert
from leadline.store.passages import with_passages, without_passages
from leadline.store.tables import Job, Sample
from leadline.tracing.links import sample_url
from leadline.tracing.recording import record_sample, sample_trace_id
from leadline.variants.shapes import VariantsPlan

PLAN_ORDER = (col(Sample.axis), col(Sample.length), col(Sample.task), col(Sample.position))


def save_samples(session: Session, settings: Settings, job: Job, stage: str, results: Sequence[SampleResult]) -> None:
    """Store a stage's samples, under its unit's lease. A finished one is never replaced, so a repeat does no harm."""
    evaluation, traced = BY_STAGE[stage], job.plan["tracing"] or settings.otlp_endpoint
    rows = [_row(job.id, evaluation.name, result) for result in results]
    earlier = stored_samples(session, job.id, [result.key for result in results])
    new = [row for row in rows if row["key"] not in earlier]
    if new:
        session.connection().execute(insert(session, Sample), new)
    for row in rows:
        stored = earlier.get(row["key"])
        if stored and evaluation.has_passed(stage, stored.done):
            continue
        if stored:
            _advance(stored, row, bool(traced))
        if row["done"] and traced:
            record_sample(session, settings, job, stored or Sample(**row))


def stored_samples(session: Session, job_id: str, keys: Sequence[str]) -> dict[str, Sample]:
    ours = select(Sample).where(Sample.job_id == job_id, col(Sample.key).in_(keys))
    return {sample.key: sample for sample in session.exec(ours)}


def _row(job_id: str, axis: str, result: SampleResult) -> dict[str, Any]:
    fault = result.fault()
    return {
        "job_id": job_id,
        "key": result.key,
        "axis": axis,
        "done": result.done,
        "problem": fault.kind if fault else None,
        "facts": result.model_dump(mode="json", exclude_defaults=True),
        "detail": result.detail,
        "created_at": now(),
        **result.columns()._asdict(),
    }


def _advance(stored: Sample, row: dict[str, Any], traced: bool) -> None:
    """Put a later stage's outcome over an earlier one's."""
    answered_at = stored.detail.get("answered_at", stored.created_at.isoformat())
    if problem := row["facts"].get("problem"):
        # Scoring was given up. The answer is kept: it cost GPU time, and a retry can use it.
        kept = {"done": True, "facts": stored.facts | {"problem": problem}}
        row = {"problem": row["problem"], "created_at": row["created_at"], **kept}
    stored.sqlmodel_update(row)
    if traced:
        # Scoring may come long after the answer, whose own time the trace shows.
        stored.detail = stored.detail | {"answered_at": answered_at}


def result_of(session: Session, sample: Sample) -> Any:
    """Read a stored sample back as its evaluation's own record."""
    detail = _detail(sample, partial(with_passages, session))
    whole = sample.facts | {"key": sample.key, "detail": detail, "done": sample.done}
    return EVALUATIONS[sample.axis].sample_type.model_validate(whole)


def _detail(sample: Sample, read_answer: Callable[[Any], object]) -> dict[str, Any]:
    detail = sample.detail
    return detail | {"answer": read_answer(detail["answer"])} if "answer" in detail else detail


def load_samples(session: Session, job_id: str, evaluation: AnyEvaluation) -> list[Any]:
    """Load the finished samples without their detail: in the order of the plan, whatever that of completion."""
    ours = (Sample.job_id == job_id, Sample.axis == evaluation.name, col(Sample.done))
    in_order = select(Sample.key, Sample.facts).where(*ours).order_by(col(Sample.position), col(Sample.key))
    rows = session.exec(in_order.execution_options(yield_per=1000))
    compact = Compactor()
    return [compact(evaluation.sample_type.model_validate({**facts, "key": key})) for key, facts in rows]


def get_sample(session: Session, job: Job, key: str) -> Sample:
    sample = session.get(Sample, (job.id, key)) if key.isprintable() else None
    if sample is None:
        raise NotFoundError(f"{job.id} has no sample with the key {key!r}")
    return sample


def view_sample(session: Session, job: Job, key: str) -> SampleView:
    """Show one sample whole."""
    return _view(job, get_sample(session, job, key), partial(with_passages, session))


def _view(job: Job, sample: Sample, read_answer: Callable[[Any], object]) -> SampleView:
    view = SampleView.model_validate(sample, from_attributes=True)
    view.detail = _detail(sample, read_answer)
    view.langfuse_url = sample_url(job, sample_trace_id(sample)) if sample.done else None
    return view


def list_samples(
    session: Session, job: Job, wanted: SampleFilter, limit: int = 100, offset: int = 0
) -> tuple[list[SampleView], int]:
    """Return one page in the order of the plan and without long passages, and how many there are in all."""
    if job.has_variants:
        raise ConflictError(f"The samples of {job.id} are in its variants; ask for those of a `variants[].job_id`")
    columns = wanted.model_dump(include={"axis", "task", "length", "passed", "problem"}, exclude_none=True)
    filters = [Sample.job_id == job.id, *(getattr(Sample, name) == value for name, value in columns.items())]
    if wanted.by_facts():
        rows = session.exec(select(Sample.key, Sample.axis, Sample.facts).where(*filters).order_by(*PLAN_ORDER))
        matching = [key for key, axis, facts in rows if EVALUATIONS[axis].sample_type(**facts).matches(wanted)]
        keys, total = matching[offset : offset + limit], len(matching)
    else:
        keys = list(session.exec(select(Sample.key).where(*filters).order_by(*PLAN_ORDER).limit(limit).offset(offset)))
        total = session.exec(select(func.count()).select_from(Sample).where(*filters)).one()
    return view_samples(session, job, keys), total


def view_samples(session: Session, job: Job, keys: Sequence[str], *, passages: bool = False) -> list[SampleView]:
    """Show the samples with these keys, in their order."""
    # Asked for in an order, SQLite would go through all of the job's samples to find these.
    named = select(Sample).where(Sample.job_id == job.id, col(Sample.key).in_(keys))
    by_key = {view.key: view for view in _views(session, job, named, passages)}
    return [by_key[key] for key in keys if key in by_key]


def every_sample(session: Session, job: Job, *, passages: bool = False) -> Iterator[SampleView]:
    """Yield a job's samples, or those of each of its variants."""
    variants = VariantsPlan.of(job.plan).variants if job.has_variants else []
    owners: dict[str, str | None] = {each.job_id: each.name for each in variants} or {job.id: None}
    for job_id, variant in owners.items():
        in_order = select(Sample).where(Sample.job_id == job_id).order_by(*PLAN_ORDER)
        for view in _views(session, session.get_one(Job, job_id), in_order, passages):
            view.variant = variant
            yield view


def _views(session: Session, job: Job, query: SelectOfScalar[Sample], passages: bool) -> Iterator[SampleView]:
    read_answer = partial(with_passages, session, known={}) if passages else without_passages
    # A few at a time, since an earlier release kept an answer's passages in its row.
    return (_view(job, sample, read_answer) for sample in session.exec(query.execution_options(yield_per=50)))
