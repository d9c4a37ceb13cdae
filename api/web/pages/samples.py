"""A job's samples, and one of them."""

from fastapi import Request, Response

from api.access import TheService
from api.web.listing import SampleSearch, find_samples
from api.web.pages.review import labelling_of
from api.web.serving import PAGE_SIZE, READ, Paged, go_to, page, page_router, read_query
from leadline.engine.jobs import samples, views
from leadline.engine.jobs.labels import sample_pool
from leadline.errors import ConflictError
from leadline.evaluations.ruler.run import remake_sample
from leadline.models.base import ModelError
from leadline.reports.html import links
from leadline.reports.html.answers import show_answer
from leadline.reports.html.marks import highlight

router = page_router()
_MARGIN = 160
_QUESTION_MARGIN = 1500


class _Query(SampleSearch, Paged):
    pass


@router.get("/jobs/{job_id}/samples", dependencies=READ)
def samples_page(request: Request, job_id: str, service: TheService) -> Response:
    wanted = read_query(request, _Query)
    with service.db.read() as session:
        job = views.get_job(session, job_id)
        found, total = find_samples(session, job, wanted, PAGE_SIZE, wanted.offset)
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
    return page(request, "sample.html", 200, job=job, sample=sample, shown=shown, **values)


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
