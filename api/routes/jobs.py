"""Jobs and their samples."""

from itertools import chain
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from api.access import READ, SUBMIT, Limit, Offset, Page, Reading, Router, TheDriver, TheService, needs, page_of
from leadline.core.samples import SampleFilter
from leadline.core.shapes import Name
from leadline.engine.jobs import control, samples, views
from leadline.engine.jobs.baselines import find_scores
from leadline.engine.jobs.create import create_job
from leadline.engine.jobs.shapes import JobBrief, JobView, SampleView, Status
from leadline.engine.variants.weighing import Choice, weigh
from leadline.evaluations.ruler.run import remake_sample
from leadline.pruning import jobs as pruning
from leadline.results.scores import compare
from leadline.results.shapes import Comparison, Verdict
from leadline.service import Service
from leadline.spec import JobSpec
from leadline.store import blobs
from leadline.variants.spec import Recommend
from leadline.webhooks.control import made_webhooks
from leadline.webhooks.views import MadeWebhook
from ruler.prompt import Message

router = Router(prefix="/v1/jobs", tags=["jobs"])


class SampleQuery(SampleFilter):
    limit: Limit = 100
    offset: Offset = 0


class CompareQuery(Recommend):
    job: list[Name] = Field(description="Once for each: a job's id or name, a pinned name or an uploaded result.")


class MadeJob(JobView):
    """The one reply that holds the signing secrets."""

    webhooks: list[MadeWebhook]


class PromptView(BaseModel):
    messages: list[Message]
    text: str | None
    references: list[str]


@router.post("", status_code=202, dependencies=SUBMIT)
def post_job(
    spec: JobSpec, driver: TheDriver, response: Response, idempotency_key: Annotated[Name | None, Header()] = None
) -> MadeJob:
    """Check a job and queue it. Sent again with the same Idempotency-Key, it gives the same job."""
    job = create_job(driver.service, spec, trusted=False, idempotency_key=idempotency_key)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    with driver.service.db.read() as session:
        made = MadeJob(**dict(views.view_job(session, job.id)), webhooks=made_webhooks(session, job.id))
    driver.dispatch()
    return made


@router.get("", dependencies=READ)
def list_jobs(
    session: Reading,
    status: Status | None = None,
    verdict: Verdict | None = None,
    name: Name | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Page[JobBrief]:
    found = views.list_jobs(session, status=status, verdict=verdict, name=name, limit=limit, offset=offset)
    return page_of(*found, offset)


@router.get("/compare", dependencies=READ)
def compare_jobs(query: Annotated[CompareQuery, Query()], session: Reading) -> Choice:
    """Compare finished jobs by quality and price, and recommend one."""
    return weigh(session, query.job, query, files=False)


@router.get("/{job_id}", dependencies=[needs("read", "submit")], response_model=JobView)
async def get_job(job_id: str, request: Request, service: TheService, scores: bool = True) -> Response:
    """Return a job's progress, and its result once it has one. `scores=false` leaves out the per-sample scores."""
    body, scores_id = await request.app.state.reads.get(job_id, lambda: _status(service, job_id))
    if not (scores and scores_id):
        return Response(f'{body},"scores":null}}', media_type="application/json")
    # They may be tens of megabytes, and are sent as they were stored.
    pieces = await run_in_threadpool(service.db.look, lambda session: blobs.json_pieces(session, scores_id))
    return StreamingResponse(chain([f'{body},"scores":'.encode()], pieces, [b"}"]), media_type="application/json")


def _status(service: Service, job_id: str) -> tuple[str, str | None]:
    """Return the job as JSON that lacks only its scores and its closing brace, and the id of those scores."""
    with service.db.read() as session:
        job = views.get_job(session, job_id)
        return views.view_job(session, job.id).model_dump_json(exclude={"scores"})[:-1], job.scores_id


def _view(service: Service, job_id: str) -> JobView:
    with service.db.read() as session:
        return views.view_job(session, job_id)


@router.delete("/{job_id}", status_code=204, dependencies=SUBMIT)
def delete_job(job_id: str, service: TheService) -> None:
    """With its samples, inputs and variants. One that is open, or is a baseline, is refused."""
    pruning.delete_job(service.db, job_id)


@router.post("/{job_id}/cancel", dependencies=SUBMIT)
def cancel_job(job_id: str, driver: TheDriver) -> JobView:
    with driver.service.db.write() as session:
        control.cancel_job(session, job_id)
    return _view(driver.service, job_id)


@router.post("/{job_id}/retry", status_code=202, dependencies=SUBMIT)
def retry_job(job_id: str, driver: TheDriver) -> JobView:
    """Run again the samples that failed or were never reached."""
    with driver.service.db.write() as session:
        control.retry_job(session, job_id, foreground=False)
    driver.dispatch()
    return _view(driver.service, job_id)


@router.get("/{job_id}/compare", dependencies=READ)
def compare_job(job_id: str, baseline: Name, service: TheService) -> Comparison:
    """Compare this job with a baseline, which is a job's id, a pinned name or an uploaded result."""
    with service.db.read() as session:
        _, after = find_scores(session, views.get_job(session, job_id).id, files=False)
        label, before = find_scores(session, baseline, files=False)
    return compare(before, after, label)


@router.get("/{job_id}/samples", dependencies=READ)
def list_samples(job_id: str, query: Annotated[SampleQuery, Query()], session: Reading) -> Page[SampleView]:
    """List samples without long passages, which the route of a single sample gives."""
    found = samples.list_samples(session, views.get_job(session, job_id), query, query.limit, query.offset)
    return page_of(*found, query.offset)


@router.get("/{job_id}/samples/{key}", dependencies=READ)
def get_sample(job_id: str, key: str, session: Reading) -> SampleView:
    return samples.view_sample(session, views.get_job(session, job_id), key)


@router.get("/{job_id}/samples/{key}/prompt", dependencies=READ)
def get_prompt(job_id: str, key: str, service: TheService) -> PromptView:
    """Return a RULER sample's whole prompt, made again from its seed."""
    with service.db.read() as session:
        job = views.get_job(session, job_id)
        stored = samples.get_sample(session, job, key)
    sample = remake_sample(service, job, stored)
    return PromptView(messages=sample.prompt.messages, text=sample.prompt.text, references=sample.references)
