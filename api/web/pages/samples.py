"""The pages of a job's samples: those behind a figure, in the order in which a reader wants them, and a single one."""

from collections import defaultdict
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import Field
from sqlmodel import Session, col, select

from api.access import Reading, TheService
from api.web.pages.review import labelling_of
from api.web.serving import PAGE_SIZE, READ, Paged, go_to, page, page_router, read_query
from leadline.core.samples import SampleFilter
from leadline.engine.jobs import samples, views
from leadline.engine.jobs.labels import sample_pool
from leadline.engine.jobs.samples import PLAN_ORDER, list_samples, view_samples
from leadline.engine.jobs.shapes import SampleView
from leadline.errors import ConflictError
from leadline.evaluations.ruler.run import remake_sample
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.summary import depth_tasks
from leadline.evaluations.sweep.shapes import Trial
from leadline.models.base import ModelError
from leadline.reports.html import links
from leadline.reports.html.answers import show_answer
from leadline.reports.html.marks import highlight
from leadline.reports.html.wording import is_fault_rate
from leadline.store.tables import Job, Sample

# These are counted among a job's problems, but the sample was scored all the same.
_FLAGS = {"cut_off": "cut_off", "empty_reply": "empty", "off_format": "off_format"}
_FACTS: Any = col(Sample.facts)
router = page_router()
_MARGIN = 160
_QUESTION_MARGIN = 1500


class SampleSearch(SampleFilter, Paged):
    question: str | None = Field(None, pattern=r"^[^\x00]*$")
    """A question's id."""
    group: str | None = Field(None, pattern=r"^\w[\w ]*:[^\x00]*$")
    """Of a suite, as dimension:value."""
    depth: int | None = Field(None, ge=0, le=100)
    near_misses: int | None = Field(None, ge=0, le=100)
    unscored: Literal["true"] | None = None
    """Those that a fault kept from being scored, in whole or in part."""


def _find_samples(session: Session, job: Job, wanted: SampleSearch) -> tuple[list[SampleView], int]:
    """Return one page and how many there are in all. Those of a metric come worst first, and others in plan order."""
    own = (wanted.question, wanted.group, wanted.depth, wanted.near_misses, wanted.unscored)
    if wanted.metric and not wanted.unscored:
        keys = _worst_first(session, job, wanted, wanted.metric)
    elif wanted.axis == "ruler" and (wanted.zone or wanted.decile is not None):
        keys = _at_depth(session, job, wanted)
    elif any(value is not None for value in own) or wanted.problem in _FLAGS or (wanted.cause and not wanted.stratum):
        keys = _keys(session, job, wanted)
    else:
        return list_samples(session, job, wanted, PAGE_SIZE, wanted.offset)
    return view_samples(session, job, keys[wanted.offset : wanted.offset + PAGE_SIZE]), len(keys)


def _keys(session: Session, job: Job, wanted: SampleSearch) -> list[str]:
    return list(session.exec(select(Sample.key).where(*_filters(job, wanted)).order_by(*PLAN_ORDER)))


def _at_depth(session: Session, job: Job, wanted: SampleSearch) -> list[str]:
    """Select the samples at a depth.

    Only from the tasks that a length's depth figures pool, so that the list is as long as the figure's count.
    """
    at_length = SampleSearch(axis="ruler", length=wanted.length)
    rows = session.exec(select(Sample.key, Sample.facts).where(*_filters(job, at_length)))
    facts = {key: RulerSample.model_validate(stored) for key, stored in rows}
    cells: dict[str, list[RulerSample]] = defaultdict(list)
    for fact in facts.values():
        cells[fact.task].append(fact)
    pooled = depth_tasks(cells) if wanted.length and not wanted.task else cells
    at_depth = {key for key, fact in facts.items() if fact.task in pooled and fact.matches(wanted)}
    return [key for key in _keys(session, job, wanted) if key in at_depth]


def _worst_first(session: Session, job: Job, wanted: SampleSearch, metric: str) -> list[str]:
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


def _filters(job: Job, wanted: SampleSearch) -> list[Any]:
    columns = wanted.model_dump(include={"axis", "task", "length", "passed", "problem"}, exclude_none=True)
    flags = [_FACTS[_FLAGS[columns.pop("problem")]].as_boolean()] if wanted.problem in _FLAGS else []
    facts = {"cause": wanted.cause, "question_id": wanted.question}
    trial = {Trial._fields.index("depth"): wanted.depth, Trial._fields.index("distractors"): wanted.near_misses}
    dimension, _, group = (wanted.group or "").partition(":")
    return [
        Sample.job_id == job.id,
        *(getattr(Sample, name) == value for name, value in columns.items()),
        *(_FACTS[name].as_string() == value for name, value in facts.items() if value),
        *(_FACTS["trial"][place].as_integer() == value for place, value in trial.items() if value is not None),
        *([_FACTS["groups"][dimension].as_string() == group] if dimension else []),
        *([col(Sample.problem).is_not(None)] if wanted.unscored else []),
        *flags,
    ]


@router.get("/jobs/{job_id}/samples", dependencies=READ)
def samples_page(request: Request, job_id: str, session: Reading) -> Response:
    wanted = read_query(request, SampleSearch)
    job = views.get_job(session, job_id)
    found, total = _find_samples(session, job, wanted)
    if wanted.question and total == len(found) == 1:
        return go_to(links.to("jobs", job.id, "samples", found[0].key))
    return page(request, "samples.html", job=job, samples=found, total=total, wanted=wanted)


@router.get("/jobs/{job_id}/samples/{key:path}", dependencies=READ)
def sample_page(request: Request, job_id: str, key: str, service: TheService, whole: bool = False) -> Response:
    with service.db.read() as session:
        job = views.get_job(session, job_id)
        sample = samples.view_sample(session, job, key)
        values = labelling_of(request, session, sample_pool(session, job, key), key)
    shown = sample.scored and show_answer(sample.scored, whole=whole)
    return page(request, "sample.html", job=job, sample=sample, shown=shown, **values)


@router.get("/jobs/{job_id}/evidence/{key:path}", dependencies=READ)
def evidence_page(request: Request, job_id: str, key: str, service: TheService, whole: bool = False) -> Response:
    """Show where a sample's evidence lies in its prompt.

    Apart from the sample's page, which fetches it: making a long prompt again takes seconds.
    """
    with service.db.read() as session:
        job = views.get_job(session, job_id)
        stored = samples.get_sample(session, job, key)
    try:
        sample = remake_sample(service, job, stored)
    except ModelError as error:
        raise ConflictError(f"The prompt cannot be made again without the model's tokenizer: {error}") from None
    start, end = sample.context
    evidence = [(first - start, last - start, "gold") for first, last in sample.evidence]
    pieces = [
        *highlight(sample.text[:start], [], None if whole else 2 * _MARGIN),
        *highlight(sample.text[start:end], evidence, None if whole else _MARGIN),
        *highlight(sample.text[end:], [], None if whole else _QUESTION_MARGIN),
    ]
    prefill = [message["content"] for message in sample.prompt.messages[1:]]
    return page(request, "evidence.html", job=job, key=key, sample=sample, pieces=pieces, prefill=prefill, whole=whole)
