"""Finds the samples behind a figure, in the order in which a reader wants them."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field
from sqlmodel import Session, col, select

from api.web.wording import is_fault_rate
from leadline.jobs.samples import SampleFilter, list_samples, view_sample
from leadline.jobs.shapes import SampleView
from leadline.store.tables import Job, Sample

# These are counted among a job's problems, but the sample was scored all the same.
_FLAGS = {"cut_off": "cut_off", "empty_reply": "empty"}
_FACTS: Any = col(Sample.facts)


class Wanted(SampleFilter):
    question: str | None = Field(None, pattern=r"^[^\x00]*$")
    """A question's id."""


def find_samples(session: Session, job: Job, wanted: Wanted, limit: int, offset: int) -> tuple[list[SampleView], int]:
    """One page and how many there are in all. Those of a metric come worst first, and others in the plan's order."""
    if not (wanted.metric or wanted.question or wanted.problem in _FLAGS):
        return list_samples(session, job, wanted, limit, offset)
    keys = _worst_first(session, job, wanted, wanted.metric) if wanted.metric else _keys(session, job, wanted)
    shown = keys[offset : offset + limit]
    page = session.exec(select(Sample).where(Sample.job_id == job.id, col(Sample.key).in_(shown)))
    return sorted((view_sample(job, sample) for sample in page), key=lambda view: shown.index(view.key)), len(keys)


def _keys(session: Session, job: Job, wanted: Wanted) -> Sequence[str]:
    order = (col(Sample.axis), col(Sample.length), col(Sample.task), col(Sample.position))
    return session.exec(select(Sample.key).where(*_filters(job, wanted)).order_by(*order)).all()


def _worst_first(session: Session, job: Job, wanted: Wanted, metric: str) -> list[str]:
    dimension, _, value = (wanted.stratum or "").partition(":")
    if not metric.isidentifier() or not (dimension or "none").isidentifier():
        return []
    parts = (_FACTS["scores"][metric].as_float(), _FACTS["ratios"][metric], _FACTS["strata"][dimension or "none"])
    query = select(Sample.key, *parts).where(Sample.axis == "rag", *_filters(job, wanted))
    sign, badness = -1 if is_fault_rate(metric) else 1, {}
    for key, score, ratio, strata in session.exec(query.order_by(col(Sample.position), col(Sample.key))):
        if (score is not None or (ratio and ratio[1])) and (not dimension or value in (strata or ())):
            badness[key] = sign * (ratio[0] / ratio[1] if score is None else score)
    return sorted(badness, key=badness.__getitem__)


def _filters(job: Job, wanted: Wanted) -> list[Any]:
    columns = wanted.model_dump(include={"axis", "task", "length", "passed", "problem"}, exclude_none=True)
    flags = [_FACTS[_FLAGS[columns.pop("problem")]].as_boolean()] if wanted.problem in _FLAGS else []
    facts = {"cause": wanted.cause, "question_id": wanted.question}
    return [
        Sample.job_id == job.id,
        *(getattr(Sample, name) == value for name, value in columns.items()),
        *(_FACTS[name].as_string() == value for name, value in facts.items() if value),
        *flags,
    ]
